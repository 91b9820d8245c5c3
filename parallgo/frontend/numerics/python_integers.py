"""Operators on Python's integers. `operations` has already checked divisors and shift counts."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from parallgo.base.dtypes import BOOL, INT64, DType
from parallgo.frontend import arithmetic, integer, intervals
from parallgo.frontend.arithmetic import absolute, bits
from parallgo.frontend.integer import Integer, computed, losing_bits, sign_and_magnitude, with_sign
from parallgo.frontend.intervals import RULES, Interval
from parallgo.frontend.numerics import estimates, floats, integers
from parallgo.ir.graph import FALSE, Node, const, greatest, rarely, select
from parallgo.ir.ops import Op

# Cancellation: a sum this much smaller than a term keeps too few digits of the estimates.
_CANCELLATION = 2.0**-8


def known(number: int) -> Integer:
    return Integer(const(number, INT64), Interval(number, number))


ZERO = known(0)


def _sum(ufunc: np.ufunc, a: Integer, b: Integer) -> Integer:
    interval, is_sum = RULES[ufunc](a.interval, b.interval), ufunc is np.add
    x, y = a.low_bits, b.low_bits
    total = x + y if is_sum else x - y
    inexact = a.overflows() | b.overflows()
    if not is_sum and a.interval.low >= 0 and b.interval.low >= 0:
        overflowed = a.overflowed | b.overflowed | (bits(x) < bits(y)) ^ (total < 0)
    elif is_sum and b.interval.low >= 0:
        overflowed = inexact | (total < x)
    else:
        overflowed = inexact | (((x ^ total) & (y ^ total if is_sum else x ^ y)) < 0)
    term = b.interval if is_sum else RULES[np.negative](b.interval)
    have_one_sign = min(a.interval.low, term.low) >= 0 or max(a.interval.high, term.high) <= 0
    smaller, lost_bits = min(a.interval.magnitude, term.magnitude), a.lost_bits | b.lost_bits
    may_cancel = inexact is not FALSE and smaller > 2**32 and not have_one_sign

    def estimate(dtype: DType) -> Node:
        first, second = a.estimate(dtype), b.estimate(dtype)
        guess = first + second if is_sum else first - second
        if not may_cancel:
            return guess
        size, larger = absolute(guess), greatest(absolute(first), absolute(second))
        # If the sum is back inside int64, from not far outside, its low bits are exact.
        is_back = (size < 2.0**62) & (larger < 2.0**66) & ~lost_bits
        least = 2.0**63 * _CANCELLATION
        is_lost = (larger >= least) & (size < greatest(larger * _CANCELLATION, least))
        return select(is_back, total.cast(dtype), select(is_lost, math.nan, guess))

    may_lack = may_cancel and (smaller > 2**62 or lost_bits is not FALSE)
    return computed(total, interval, overflowed, estimate, a, b, may_lack_estimate=may_lack)


def _multiply(a: Integer, b: Integer) -> Integer:
    def estimate(dtype: DType) -> Node:
        first, second = a.estimate(dtype), b.estimate(dtype)
        return select(first.eq(0) | second.eq(0), 0, first * second)

    interval = RULES[np.multiply](a.interval, b.interval)
    inexact = a.overflows() | b.overflows()
    overflowed = FALSE if interval.fits_64_bits else inexact | _product_overflows(a, b)
    product = computed(a.low_bits * b.low_bits, interval, overflowed, estimate, a, b)
    return with_sign(product, (a.low_bits ^ b.low_bits) < 0, inexact)


def _product_overflows(a: Integer, b: Integer) -> Node:
    x, y = a.low_bits, b.low_bits
    if x is y:
        most = math.isqrt(intervals.INT64.high)
        return (x > most) | (FALSE if a.interval.low >= 0 else x < -most)
    if x.op is Op.CONST:
        x, y = y, x
    if y.op is Op.CONST and (factor := int(y.literal)):
        # Rounded inwards, these are the least and the greatest `x` whose product fits.
        ends = sorted(Fraction(end, factor) for end in (intervals.INT64.low, intervals.INT64.high))
        return (x < math.ceil(ends[0])) | (x > min(math.floor(ends[1]), intervals.INT64.high))

    def exactly(x: Node, y: Node) -> Node:
        high = bits(x).apply(Op.MULHI, bits(y)).bitcast(INT64) - (x >> 63 & y) - (y >> 63 & x)
        return high.ne(x * y >> 63)

    # The upper half is slow in vectors, and factors of 32 bits need none.
    is_large = (bits(x + 2**31 | y + 2**31) >> 32).ne(0)
    return rarely(is_large, FALSE, exactly, x, y)


def _absolute(a: Integer) -> Integer:
    if a.interval.low >= 0:
        return a
    size, interval = absolute(a.low_bits), RULES[np.absolute](a.interval)
    overflowed = a.overflowed | (size < 0)
    unsure = losing_bits(a, a.overflowed)
    return computed(size, interval, overflowed, lambda t: absolute(a.estimate(t)), unsure)


def _divided(a: Integer, b: Integer) -> tuple[Integer, Integer]:
    """The floor quotient and the remainder of two exact integers."""
    ranges = [RULES[ufunc](a.interval, b.interval) for ufunc in (np.floor_divide, np.remainder)]
    if a.interval.needs_uint64 or b.interval.needs_uint64:
        (a_is_negative, x), (b_is_negative, y) = sign_and_magnitude(a), sign_and_magnitude(b)
        whole, rest = arithmetic.divide_with_remainder(x, y)
        is_negative = a_is_negative ^ b_is_negative
        rounds_away = is_negative & rest.ne(0)
        whole, rest = select(rounds_away, whole + 1, whole), select(rounds_away, y - rest, rest)
        results = [
            integer.from_magnitude(whole, is_negative, ranges[0]),
            integer.from_magnitude(rest, b_is_negative, ranges[1]),
        ]
    else:
        whole, rest = arithmetic.divide_with_remainder(a.low_bits, b.low_bits)
        overflowed = a.low_bits.eq(intervals.INT64.low) & b.low_bits.eq(-1)
        results = [
            computed(whole, ranges[0], overflowed, lambda dtype: const(2.0**63, dtype)),
            Integer(rest, ranges[1]),
        ]
    first, second = (replace(x, is_unsigned=a.is_unsigned or b.is_unsigned) for x in results)
    return first, second


def _floor_divide(a: Integer, b: Integer) -> Integer:
    if _is_power_of_two(b.interval):
        return _right_shift(a, known(b.interval.low.bit_length() - 1))
    return _divided(a.exact(), b.exact())[0]


def _remainder(a: Integer, b: Integer) -> Integer:
    """Modulo a power of two, only the low bits are needed."""
    if _is_power_of_two(b.interval) and b.interval.low <= 2**64:
        largest = b.interval.low - 1
        mask = Integer(b.low_bits - 1, Interval(largest, largest), is_unsigned=largest >= 2**63)
        return _bitwise(np.bitwise_and, a, mask)
    b = b.exact()
    _, size = sign_and_magnitude(b)
    a.refuse_where(a.lost_bits | a.overflowed & (size & size - 1).ne(0))
    interval = a.interval if a.interval.fits_64_bits else intervals.INT64
    return _divided(Integer(a.low_bits, interval), b)[1]


def _is_power_of_two(b: Interval) -> bool:
    return bool(0 < b.low == b.high and not b.low & b.low - 1)


def _count(b: Integer) -> Node:
    """An exact shift count or exponent, saturated to int64."""
    return select(b.low_bits < 0, 2**63 - 1, b.low_bits) if b.interval.needs_uint64 else b.low_bits


def _left_shift(a: Integer, b: Integer) -> Integer:
    a, b = a.whole(), b.exact()
    shifted = arithmetic.left_shift(a.low_bits, count := _count(b))
    overflowed = a.overflows() | arithmetic.right_shift(shifted, count).ne(a.low_bits)
    interval = RULES[np.left_shift](a.interval, b.interval)
    x = computed(shifted, interval, overflowed, lambda t: floats.ldexp(a.estimate(t), count), a)
    return with_sign(x, a.low_bits < 0, a.overflows())


def _right_shift(a: Integer, b: Integer) -> Integer:
    """After an overflow, the bits that shift in from above are unknown."""
    b = b.exact()
    count, interval = _count(b), RULES[np.right_shift](a.interval, b.interval)
    shifted = arithmetic.right_shift(a.node, count.bitcast(a.node.dtype)).bitcast(INT64)
    if a.overflowed is FALSE:
        return Integer(shifted, interval, is_unsigned=a.is_unsigned)

    def estimate(dtype: DType) -> Node:
        # A small result would have to be rounded down exactly.
        guess = floats.ldexp(a.estimate(dtype), -count)
        is_large = (absolute(guess) >= 2.0**62) & floats.is_finite(guess)
        return select(is_large, guess, math.nan)

    unsure = losing_bits(a, a.overflowed, a.sure_bits - b.interval.high)
    return computed(shifted, interval, a.overflowed, estimate, unsure, may_lack_estimate=True)


def _bitwise(ufunc: np.ufunc, a: Integer, b: Integer) -> Integer:
    x, y, beyond_a, beyond_b = a.low_bits, b.low_bits, a.overflows(), b.overflows()
    if ufunc is np.bitwise_and:
        low_bits, overflowed = x & y, beyond_a & (beyond_b | (y < 0)) | beyond_b & (x < 0)
        a, b = _masked(a, b), _masked(b, a)
    else:
        low_bits, overflowed = x | y if ufunc is np.bitwise_or else x ^ y, beyond_a | beyond_b
    interval, no_estimate = RULES[ufunc](a.interval, b.interval), partial(const, math.nan)
    return computed(low_bits, interval, overflowed, no_estimate, a, b, may_lack_estimate=True)


def _masked(x: Integer, mask: Integer) -> Integer:
    """Bits that the mask clears need not be right."""
    is_cleared = x.sure_bits and mask.interval.within(Interval(0, 2**x.sure_bits - 1))
    return replace(x, lost_bits=FALSE, sure_bits=64) if is_cleared else x


def _power(a: Integer, b: Integer) -> Integer:
    """A negative power is a fraction, which is treated as an overflow: only a float can use it."""
    b = b.exact()
    interval, exponent = RULES[np.power](a.interval, b.interval), _count(b)
    if a.interval in (Interval(1, 1), Interval(-1, -1)):
        return Integer(select((b.low_bits & 1).eq(0), 1, a.low_bits), interval)
    is_fraction = exponent < 0 if b.interval.low < 0 else FALSE
    low_bits = integers.power(a.low_bits, b.node)
    # As an operand, the fraction makes the result count as overflowed, whatever its size.
    fraction = losing_bits(known(1), is_fraction)

    def estimate(dtype: DType) -> Node:
        return estimates.power(a.estimate(dtype), exponent)

    power = integer.from_estimate(low_bits, interval, estimate, a, fraction)
    return with_sign(power, (a.low_bits < 0) & (exponent & 1).ne(0), a.overflows() | is_fraction)


def compare(op: Op, a: Integer, b: Integer) -> Node:
    """`op` is lt, le, eq or ne."""
    for x, other, is_left in ((a, b, True), (b, a, False)):
        if x.overflowed is not FALSE and x.is_negative:
            # It is outside int64, so against any integer inside, its sign decides.
            x.refuse_where(x.is_unsure | x.overflowed & other.overflows())
            inside = Integer(x.low_bits, intervals.clipped(x.interval, intervals.INT64))
            usual = compare(op, inside, other) if is_left else compare(op, other, inside)
            is_less = x.is_negative if is_left else ~x.is_negative
            outside = const(op is Op.NE, BOOL) if op in (Op.EQ, Op.NE) else is_less
            return select(x.overflowed, outside, usual)
    return arithmetic.compare(op, a.exact().node, b.exact().node)


OPERATORS: dict[np.ufunc, Callable[..., Integer]] = {
    np.add: partial(_sum, np.add),
    np.subtract: partial(_sum, np.subtract),
    np.multiply: _multiply,
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.power: _power,
    np.negative: partial(_sum, np.subtract, ZERO),
    np.positive: lambda a: a,
    np.absolute: _absolute,
    np.invert: lambda a: _sum(np.subtract, known(-1), a.whole()),
    np.bitwise_and: partial(_bitwise, np.bitwise_and),
    np.bitwise_or: partial(_bitwise, np.bitwise_or),
    np.bitwise_xor: partial(_bitwise, np.bitwise_xor),
    np.left_shift: _left_shift,
    np.right_shift: _right_shift,
}
