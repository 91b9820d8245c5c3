"""Basic slicing of several arrays that broadcast together, as if they were one."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from parallgo.device import inputs, ownership
from parallgo.device.array import Array, is_basic
from parallgo.device.inputs import Sliced
from parallgo.device.layout import Shape

# An integer or a slice for each axis, with None for each new one.
_Items: TypeAlias = list[int | slice | None]


def sliced_together(arrays: Sequence[Any], shape: Shape, index: Any) -> tuple[Shape, list[Any]]:
    """The new shape, and views that broadcast to it. Numbers stay as they are."""
    if math.isnan(sum(shape)):
        raise ValueError("the chunk sizes are unknown; call .compute_chunk_sizes() on the inputs")
    given = [*map(_basic, index if isinstance(index, tuple) else (index,))]
    # NumPy checks the index, on an array that has no memory.
    whole = np.broadcast_to(False, shape)[(*given, *([] if ... in given else [...]))]
    at = given.index(...) if ... in given else len(given)
    missing = len(shape) - sum(item not in (None, ...) for item in given)
    items = [*given[:at], *[slice(None)] * missing, *given[at + 1 :]]
    shapes = [*map(_shape_of, arrays)]
    pairs = list(zip(arrays, shapes, strict=True))
    has_arrays = any(own is not None and type(array) is not range for array, own in pairs)
    if whole.ndim and not (has_arrays or shape):
        raise IndexError("it reads only numbers, so it cannot be given axes")
    return whole.shape, [
        array if own is None else _view(array, _own_items(own, shape, items), has_arrays)
        for array, own in pairs
    ]


def _basic(item: Any) -> Any:
    if is_basic(item):
        return operator.index(item) if isinstance(item, np.integer) else item
    raise IndexError(
        f"a Lazy takes integers, slices, None and ..., not {type(item).__name__}; use gather for "
        f"an array of indices, and copy_if for a mask"
    )


def _shape_of(given: Any) -> Shape | None:
    """None for a number."""
    array = given if _slices_itself(given) else inputs.adopted(given)
    if type(array) is range:
        return (len(array),)
    return None if np.isscalar(array) else array.shape


def _slices_itself(array: Any) -> bool:
    is_plain = type(array) in (np.ndarray, Array, range)
    return is_plain or bool(ownership.native_backend(array)) or inputs.is_dask(array)


def _own_items(own: Shape, shape: Shape, items: _Items) -> _Items:
    """The index for an array that broadcasts to `shape`. It gives all the axes of the result."""
    lengths = zip((None,) * (len(shape) - len(own)) + own, shape, strict=True)
    found: _Items = []
    for item in items:
        length, whole = (None, 1) if item is None else next(lengths)
        if length is None:
            found += [] if isinstance(item, int) else [None]
        elif length != whole:
            found.append(0 if isinstance(item, int) else slice(None))
        else:
            found.append(_within(item, whole) if isinstance(item, slice) else item)
    return found


def _within(cut: slice, length: int) -> slice:
    """The same slice with its ends in range. Dask and PyOpenCL get some others wrong."""
    kept = range(length)[cut]
    return slice(kept.start, None if kept.stop < 0 else kept.stop, kept.step) if kept else slice(0)


def _view(array: Any, items: _Items, has_arrays: bool) -> Any:
    if type(array) is not range:
        return array[(*items, ...)] if _slices_itself(array) else Sliced(array, (*items,))
    # A range has one axis, the last. Any others must come from the arrays beside it.
    (own,) = (item for item in items if item is not None)
    if isinstance(items[-1], slice) and (has_arrays or len(items) == 1):
        return array[own]
    rest = (item if item is None else slice(None) for item in items if not isinstance(item, int))
    return np.array(array[own], np.int64)[(*rest, ...)]
