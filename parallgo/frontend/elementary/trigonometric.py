"""Sine, cosine and tangent, by polynomials on [-pi/4, pi/4]."""

import math
from fractions import Fraction

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary.floats import fast_two_sum, flip_sign, width
from parallgo.frontend.elementary.quadrants import reduced
from parallgo.frontend.elementary.series import Polynomial, coth_term, inverse_factorial
from parallgo.ir.graph import Node, select

# A little over (pi/4)**2, since the quadrant comes from a rounded product.
_SQUARES = (0, 0.619)
# sin(r) = r - r**3 * _SIN(r**2)
_SIN = Polynomial(lambda n: (-1) ** n * inverse_factorial(2 * n + 3), *_SQUARES, 3, 6)
# cos(r) = 1 - r**2 / 2 + r**4 * _COS(r**2)
_COS = Polynomial(lambda n: (-1) ** n * inverse_factorial(2 * n + 4), *_SQUARES, 3, 6)
# cot(r) = 1 / r - r * _COT(r**2)
_COT = Polynomial(lambda n: (-1) ** n * coth_term(n + 1), *_SQUARES, 5, 10)
# sin(t * pi/2) = t * _QUARTER(t**2)
_QUARTER = Polynomial(
    lambda n: (-1) ** n * Fraction(math.pi / 2) ** (2 * n + 1) * inverse_factorial(2 * n + 1),
    *(0, 1, 5, 9),
)


def sin(x: Node) -> Node:
    quadrant, sine, cosine = _in_quadrant(x)
    return flip_sign(select(_is_odd(quadrant), cosine, sine), quadrant << width(x) - 2 ^ bits(x))


def cos(x: Node) -> Node:
    quadrant, sine, cosine = _in_quadrant(x)
    return flip_sign(select(_is_odd(quadrant), sine, cosine), quadrant + 1 << width(x) - 2)


def tan(x: Node) -> Node:
    quadrant, head, tail = reduced(x)
    # Near a pole the tail must be small beside r, and not just beside 1.
    r, tail = fast_two_sum(head, tail)
    odd, square = _is_odd(quadrant), r * r
    series = _COT(square)
    # tan(r) = r / (1 - deficit). One division serves both it and the cotangent.
    deficit = square * series
    quotient = select(odd, 1, r * deficit) / select(odd, r, x.like(1) - deficit)
    tangent = r + (quotient + (tail + tail * square))
    minus_cotangent = r * series + tail * quotient * quotient - quotient
    return flip_sign(select(odd, minus_cotangent, tangent), bits(x))


def sin_of_quarter_turn(t: Node) -> Node:
    """sin(t * pi/2) for t from -1 to 1, to within a few ulps."""
    return t * _QUARTER(t * t)


def _in_quadrant(x: Node) -> tuple[Node, Node, Node]:
    """The quadrant, and the sine and cosine of the angle that is left."""
    quadrant, r, tail = reduced(x)
    square = r * r
    sine = r + (tail - r * square * _SIN(square))
    cosine = square * square * _COS(square) - r * tail - square * 0.5 + 1
    return quadrant, sine, cosine


def _is_odd(quadrant: Node) -> Node:
    return (quadrant & 1).ne(0)
