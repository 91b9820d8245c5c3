"""A call's operands as one flat list, and the sizes in which calls that share a template differ."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy import ndarray

from parallgo.base import dtypes
from parallgo.device import inputs
from parallgo.device.array import Array
from parallgo.device.layout import View
from parallgo.frontend.capture import Signature
from parallgo.lowering.linking import Values

NUMBERS = {type(None), bool, int, float, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")}


class Composite:
    """An operand made of others. In the flat list it keeps its place, and appends them.

    If `function` is a class of tuple, it is such a tuple. Otherwise it is that function mapped over
    the first `count` operands, and the rest are the values that the function captures.
    """

    __slots__ = ("count", "function", "operands")

    def __init__(self, function: Signature, count: int, operands: Values) -> None:
        self.function, self.count, self.operands = function, count, operands

    @property
    def is_tuple(self) -> bool:
        return isinstance(self.function, type)


def flattened(operands: Values) -> Values:
    values = list(operands)
    for value in values:
        if type(value) is Composite:
            values += value.operands
    return values


def children(values: Values) -> dict[int | None, range]:
    """The positions of each composite's operands in a flat list; and under None, the call's."""
    counts = {
        at: len(value.operands) for at, value in enumerate(values) if type(value) is Composite
    }
    stop = len(values) - sum(counts.values())
    found: dict[int | None, range] = {None: range(stop)}
    for at, count in counts.items():
        found[at] = range(stop, stop := stop + count)
    return found


def outline(values: Values) -> tuple[list[Any], list[int]]:
    """Splits all that a plan depends on into the key of its templates, and its sizes.

    The sizes are each array's shape, and its strides too if it has several dimensions.
    """
    key: list[Any] = []
    sizes: list[int] = []
    for value in values:
        if (kind := type(value)) is ndarray:
            shape, strides = value.shape, value.strides
            key += (value.dtype, value.flags.num)
        elif kind is Composite:
            key += (kind, value.function, value.count)
            continue
        elif kind is range:
            shape, strides = (len(value),), (1,)
            key.append(kind)
        elif kind in NUMBERS or isinstance(value, np.generic):
            key.append(kind if kind in NUMBERS else value.dtype.str)
            continue
        else:
            layout = (value if kind is Array else inputs.adopted(value))._layout
            shape, strides = layout.shape, layout.strides
            key += (kind, layout.runtime, layout.dtype, layout.writable)
        key.append(len(shape) if len(shape) > 1 else strides)
        sizes += shape + strides if len(shape) > 1 else shape
    return key, sizes


def view_of(position: int, array: Any, sizes: Iterator[int]) -> View:
    """The view of a range, a NumPy array or a `pg.Array`, with the next of an outline's sizes."""
    if type(array) is range:
        return View(position, dtypes.INT64, (next(sizes),), (1,), is_range=True)
    shape = tuple(islice(sizes, array.ndim))
    strides = (array._layout if type(array) is Array else array).strides
    strides = tuple(islice(sizes, array.ndim)) if array.ndim > 1 else strides
    return View(position, dtypes.checked(array.dtype), shape, strides)
