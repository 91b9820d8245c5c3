"""Functions of float32 and float64 nodes: rounding, exponents, neighbours and exact sums."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from parallgo.base.dtypes import DType
from parallgo.frontend.arithmetic import absolute, bits, copysign, is_nan, maximum, minimum
from parallgo.frontend.elementary.exponential import exp2, exp_of_minus
from parallgo.frontend.elementary.floats import two_sum
from parallgo.frontend.elementary.logarithm import log1p_of_fraction
from parallgo.ir.graph import FALSE, TRUE, Node, select
from parallgo.ir.ops import Op

_INT32: DType = np.dtype(np.int32)


def is_infinite(x: Node) -> Node:
    return absolute(x).eq(math.inf) if x.dtype.kind == "f" else FALSE


def is_finite(x: Node) -> Node:
    return absolute(x) < math.inf if x.dtype.kind == "f" else TRUE


def sign_bit(x: Node) -> Node:
    return (bits(x) >> 8 * x.dtype.itemsize - 1).ne(0)


def floor(x: Node) -> Node:
    return x.apply(Op.FLOOR) if x.dtype.kind == "f" else x


def ceil(x: Node) -> Node:
    return -floor(-x) if x.dtype.kind == "f" else x


def trunc(x: Node) -> Node:
    return copysign(floor(absolute(x)), x) if x.dtype.kind == "f" else x


def rint(x: Node) -> Node:
    # From here up every float is whole, so adding it rounds to the even neighbour.
    whole, size = 2.0 ** np.finfo(x.dtype).nmant, absolute(x)
    rounded = select(size < whole, size + whole - whole, x)
    # With `copysign` in the branch, this would be code that `may_be_miscompiled`.
    return (bits(rounded) | bits(x) & bits(x.like(-0.0))).bitcast(x.dtype)


def decimally_rounded(x: Node, scale: Node, is_coarse: Node) -> Node:
    """As Python rounds: to the nearest multiple of 1 / `scale`, or of `scale` if it `is_coarse`.

    Scaling can round to a tie, which its exact error then breaks.
    """
    scaled = select(is_coarse, x / scale, x * scale)
    product, error = two_product(select(is_coarse, scaled, x), scale)
    lost = select(is_coarse, x - product - error, error)
    is_false_tie = absolute(scaled - rint(scaled)).eq(0.5) & lost.ne(0)
    whole = select(is_false_tie, scaled + copysign(x.like(0.5), lost), rint(scaled))
    rounded = copysign(select(is_coarse, whole * scale, whole / scale), x)
    return select(absolute(scaled) < 2.0 ** (np.finfo(x.dtype).nmant + 1), rounded, x)


def modf(x: Node) -> tuple[Node, Node]:
    whole = trunc(x)
    return copysign(select(is_infinite(x), 0, x - whole), x), whole


def frexp(x: Node) -> tuple[Node, Node]:
    info = np.finfo(x.dtype)
    subnormal = absolute(x) < float(info.tiny)
    word = bits(select(subnormal, x * 2.0**info.nmant, x))
    field = word & bits(x.like(math.inf))
    exponent = (field >> info.nmant).cast(_INT32) + info.minexp
    exponent = select(subnormal, exponent - info.nmant, exponent)
    fraction = (word ^ field | bits(x.like(0.5))).bitcast(x.dtype)
    ordinary = is_finite(x) & x.ne(0)
    return select(ordinary, fraction, x), select(ordinary, exponent, 0)


def ldexp(x: Node, count: Node) -> Node:
    """Scales the fraction in two steps, of which only the second can round."""
    info = np.finfo(x.dtype)

    def clamped(n: Node, limit: int) -> Node:
        return minimum(maximum(n, n.like(-limit)), n.like(limit))

    def two_to(n: Node) -> Node:
        return ((n + (info.maxexp - 1)).cast(bits(x).dtype) << info.nmant).bitcast(x.dtype)

    fraction, own = frexp(x)
    total = clamped(own + clamped(count, 4 * info.maxexp).cast(_INT32), 3 * info.maxexp // 2)
    return fraction * two_to(total >> 1) * two_to(total - (total >> 1))


def next_after(x: Node, target: Node) -> Node:
    moved = select((x < target) ^ (x < 0), bits(x) + 1, bits(x) - 1).bitcast(x.dtype)
    step = select(x.eq(0), copysign(bits(x).like(1).bitcast(x.dtype), target), moved)
    return select(is_nan(x) | is_nan(target), math.nan, select(x.eq(target), target, step))


def spacing(x: Node) -> Node:
    start = select(x.eq(0), 0, x)
    return select(is_finite(x), (bits(start) + 1).bitcast(x.dtype) - start, math.nan)


def heaviside(x: Node, at_zero: Node) -> Node:
    return select(x.eq(0), at_zero, select(x < 0, 0, select(x > 0, 1, x)))


def degrees(x: Node) -> Node:
    return x * float(x.dtype.type(180) / x.dtype.type(math.pi))


def radians(x: Node) -> Node:
    return x * float(x.dtype.type(math.pi) / x.dtype.type(180))


def nearest_remainder(x: Node, y: Node) -> Node:
    """IEEE 754's remainder: the quotient is rounded to nearest, ties to even."""
    divisor = absolute(y)
    within_two = absolute(x).apply(Op.REM, divisor + divisor)
    odd = within_two >= divisor
    rest = select(odd, within_two - divisor, within_two)
    short = divisor - rest
    rest = select((short < rest) | short.eq(rest) & odd, -short, rest)
    return rest * copysign(x.like(1), x)


def logaddexp(a: Node, b: Node) -> Node:
    excess = log1p_of_fraction(exp_of_minus(absolute(a - b)))
    return select(a.eq(b), a + math.log(2), select(a > b, a, b) + excess)


def logaddexp2(a: Node, b: Node) -> Node:
    excess = log1p_of_fraction(exp2(-absolute(a - b)))
    return select(a.eq(b), a + 1, select(a > b, a, b) + excess * math.log2(math.e))


def exact_sum(terms: Sequence[Node]) -> Node:
    """The sum rounded once, unless a partial sum overflows: Shewchuk's algorithm, as in `fsum`."""
    # The pieces add up to the sum exactly, do not overlap, and grow in size; any may be zero.
    pieces: list[Node] = []
    for term in terms:
        for k, piece in enumerate(pieces):
            term, pieces[k] = two_sum(term, piece)
        pieces.append(term)
    total = pieces.pop()
    error = beyond = total.like(0)
    for piece in reversed(pieces):
        exact = error.eq(0)
        beyond = select(exact | beyond.ne(0), beyond, piece)
        more, lost = two_sum(total, piece)
        total, error = select(exact, more, total), select(exact, lost, error)
    # Break a false tie if the smaller pieces have the same sign as the error.
    other = total + (error + error)
    leans = beyond.ne(0) & (beyond < 0).eq(error < 0) & (other - total).eq(error + error)
    total = select(leans, other, total)
    return select(is_finite(total), total, reduce(Node.__add__, terms))


def two_product(a: Node, b: Node) -> tuple[Node, Node]:
    """Dekker's exact product as (rounded, error), except near the ends of the type's range."""

    def split(x: Node) -> tuple[Node, Node]:
        scaled = x * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
        high = scaled - (scaled - x)
        return high, x - high

    # Veltkamp's split, of the fractions so that it cannot overflow.
    (x, x_exponent), (y, y_exponent) = frexp(a), frexp(b)
    (x_high, x_low), (y_high, y_low) = split(x), split(y)
    error = x_high * y_high - x * y + x_high * y_low + x_low * y_high + x_low * y_low
    product = a * b
    return product, select(is_finite(product), ldexp(error, x_exponent + y_exponent), 0)
