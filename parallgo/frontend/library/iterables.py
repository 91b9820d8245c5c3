"""`range`, `reversed`, `enumerate` and `zip` on traced values."""

import operator
from dataclasses import replace
from typing import Any

from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks, host, intervals, ufuncs, values
from parallgo.frontend.host import Host, constant
from parallgo.frontend.intervals import Interval
from parallgo.frontend.library import sequences
from parallgo.frontend.library.sequences import Consumption, LazySequence, python_integer, within
from parallgo.frontend.operations import add, is_less, operate, subtract
from parallgo.frontend.refusals import usable
from parallgo.frontend.values import Number, Weak
from parallgo.ir.graph import Node, select


def counting(first: Any, second: Any = None, third: Any = None, /) -> LazySequence:
    ends = (constant(0), first) if second is None else (first, second)
    bounds = (*ends, constant(1) if third is None else third)
    start, stop, step = (_exact(python_integer(bound, "given to range")) for bound in bounds)
    checks.raise_if(ufuncs.is_zero(step), ValueError, "range() arg 3 must not be zero")
    interval, goes_down = _items(start, stop, step), ufuncs.is_negative(step)

    def includes(given: Number) -> Number:
        x = python_integer(given, "looked for in a range")
        rising = ~is_less(x, start) & is_less(x, stop)
        falling = ~is_less(start, x) & is_less(stop, x)
        with checks.only_where(is_inside := select(goes_down, falling, rising)):
            rest = operate(operator.mod, _distance(start, within(x, interval), goes_down), step)
            return values.weak_bool(is_inside & ~values.truth(rest))

    def item(position: Weak) -> Weak:
        return within(sequences.stepped(start, step, position), interval)

    return LazySequence(_length(start, stop, step), item, includes=includes)


def _exact(number: Weak) -> Weak:
    return number.exact() if isinstance(number, values.Integer) else number


def _items(start: Weak, stop: Weak, step: Weak) -> Interval:
    if any(isinstance(end, Host) and not end.interval for end in (start, stop)):
        return intervals.ANY
    first, last, steps = map(values.interval_of, (start, stop, step))
    low = first.low if steps.low >= 0 else min(first.low, last.low + 1)
    high = first.high if steps.high <= 0 else max(first.high, last.high - 1)
    return Interval(low, max(low, high))


def _distance(start: Weak, stop: Weak, goes_down: Node) -> Weak:
    """The distance from `start` to `stop`, for a range that is not empty."""
    sides = ((stop, start), (start, stop))
    low, high = (branches.either_weak(goes_down, *side) for side in sides)
    distance = subtract(high, low)
    return within(distance, Interval(0, max(values.interval_of(distance).high, 0)))


def _length(start: Weak, stop: Weak, step: Weak) -> Weak:
    goes_down = ufuncs.is_negative(step)
    if isinstance(start, Host) and isinstance(stop, Host) and isinstance(step, Host):
        most = values.interval_of(subtract(stop, start)).magnitude
        interval = Interval(0, min(most, intervals.INT64.high))
        return host.derived(int, _length_on_host, start, stop, step, interval=interval)
    has_items = select(goes_down, is_less(stop, start), is_less(start, stop))
    with checks.only_where(has_items):
        length = _exact(_distance(start, stop, goes_down))
        if values.interval_of(step).magnitude > 1:
            size = _exact(operate(operator.abs, step))
            further = within(subtract(length, 1), values.interval_of(length))
            steps = add(operate(operator.floordiv, further, size), 1)
            length = within(steps, values.interval_of(length))
    return branches.either_weak(has_items, length, constant(0))


def _length_on_host(start: int, stop: int, step: int) -> int:
    return max(-((start - stop) // (step or 1)), 0)


def backwards(items: Any, /) -> LazySequence:
    sequence = sequences.as_sequence(items, "reversed")
    last = subtract(sequence.length, 1)
    places = Interval(0, max(values.interval_of(last).high, 0))

    def item(position: Weak) -> Any:
        return sequence.item(within(subtract(last, position), places))

    return replace(sequence, item=item, consumption=Consumption())


def numbered(iterable: Any, start: Any = None) -> LazySequence:
    sequence = sequences.as_sequence(iterable, "enumerated")
    first = constant(0) if start is None else python_integer(start, "the start of enumerate")

    def item(position: Weak) -> tuple[Any, Any]:
        count = within(position, sequences.positions(sequence.length))
        return sequences.stepped(first, constant(1), count), sequence.item(position)

    return LazySequence(sequence.length, item, sequence.from_tuple, consumption=Consumption())


def zipped(first: Any, /, *others: Any, strict: Any = None) -> LazySequence:
    parts = [sequences.as_sequence(usable(iterable), "zipped") for iterable in (first, *others)]
    lengths = [part.length for part in parts if isinstance(part.length, Host)]
    if strict is not None and not (len(lengths) == len(parts) and isinstance(strict, Host)):
        raise OperatorError("zip cannot check lengths that depend on the data; drop strict")

    def shortest(is_strict: bool, *numbers: int) -> int:
        if is_strict and len(set(numbers)) > 1:
            raise ValueError(f"zip with strict=True was given the lengths {numbers}")
        return min(numbers)

    length = parts[0].length
    if len(lengths) == len(parts):
        interval = Interval(0, min(values.interval_of(each).high for each in lengths))
        length = host.derived(int, shortest, strict or constant(False), *lengths, interval=interval)
    else:
        for part in parts[1:]:
            length = branches.either_weak(is_less(part.length, length), part.length, length)

    def item(position: Weak) -> tuple[Any, ...]:
        return tuple(part.item(position) for part in parts)

    from_tuple = any(part.from_tuple for part in parts)
    return LazySequence(length, item, from_tuple, consumption=Consumption())
