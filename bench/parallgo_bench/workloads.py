"""The work that is timed, and the right answers.

The data is random whole numbers from -15 to 15. Every partial sum of them is exact in float32, so
each library's result must equal the answer, whatever order it adds in.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.libraries import Library
from parallgo_bench.resident import SCALE, whole_numbers
from parallgo_bench.timing import Call

# A sequence alternates the algorithm with a saxpy that feeds its result back.
PAIRS = 25


class Arrays(NamedTuple):
    x: Any
    y: Any
    out: Any
    spare: Any


class Workload(ABC):
    """`host` is ordinary NumPy memory. A call writes `out`, and a sequence ends in `spare`."""

    # How many arrays a call reads, and writes.
    reads: ClassVar[int]
    writes: ClassVar[int]
    # Whether the result is a number on the host, which needs no wait.
    gives_number = False

    def __init__(self, dtype: str, size: int) -> None:
        self.dtype = np.dtype(dtype)
        self.size = size
        self._x, self._y = whole_numbers(size)

    @cached_property
    def host(self) -> Arrays:
        x, y = self._x.astype(self.dtype), self._y.astype(self.dtype)
        return Arrays(x, y, np.empty_like(x), np.empty_like(x))

    @abstractmethod
    def call(self, library: Library, arrays: Arrays) -> Call: ...

    @abstractmethod
    def sequence(self, library: Library, arrays: Arrays) -> None:
        """50 calls, each of which needs the result of the one before."""

    @property
    @abstractmethod
    def answer(self) -> Any: ...

    @property
    @abstractmethod
    def sequence_answer(self) -> NDArray[Any]: ...

    def _mixed(self, of_x: int, of_y: int) -> NDArray[Any]:
        return np.asarray(np.int16(of_x) * self._x + np.int16(of_y) * self._y, self.dtype)


class SumWorkload(Workload):
    reads, writes, gives_number = 1, 0, True

    def call(self, library: Library, arrays: Arrays) -> Call:
        return partial(library.sum, arrays.x)

    def sequence(self, library: Library, arrays: Arrays) -> None:
        x, y, other, following = arrays
        for _ in range(PAIRS):
            library.saxpy(-1.0 if library.sum(x) > 0 else 1.0, x, y, following)
            x, following, other = following, other, following

    @cached_property
    def answer(self) -> int:
        return int(self._x.sum(dtype=np.int64))

    @cached_property
    def sequence_answer(self) -> NDArray[Any]:
        of_x, of_y, total_y = 1, 0, int(self._y.sum(dtype=np.int64))
        for _ in range(PAIRS):
            sign = -1 if of_x * self.answer + of_y * total_y > 0 else 1
            of_x, of_y = sign * of_x, sign * of_y + 1
        return self._mixed(of_x, of_y)


class ScanWorkload(Workload):
    """Here `y` is `x` plus its scan, so that a sequence gets `x` back and never overflows."""

    reads, writes = 1, 1

    @cached_property
    def host(self) -> Arrays:
        x = self._x.astype(self.dtype)
        return Arrays(x, x + self.answer, np.empty_like(x), np.empty_like(x))

    def call(self, library: Library, arrays: Arrays) -> Call:
        return partial(library.scan, arrays.x, arrays.out)

    def sequence(self, library: Library, arrays: Arrays) -> None:
        x, y, out, spare = arrays
        for _ in range(PAIRS):
            library.scan(x, out)
            library.saxpy(-1.0, out, y, x := spare)

    @cached_property
    def answer(self) -> NDArray[Any]:
        return np.cumsum(self._x, dtype=np.int32).astype(self.dtype)

    @cached_property
    def sequence_answer(self) -> NDArray[Any]:
        return self._mixed(1, 0)


class SaxpyWorkload(Workload):
    reads, writes = 2, 1

    def call(self, library: Library, arrays: Arrays) -> Call:
        return partial(library.saxpy, SCALE, arrays.x, arrays.y, arrays.out)

    def sequence(self, library: Library, arrays: Arrays) -> None:
        x, y, out, spare = arrays
        for _ in range(PAIRS):
            library.saxpy(1.0, x, y, out)
            library.saxpy(1.0, out, y, x := spare)

    @cached_property
    def answer(self) -> NDArray[Any]:
        return self._mixed(int(SCALE), 1)

    @cached_property
    def sequence_answer(self) -> NDArray[Any]:
        return self._mixed(1, 2 * PAIRS)


WORKLOADS: dict[str, type[Workload]] = {
    "sum": SumWorkload,
    "scan": ScanWorkload,
    "saxpy": SaxpyWorkload,
}
