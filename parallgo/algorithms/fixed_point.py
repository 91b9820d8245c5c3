"""A float sum by bin that gives the same bits in any order, since it adds integers.

A first pass finds each bin's largest exponent. A second adds the values in fixed point at that
scale, as a few digits that each have a 64-bit word, and so room for all their carries. The total is
rounded once. Only the bits of a value that lie below the last digit are lost.
"""

from typing import NamedTuple

import numpy as np

from parallgo.algorithms.accumulation import Tables
from parallgo.base.dtypes import FLOAT32, INT64, UINT32, UINT64, DType, unsigned
from parallgo.frontend.arithmetic import bits
from parallgo.ir.graph import FALSE, Node, greatest, least, select
from parallgo.ir.primitives import Atomic

# By the size of the float: the bits that are kept, from the leading bit of a bin's largest value.
KEPT_BITS = {4: 64, 8: 96}
# Wide enough that most values leave the last digit zero, which costs no atomic.
WIDEST_DIGIT = 40
# A value's rank is its biased exponent plus 1. These ranks lie below that of any other number.
_ABSENT, _MINUS_ZERO, _LEAST_RANK = 0, 1, 2
_INT32 = np.dtype(np.int32)


class _Digit(NamedTuple):
    width: Node
    # How many of the kept bits lie in it or above it.
    end: Node


def exact_sum(tables: Tables, x: Node) -> Node:
    """Adds the tables for the sum of `x`, and gives a bin's total. That of no values is -0.0."""
    info, word = np.finfo(x.dtype), bits(x)
    infinite = 2 * info.maxexp
    exponent = (word << 1 >> info.nmant + 1).cast(UINT32)
    rank = greatest(exponent + 1, _LEAST_RANK)
    is_minus_zero = word.eq(1 << info.bits - 1)
    ranks = tables.add(Atomic.MAX, select(is_minus_zero, _MINUS_ZERO, rank + x.ne(x).cast(UINT32)))
    tables.marks = ranks

    # The significand, with its leading bit at the top of a uint64.
    significand = (word << info.nexp | 1 << info.bits - 1) ^ (
        exponent.eq(0).cast(word.dtype) << info.bits - 1
    )
    significand = significand.cast(UINT64) << 64 - info.bits
    top = greatest(ranks.node(tables.binning.bin), rank)
    # Beside an infinity only infinities count: the first digit has +inf, and the second -inf.
    is_finite, is_negative = top < infinite, x < 0
    digits, sums = _digits(tables, x.dtype), list[Node]()
    for k, digit in enumerate(digits):
        own = _digit_of(significand, (top - rank).cast(_INT32), digit, is_first=not k)
        flag = x.eq((np.inf, -np.inf)[k]) if k < 2 else FALSE
        own = select(is_finite, select(is_negative, -own, own), flag.cast(UINT64))
        sums.append(tables.add(Atomic.ADD, own).node().cast(INT64))

    top = ranks.node()
    total = _rounded(sums, digits, top.cast(_INT32) - 1 - (info.maxexp - 1), x.dtype)
    is_up, is_down = sums[0].ne(0), sums[1].ne(0)
    special = select(is_up, x.like(np.inf), -np.inf)
    special = select((top > infinite) | is_up & is_down, np.nan, special)
    return select(top < _LEAST_RANK, -0.0, select(top < infinite, total, special))


def _digits(tables: Tables, dtype: DType) -> list[_Digit]:
    """The longer the input, the more room its carries need. The kept bits stay the same."""
    kept, digits, end = KEPT_BITS[dtype.itemsize], [], 0
    widest = min(63 - tables.binning.length.bit_length(), WIDEST_DIGIT)
    while end < kept:
        end += (width := min(widest, kept - end))
        digits.append(_Digit(*(tables.call.number(n).node().cast(_INT32) for n in (width, end))))
    return digits


def _digit_of(significand: Node, below_top: Node, digit: _Digit, is_first: bool) -> Node:
    down = below_top + 64 - digit.end
    shifted = select(down < 64, significand >> (down & 63).cast(UINT64), 0)
    if is_first:
        return shifted
    shifted = select(down < 0, significand << (-down & 63).cast(UINT64), shifted)
    return shifted & (shifted.like(1) << digit.width.cast(UINT64)) - 1


def _carried(sums: list[Node], digits: list[_Digit]) -> list[Node]:
    """The same number, in which only the first digit can be negative or exceed its width."""
    sums = sums[:]
    for k in range(len(sums) - 1, 0, -1):
        width = digits[k].width.cast(INT64)
        carry = sums[k] >> width
        sums[k - 1 : k + 1] = sums[k - 1] + carry, sums[k] - (carry << width)
    return sums


def _rounded(sums: list[Node], digits: list[_Digit], exponent: Node, dtype: DType) -> Node:
    """The nearest float to these digits, whose leading bit is worth `2**exponent`."""
    is_negative = _carried(sums, digits)[0] < 0
    leading, *others = map(bits, _carried([select(is_negative, -s, s) for s in sums], digits))
    exponent, is_inexact = exponent + 1 - digits[0].width, FALSE
    # Shifts in as much of each digit as fits. All that is left over is one sticky bit.
    for own, (width, _) in zip(others, digits[1:], strict=True):
        taken = least(greatest(_room_above(leading), 0), width)
        rest = (width - taken).cast(UINT64)
        leading = leading << taken.cast(UINT64) | own >> rest
        is_inexact |= (own >> rest << rest).ne(own)
        exponent -= taken
    size = (leading | is_inexact.cast(UINT64)).cast(INT64).cast(dtype)
    # In two steps, since the whole factor may lie outside the type's range.
    size = size * _power_of_two(exponent >> 1, dtype) * _power_of_two(exponent + 1 >> 1, dtype)
    return select(is_negative, -size, size)


def _room_above(number: Node) -> Node:
    """How far it can be shifted left and stay below 2**63; or one less, if it rounds up."""
    exponent = (bits(number.cast(INT64).cast(FLOAT32)) >> 23).cast(_INT32)
    return select(number.eq(0), 63, exponent.like(127 + 62) - exponent)


def _power_of_two(exponent: Node, dtype: DType) -> Node:
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)).cast(unsigned(dtype)) << info.nmant).bitcast(dtype)
