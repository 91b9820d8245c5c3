"""Moves whole arrays between the host and a device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.device import inputs
from parallgo.device.layout import Shape, View, dense_strides, memory_order
from parallgo.device.protocol import Runtime
from parallgo.memory import host_memory
from parallgo.memory.pooling import Allocation
from parallgo.transfer.host_elements import copy_strided, elements_of
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, Transfer, exclusive_if_short

# Up to this, one plain copy is as quick as chunks.
MOST_UNCUT_BYTES = 1 << 21


def uploaded_strides(shape: Shape, strides: Shape, dtype: DType) -> Shape:
    """The strides of what `upload` makes: dense, in the same order, still broadcast."""
    stored = tuple(n if stride else 1 for n, stride in zip(shape, strides, strict=True))
    dense = dense_strides(stored, dtype, memory_order(strides))
    return tuple(new if old else 0 for new, old in zip(dense, strides, strict=True))


def upload(runtime: Runtime, target: int, array: NDArray[Any]) -> None:
    """Copies it in the order of its memory. A broadcast axis is copied once."""
    if not array.flags.c_contiguous:
        stored = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        array = stored.transpose(memory_order(array.strides))
    upload_in_c_order(runtime, target, array)


def upload_in_c_order(runtime: Runtime, target: int, array: NDArray[Any]) -> None:
    if array.nbytes > MOST_UNCUT_BYTES:
        _transfer(runtime, Transfer(elements_of(array), False, target), array.size)
    elif array.size:
        runtime.upload(target, np.ascontiguousarray(array, dtypes.checked(array.dtype)))


def download(runtime: Runtime, target: NDArray[Any], source: int, axes: list[int]) -> None:
    """Fills `target` from dense device memory whose order is `axes`."""
    if not target.size:
        return
    ordered = target.transpose(axes)
    if ordered.nbytes > MOST_UNCUT_BYTES:
        _transfer(runtime, Transfer(elements_of(ordered), True, source), ordered.size)
    elif ordered.flags.c_contiguous and ordered.dtype.isnative:
        runtime.download(ordered, source)
    else:
        landing = host_memory.empty(ordered.shape, ordered.dtype.newbyteorder("="))
        runtime.download(landing, source)
        ordered[...] = landing


def deliver(
    runtime: Runtime, out: Any, source: int, axes: list[int], count: int | None = None
) -> Any:
    """`download` to `out`, or its first `count` elements. It may be another context's array."""
    target: Any = out if type(out) is np.ndarray else inputs.adopted(out)
    target = target if count is None else target[:count]
    if type(target) is np.ndarray:
        download(runtime, target, source, axes)
    elif target.size:
        download(runtime, landing := host_memory.empty(target.shape, target.dtype), source, axes)
        home, to = target._layout.runtime, (target._address, target._layout.strides)
        upload_in_c_order(home, (staged := home.allocate(landing.nbytes)).address, landing)
        copy_strided(home, landing.shape, landing.dtype, to, (staged.address, landing.strides))
    return out


def _transfer(runtime: Runtime, transfer: Transfer, size: int) -> None:
    with exclusive_if_short(runtime):
        most = (pipeline := Pipeline(runtime, [transfer], size)).capacity
        with Pace(size, most, most) as pace, pipeline.running([most]):
            for start in range(0, size, most):
                pipeline.send([chunk := range(size)[start : start + most]], lambda _: None)
                pace.advance(len(chunk))


def duplicate(view: View, target: Runtime, source: Runtime, address: int) -> tuple[Allocation, int]:
    """Copies the view's whole span, so that its strides still hold. Also gives its new address."""
    low, high = view.span()
    allocation = target.allocate(high - low)
    if target is source:
        target.copy(allocation.address, address + low, high - low)
    else:
        landing = host_memory.empty((high - low,), np.dtype(np.uint8))
        source.download(landing, address + low)
        target.upload(allocation.address, landing)
    return allocation, allocation.address - low
