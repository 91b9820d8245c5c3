"""`repr` and `str` of a `pg.Array`, which download only the elements that they show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base.errors import BackendUnavailableError
from parallgo.base.recording import NotRunError
from parallgo.device.array import Array
from parallgo.device.protocol import layout_of

_PREFIX = "parallgo.Array("


def representation(array: Array) -> str:
    details = f"dtype={array.dtype}, device={array.device.id!r})"
    try:
        values = _formatted(array, separator=", ", prefix=_PREFIX, suffix=",")
    except (BackendUnavailableError, NotRunError):
        # A fork has cut this process off from the device, or its values are only recorded.
        values = "..."
    if "..." in values or (not array.size and array.ndim > 1):
        details = f"shape={array.shape}, {details}"
    start = f"{_PREFIX}{values},"
    fits = len(f"{start} {details}".rpartition("\n")[2]) <= np.get_printoptions()["linewidth"]
    return f"{start} {details}" if fits else f"{start}\n{' ' * len(_PREFIX)}{details}"


def text(array: Array) -> str:
    return _formatted(array) if array.shape else str(np.asarray(array))


def _formatted(array: Array, **style: Any) -> str:
    options = np.get_printoptions()
    if not array.shape or array.size <= options["threshold"]:
        return np.array2string(np.asarray(array), **style)
    return np.array2string(_edges(array, max(options["edgeitems"], 1)), threshold=0, **style)


def _edges(array: Array, count: int) -> NDArray[Any]:
    """The `count` elements at both ends of each long axis, with a stand-in for those between."""
    own = array._layout
    shape: list[int] = []
    strides: list[int] = []
    for length, stride in zip(own.shape, own.strides, strict=True):
        is_long = length > 2 * count
        shape += (2, count) if is_long else (length,)
        strides += ((length - count) * stride, stride) if is_long else (stride,)
    layout = layout_of(own.runtime, own.dtype, tuple(shape), tuple(strides), False)
    edges = np.asarray(Array(layout, array._address, array._owner))
    edges = edges.reshape([min(length, 2 * count) for length in own.shape])
    for axis, length in enumerate(own.shape):
        if length > 2 * count:
            edges = edges.take([*range(count + 1), *range(count, 2 * count)], axis)
    return edges
