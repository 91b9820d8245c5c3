"""Reduce, scan and saxpy at every size, beside a copy and NumPy."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

import parallgo as pg
from parallgo_bench.functions import workloads
from parallgo_bench.grid import DTYPES, SIZES
from parallgo_bench.resident import NUMPY, SCALE, Data, whole_numbers
from parallgo_bench.timing import Call, waiting

from .common import BACKENDS, Benchmark, resident

# How many of a result's last elements are checked.
TAIL = 1000


class _Grid(Benchmark):
    params: ClassVar = [[*BACKENDS, NUMPY], list(DTYPES), list(SIZES)]
    param_names: ClassVar = ["backend", "dtype", "size"]

    def prepared(self, backend: str, dtype: str, size: int) -> Call:
        data = resident(backend, dtype, size)
        call = self.numpy(data) if backend == NUMPY else self.ours(data)
        data.poison(TAIL)
        result = call()
        tail = result[-TAIL:] if result.ndim else result
        if not np.array_equal(pg.to_host(tail), self.tail(*whole_numbers(size))):
            raise AssertionError("it gave a wrong answer")
        # A total is on the host already.
        return waiting(call, data.wait) if result.ndim else call

    @abstractmethod
    def ours(self, d: Data) -> Any: ...

    @abstractmethod
    def numpy(self, d: Data) -> Any: ...

    @abstractmethod
    def tail(self, x: Any, y: Any) -> Any:
        """The end of the right result, from the inputs as integers."""

    def time_call(self, *_: object) -> None:
        self.call()


class Reduce(_Grid):
    def ours(self, d: Data) -> Call:
        return lambda: pg.reduce(d.x)

    def numpy(self, d: Data) -> Call:
        return lambda: np.add.reduce(d.x)

    def tail(self, x: Any, y: Any) -> Any:
        return x.sum(dtype=np.int32)


class Scan(_Grid):
    ours = staticmethod(workloads.scan)

    def numpy(self, d: Data) -> Call:
        return lambda: np.add.accumulate(d.x, out=d.out)

    def tail(self, x: Any, y: Any) -> Any:
        return x[:-TAIL].sum(dtype=np.int32) + x[-TAIL:].cumsum()


class Saxpy(_Grid):
    ours = staticmethod(workloads.saxpy)

    def numpy(self, d: Data) -> Call:
        return lambda: np.add(np.multiply(d.x, SCALE, d.out), d.y, d.out)

    def tail(self, x: Any, y: Any) -> Any:
        return SCALE * x[-TAIL:] + y[-TAIL:]


class KernelCopy(_Grid):
    ours = staticmethod(workloads.copy)

    def numpy(self, d: Data) -> Call:
        def copy() -> Any:
            d.out[:] = d.x
            return d.out

        return copy

    def tail(self, x: Any, y: Any) -> Any:
        return x[-TAIL:]
