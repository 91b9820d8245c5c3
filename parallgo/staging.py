"""Moves the operands that a device cannot use where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo import host_memory
from parallgo.backend import Runtime
from parallgo.dtypes import DType, are_whole_words
from parallgo.layout import Shape, View, dense_strides, memory_order
from parallgo.pooling import Lease


def is_usable_in_place(runtime: Runtime, array: NDArray[Any]) -> bool:
    is_plain = array.flags.aligned and array.dtype.isnative
    return runtime.is_host and is_plain and are_whole_words(array.dtype, *array.strides)


def uploaded_strides(shape: Shape, strides: Shape, dtype: DType) -> Shape:
    """The strides of what `upload` makes: dense, in the same order, still broadcast."""
    stored = tuple(n if stride else 1 for n, stride in zip(shape, strides, strict=True))
    dense = dense_strides(stored, dtype, memory_order(strides))
    return tuple(new if old else 0 for new, old in zip(dense, strides, strict=True))


def upload(runtime: Runtime, array: NDArray[Any], dtype: DType) -> Lease:
    stored = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    return upload_in_c_order(runtime, stored.transpose(memory_order(array.strides)), dtype)


def upload_in_c_order(runtime: Runtime, array: NDArray[Any], dtype: DType) -> Lease:
    lease = runtime.allocate(array.nbytes)
    if array.size:
        runtime.upload(lease.address, np.ascontiguousarray(array, dtype))
    return lease


def download(runtime: Runtime, target: NDArray[Any], source: int, axes: list[int]) -> None:
    """Fills `target` from dense device memory whose order is `axes`."""
    if not target.size:
        return
    ordered = target.transpose(axes)
    if ordered.flags.c_contiguous and ordered.dtype.isnative:
        runtime.download(ordered, source)
    else:
        landing = host_memory.empty(ordered.shape, ordered.dtype.newbyteorder("="))
        runtime.download(landing, source)
        ordered[...] = landing


def duplicate(view: View, target: Runtime, source: Runtime, address: int) -> tuple[Lease, int]:
    """A copy of all between the view's ends, so that its strides hold; and its address."""
    low, high = view.span()
    lease = target.allocate(high - low)
    if target is source:
        target.copy(lease.address, address + low, high - low)
    else:
        landing = host_memory.empty((high - low,), np.dtype(np.uint8))
        source.download(landing, address + low)
        target.upload(lease.address, landing)
    return lease, lease.address - low
