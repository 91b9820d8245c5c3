"""Basic slicing of several arrays that broadcast together, as if they were one."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from parallgo.device import inputs, ownership, tensors
from parallgo.device.array import is_basic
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
    has_others = any(type(array) is not range and not np.isscalar(array) for array in arrays)
    if whole.ndim and not (has_others or shape):
        raise IndexError("it reads only numbers, so it cannot be given axes")
    return whole.shape, [_view(array, shape, items, has_others) for array in arrays]


def _basic(item: Any) -> Any:
    if is_basic(item):
        return operator.index(item) if isinstance(item, np.integer) else item
    raise IndexError(
        f"a Lazy takes integers, slices, None and ..., not {type(item).__name__}; use gather for "
        f"an array of indices, and copy_if for a mask"
    )


def _view(array: Any, shape: Shape, items: _Items, has_others: bool) -> Any:
    """It has all the axes of the result; except for a range, where others have them."""
    if np.isscalar(array):
        return array
    runs_forward = all((item.step or 1) > 0 for item in items if isinstance(item, slice))
    # A library's own views stay in order with its other work.
    is_kept = ownership.native_backend(array) or (tensors.is_tensor(array) and runs_forward)
    array = array if is_kept or inputs.is_dask(array) else inputs.adopted(array)
    own = (len(array),) if type(array) is range else tuple(array.shape)
    lengths = zip((None,) * (len(shape) - len(own)) + own, shape, strict=True)
    index: _Items = []
    for item in items:
        length, whole = (None, None) if item is None else next(lengths)
        if length is None:
            index += [] if isinstance(item, int) else [None]
        else:
            index.append(item if length == whole else 0 if isinstance(item, int) else slice(None))
    if type(array) is not range:
        return array[(*index, ...)]
    (own_item,) = (item for item in index if item is not None)
    if isinstance(own_item, slice) and index[-1] is not None and (has_others or len(index) == 1):
        return array[own_item]
    rest = (item if item is None else slice(None) for item in index if not isinstance(item, int))
    return np.array(array[own_item], np.int64)[(*rest, ...)]
