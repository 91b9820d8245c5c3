"""Host memory: its pool, and conversions between NumPy arrays and addresses."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from parallgo.base.dtypes import DType
from parallgo.base.system import DATA_POINTERS, MEMORY_BYTES
from parallgo.memory.pooling import Allocator, Pool

POOL = Pool("the host", MEMORY_BYTES)
# Below this, malloc reuses memory well enough and is quicker than the pool.
SMALLEST_POOLED_RESULT = 1 << 17
_ALIGNMENT = 64


def address_of(array: NDArray[Any]) -> int:
    return int(DATA_POINTERS[id(array) >> 3])


def new_block(nbytes: int) -> tuple[Any, int]:
    memory = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return memory, -(-address_of(memory) // _ALIGNMENT) * _ALIGNMENT


def allocator(nbytes: int) -> Allocator:
    return POOL.allocator(nbytes, new_block)


def view(
    owner: Any,
    address: int,
    shape: tuple[int, ...],
    dtype: DType,
    strides: tuple[int, ...] | None = None,
) -> NDArray[Any]:
    interface = {"data": (address, False), "shape": shape, "typestr": dtype.str, "strides": strides}
    # The view's base keeps the memory's owner alive.
    return np.asarray(SimpleNamespace(owner=owner, __array_interface__=interface | {"version": 3}))


def maker(
    shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...] | None = None
) -> Callable[[], NDArray[Any]]:
    """A function that makes a dense result. Large ones are pooled, to avoid page faults."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < SMALLEST_POOLED_RESULT:
        if strides is None or strides == (dtype.itemsize,):
            return partial(np.empty, shape, dtype)
        return lambda: np.ndarray(shape, dtype, None, 0, strides)
    allocate = allocator(nbytes)
    return lambda: view(allocation := allocate(), allocation.address, shape, dtype, strides)


def empty(shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    return maker(shape, dtype)()


class HostReadback:
    """A readback in host memory. `collect` puts it back in the list `idle`, for reuse."""

    # The largest element is a complex128.
    SIZE = 16

    def __init__(self, idle: list[Any], owner: Any, address: int) -> None:
        self.address = address
        self._idle = idle
        self._bytes = view(owner, address, (self.SIZE,), np.dtype(np.uint8))
        self._typed: dict[DType, NDArray[Any]] = {}

    def cleared(self) -> Self:
        self._bytes.fill(0)
        return self

    def read(self, dtype: DType) -> Any:
        if dtype not in self._typed:
            self._typed[dtype] = self._bytes.view(dtype)
        return self._typed[dtype][0]

    def collect(self, dtype: DType) -> Any:
        value = self.read(dtype)
        self._idle.append(self)
        return value
