"""Logarithms, from x = 2**k * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from fractions import Fraction

import numpy as np

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.floats import LN2, LN10, bias, fraction_bits
from parallgo.frontend.elementary.series import Polynomial
from parallgo.ir.graph import Node, bits_of, select

# With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2s + s**3 * _ATANH(s**2)
_ATANH = Polynomial(lambda n: Fraction(2, 2 * n + 3), 0, 0.0295, 3, 7)


def log(x: Node) -> Node:
    return _with_edges(x, _plus_multiple(LN2, *_reduced(x)))


def log1p(x: Node) -> Node:
    rounded = x + 1
    k, head, tail = _reduced(rounded, may_be_subnormal=False)
    lost = (x - (rounded - 1)) / rounded
    return select(x.eq(0), x, _with_edges(rounded, _plus_multiple(LN2, k, head, tail + lost)))


def log2(x: Node) -> Node:
    k, head, tail = _reduced(x)
    return _with_edges(x, _total(k, *floats.scaled(head, tail, 1 / LN2)))


def log10(x: Node) -> Node:
    k, head, tail = _reduced(x)
    return _with_edges(x, _plus_multiple(LN2 / LN10, k, *floats.scaled(head, tail, 1 / LN10)))


def _reduced(x: Node, may_be_subnormal: bool = True) -> tuple[Node, Node, Node]:
    """For a positive and finite x: k, and log(1 + f) as a head and a tail."""
    places, offset = fraction_bits(x), x.like(bias(x))
    if may_be_subnormal:
        subnormal = x < 2.0 ** (1 - bias(x))
        x = select(subnormal, x * 2.0**places, x)
        offset = select(subnormal, bias(x) + places, offset)
    least = bits_of(x.like(math.sqrt(0.5)))
    # This carries into the exponent where the significand is sqrt(2) or more.
    moved = bits(x) + (bits_of(x.like(1)) - least)
    k = (moved >> places).cast(np.dtype(np.int32)).cast(x.dtype) - offset
    f = ((moved & (1 << places) - 1) + least).bitcast(x.dtype) - 1
    s = f / (f + 2)
    square = s * s
    # 2s = f - s * f, which keeps the rounding of s out of the head.
    return k, f, s * (square * _ATANH(square) - f)


def _plus_multiple(constant: Fraction, k: Node, head: Node, tail: Node) -> Node:
    """k * constant + head + tail."""
    high, low = floats.split(constant, fraction_bits(k) - bias(k).bit_length())
    return _total(k * high, head, tail + k * low)


def _total(whole: Node, head: Node, tail: Node) -> Node:
    """Rounds once, so that exact logarithms such as log10(1000) come out exact."""
    total, lost = floats.fast_two_sum(whole, head)
    return total + (lost + tail)


def _with_edges(x: Node, logarithm: Node) -> Node:
    not_positive = select(x.eq(0), -math.inf, x.like(math.nan))
    return select(x > 0, select(x < math.inf, logarithm, x), not_positive)
