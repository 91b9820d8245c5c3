"""What can be indexed or looped over: tuples, ranges, captured arrays, and views of them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parallgo import trees
from parallgo.dtypes import INT64, UINT64
from parallgo.errors import OperatorError
from parallgo.operators import host, tables, values
from parallgo.operators.graph import Node, const, select
from parallgo.operators.host import Host, constant, is_constant
from parallgo.operators.operations import operate
from parallgo.operators.refusals import described, require_integer, require_number
from parallgo.operators.tables import Table
from parallgo.operators.values import Number, Strong, cast

LARGEST_TUPLE = 1024
DEEPEST_TUPLE = 16

_add = partial(operate, operator.add)


@dataclass(frozen=True, eq=False)
class Series:
    """`item(position, reached)` for each position below `length`, a Python integer."""

    noun = "a range, slice or iterator"
    advice = "index it or loop over it"

    length: Number
    item: Callable[[Number, Node], Any]
    # A tuple's items may differ in type, so a loop over one is written out.
    from_tuple: bool = False
    # A range answers `in` without a search.
    includes: Callable[[Number], Number] | None = None


@dataclass(frozen=True, eq=False)
class CapturedArray:
    """A table whose first axes may have their `indices` already."""

    noun = "a captured array"
    advice = "index it down to one element, or pass it as an input"

    table: Table
    shape: tuple[Host, ...]
    indices: tuple[Node, ...] = ()


class Fold(NamedTuple):
    start: Any
    step: Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Generator:
    """A generator that has not run yet. `run` gives what its items come to in a fold."""

    noun = "a generator"
    advice = "give it to tuple or sum"

    run: Callable[[Fold], Any]


COLLECTING = Fold((), lambda items, item: bounded((*items, item)))


def bounded(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuses a tuple that is too large, before anything has to walk all of it."""
    level, count = [items], 0
    for _ in range(DEEPEST_TUPLE):
        count += sum(map(len, level))
        if count > LARGEST_TUPLE:
            break
        if not (level := [item for each in level for item in each if type(item) is tuple]):
            return items
    raise OperatorError(
        f"a tuple of over {LARGEST_TUPLE} items, or nested over {DEEPEST_TUPLE} deep, "
        f"is not supported; use a loop and captured arrays"
    )


def python_integer(value: Any, use: str) -> Number:
    """As `operator.index`. A uint64 too large for int64 becomes the largest int64."""
    number = require_integer(value, use)
    if not isinstance(number, Strong):
        return number if number.kind is int else _add(number, 0)
    node = cast(number, INT64).node
    if number.dtype == UINT64:
        node = select(node < 0, np.iinfo(np.int64).max, node)
    return values.weak(values.strong(node))


def as_series(value: Any, use: str) -> Series:
    if isinstance(value, Generator):
        value = value.run(COLLECTING)
    if type(value) is tuple:
        return Series(constant(len(value)), lambda at, _: _member(value, at), from_tuple=True)
    if isinstance(value, CapturedArray):
        return Series(value.shape[0], lambda at, reached: _element(value, (at,), reached))
    if not isinstance(value, Series):
        raise OperatorError(f"{described(value)} cannot be {use}; use a tuple or a range")
    return value


def as_tuple(value: Any, use: str, reached: Node) -> tuple[Any, ...]:
    if type(value) is tuple:
        return value
    series = as_series(value, use)
    if not isinstance(series.length, Host) or not series.length.constant:
        raise OperatorError(
            f"{described(value)} whose length is not a constant cannot be {use}; "
            f"write a for loop, or compute this outside the function"
        )
    if series.length.value > LARGEST_TUPLE:
        raise OperatorError(f"more than {LARGEST_TUPLE} items cannot be {use}; use a loop")
    return tuple(series.item(constant(k), reached) for k in range(series.length.value))


def unpacked(value: Any, count: int, reached: Node) -> tuple[Any, ...]:
    if isinstance(value, CapturedArray):

        def position(k: int, length: int) -> int:
            if length != count:
                raise ValueError(f"{length} elements of an array cannot be unpacked into {count}")
            return k

        places = (host.derived(int, partial(position, k), value.shape[0]) for k in range(count))
        return tuple(_element(value, (place,), reached) for place in places)
    items = as_tuple(value, "unpacked", reached)
    if len(items) != count:
        raise OperatorError(
            f"{described(items)} cannot be unpacked into {count} names; give a name for each item"
        )
    return items


def indexed(owner: Any, index: Any, reached: Node) -> Any:
    if type(index) is slice:
        return _sliced(owner, index)
    if isinstance(owner, CapturedArray):
        return _element(owner, index if type(index) is tuple else (index,), reached)
    series, at = as_series(owner, "indexed"), python_integer(index, "an index")
    if isinstance(at, Host) and isinstance(length := series.length, Host) and at.constant:
        if length.constant and -length.value <= at.value < length.value:
            return series.item(constant(at.value % length.value), reached)
        if length.constant:
            raise OperatorError(f"the index {at.value} is out of range for {length.value} items")
    place, outside = tables.from_start(cast(at, INT64).node, cast(series.length, INT64).node)
    inside = values.strong(tables.checked(place, outside, reached))
    return series.item(values.weak(inside), reached)


def _element(array: CapturedArray, given: tuple[Any, ...], reached: Node) -> Any:
    if len(given) > len(array.shape):
        raise OperatorError(
            f"{len(given)} indices are too many for an array with ndim {len(array.shape)}"
        )
    for index in given:
        if values.dtype_of(require_number(index, "an index")).kind == "b":
            raise OperatorError("a bool cannot index an array; convert it with int()")
    nodes = (cast(python_integer(index, "an index"), INT64).node for index in given)
    indices, rest = (*array.indices, *nodes), array.shape[len(given) :]
    return replace(array, shape=rest, indices=indices) if rest else array.table.at(indices, reached)


def _member(items: tuple[Any, ...], position: Number) -> Any:
    if isinstance(position, Host) and position.constant:
        return items[position.value]
    if len({trees.form(item) for item in items}) != 1:
        raise OperatorError("a computed index needs a tuple of items of one form; use if instead")
    at = cast(position, INT64).node

    def among(start: int, *members: Any) -> Number:
        if len(members) == 1:
            return require_number(members[0], "picked by a computed index")
        half = len(members) // 2
        low, high = among(start, *members[:half]), among(start + half, *members[half:])
        return values.either(at < const(start + half, INT64), low, high)

    if len(items) == 1:
        # With nothing to choose between, the index would go unused, and so unchecked.
        items = (items[0], values.zero_like(items[0]))
    return trees.mapped(partial(among, 0), *items)


def _sliced(owner: Any, cut: slice) -> Any:
    series = as_series(owner, "sliced")
    ends = (cut.start, cut.stop, cut.step)
    given = [python_integer(end, "part of a slice") for end in ends if end is not None]
    known = [number for number in (series.length, *given) if isinstance(number, Host)]
    if len(known) <= len(given) or (type(owner) is tuple and not all(map(is_constant, known))):
        raise OperatorError("a slice with computed ends is not supported; loop over a range")

    def places(length: int, *numbers: int) -> range:
        supply = iter(numbers)
        start, stop, step = (None if end is None else next(supply) for end in ends)
        return range(0) if step == 0 else range(length)[start:stop:step]

    if type(owner) is tuple:
        return tuple(owner[k] for k in places(*(number.value for number in known)))
    length, start, step = (
        host.derived(int, partial(lambda read, *numbers: read(places(*numbers)), read), *known)
        for read in (len, operator.attrgetter("start"), operator.attrgetter("step"))
    )

    def item(position: Number, reached: Node) -> Any:
        return series.item(stepped(start, step, position), reached)

    return Series(length, item, series.from_tuple)


def stepped(start: Any, step: Any, count: Number) -> Any:
    if not (is_constant(step) and step.value == 1):
        count = operate(operator.mul, count, step)
    return count if is_constant(start) and start.value == 0 else _add(start, count)
