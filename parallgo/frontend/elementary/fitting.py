"""Polynomials by least squares, for functions whose Taylor series converge too slowly.

They are fitted at their first use, in decimal arithmetic, so every machine derives the same ones.
"""

from collections.abc import Callable, Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal, localcontext
from fractions import Fraction
from functools import cache
from operator import mul
from typing import TypeAlias

from parallgo.frontend.elementary.floats import by_type
from parallgo.ir.graph import Node, fma

RealFunction: TypeAlias = Callable[[Decimal], Decimal]

CONTEXT = Context(prec=45, rounding=ROUND_HALF_EVEN, traps=[])


def fitted(
    x: Node,
    function: RealFunction,
    low: float,
    high: float,
    terms: tuple[int, int],
    weight: RealFunction | None = None,
) -> Node:
    """`function(x)` on [`low`, `high`], with so many `terms` in float32 and in float64.

    `weight` is how much an error at each point matters.
    """
    *lower, highest = map(float, coefficients(function, low, high, by_type(x, *terms), weight))
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


@cache
def coefficients(
    function: RealFunction, low: float, high: float, terms: int, weight: RealFunction | None = None
) -> list[Decimal]:
    """Forsythe's method: projects on the polynomials that are orthogonal over the points."""
    with localcontext(CONTEXT):
        points = _points(Decimal(low), Decimal(high), 2 * terms)
        # A polynomial is a list: its weighted value at each point, and then its coefficients.
        weights = [weight(x) if weight else Decimal(1) for x in points]
        target = list(map(mul, map(function, points), weights))
        count, zero = len(points), Decimal(0)

        def inner(a: Sequence[Decimal], b: Sequence[Decimal]) -> Decimal:
            return sum(map(mul, a[:count], b), zero)

        def plus(a: list[Decimal], factor: Decimal, b: list[Decimal]) -> list[Decimal]:
            return [first + factor * second for first, second in zip(a, b, strict=True)]

        basis = [[*weights, Decimal(1), *[zero] * (terms - 1)]]
        while len(basis) < terms:
            raised = [*map(mul, points, basis[-1]), zero, *basis[-1][count:-1]]
            for earlier in basis[-2:]:
                raised = plus(raised, -inner(raised, earlier) / inner(earlier, earlier), earlier)
            basis.append(raised)
        fit = [zero] * terms
        for each in basis:
            fit = plus(fit, inner(target, each) / inner(each, each), each[count:])
        return fit


def _points(low: Decimal, high: Decimal, count: int) -> list[Decimal]:
    """They crowd towards the ends like Chebyshev's, which evens out the error."""
    steps = (Decimal(2 * k + 1) / (2 * count) for k in range(count))
    return [low + (high - low) * step * step * (3 - 2 * step) for step in steps]


def as_decimal(number: Fraction) -> Decimal:
    return CONTEXT.divide(number.numerator, number.denominator)


def square(x: Decimal) -> Decimal:
    return x * x
