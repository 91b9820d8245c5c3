"""Calls pair elements by position, so the labels of pandas and xarray must agree with that.

A time's zone is such a label too: it is dropped, so it must not meet a time that has none.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.base import trees
from parallgo.device import columns, inputs, ownership
from parallgo.dispatch.request import Planner


class _Axis(NamedTuple):
    length: int
    # xarray's name for it.
    name: Any
    # A pandas Index, unless it has no coordinates.
    labels: Any


# By their number from the last, which is -1, since that is how shapes broadcast.
_Axes: TypeAlias = dict[int, _Axis]

_FOLDS = ("reduce.plan_reduce", "scan.plan_scan")
# For each planner, from its options: the operands that it pairs element by element. `out` is
# operand 0, and never has labels. Besides these, the members of any tuple are paired.
_PAIRED: dict[str, Callable[[Any], slice]] = {
    "transform.plan_transform": lambda options: slice(1, 1 + options[1]),
    "reduce.plan_reduce": lambda options: slice(2, 2 + options[0].inputs),
    "scan.plan_scan": lambda options: slice(2, 2 + options[2].inputs),
    "runs._plan_reduce": lambda _: slice(2, 4),
    "runs._plan_scan": lambda _: slice(2, 4),
    "scatter._plan": lambda _: slice(1, 3),
    "search._plan_mismatch": lambda _: slice(1, 3),
    "select.plan_copy_if": lambda _: slice(1, 3),
    "sort._plan_by_key": lambda _: slice(1, 3),
}
# Those that never compare one operand with another.
_BY_KEY = ("runs._plan_reduce", "runs._plan_scan", "sort._plan_by_key")


@ownership.per_type
def are_labelled(kind: type) -> bool:
    packages = ownership.packages(kind)
    is_pandas = "pandas" in packages and hasattr(kind, "axes")
    return is_pandas or ("xarray" in packages and hasattr(kind, "get_axis_num"))


def require_agreement(planner: Planner, options: Any, operands: Sequence[Any]) -> None:
    name = _name(planner)
    paired = _members(*operands[_PAIRED[name](options)]) if name in _PAIRED else []
    for group in (paired, *(_members(each) for each in operands if isinstance(each, tuple))):
        for a, b in combinations(_labelled(group), 2):
            _compare(a, b)
    if name in _FOLDS and options[-1] is not None:
        _compare_init(_labelled(_members(operands[1])), paired, axis=options[-1])


def require_equal_rows(rows: Sequence[Any]) -> None:
    """The items of a list become the rows of one array."""
    for a, b in pairwise(_labelled(rows)):
        _compare(a, b)


def require_comparable_times(planner: Planner, operands: Sequence[Any]) -> None:
    if _name(planner) not in _BY_KEY:
        require_same_zoning(*operands)


def require_same_zoning(*operands: Any) -> None:
    """One operand may have members of both kinds. NumPy's times go with either, as UTC."""
    kinds = [{*map(columns.has_zone, _members(each))} - {None} for each in operands]
    if {True} in kinds and {False} in kinds:
        raise TypeError(
            "some of the times have a zone and some have none; give them all one, as with "
            "tz_localize, or pass those that are in UTC as NumPy's datetime64"
        )


def _name(planner: Planner) -> str:
    return f"{planner.__module__.rpartition('.')[2]}.{planner.__name__}"


def _compare_init(starts: list[_Axes], arrays: list[Any], axis: Any) -> None:
    """`init` is paired with the axes that a fold leaves."""
    if not starts or not (rank := max(map(np.ndim, arrays))):
        return
    folded = {k % rank - rank for k in trees.leaves(axis)}
    left = [k for k in range(-rank, 0) if k not in folded]
    for axes in _labelled(arrays):
        for start in starts:
            _compare({at: axes[k] for at, k in enumerate(left, -len(left)) if k in axes}, start)


def _members(*operands: Any) -> list[Any]:
    nested = (_members(*each) if inputs.is_zipped(each) else [each] for each in operands)
    return [member for members in nested for member in members]


def _labelled(arrays: Sequence[Any]) -> list[_Axes]:
    return [_axes(array) for array in arrays if are_labelled(type(array))]


def _axes(array: Any) -> _Axes:
    if hasattr(type(array), "axes"):
        axes = [_Axis(len(index), None, index) for index in array.axes]
    else:
        indexes = getattr(array, "indexes", {})
        axes = [_Axis(length, name, indexes.get(name)) for name, length in array.sizes.items()]
    return dict(enumerate(axes, -len(axes)))


def _compare(a: _Axes, b: _Axes) -> None:
    names = [{x.name: k for k, x in axes.items() if x.name is not None} for axes in (a, b)]
    # Where the lengths differ, one is broadcast, or the call refuses their shapes.
    pairs = [(a[k], b[k]) for k in a.keys() & b.keys() if a[k].length == b[k].length]
    has_moved = any(names[1].get(name, k) != k for name, k in names[0].items())
    if has_moved or (all(names) and any(x.name != y.name and x.length > 1 for x, y in pairs)):
        raise ValueError(
            f"the dimensions {tuple(names[0])} and {tuple(names[1])} differ, and elements are "
            f"paired by position, not by label; line them up with xarray.broadcast or .transpose, "
            f"or pass .to_numpy()"
        )
    for x, y in pairs:
        if x.labels is not None and y.labels is not None and not x.labels.equals(y.labels):
            raise ValueError(
                "the inputs' labels (index, columns or coordinates) differ, and elements are "
                "paired by position; align them first, as with a.align(b), or pass .to_numpy()"
            )
