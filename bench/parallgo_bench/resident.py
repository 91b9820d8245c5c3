"""Seeded arrays on a backend. asv uses this on other commits, so it needs only public names."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.timing import Call

# The backend name that selects plain NumPy arrays.
NUMPY = "numpy"
# The factor in saxpy.
SCALE = 2.0


@lru_cache(maxsize=8)
def whole_numbers(size: int) -> NDArray[np.int8]:
    """Two rows from -15 to 15. Every partial sum of one is exact in float32."""
    return np.random.default_rng(0).integers(-15, 16, (2, size), np.int8)


def same(x: Any) -> Any:
    return x


def wait_for(backend: str) -> Call | None:
    """A call that waits for the backend, or None if the backend is synchronous."""
    return None if backend.startswith(("cpu", NUMPY)) else partial(pg.synchronize, backend)


class Data:
    """Two inputs, and buffers for results. Each is made when it is first used."""

    def __init__(self, backend: str, dtype: str, size: int) -> None:
        self.backend, self.dtype, self.size = backend, np.dtype(dtype), size
        self.wait = wait_for(backend)

    @cached_property
    def x(self) -> Any:
        return self._input(0)

    @cached_property
    def y(self) -> Any:
        return self._input(1)

    @cached_property
    def out(self) -> Any:
        return self.empty(self.size)

    @cached_property
    def total(self) -> Any:
        return self.empty(())

    def empty(self, shape: Any) -> Any:
        if self.backend == NUMPY:
            return np.asarray(pg.empty(shape, self.dtype, backend="cpu"))
        return pg.empty(shape, self.dtype, backend=self.backend)

    def _input(self, row: int) -> Any:
        """Converted straight into the pool's memory, since new pages take longer than any call."""
        array, numbers = self.empty(self.size), whole_numbers(self.size)[row]
        if self.backend == NUMPY:
            array[:] = numbers
            return array
        return pg.transform(same, numbers, out=array)

    def poison(self, count: int) -> None:
        """Writes NaN to the end of `out`, where the pool's block may hold an earlier result."""
        host = "cpu" if self.backend == NUMPY else None
        pg.transform(same, np.nan, out=self.out[-count:], backend=host)
