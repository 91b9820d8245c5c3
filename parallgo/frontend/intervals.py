"""Interval analysis: static bounds on each integer.

It removes checks that cannot fail. Memory safety never depends on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from parallgo.base.dtypes import DType

# A counter starts within COUNTER_START of zero, and only ever moves by steps of up to COUNTER_STEP.
# To leave COUNTER_END, one element would have to take steps for days.
COUNTER_START, COUNTER_STEP, COUNTER_END = 1 << 56, 1 << 10, 1 << 58
# Bounds past this count as infinite.
_HUGE = 1 << 128


@dataclass(frozen=True)
class Interval:
    """Both ends are included. Each is an int, or infinite.

    `is_counter` marks bounds that derive from COUNTER_END, and so are never reached in practice.
    Sums and quotients of counters, such as the middle of a binary search, keep the mark.
    """

    low: Any
    high: Any
    is_counter: bool = False

    def __contains__(self, number: int) -> bool:
        return bool(self.low <= number <= self.high)

    def within(self, other: Interval) -> bool:
        return bool(other.low <= self.low and self.high <= other.high)

    @property
    def magnitude(self) -> Any:
        return max(-self.low, self.high)

    @property
    def needs_uint64(self) -> bool:
        """Whether uint64 holds all its values, and int64 does not."""
        return self.within(UINT64) and not self.within(INT64)

    @property
    def fits_64_bits(self) -> bool:
        return self.within(INT64) or self.within(UINT64)


ANY = Interval(-math.inf, math.inf)
NATURAL = Interval(0, math.inf)
INT64, UINT64 = Interval(-(2**63), 2**63 - 1), Interval(0, 2**64 - 1)


@cache
def held_by(dtype: DType) -> Interval:
    """The integers that a real type holds exactly, with no gap."""
    if dtype.kind == "b":
        return Interval(0, 1)
    if dtype.kind == "f":
        end = 2 << np.finfo(dtype).nmant
        return Interval(-end, end)
    return Interval(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def spanning(*numbers: Any, is_counter: bool = False) -> Interval:
    low, high = min(numbers), max(numbers)
    return Interval(
        -math.inf if low < -_HUGE else min(low, _HUGE),
        math.inf if high > _HUGE else max(high, -_HUGE),
        is_counter,
    )


def union(a: Interval, b: Interval) -> Interval:
    counts = [side.is_counter or side.magnitude <= COUNTER_START for side in (a, b)]
    is_counter = (a.is_counter or b.is_counter) and all(counts)
    return Interval(min(a.low, b.low), max(a.high, b.high), is_counter)


def clipped(a: Interval, limits: Interval) -> Interval:
    if a.within(limits):
        return a
    return Interval(*(min(max(end, limits.low), limits.high) for end in (a.low, a.high)))


def widened(a: Interval) -> Interval:
    """Widening: the next of a few wider intervals for a loop variable, so the analysis ends."""
    if a.magnitude <= (COUNTER_END if a.is_counter else COUNTER_START):
        return Interval(0 if a.low >= 0 else -COUNTER_END, COUNTER_END, True)
    guesses = (Interval(0, INT64.high), INT64, UINT64, NATURAL, ANY)
    return next(guess for guess in guesses if a.within(guess))


def first_guess(initial: Interval) -> Interval:
    """The first interval to try for a loop variable: an upward counter, if it starts small."""
    if initial.magnitude <= COUNTER_START:
        return Interval(initial.low, COUNTER_END, True)
    is_counter = initial.is_counter and initial.high == COUNTER_END
    return initial if is_counter else widened(initial)


def _add(a: Interval, b: Interval) -> Interval:
    counter, step = (a, b) if a.is_counter else (b, a)
    if counter.is_counter and counter.high >= COUNTER_END and step.magnitude <= COUNTER_STEP:
        low = counter.low + step.low if counter.low > -COUNTER_END else counter.low
        return Interval(max(low, min(counter.low, -COUNTER_END)), counter.high, True)
    return spanning(a.low + b.low, a.high + b.high, is_counter=a.is_counter and b.is_counter)


def _negative(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _multiply(a: Interval, b: Interval) -> Interval:
    corners = product((a.low, a.high), (b.low, b.high))
    return spanning(*(x * y if x and y else 0 for x, y in corners))


def _floor_divide(a: Interval, b: Interval) -> Interval:
    """Dividing by 0 gives 0, in NumPy."""
    if b.low < 0:
        return Interval(-a.magnitude, a.magnitude)
    ends = (end if abs(end) == math.inf else end // max(b.low, 1) for end in (a.low, a.high))
    return spanning(0, *ends, is_counter=a.is_counter)


def _raised(base: Any, exponent: Any) -> Any:
    """An upper bound of `base ** exponent`, for a base that is not negative."""
    if exponent <= 0 or base <= 1:
        return 1
    return math.inf if exponent * math.log2(base) > _HUGE.bit_length() else base**exponent


def _power(a: Interval, b: Interval) -> Interval:
    most = _raised(a.magnitude, b.high)
    if a.low >= 0 or (b.low == b.high and b.low % 2 == 0):
        return spanning(int(a.low > 0 and b.low >= 0), most)
    return spanning(-most, most)


def _left_shift(a: Interval, b: Interval) -> Interval:
    return _multiply(a, _power(Interval(2, 2), clipped(b, NATURAL)))


def _right_shift(a: Interval, b: Interval) -> Interval:
    return _floor_divide(a, Interval(1 << min(max(b.low, 0), _HUGE.bit_length()), math.inf))


def _bitwise(a: Interval, b: Interval) -> Interval:
    """The result has no more bits than the wider operand."""
    most = max(a.high, b.high, -1 - a.low, -1 - b.low)
    end = most if most == math.inf else 1 << most.bit_length()
    return spanning(0 if min(a.low, b.low) >= 0 else -end, end - 1)


def _and(a: Interval, b: Interval) -> Interval:
    masks = [side.high for side in (a, b) if side.low >= 0]
    return Interval(0, min(masks)) if masks else _bitwise(a, b)


# The interval of each operation's exact result, before any wrapping.
RULES: dict[np.ufunc, Callable[..., Interval]] = {
    np.add: _add,
    np.subtract: lambda a, b: _add(a, _negative(b)),
    np.multiply: _multiply,
    np.floor_divide: _floor_divide,
    np.remainder: lambda _, b: Interval(min(b.low + 1, 0), max(b.high - 1, 0)),
    np.power: _power,
    np.negative: _negative,
    np.positive: lambda a: a,
    np.absolute: lambda a: Interval(max(a.low, -a.high, 0), a.magnitude),
    np.invert: lambda a: Interval(-1 - a.high, -1 - a.low),
    np.bitwise_and: _and,
    np.bitwise_or: _bitwise,
    np.bitwise_xor: _bitwise,
    np.left_shift: _left_shift,
    np.right_shift: _right_shift,
    np.minimum: lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    np.maximum: lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
}
