"""The error function and its complement."""

from decimal import Decimal
from functools import cache

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.exponential import precise_exp, times_power_of_two
from parallgo.frontend.elementary.fitting import CONTEXT, as_decimal, fitted
from parallgo.frontend.elementary.floats import at_most, by_type, flip_sign, half_pi
from parallgo.ir.graph import Node, fma, select
from parallgo.ir.ops import Op

# In float32 and in float64: where erf rounds to 1, and where erfc rounds to 0.
_ERF_ENDS = (4.0, 6.0)
_ERFC_ENDS = (10.1, 27.3)
# Where erf changes from one polynomial to the other.
_ERF_SWITCH = 1.125
# erfc's polynomial is in x / (x + _TAIL_SCALE), which brings its long tail into a short interval.
_TAIL_SCALE = 3


def erf(x: Node) -> Node:
    size, end = x.apply(Op.ABS), by_type(x, *_ERF_ENDS)
    near_zero = fma(fitted(x * x, _erf_series, 0, _ERF_SWITCH**2, terms=(7, 13)), size, size)
    # The fourth root of erfc falls gently enough for a polynomial, which spares an exponential.
    beyond = at_most(size, end) - _ERF_SWITCH
    root = fitted(beyond, _erfc_root, 0, end - _ERF_SWITCH, terms=(8, 20), weight=_erfc_root_weight)
    square = root * root
    return flip_sign(select(size < _ERF_SWITCH, near_zero, fma(-square, square, 1)), bits(x))


def erfc(x: Node) -> Node:
    """exp(-x**2) * (1 + excess) / (1 + 2x), in which the excess stays below 0.3."""
    end = by_type(x, *_ERFC_ENDS)
    size = at_most(x.apply(Op.ABS), end)
    t = size / (size + _TAIL_SCALE)
    excess = t * fitted(
        t - 0.5, _erfc_series, -0.5, end / (end + _TAIL_SCALE) - 0.5, terms=(10, 23)
    )
    exponents, rest = precise_exp(DoubleWord.product(-size, size))
    growth = rest.rounded()
    scaled = (fma(growth, excess, excess) + growth + 1) / fma(size, 2, 1)
    positive = times_power_of_two(scaled, exponents)
    return select(x < 0, x.like(2) - positive, positive)


def _erf_series(square: Decimal) -> Decimal:
    """erf(x) / x - 1"""
    x = square.sqrt()
    return (1 - _scaled_erfc(x) / square.exp()) / x - 1


@cache
def _erfc_root(beyond: Decimal) -> Decimal:
    x = Decimal(_ERF_SWITCH) + beyond
    return (_scaled_erfc(x) / (x * x).exp()).sqrt().sqrt()


def _erfc_root_weight(beyond: Decimal) -> Decimal:
    """The derivative of the fourth power, with a floor that keeps the far end of the fit near."""
    return _erfc_root(beyond) ** 3 + Decimal("1e-9")


def _erfc_series(offset: Decimal) -> Decimal:
    t = offset + Decimal("0.5")
    x = _TAIL_SCALE * t / (1 - t)
    return (_scaled_erfc(x) * (1 + 2 * x) - 1) / t


def _scaled_erfc(x: Decimal) -> Decimal:
    """exp(x**2) * erfc(x), by Laplace's continued fraction or by a series."""
    total = x
    if x > 3:
        for n in range(50, 0, -1):
            total = x + n / (2 * total)
        return 1 / (total * _root_of_pi())
    for n in range(60, 0, -1):
        total = x + total * (2 * x * x) / (2 * n + 1)
    return (x * x).exp() - 2 * total / _root_of_pi()


@cache
def _root_of_pi() -> Decimal:
    return CONTEXT.sqrt(as_decimal(2 * half_pi()))
