"""Powers and cube roots. A result that a float can hold exactly comes out exactly."""

import math
from decimal import Decimal

from parallgo.frontend.arithmetic import bits, is_nan
from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.exponential import precise_exp, saturation, times_power_of_two
from parallgo.frontend.elementary.fitting import fitted
from parallgo.frontend.elementary.floats import LN2, bias, by_type, flip_sign
from parallgo.frontend.elementary.logarithm import precise_log
from parallgo.ir.graph import Node, fma, rarely, select
from parallgo.ir.ops import Op

# A constant whole exponent up to this is quicker by multiplication.
_MOST_FACTORS = 64


def power(x: Node, y: Node) -> Node:
    if y.op is not Op.CONST:
        # NumPy squares by multiplication, which is correctly rounded.
        return select(y.eq(2), x * x, _any_power(x, y))
    exponent = float(y.literal)
    if exponent == -1:
        return x.like(1) / x
    if exponent == 0.5:
        return select(x.eq(-math.inf), math.inf, x.apply(Op.SQRT) + 0)
    if exponent.is_integer() and 0 <= exponent <= _MOST_FACTORS:
        return _whole_power(x, int(exponent))
    return _any_power(x, y)


def _whole_power(x: Node, exponent: int) -> Node:
    """Squares and multiplies in double words, so that only the result is rounded."""
    if exponent <= 2:
        return (x.like(1), x, x * x)[exponent]
    # The steps after the first square: "s" squares again, and "x" multiplies by x.
    steps = "".join("sx" if digit == "1" else "s" for digit in f"{exponent:b}"[1:])[1:]
    product, is_large = DoubleWord.product(x, x), x.apply(Op.ABS) > 1
    for number, step in enumerate(steps, 1):
        factor = product if step == "s" else x
        if number == len(steps):
            # The head alone may overflow where the sum does not, so a large product is halved.
            half = select(is_large, 0.5, x.like(1))
            product = DoubleWord(product.head * half, product.tail * half)
        product = product * factor
    size = product.head.apply(Op.ABS)
    rounded = select((size > 0) & (size < math.inf), product.rounded(), product.head)
    return select(is_large, rounded * 2, rounded)


def _any_power(x: Node, y: Node) -> Node:
    product = precise_log(x.apply(Op.ABS)) * y
    exponents, rest = precise_exp(product)
    head, lost = floats.fast_two_sum(x.like(1), rest.head)
    size = times_power_of_two(head + (lost + rest.tail), exponents)
    is_usual = (x > 0) & (x < math.inf) & (product.head.apply(Op.ABS) < _largest_logarithm(x))
    return rarely(~is_usual, size, _with_edges, x, y, size, product.head)


def _largest_logarithm(x: Node) -> float:
    """Beyond it a power overflows or vanishes, and up to it `precise_exp` works."""
    return saturation(x) * float(LN2)


def _with_edges(x: Node, y: Node, size: Node, logarithm: Node) -> Node:
    """C's special cases. `size` is |x|**y where that is in range, and `logarithm` about its log."""
    base, limit = x.apply(Op.ABS), _largest_logarithm(x)
    logarithm = select(x.eq(0), y * -math.inf, select(base < math.inf, logarithm, y * base))
    size = select(logarithm > limit, math.inf, select(logarithm < -limit, 0, size))
    is_whole, half = y.apply(Op.FLOOR).eq(y), y * 0.5
    signed = select(is_whole & half.apply(Op.FLOOR).ne(half), flip_sign(size, bits(x)), size)
    is_undefined = is_nan(logarithm) | (x < 0) & (base < math.inf) & ~is_whole
    is_one = y.eq(0) | x.eq(1) | base.eq(1) & y.apply(Op.ABS).eq(math.inf)
    return select(is_one, 1, select(is_undefined, math.nan, signed))


def cbrt(x: Node) -> Node:
    size = x.apply(Op.ABS)
    k, significand = floats.decomposed(size, 1)
    third, exponent = floats.nearest_integer(k * (1 / 3), bias(x))
    # |x| = 8**third * cube, where the cube is the significand times 1/2, 1 or 2.
    left = fma(third, -3, k)
    cube = significand * select(left < 0, 0.5, left + 1)
    inverse = fitted(significand - 1.5, _inverse_cbrt, -0.5, 0.5, terms=(4, 4))
    inverse *= select(left < 0, 1.26, select(left > 0, 1 / 1.26, x.like(1)))
    # Newton's method, for the inverse and then once for the root, needs no division.
    for _ in range(by_type(x, 1, 2)):
        inverse = fma(fma(cube * inverse, -(inverse * inverse), 1), inverse * (1 / 3), inverse)
    slope = inverse * inverse
    root = cube * slope
    square = DoubleWord.product(root, root)
    excess = fma(square.tail, root, fma(square.head, root, -cube))
    root = fma(excess, slope * (-1 / 3), root) * floats.power_of_two(exponent, x)
    return select((size > 0) & (size < math.inf), flip_sign(root, bits(x)), x)


def _inverse_cbrt(offset: Decimal) -> Decimal:
    return ((offset + Decimal("1.5")).ln() / -3).exp()
