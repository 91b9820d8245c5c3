"""A float sum by bin that gives the same bits in any order, since it adds integers.

A first pass finds each bin's largest exponent. A second adds the values in fixed point at that
scale, as a few digits that each have a 64-bit word, and so room for all their carries. The total is
rounded once. Only the bits of a value that lie below the last digit are lost.
"""

import numpy as np

from parallgo.algorithms.accumulation import Tables, used_by
from parallgo.base.dtypes import FLOAT32, INT64, UINT32, UINT64, DType, unsigned
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.values import strong
from parallgo.ir.graph import FALSE, Node, const, greatest, least, params, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Atomic, Reduce
from parallgo.lowering.spec import KernelSpec

# By the size of the float: the bits that are kept, from the leading bit of a bin's largest value.
KEPT_BITS = {4: 62, 8: 93}
# A digit is converted from a float as an int32, which every vector unit can do.
WIDEST_DIGIT = 31
# A value's rank is its biased exponent plus 1, and at least 2. An empty bin has rank 0.
_MINUS_ZERO, _LEAST_RANK = 1, 2
# From this many bins, their ranks no longer fit the nearest cache.
LONG_TABLE = 1 << 17
_INT32 = np.dtype(np.int32)


def fixed_point_sum(tables: Tables, x: Node) -> Node:
    """Adds the tables for the sum of `x`, and gives a bin's total. That of no values is -0.0."""
    info, widths = np.finfo(x.dtype), _digit_widths(tables, x.dtype)
    infinite, bias = 2 * info.maxexp, info.maxexp
    rank, shared = _rank(x), _shared_rank(tables, x)
    is_shared = FALSE if shared.op is Op.CONST else shared.ne(0)
    ranks = tables.add(Atomic.MAX, rank if tables.tells_empty_bins else select(is_shared, 0, rank))
    tables.marks = ranks

    looked_up = ranks.node(select(is_shared, 0, tables.binning.bin))
    top = select(is_shared, shared, looked_up).cast(_INT32)
    rest = _scaled(x, widths[0] - 1 - (top - bias))
    # Beside an infinity or a NaN, the first digit only counts the positive infinities.
    is_usual = (top < infinite) & (rest.apply(Op.ABS) < 2.0**WIDEST_DIGIT)
    rest = select(is_usual, rest, select(x.eq(np.inf), x.like(1), 0))
    digits = [rest.cast(_INT32)]
    for width in widths[1:]:
        rest = (rest - digits[-1].cast(x.dtype)) * _power_of_two(width, x.dtype)
        digits.append(rest.cast(_INT32))
    words = (tables.add(Atomic.ADD, bits(digit.cast(INT64))) for digit in digits)
    sums = [table.node().cast(INT64) for table in words]

    top = select(is_shared, shared, ranks.node()).cast(_INT32)
    total = _rounded(sums, widths, top - bias, x.dtype)
    is_minus_infinity = top.eq(infinite + 1) & sums[0].eq(0)
    special = select(top.eq(infinite), np.inf, select(is_minus_infinity, x.like(-np.inf), np.nan))
    is_minus_zero = (ranks.node() if tables.tells_empty_bins else bits(top)) < _LEAST_RANK
    return select(is_minus_zero, -0.0, select(top < infinite, total, special))


def _shared_rank(tables: Tables, x: Node) -> Node:
    """The largest rank of all, if every bin is to use that in place of its own. Otherwise 0.

    That spares the lookups in a long table, which miss the cache. It is done only if no value then
    loses a bit, so that the sums are exact at either scale.
    """
    call, binning, info = tables.call, tables.binning, np.finfo(x.dtype)
    if binning.bins < LONG_TABLE or not binning.length:
        return const(0, UINT32)
    load = _rank(x), select(x.eq(0), 2 * info.maxexp, _rank(x))
    high, low, other_high, other_low = params([UINT32] * 4)
    is_exact = (high < 2 * info.maxexp) & (high <= low + KEPT_BITS[info.bits // 8] - 1 - info.nmant)
    ends = Reduce(load, (greatest(high, other_high), least(low, other_low)))
    spec, shared = KernelSpec(ends, strong(select(is_exact, high, 0))), call.temporary((), UINT32)
    call.launch(spec, flat(binning.length), used_by(spec, binning.reads), call.views(shared))
    return shared.at().node


def _rank(x: Node) -> Node:
    """Above the finite numbers come +inf, -inf and NaN."""
    info, word = np.finfo(x.dtype), bits(x)
    rank = greatest((word << 1 >> info.nmant + 1).cast(UINT32) + 1, _LEAST_RANK)
    rank = select(x.ne(x), rank + 2, select(x.eq(-np.inf), rank + 1, rank))
    return select(word.eq(1 << info.bits - 1), _MINUS_ZERO, rank)


def _digit_widths(tables: Tables, dtype: DType) -> list[Node]:
    """The longer the input, the more room its carries need. The kept bits stay the same."""
    left, widths = KEPT_BITS[dtype.itemsize], []
    widest = min(WIDEST_DIGIT, 63 - tables.binning.length.bit_length())
    while left:
        left -= (width := min(widest, left))
        widths.append(tables.call.number(width).node().cast(_INT32))
    return widths


def _carried(sums: list[Node], widths: list[Node]) -> list[Node]:
    """The same number, in which only the first digit can be negative or exceed its width."""
    sums = sums[:]
    for k in range(len(sums) - 1, 0, -1):
        carry = sums[k] >> (width := widths[k].cast(INT64))
        sums[k - 1 : k + 1] = sums[k - 1] + carry, sums[k] - (carry << width)
    return sums


def _rounded(sums: list[Node], widths: list[Node], exponent: Node, dtype: DType) -> Node:
    """The nearest float to these digits, whose leading bit is worth `2**exponent`."""
    is_negative = _carried(sums, widths)[0] < 0
    leading, *others = map(bits, _carried([select(is_negative, -s, s) for s in sums], widths))
    exponent, is_inexact = exponent + 1 - widths[0], FALSE
    # Shifts in as much of each digit as fits. All that is left over is one sticky bit.
    for digit, width in zip(others, widths[1:], strict=True):
        taken = least(greatest(_room_above(leading), 0), width)
        rest = (width - taken).cast(UINT64)
        leading = leading << taken.cast(UINT64) | digit >> rest
        is_inexact |= (digit >> rest << rest).ne(digit)
        exponent -= taken
    size = _scaled((leading | is_inexact.cast(UINT64)).cast(INT64).cast(dtype), exponent)
    return select(is_negative, -size, size)


def _scaled(x: Node, exponent: Node) -> Node:
    """`x * 2**exponent`, in two steps, since that power may lie outside the type's range."""
    half = exponent >> 1
    return x * _power_of_two(half, x.dtype) * _power_of_two(exponent - half, x.dtype)


def _room_above(number: Node) -> Node:
    """How far it can be shifted left and stay below 2**63; or one less, if it rounds up."""
    exponent = (bits(number.cast(INT64).cast(FLOAT32)) >> 23).cast(_INT32)
    return select(number.eq(0), 63, exponent.like(127 + 62) - exponent)


def _power_of_two(exponent: Node, dtype: DType) -> Node:
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)).cast(unsigned(dtype)) << info.nmant).bitcast(dtype)
