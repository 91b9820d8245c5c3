"""Calls pair elements by position, so the labels of pandas and xarray must agree with that.

A time's zone is such a label too: it is dropped, so it must not meet a time that has none.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.base import trees
from parallgo.device import columns, inputs, ownership
from parallgo.planning.algorithm import Algorithm
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import Composite, flattened


class _Axis(NamedTuple):
    length: int
    # xarray's name for it.
    name: Any
    # A pandas Index, unless it has no coordinates.
    labels: Any


# By their number from the last, which is -1, since that is how shapes broadcast.
_Axes: TypeAlias = dict[int, _Axis]


@ownership.per_type
def are_labelled(kind: type) -> bool:
    packages = ownership.packages(kind)
    is_pandas = "pandas" in packages and hasattr(kind, "axes")
    return is_pandas or ("xarray" in packages and hasattr(kind, "get_axis_num"))


def require_consistency(
    algorithm: Algorithm,
    options: tuple[Any, ...],
    operands: Sequence[Any],
    converted: list[tuple[Any, Any]],
) -> None:
    """Makes the checks that these operands need, each as it was given and as it was adopted."""
    if any(are_labelled(type(given)) for given, _ in converted):
        require_agreement(algorithm, options, operands)
    if algorithm.compares and any(_is_datetime(adopted) for _, adopted in converted):
        require_same_zoning(*operands)


def require_agreement(
    algorithm: Algorithm, options: tuple[Any, ...], operands: Sequence[Any]
) -> None:
    """Besides the operands that the algorithm pairs, the members of any one input are paired."""
    named = dict(zip(algorithm.operands, operands, strict=False))
    paired = _members(*(named[name] for name in algorithm.paired))
    for group in (paired, *map(_members, operands)):
        for a, b in combinations(_labelled(group), 2):
            _compare(a, b)
    if "init" in named and (axis := algorithm.named(options).get("axis")) is not None:
        _compare_init(_labelled(_members(named["init"])), _members(named["x"]), axis)


def require_equal_rows(rows: Sequence[Any]) -> None:
    """The items of a list become the rows of one array."""
    for a, b in pairwise(_labelled(rows)):
        _compare(a, b)


def require_same_zoning(*operands: Any) -> None:
    """One operand may have members of both kinds. NumPy's times go with either, as UTC."""
    kinds = [
        {columns.has_zone(inputs.unsliced(member)) for member in _members(each)} - {None}
        for each in flattened([*operands])
        if type(each) is not Composite
    ]
    if {True} in kinds and {False} in kinds:
        raise TypeError(
            "some of the times have a zone and some have none; give them all one, as with "
            "tz_localize, or pass those that are in UTC as NumPy's datetime64"
        )


def _is_datetime(adopted: Any) -> bool:
    return isinstance(adopted, np.ndarray | np.generic) and adopted.dtype.kind == "M"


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
    """The arrays in these inputs, through tuples and mapped functions."""
    found = []
    for given in operands:
        each: Any = given._operand if type(given) is Lazy else given
        if type(each) is Composite:
            found += _members(*each.operands[: each.count])
        else:
            found += _members(*each) if inputs.is_zipped(each) else [each]
    return found


def _labelled(arrays: Sequence[Any]) -> list[_Axes]:
    return [_axes(array) for array in arrays if are_labelled(type(inputs.unsliced(array)))]


def _axes(array: Any) -> _Axes:
    if type(array) is inputs.Sliced:
        axes = list(_sliced_axes(iter(_axes(array.whole).values()), array.items))
    elif hasattr(type(array), "axes"):
        axes = [_Axis(len(index), None, index) for index in array.axes]
    else:
        indexes = getattr(array, "indexes", {})
        axes = [_Axis(length, name, indexes.get(name)) for name, length in array.sizes.items()]
    return dict(enumerate(axes, -len(axes)))


def _sliced_axes(axes: Iterator[_Axis], items: Sequence[Any]) -> Iterator[_Axis]:
    for item in items:
        length, name, labels = _Axis(1, None, None) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            cut = item or slice(None)
            yield _Axis(len(range(length)[cut]), name, None if labels is None else labels[cut])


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
