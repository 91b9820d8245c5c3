"""Hand-written `prange` loops. Each works in its array's own precision."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange

from parallgo_bench.drivers import CACHE_LINE, CpuDriver
from parallgo_bench.libraries import Kernel, Library

# Without fastmath's reassociation, a sum is not vectorised.
_parallel: Callable[[Kernel], Kernel] = numba.njit(parallel=True, fastmath=True, cache=True)


@_parallel
def _sum(x: Any) -> Any:
    total = x.dtype.type(0)
    for i in prange(len(x)):
        total += x[i]
    return total


@_parallel
def _scan(x: Any, out: Any, threads: int) -> None:
    step, before = -(-len(x) // threads), np.empty(threads, x.dtype)
    for thread in prange(threads):
        total, part = x.dtype.type(0), x[thread * step : (thread + 1) * step]
        for i in range(len(part)):
            total += part[i]
        before[thread] = total
    for thread in prange(threads):
        total, span = x.dtype.type(0), slice(thread * step, (thread + 1) * step)
        for earlier in range(thread):
            total += before[earlier]
        part, results = x[span], out[span]
        for i in range(len(part)):
            total += part[i]
            results[i] = total


@_parallel
def _saxpy(a: float, x: Any, y: Any, out: Any) -> None:
    scale = x.dtype.type(a)
    for i in prange(len(x)):
        out[i] = scale * x[i] + y[i]


@_parallel
def _trigonometry(x: Any, y: Any, out: Any) -> None:
    for i in prange(len(x)):
        out[i] = math.cos(math.sin(x[i])) + math.sin(math.cos(y[i]))


@_parallel
def wake_threads(lines: Any) -> None:
    for line in prange(len(lines) // CACHE_LINE):
        lines[line * CACHE_LINE] = 0


class Numba(Library):
    def __init__(self, driver: CpuDriver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        self.sum, self.saxpy, self.trigonometry = _sum, _saxpy, _trigonometry
        self.scan = lambda x, out: _scan(x, out, driver.threads)

    @classmethod
    def prepare(cls, driver: CpuDriver) -> str:
        numba.get_num_threads()  # Starts the threading layer.
        return f"{numba.__version__} on {numba.threading_layer()}"
