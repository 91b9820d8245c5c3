"""Arithmetic on complex numbers, each a pair of float nodes, as NumPy's scalars do it."""

from __future__ import annotations

import math
from typing import NamedTuple

from parallgo.frontend import arithmetic, elementary
from parallgo.frontend.arithmetic import absolute, copysign
from parallgo.frontend.numerics import floats
from parallgo.ir.graph import Node, either, select
from parallgo.ir.ops import Op


class Complex(NamedTuple):
    real: Node
    imag: Node

    def like(self, real: float, imag: float = 0) -> Complex:
        return Complex(self.real.like(real), self.real.like(imag))


def pick(condition: Node, yes: Complex, no: Complex) -> Complex:
    return Complex(*either(condition, yes, no))


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.real, a.imag + b.imag)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imag - b.imag)


def negative(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def scaled(z: Complex, factor: Node | float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _slope(z: Complex) -> tuple[Node, Node, Node]:
    """Whether the real part is the larger; the smaller over the larger; |z|**2 over the larger."""
    flat = absolute(z.real) >= absolute(z.imag)
    large, small = select(flat, z.real, z.imag), select(flat, z.imag, z.real)
    ratio = small / large
    return flat, ratio, large + small * ratio


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's division, multiplying by a reciprocal as NumPy does."""
    flat, ratio, size = _slope(b)
    if_flat = Complex(a.real + a.imag * ratio, a.imag - a.real * ratio)
    if_steep = Complex(a.real * ratio + a.imag, a.imag * ratio - a.real)
    quotient = scaled(pick(flat, if_flat, if_steep), size.like(1) / size)
    return pick(is_zero(b), scaled(a, math.inf), quotient)


def reciprocal(z: Complex) -> Complex:
    flat, ratio, size = _slope(z)
    return Complex(select(flat, 1, ratio) / size, -select(flat, ratio, 1) / size)


def modulus(z: Complex) -> Node:
    return elementary.apply("hypot", *z)


def sign(z: Complex) -> Complex:
    size = modulus(z)
    wide, tall = map(floats.is_infinite, z)
    on_axis = Complex(*(select(floats.is_infinite(p), copysign(p.like(1), p), 0) for p in z))
    infinite = pick(wide & tall, z.like(math.nan, math.nan), on_axis)
    ordinary = pick(is_zero(z), z.like(0), Complex(z.real / size, z.imag / size))
    return pick(wide | tall, infinite, ordinary)


def rint(z: Complex) -> Complex:
    return Complex(*map(floats.rint, z))


def is_zero(z: Complex) -> Node:
    return z.real.eq(0) & z.imag.eq(0)


def is_nan(z: Complex) -> Node:
    return arithmetic.is_nan(z.real) | arithmetic.is_nan(z.imag)


def is_infinite(z: Complex) -> Node:
    return floats.is_infinite(z.real) | floats.is_infinite(z.imag)


def is_finite(z: Complex) -> Node:
    return floats.is_finite(z.real) & floats.is_finite(z.imag)


def compare(op: Op, a: Complex, b: Complex) -> Node:
    """`op` is lt, le, eq or ne. The order is by real part, then by imaginary part."""
    by_imag = arithmetic.compare(op, a.imag, b.imag)
    if op is Op.NE:
        return a.real.ne(b.real) | by_imag
    tied = a.real.eq(b.real) & by_imag
    return tied if op is Op.EQ else (a.real < b.real) & ~(is_nan(a) | is_nan(b)) | tied


def minimum(a: Complex, b: Complex) -> Complex:
    """The first with a NaN part, else the lesser. Between equals, -0.0 wins in each part."""
    lesser = pick(is_nan(a) | compare(Op.LT, a, b), a, b)
    return pick(compare(Op.EQ, a, b), Complex(*map(arithmetic.minimum, a, b)), lesser)


def maximum(a: Complex, b: Complex) -> Complex:
    return negative(minimum(negative(a), negative(b)))


def without_nan(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    b = pick(is_nan(b), a, b)
    return pick(is_nan(a), b, a), b
