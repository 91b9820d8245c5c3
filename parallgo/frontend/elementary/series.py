"""Polynomials from Taylor series, in exact arithmetic, so every machine derives the same ones."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import comb, factorial

from parallgo.ir.graph import Node

# On the intervals in use, later terms are too small to reach a float64.
TAYLOR_TERMS = 24


@dataclass(frozen=True)
class Polynomial:
    """Approximates the sum of `taylor(n) * x**n` on [`low`, `high`], by Horner's rule."""

    taylor: Callable[[int], Fraction]
    low: float
    high: float
    float32_terms: int
    float64_terms: int

    def __call__(self, x: Node) -> Node:
        terms = self.float32_terms if x.dtype.itemsize == 4 else self.float64_terms
        *lower, highest = _economised(self, terms)
        total = x.like(highest)
        for coefficient in reversed(lower):
            total = total * x + coefficient
        return total


@cache
def _economised(series: Polynomial, terms: int) -> list[float]:
    """Chebyshev economisation: cancels each top term with a Chebyshev polynomial."""
    low, high = (Fraction(end).limit_denominator(1000) for end in (series.low, series.high))
    coefficients = [series.taylor(n) for n in range(min(2 * terms, TAYLOR_TERMS))]
    middle, step, zero = (low + high) / 2, ((high - low) / 4) ** 2, Fraction(0)
    # Scaled to the interval and to a leading coefficient of 1.
    chebyshev = [[Fraction(2)], [-middle, Fraction(1)]]
    while len(chebyshev) < len(coefficients):
        older, last = chebyshev[-2:]
        columns = zip([zero, *last], [*last, zero], [*older, zero, zero], strict=True)
        chebyshev.append([raised - middle * same - step * old for raised, same, old in columns])
    while len(coefficients) > terms:
        top = coefficients.pop()
        for n, coefficient in enumerate(chebyshev.pop()[:-1]):
            coefficients[n] -= top * coefficient
    return [float(coefficient) for coefficient in coefficients]


def inverse_factorial(n: int) -> Fraction:
    return Fraction(1, factorial(n))


@cache
def bernoulli(n: int) -> Fraction:
    earlier = (comb(n + 1, k) * bernoulli(k) for k in range(n) if k == 1 or k % 2 == 0)
    return Fraction(n == 0) - Fraction(sum(earlier), n + 1)


def coth_term(n: int) -> Fraction:
    """The coefficient of x**(2 * n) in x * coth(x)."""
    return bernoulli(2 * n) * Fraction(4**n, factorial(2 * n))
