"""Sequences that can be indexed or iterated: tuples, ranges, captured arrays and their views."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from parallgo.base import trees
from parallgo.base.dtypes import INT64
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks, host, intervals, tables, ufuncs, values
from parallgo.frontend.host import Host, constant, is_constant
from parallgo.frontend.intervals import Interval
from parallgo.frontend.operations import add, multiply
from parallgo.frontend.refusals import described, require_integer, require_number
from parallgo.frontend.tables import Index, Table
from parallgo.frontend.values import Integer, Number, Strong, Weak
from parallgo.ir.graph import FALSE, TRUE, Node, const, select

LARGEST_TUPLE = 1024
DEEPEST_TUPLE = 16


class Consumption:
    """Tracks an iterator's use, to refuse a second one. Python would find it empty."""

    def __init__(self) -> None:
        self._loop, self._is_used = checks.current().loop, FALSE

    def note(self) -> None:
        problem = "an iterator or a generator is used twice; make it anew, or make a tuple of it"
        here = checks.current()
        if here.loop is not self._loop or self._is_used is TRUE:
            raise OperatorError(problem)
        checks.raise_if(self._is_used, OperatorError, problem)
        self._is_used |= here.reached


@dataclass(frozen=True, eq=False)
class LazySequence:
    """`item(position)` for each position below `length`, a Python integer."""

    noun = "a range, slice or iterator"
    advice = "index it or loop over it"

    length: Weak
    item: Callable[[Weak], Any]
    # A tuple's items may differ in type, so a loop over one is unrolled.
    from_tuple: bool = False
    # A range answers `in` without a search.
    includes: Callable[[Number], Number] | None = None
    # Set only for an iterator.
    consumption: Consumption | None = None


@dataclass(frozen=True, eq=False)
class CapturedArray:
    """A captured array, whose first axes may already be fixed by `indices`."""

    noun = "a captured array"
    advice = "index it down to one element, or pass it as an input"

    table: Table
    shape: tuple[Host, ...]
    indices: tuple[Index, ...] = ()


class ItemFold(NamedTuple):
    start: Any
    step: Callable[[Any, Any], Any]
    # Whether to stop early, as `any` does.
    is_done: Callable[[Any], Node] | None = None
    finish: Callable[[Any], Any] = lambda state: state


@dataclass(frozen=True, eq=False)
class Generator:
    """A generator that has not run yet. `run` folds its items."""

    noun = "a generator"
    advice = "give it to tuple or sum"

    run: Callable[[ItemFold], Any]
    consumption: Consumption = field(default_factory=Consumption)

    def folded(self, fold: ItemFold) -> Any:
        self.consumption.note()
        return self.run(fold)


COLLECTING = ItemFold((), lambda items, item: bounded((*items, item)))


def bounded(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuses a tuple that is too large, before anything has to walk all of it."""
    level, count = [items], 0
    for _ in range(DEEPEST_TUPLE):
        count += sum(map(len, level))
        if count > LARGEST_TUPLE:
            break
        if not (level := [item for each in level for item in each if isinstance(item, tuple)]):
            return items
    raise OperatorError(
        f"a tuple of over {LARGEST_TUPLE} items, or nested over {DEEPEST_TUPLE} deep, "
        f"is not supported; use a loop and captured arrays"
    )


def python_integer(value: Any, use: str) -> Weak:
    """As `operator.index`."""
    number = require_integer(value, use)
    if isinstance(number, Strong):
        return values.as_integer(number)
    return number if number.kind is int else add(number, 0)


def within(number: Weak, interval: Interval) -> Weak:
    """Narrows an integer that is known to lie in `interval`, even if its terms overflowed."""
    if not isinstance(number, Integer) or not interval.fits_64_bits:
        return number
    is_tighter = number.overflowed is FALSE and number.interval.within(interval)
    return number if is_tighter else Integer(number.low_bits, interval)


def index_node(index: Weak) -> Node:
    """As int64. An index that is too large for it stays out of range."""
    whole = values.as_integer(index).exact()
    return select(whole.overflows(), intervals.INT64.high, whole.low_bits)


def as_sequence(value: Any, use: str) -> LazySequence:
    if isinstance(value, Generator):
        value = value.folded(COLLECTING)
    if isinstance(value, tuple):
        return LazySequence(constant(len(value)), partial(_member, value), from_tuple=True)
    if isinstance(value, CapturedArray):
        return LazySequence(value.shape[0], lambda at: _element(value, (at,)))
    if not isinstance(value, LazySequence):
        raise OperatorError(f"{described(value)} cannot be {use}; use a tuple or a range")
    if value.consumption:
        value.consumption.note()
    return value


def as_tuple(value: Any, use: str) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return tuple(value)
    sequence = as_sequence(value, use)
    if not is_constant(sequence.length):
        raise OperatorError(
            f"{described(value)} whose length is not a constant cannot be {use}; "
            f"write a for loop, or compute this outside the function"
        )
    if sequence.length.value > LARGEST_TUPLE:
        raise OperatorError(f"more than {LARGEST_TUPLE} items cannot be {use}; use a loop")
    return tuple(sequence.item(constant(k)) for k in range(sequence.length.value))


def unpacked(value: Any, count: int) -> tuple[Any, ...]:
    if isinstance(value, CapturedArray):

        def position(k: int, length: int) -> int:
            if length != count:
                raise ValueError(f"{length} elements of an array cannot be unpacked into {count}")
            return k

        places = (host.derived(int, partial(position, k), value.shape[0]) for k in range(count))
        return tuple(_element(value, (place,)) for place in places)
    items = as_tuple(value, "unpacked")
    if len(items) != count:
        raise OperatorError(
            f"{described(items)} cannot be unpacked into {count} names; give a name for each item"
        )
    return items


def indexed(owner: Any, index: Any, /) -> Any:
    if type(index) is slice:
        return _sliced(owner, index)
    if isinstance(owner, CapturedArray):
        return _element(owner, index if isinstance(index, tuple) else (index,))
    sequence, at = as_sequence(owner, "indexed"), python_integer(index, "an index")
    if is_constant(at) and is_constant(length := sequence.length):
        if -length.value <= at.value < length.value:
            return sequence.item(constant(at.value % length.value))
        raise OperatorError(f"the index {at.value} is out of range for {length.value} items")
    lengths = values.interval_of(sequence.length)
    place, outside = tables.from_start(index_node(at), values.cast(sequence.length, INT64).node)
    if not values.interval_of(at).within(Interval(-lengths.low, lengths.low - 1)):
        checks.raise_if(outside, IndexError, "the function indexed a sequence out of its range")
    return sequence.item(Integer(select(outside, 0, place), positions(sequence.length)))


def positions(length: Weak) -> Interval:
    """The range of valid indices."""
    return Interval(0, max(min(values.interval_of(length).high - 1, intervals.INT64.high), 0))


def _element(array: CapturedArray, given: tuple[Any, ...]) -> Any:
    if len(given) > len(array.shape):
        raise OperatorError(
            f"{len(given)} indices are too many for an array with ndim {len(array.shape)}"
        )
    for index in given:
        if values.dtype_of(require_number(index, "an index")).kind == "b":
            raise OperatorError("a bool cannot index an array; convert it with int()")
    integers = [python_integer(index, "an index") for index in given]
    more = (Index(index_node(each), values.interval_of(each).low < 0) for each in integers)
    indices, rest = (*array.indices, *more), array.shape[len(given) :]
    if rest:
        return replace(array, shape=rest, indices=indices)
    element, outside = array.table.clamped(indices)
    checks.raise_if(outside, *tables.OUT_OF_RANGE)
    return element


def _member(items: tuple[Any, ...], position: Weak) -> Any:
    if is_constant(position):
        return items[position.value]
    if len({trees.form(item) for item in items}) != 1:
        raise OperatorError("a computed index needs a tuple of items of one form; use if instead")
    at = index_node(position)

    def among(start: int, *members: Any) -> Number:
        if len(members) == 1:
            return require_number(members[0], "picked by a computed index")
        half = len(members) // 2
        low, high = among(start, *members[:half]), among(start + half, *members[half:])
        return branches.either(at < const(start + half, INT64), low, high)

    return trees.mapped(partial(among, 0), *items)


def _sliced(owner: Any, cut: slice) -> Any:
    sequence = as_sequence(owner, "sliced")
    ends = (cut.start, cut.stop, cut.step)
    given = [python_integer(end, "part of a slice") for end in ends if end is not None]
    known = [number for number in (sequence.length, *given) if isinstance(number, Host)]
    if len(known) <= len(given) or (isinstance(owner, tuple) and not all(map(is_constant, known))):
        raise OperatorError("a slice with computed ends is not supported; loop over a range")

    if cut.step is not None:
        checks.raise_if(ufuncs.is_zero(given[-1]), ValueError, "slice step cannot be zero")

    def places(length: int, *numbers: int) -> range:
        supply = iter(numbers)
        start, stop, step = (None if end is None else next(supply) for end in ends)
        return range(length)[start : stop : step or 1]

    def of_places(read: Callable[[range], int], interval: Interval | None = None) -> Host:
        return host.derived(int, lambda *numbers: read(places(*numbers)), *known, interval=interval)

    if isinstance(owner, tuple):
        return tuple(owner[k] for k in places(*(number.value for number in known)))
    length = of_places(len, Interval(0, values.interval_of(sequence.length).high))
    start, step = map(of_places, map(operator.attrgetter, ("start", "step")))

    def item(position: Weak) -> Any:
        return sequence.item(within(stepped(start, step, position), positions(sequence.length)))

    return LazySequence(length, item, sequence.from_tuple)


def stepped(start: Weak, step: Weak, count: Weak) -> Any:
    if not (is_constant(step) and step.value == 1):
        count = multiply(count, step)
    return count if is_constant(start) and start.value == 0 else add(start, count)
