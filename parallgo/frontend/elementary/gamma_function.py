"""The gamma function and its logarithm, from gamma(x) = exp(exponent) / divisor."""

import math
from decimal import Decimal
from fractions import Fraction
from functools import cache

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.exponential import precise_exp, times_power_of_two
from parallgo.frontend.elementary.fitting import CONTEXT, as_decimal, coefficients, fitted
from parallgo.frontend.elementary.floats import by_type, flip_sign, fraction_bits, half_pi
from parallgo.frontend.elementary.logarithm import precise_log
from parallgo.frontend.elementary.series import bernoulli
from parallgo.ir.graph import Node, branch, fma, rarely, select
from parallgo.ir.ops import Op

# Stirling's series serves from here up. A smaller argument is raised by this much.
_SHIFT = 4
# In float32 and in float64: beyond these, gamma overflows above zero and vanishes below it.
_ENDS = (50, 200)
# Below these, no float is near enough to a zero of lgamma to lose digits.
_LAST_ZEROS = (-12, -19)


def gamma(x: Node) -> Node:
    exponent, divisor = _parts(x, floats.at_most(x.apply(Op.ABS), by_type(x, *_ENDS)))
    exponents, rest = precise_exp(exponent)
    quotient = (rest + x.like(1)).normalised() / divisor
    result = select(_is_tiny(x), x.like(1) / x, times_power_of_two(quotient.rounded(), exponents))
    return select((x < 0) & _is_whole(x), math.nan, result)


def lgamma(x: Node) -> Node:
    exponent, divisor = _parts(x, x.apply(Op.ABS))
    result = (exponent + -_log_of_size(divisor)).rounded()
    # The two terms cancel near the zeros: at 1, at 2, and in pairs below -2.
    offset = x - 1.5
    between = fitted(offset, _between_zeros, -0.75, 0.75, terms=(13, 28))
    result = select(offset.apply(Op.ABS) < 0.75, (x - 1) * (x - 2) * between + 0, result)
    cancels = (x < -2) & (x > by_type(x, *_LAST_ZEROS)) & (result.apply(Op.ABS) < 2)
    result = rarely(cancels, result, _near_negative_zero, x)
    # A double word that overflows is NaN.
    is_infinite = (x <= 0) & _is_whole(x) | (x > 0) & result.ne(result)
    return select(is_infinite, math.inf, result)


def _parts(x: Node, size: Node) -> tuple[DoubleWord, DoubleWord]:
    """The exponent and the divisor."""
    one, is_small = DoubleWord.of(x.like(1)), size < _SHIFT
    exponent = _stirling(DoubleWord(*floats.two_sum(size, select(is_small, _SHIFT, x.like(0)))))
    first, second, third = (DoubleWord(*floats.two_sum(size, x.like(n))) for n in range(1, _SHIFT))
    rising = first * second * third
    divisor = (rising * size).where(is_small, one)

    def reflected(x: Node, size: Node, is_small: Node, head: Node, tail: Node) -> list[Node]:
        """gamma(x) = pi / (sin(pi x) * |x| * gamma(|x|)), for a negative x."""
        factor = (one / DoubleWord(head, tail)).where(is_small, DoubleWord.of(size))
        product = _sine_over_pi(x) * factor
        return [product.head, product.tail]

    inputs = (x, size, is_small, rising.head, rising.tail)
    divisor = DoubleWord(*branch(x < 0, (divisor.head, divisor.tail), reflected, *inputs))
    exponent = DoubleWord(flip_sign(exponent.head, bits(x)), flip_sign(exponent.tail, bits(x)))
    is_tiny = _is_tiny(x)
    return DoubleWord.of(x.like(0)).where(is_tiny, exponent), DoubleWord.of(x).where(
        is_tiny, divisor
    )


def _stirling(x: DoubleWord) -> DoubleWord:
    """lgamma(x) = (x - 1/2) * (log(x) - 1) + (log(2 pi) - 1) / 2 + series(1 / x**2) / x"""
    inverse = x.head.like(1) / x.head
    series = fitted(inverse * inverse, _stirling_series, 0, _SHIFT**-2, terms=(4, 9))
    logarithm = precise_log(x.head)
    lowered = DoubleWord(
        *floats.fast_two_sum(logarithm.head - 1, fma(x.tail, inverse, logarithm.tail))
    )
    constant = DoubleWord.constant(Fraction(_log_root_of_two_pi()) - Fraction(1, 2), inverse)
    return (lowered * (x + inverse.like(-0.5)) + constant + series * inverse).normalised()


def _sine_over_pi(x: Node) -> DoubleWord:
    """sin(pi x) / pi"""
    turns = x * 0.5
    # From -1 to 1, and then folded to within 1/2 of zero.
    r = fma((turns + 0.5).apply(Op.FLOOR), -2, x)
    r = select(r.apply(Op.ABS) > 0.5, flip_sign(x.like(1), bits(r)) - r, r)
    square = DoubleWord.product(r, r)
    series = square.head * fitted(square.head, _sine_series, 0, 0.25, terms=(4, 8), weight=abs)
    leading = DoubleWord.constant(-2 * half_pi() ** 2 / 3, x)
    return (square * r * (leading + series) + r).normalised()


def _near_negative_zero(x: Node) -> Node:
    """-log |1 / gamma(x)|, in double words throughout. 1 / gamma(x) = x / gamma(x + 1)."""
    r, rising = x, DoubleWord.of(x)
    for _ in range(-by_type(x, *_LAST_ZEROS)):
        is_short = r < -0.5
        r = select(is_short, r + 1, r)
        rising *= select(is_short, r, 1)
    fit = coefficients(_inverse_factorial, -0.5, 0.5, by_type(x, 14, 26))
    *lower, total = (DoubleWord.constant(Fraction(coefficient), x) for coefficient in fit)
    for coefficient in reversed(lower):
        total = total * r + coefficient
    inverse = total.normalised() * rising.normalised()
    return -_log_of_size(inverse.normalised()).rounded()


def _log_of_size(x: DoubleWord) -> DoubleWord:
    logarithm = precise_log(x.head.apply(Op.ABS))
    return DoubleWord(logarithm.head, logarithm.tail + x.tail / x.head)


def _is_tiny(x: Node) -> Node:
    """Whether gamma(x) is 1 / x, to a small part of an ulp."""
    return x.apply(Op.ABS) < 2.0 ** -(fraction_bits(x) + 4)


def _is_whole(x: Node) -> Node:
    return x.apply(Op.FLOOR).eq(x)


def _between_zeros(offset: Decimal) -> Decimal:
    x = offset + Decimal("1.5")
    return _log_gamma(x) / ((x - 1) * (x - 2))


def _inverse_factorial(x: Decimal) -> Decimal:
    return (-_log_gamma(x + 1)).exp()


def _stirling_series(inverse_square: Decimal) -> Decimal:
    x = 1 / inverse_square.sqrt()
    return (_log_gamma(x) - _leading_terms(x)) * x


def _sine_series(square: Decimal) -> Decimal:
    """(sin(pi x) / pi - x + pi**2 * x**3 / 6) / x**5"""
    total, pi_squared = Decimal(1), as_decimal(2 * half_pi()) ** 2
    for n in range(20, 2, -1):
        total = 1 - total * pi_squared * square / (2 * n * (2 * n + 1))
    return total * pi_squared**2 / 120


def _log_gamma(x: Decimal) -> Decimal:
    """To 36 places, by Stirling's series at x + 40."""
    rising, far = math.prod((x + n for n in range(40)), start=Decimal(1)), x + 40
    series = Decimal(0)
    for term in reversed(_stirling_terms()):
        series = series / (far * far) + term
    return _leading_terms(far) + series / far - rising.ln()


def _leading_terms(x: Decimal) -> Decimal:
    return (x - Decimal("0.5")) * x.ln() - x + _log_root_of_two_pi()


@cache
def _stirling_terms() -> list[Decimal]:
    return [as_decimal(bernoulli(n) / (n * (n - 1))) for n in range(2, 26, 2)]


@cache
def _log_root_of_two_pi() -> Decimal:
    return CONTEXT.ln(CONTEXT.sqrt(as_decimal(4 * half_pi())))
