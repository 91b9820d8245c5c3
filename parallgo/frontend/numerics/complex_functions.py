"""Roots, powers and transcendental functions of complex numbers, built on the real ones."""

import math

import numpy as np

from parallgo.frontend import arithmetic
from parallgo.frontend.arithmetic import absolute, copysign, is_nan
from parallgo.frontend.elementary import apply
from parallgo.frontend.numerics import complexes, floats
from parallgo.frontend.numerics.complexes import Complex, multiply, pick, scaled
from parallgo.ir.graph import Node, repeat, select
from parallgo.ir.ops import Op

# NumPy takes whole powers below this by multiplication.
_MOST_FACTORS = 100


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _larger_part(z: Complex) -> Node:
    return arithmetic.maximum(absolute(z.real), absolute(z.imag))


def _in_range(z: Complex) -> tuple[Complex, Node]:
    """`z * root**2` and `root`, such that a modulus neither overflows nor loses digits."""
    info, size = np.finfo(z.real.dtype), _larger_part(z)
    root = select(size < float(info.tiny / info.eps), 2.0**info.nmant, size.like(1))
    root = select(size > float(info.max / 4), 0.5, root)
    return scaled(z, root * root), root


def sqrt(z: Complex) -> Complex:
    near, root = _in_range(z)
    large = ((absolute(near.real) + complexes.modulus(near)) * 0.5).apply(Op.SQRT) / root
    small = select(large.eq(0), 0, absolute(z.imag) / (large + large))
    real, imag = pick(z.real < 0, Complex(small, large), Complex(large, small))
    infinite = Complex(real.like(math.inf), z.imag)
    return pick(floats.is_infinite(z.imag), infinite, Complex(real, copysign(imag, z.imag)))


def _times(factor: Node, bounded: Node) -> Node:
    """A product in which an exact zero wins over infinity and NaN."""
    return select(bounded.eq(0), bounded * copysign(factor.like(1), factor), factor * bounded)


def _overflows_exp(x: Node) -> Node:
    return x > math.floor(math.log(np.finfo(x.dtype).max))


def exp(z: Complex) -> Complex:
    # The result can be finite where the real exponential is not, so that goes in as two halves.
    large = _overflows_exp(z.real)
    first = apply("exp", select(large, z.real * 0.5, z.real))
    second = select(large, first, 1)
    angle = select(z.real.eq(-math.inf) & ~floats.is_finite(z.imag), 0, z.imag)
    return Complex(*(_times(second, _times(first, apply(f, angle))) for f in ("cos", "sin")))


def exp2(z: Complex) -> Complex:
    return exp(scaled(z, math.log(2)))


def expm1(z: Complex) -> Complex:
    half = apply("sin", z.imag * 0.5)
    real = apply("expm1", z.real) * apply("cos", z.imag) - half * half * 2
    return Complex(real, apply("exp", z.real) * apply("sin", z.imag))


def log(z: Complex) -> Complex:
    near, root = _in_range(z)
    size = complexes.modulus(near)
    shift = select(root > 1, np.finfo(root.dtype).nmant * math.log(4), size.like(-math.log(4)))
    general = apply("log", size) - select(root.eq(1), 0, shift)
    large, small = _larger_part(z), arithmetic.minimum(absolute(z.real), absolute(z.imag))
    near_one = apply("log1p", (large - 1) * (large + 1) + small * small) * 0.5
    real = select((size > 0.75) & (size < 1.5), near_one, general)
    return Complex(real, apply("atan2", z.imag, z.real))


def log2(z: Complex) -> Complex:
    return scaled(log(z), math.log2(math.e))


def log10(z: Complex) -> Complex:
    return scaled(log(z), math.log10(math.e))


def log1p(z: Complex) -> Complex:
    return log(Complex(z.real + 1, z.imag))


def _hyperbolic(z: Complex, even: bool) -> Complex:
    size = absolute(z.real)
    large = _overflows_exp(size)
    rest = select(large, apply("exp", size * 0.5), 1)
    cosh = select(large, rest * 0.5, apply("cosh", z.real))
    sinh = select(large, copysign(rest * 0.5, z.real), apply("sinh", z.real))
    pairs = zip((cosh, sinh) if even else (sinh, cosh), ("cos", "sin"), strict=True)
    parts = [select(grows.eq(0), grows, _times(grows, apply(f, z.imag))) for grows, f in pairs]
    return Complex(*(_times(rest, part) for part in parts))


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, even=False)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, even=True)


def tanh(z: Complex) -> Complex:
    sin, cos, sinh = apply("sin", z.imag), apply("cos", z.imag), apply("sinh", z.real)
    size = sinh * sinh + cos * cos
    real = sinh * (sinh * sinh + 1).apply(Op.SQRT) / size
    real = select(absolute(z.real) > 20, copysign(real.like(1), z.real), real)
    return Complex(real, select(z.imag.eq(0), z.imag, sin * cos / size))


def sin(z: Complex) -> Complex:
    return _over_i(sinh(_times_i(z)))


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return _over_i(tanh(_times_i(z)))


def _arc_parts(z: Complex) -> tuple[Node, Node]:
    """The real part of sqrt(1 - z**2), and the imaginary part of arcsin(z).

    Kahan's method: separate roots of 1 - z and 1 + z avoid cancellation and respect the branch
    cuts.
    """
    below = sqrt(Complex(z.real.like(1) - z.real, -z.imag))
    above = sqrt(Complex(z.real + 1, z.imag))
    height = apply("asinh", below.real * above.imag - below.imag * above.real)
    real = below.real * above.real - below.imag * above.imag
    far = _larger_part(z) > float(1 / np.finfo(real.dtype).eps)
    far_height = apply("log", complexes.modulus(scaled(z, 0.5))) + math.log(4)
    return select(far, absolute(z.imag), real), copysign(select(far, far_height, height), z.imag)


def arcsin(z: Complex) -> Complex:
    cosine, height = _arc_parts(z)
    return Complex(apply("atan2", z.real, cosine), height)


def arccos(z: Complex) -> Complex:
    sine, height = _arc_parts(z)
    return Complex(apply("atan2", absolute(sine), z.real), -height)


def arcsinh(z: Complex) -> Complex:
    return _over_i(arcsin(_times_i(z)))


def arccosh(z: Complex) -> Complex:
    angle, height = arccos(z)
    return Complex(absolute(height), copysign(angle, z.imag))


def arctanh(z: Complex) -> Complex:
    x, y = absolute(z.real), z.imag
    gap = apply("hypot", x - 1, y)
    ratio = x / gap / gap * 4
    at_pole = (x.like(math.log(2)) - apply("log", gap)) * 0.5
    real = select(floats.is_infinite(ratio), at_pole, apply("log1p", ratio) * 0.25)
    imag = apply("atan2", y + y, (x.like(1) - x) * (x + 1) - y * y) * 0.5
    far = _larger_part(z) > float(1 / np.finfo(x.dtype).eps)
    imag = select(far & ~is_nan(y), copysign(y.like(math.pi / 2), y), imag)
    return Complex(copysign(select(complexes.is_infinite(z), 0, real), z.real), imag)


def arctan(z: Complex) -> Complex:
    return _over_i(arctanh(_times_i(z)))


def power(base: Complex, exponent: Complex) -> Complex:
    n = exponent.real
    if n.op == exponent.imag.op is Op.CONST and exponent.imag.literal == 0:
        if n.literal == 0:
            return base.like(1)
        whole = abs(n.literal) < _MOST_FACTORS and n.literal == int(n.literal)
        result = _whole_power(base, n) if whole else exp(multiply(exponent, log(base)))
    else:
        is_whole = exponent.imag.eq(0) & (absolute(n) < _MOST_FACTORS) & floats.floor(n).eq(n)
        by_products = _whole_power(base, select(is_whole, n, 1))
        result = pick(is_whole, by_products, exp(multiply(exponent, log(base))))
    of_zero = pick(n > 0, base.like(0), base.like(math.nan, math.nan))
    result = pick(complexes.is_zero(base), of_zero, result)
    return pick(complexes.is_zero(exponent), base.like(1), result)


def _whole_power(z: Complex, n: Node) -> Complex:
    """An integer power, by NumPy's products in NumPy's order."""
    square = multiply(z, z)
    small = {1: z, 2: square, 3: multiply(z, square)}
    if n.op is Op.CONST and n.literal in small:
        return small[int(n.literal)]

    def step(left: Node, *parts: Node) -> tuple[Node, ...]:
        factor, product = Complex(*parts[:2]), Complex(*parts[2:])
        product = pick((left & 1).ne(0), multiply(product, factor), product)
        return left >> 1, *multiply(factor, factor), *product

    count = absolute(n).cast(np.dtype(np.int32))
    result = Complex(*repeat(lambda left, *_: left.ne(0), step, count, *z, *z.like(1))[-2:])
    result = pick(n < 0, complexes.divide(z.like(1), result), result)
    for known, value in small.items():
        result = pick(n.eq(known), value, result)
    return result
