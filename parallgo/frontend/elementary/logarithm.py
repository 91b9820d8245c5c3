"""Logarithms, from x = 2**k * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from decimal import Decimal
from fractions import Fraction

from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.fitting import fitted
from parallgo.frontend.elementary.floats import LN2, LN10, bias, fraction_bits
from parallgo.frontend.elementary.series import Polynomial
from parallgo.ir.graph import Node, fma, moderate_quotient, select

_LEAST = math.sqrt(0.5)
# With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2s + s**3 * _ATANH(s**2)
_ATANH = Polynomial(lambda n: Fraction(2, 2 * n + 3), 0, 0.0295, 3, 7)


def log(x: Node) -> Node:
    return _with_edges(x, _plus_multiple(LN2, *_reduced(x)))


def log_of_normal(x: Node) -> Node:
    """The bits of `log` for a positive x that is neither subnormal nor infinite, with no select."""
    k, significand = floats.decomposed(x, _LEAST, may_be_subnormal=False)
    return _plus_multiple(LN2, k, *_of_significand(significand))


def log1p(x: Node, doublings: Node | None = None) -> Node:
    """log((1 + x) * 2**doublings)"""
    rounded = x + 1
    k, significand = floats.decomposed(rounded, _LEAST, may_be_subnormal=False)
    head, tail = _of_significand(significand)
    lost = (x - (rounded - 1)) / rounded
    logarithm = _plus_multiple(LN2, k + doublings if doublings else k, head, tail + lost)
    return select(x.eq(0), x, _with_edges(rounded, logarithm))


def log1p_of_fraction(x: Node) -> Node:
    """The bits of `log1p` for x from 0 to 1, in fewer operations."""
    rounded = x + 1
    is_large = rounded >= 2 * _LEAST
    head, tail = _of_significand(select(is_large, rounded * 0.5, rounded))
    lost = moderate_quotient(x - (rounded - 1), rounded)
    return _plus_multiple(LN2, select(is_large, 1, x.like(0)), head, tail + lost)


def log2(x: Node) -> Node:
    k, head, tail = _reduced(x)
    return _with_edges(x, _total(k, *floats.scaled(head, tail, 1 / LN2)))


def log10(x: Node) -> Node:
    k, head, tail = _reduced(x)
    return _with_edges(x, _plus_multiple(LN2 / LN10, k, *floats.scaled(head, tail, 1 / LN10)))


def precise_log(x: Node) -> DoubleWord:
    """For a positive and finite x, with some 10 more bits than a float has."""
    k, significand = floats.decomposed(x, _LEAST)
    f = significand - 1
    half = f * 0.5
    # With u = f / (1 + f / 2), log(1 + f) = u + u**3 / 12 + u**5 * _log_series(u**2)
    inverse = moderate_quotient(x.like(1), half + 1)
    u = f * inverse
    u_tail = fma(-u, half, f - u) * inverse
    square = DoubleWord.product(u, u)
    cube, z = square * u, square.head
    twelfth, twelfth_tail = floats.split(Fraction(1, 12), fraction_bits(x) + 4)
    series = fma(z, fitted(z, _log_series, 0, 0.118, terms=(3, 8)), twelfth_tail)
    head = fma(cube.head, twelfth, u)
    tail = fma(cube.tail, twelfth, fma(cube.head, twelfth, u - head))
    # What `u` lacks, times the derivative.
    tail = fma(u_tail, fma(z, fma(z, 1 / 16, 1 / 4), 1), tail)
    ln2_head, ln2_tail = floats.split(LN2, fraction_bits(x) - bias(x).bit_length())
    total = fma(k, ln2_head, head)
    tail += fma(k, ln2_head, -total) + head
    return DoubleWord(total, fma(k, ln2_tail, fma(cube.head, series, tail)))


def _log_series(square: Decimal) -> Decimal:
    u = square.sqrt()
    return (((2 + u) / (2 - u)).ln() - u - u**3 / 12) / u**5


def _reduced(x: Node) -> tuple[Node, Node, Node]:
    """For a positive and finite x: k, and log(1 + f) as a head and a tail."""
    k, significand = floats.decomposed(x, _LEAST)
    return k, *_of_significand(significand)


def _of_significand(significand: Node) -> tuple[Node, Node]:
    f = significand - 1
    s = moderate_quotient(f, f + 2)
    square = s * s
    # 2s = f - s * f, which keeps the rounding of s out of the head.
    return f, s * (square * _ATANH(square) - f)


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
