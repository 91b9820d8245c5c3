"""Indexing a `pg.Array` by an integer array or a mask, and assigning to a view of one."""

import math
from typing import Any

import numpy as np

from parallgo.algorithms.moves import fill, gather
from parallgo.algorithms.select import copy_if
from parallgo.algorithms.transform import copy
from parallgo.device import inputs
from parallgo.device.array import Array, is_basic
from parallgo.planning.lazy import Lazy

_WHOLE = slice(None)


def select(array: Array, items: tuple[Any, ...]) -> Array:
    """`array[items]`, one of which is not basic."""
    at, *others = (k for k, item in enumerate(items) if not is_basic(item))
    index = _checked(items[at])
    if others:
        raise IndexError(
            "a pg.Array takes one index array at a time; for m[i, j], write "
            "transform(lambda i, j: m[i, j], i, j)"
        )
    count = index.ndim if index.dtype.kind == "b" else 1
    before, after = items[:at], items[at + 1 :]
    view = array._view((*before, *[_WHOLE] * count, *after))
    first = view.ndim - count - _axes(after) if ... in before else _axes(before)
    rows = _moved(view, first, count, 0)
    taken: Array = _masked(rows, index) if index.dtype.kind == "b" else gather(rows, index)
    # NumPy leaves the new axes first if a slice stands between the index array and an integer.
    places = [k for k, item in enumerate(items) if k == at or isinstance(item, int | np.integer)]
    if places[-1] - places[0] >= len(places):
        return taken
    return _moved(taken, 0, taken.ndim - view.ndim + count, first)


def assign(view: Array, value: Any) -> None:
    if not view._layout.writable:
        advice = "" if view.shape else "; one element is a copy, and a[i, ...] is the view"
        raise ValueError(f"the array is read-only{advice}")
    if type(value) is Array and (value._layout, value._address) == (view._layout, view._address):
        # `a[1:] += 1` ends by assigning the slice to itself.
        return
    value = list(value) if isinstance(value, tuple) else value
    shape = inputs.adopted(value).shape if type(value) is list else getattr(value, "shape", ())
    # NumPy lets the value have more axes than the view, if their lengths are 1.
    fill(view._view((None,) * (len(shape) - view.ndim)) if len(shape) > view.ndim else view, value)


def _checked(item: Any) -> Any:
    """An index array with NumPy's `dtype` and `shape`."""
    if isinstance(item, list | tuple | range):
        item = np.asarray(inputs.adopted(item))
        item = item if item.size else item.astype(np.int64)
    elif type(item) is Lazy:
        if isinstance(item.dtype, tuple) or item._description.is_on_dask:
            raise IndexError("a Lazy of tuples, or of Dask arrays, cannot index a pg.Array")
    elif inputs.is_array_or_time(item):
        item = inputs.adopted(item)
    if not isinstance(item, Array | np.ndarray | Lazy) or item.dtype.kind not in "biu":
        given = f"an array of {item.dtype}" if np.ndim(item) else type(item).__name__
        raise IndexError(
            f"a pg.Array takes integers, slices, None, ..., and an array of integers or bools, "
            f"not {given}"
        )
    return item


def _axes(items: tuple[Any, ...]) -> int:
    """How many axes these basic items give."""
    return sum(item is None or isinstance(item, slice) for item in items)


def _moved(array: Array, start: int, count: int, target: int) -> Array:
    """A view in which the `count` axes from `start` begin at `target`."""
    if start == target:
        return array
    order = [*range(start), *range(start + count, array.ndim)]
    order[target:target] = range(start, start + count)
    return array.transpose(order)


def _masked(rows: Array, mask: Any) -> Array:
    if (masked := rows.shape[: mask.ndim]) != mask.shape:
        raise IndexError(f"the mask has shape {mask.shape}, but the axes that it indexes {masked}")
    if mask.ndim != 1:
        mask = copy(mask) if type(mask) is Lazy else mask
        rows, mask = rows.reshape(math.prod(masked), *rows.shape[mask.ndim :]), mask.reshape(-1)
    result: Array = copy_if(rows, bool, stencil=mask)
    return result
