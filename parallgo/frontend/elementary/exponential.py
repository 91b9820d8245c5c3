"""Exponentials and hyperbolic functions, from exp(x) = 2**k * exp(r) with |r| <= log(2) / 2."""

from collections.abc import Callable
from decimal import Decimal

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.fitting import fitted, square
from parallgo.frontend.elementary.floats import LN2, at_most, bias, fraction_bits, power_of_two
from parallgo.frontend.elementary.series import Polynomial, coth_term, inverse_factorial
from parallgo.ir.graph import Node, fma, moderate_quotient, select
from parallgo.ir.ops import Op

# Below these the formulas in exp(x) cancel, and a polynomial takes over.
SMALL_SINH = 1.25
SMALL_TANH = 0.625

# exp(r) = 1 + r + r**2 * _EXP(r)
_EXP = Polynomial(lambda n: inverse_factorial(n + 2), -0.347, 0.347, 5, 11)
# sinh(x) = x + x**3 * _SINH(x**2)
_SINH = Polynomial(lambda n: inverse_factorial(2 * n + 3), 0, SMALL_SINH**2, 4, 7)
# tanh(x) = 2 coth(2x) - coth(x) = x + x**3 * _TANH(x**2)
_TANH = Polynomial(lambda n: (4 ** (n + 2) - 1) * coth_term(n + 2), 0, SMALL_TANH**2, 5, 12)


def exp(x: Node) -> Node:
    return _saturating(_exp, x, saturation(x) * float(LN2))


def exp2(x: Node) -> Node:
    return _saturating(_exp2, x, saturation(x))


def exp_of_minus(size: Node) -> Node:
    """exp(-size), for a size that is not negative and so cannot overflow."""
    vanishes = size > saturation(size) * float(LN2)
    return select(vanishes, 0, _exp(-select(vanishes, 0, size)))


def expm1(x: Node) -> Node:
    # Past this, one of exp(x) and 1 is lost beside the other.
    lopsided = (fraction_bits(x) + 4) * float(LN2)
    inside = at_most(select(x < -lopsided, -lopsided, x), saturation(x) * float(LN2))
    exponents, head, tail = _reduced(inside)
    inverse_power = power_of_two(exponents.like(3 * bias(x)) - exponents, x)
    # 2**k * (1 - 2**-k + expm1(r)), in the order that cancels before it rounds.
    unscaled = x.like(1) - select(x > lopsided, 0, inverse_power) + head + tail
    return select(x.eq(0), x, times_power_of_two(unscaled, exponents))


def sinh(x: Node) -> Node:
    size, square = x.apply(Op.ABS), x * x
    rising, falling = _half_exponentials(size)
    near_zero = size + size * (square * _SINH(square))
    return floats.flip_sign(select(size < SMALL_SINH, near_zero, rising - falling), bits(x))


def cosh(x: Node) -> Node:
    rising, falling = _half_exponentials(x.apply(Op.ABS))
    return rising + falling


def tanh(x: Node) -> Node:
    size, square = x.apply(Op.ABS), x * x
    near_zero = size + size * (square * _TANH(square))
    exponents, head, tail = _reduced(at_most(size + size, fraction_bits(x)), doublings=-bias(x))
    # The exponent is small, so one factor scales it.
    rising = (head + tail + 1) * power_of_two(exponents, x)
    near_one = x.like(1) - moderate_quotient(x.like(2), rising + 1)
    return floats.flip_sign(select(size < SMALL_TANH, near_zero, near_one), bits(x))


def precise_exp(x: DoubleWord) -> tuple[Node, DoubleWord]:
    """exp(x) = 2**k * (1 + rest): the exponents for `times_power_of_two`, and the rest."""
    k, exponents = floats.nearest_integer(x.rounded() * float(1 / LN2), 2 * bias(x.head))
    ln2_head, ln2_tail = floats.split(LN2, fraction_bits(k) - bias(k).bit_length())
    head, tail = fma(k, -ln2_head, x.head), fma(k, -ln2_tail, x.tail)
    r = head + tail
    series = fitted(r, _exp_series, -0.347, 0.347, terms=(5, 10), weight=square)
    return exponents, DoubleWord(head, fma(r * r, series, tail))


def _exp_series(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / (r * r)


def _half_exponentials(size: Node) -> tuple[Node, Node]:
    """exp(size) / 2, which stays finite a little longer than exp(size), and exp(-size) / 2."""
    rising = _exp(at_most(size, saturation(size) * float(LN2)), doublings=-1)
    return rising, size.like(0.25) / rising


def _exp(x: Node, doublings: int = 0) -> Node:
    exponents, head, tail = _reduced(x, doublings)
    return times_power_of_two(head + tail + 1, exponents)


def _exp2(x: Node) -> Node:
    k, exponents = floats.nearest_integer(x, 2 * bias(x))
    r = (x - k) * float(LN2)
    return times_power_of_two(r + r * r * _EXP(r) + 1, exponents)


def _reduced(x: Node, doublings: int = 0) -> tuple[Node, Node, Node]:
    """Cody-Waite reduction: the exponents for 2**(k + doublings), and expm1(r) as (head, tail)."""
    k, exponents = floats.nearest_integer(x * float(1 / LN2), 2 * bias(x) + doublings)
    ln2_head, ln2_tail = floats.split(LN2, fraction_bits(x) - bias(x).bit_length())
    head, excess = x - k * ln2_head, k * ln2_tail
    r = head - excess
    return exponents, head, r * r * _EXP(r) - excess


def times_power_of_two(x: Node, exponents: Node) -> Node:
    """Scales by two factors, as one cannot span the range. `exponents` sums their biased ones."""
    first = exponents >> 1
    return x * power_of_two(first, x) * power_of_two(exponents - first, x)


def saturation(x: Node) -> int:
    """A power of two that overflows, and whose inverse rounds to zero."""
    return bias(x) + fraction_bits(x) + 2


def _saturating(function: Callable[[Node], Node], x: Node, limit: float) -> Node:
    """Clamps `x`, and selects 0 instead of underflowing, which takes a CPU five times as long."""
    vanishes = x < -limit
    return select(vanishes, 0, function(select(vanishes, 0, at_most(x, limit))))
