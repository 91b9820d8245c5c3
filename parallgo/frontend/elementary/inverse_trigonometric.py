"""Inverse trigonometric functions: a multiple of pi/2, plus or minus a small angle."""

from decimal import Decimal

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary.double_word import DoubleWord
from parallgo.frontend.elementary.fitting import fitted
from parallgo.frontend.elementary.floats import flip_sign, half_pi
from parallgo.ir.graph import Node, fma, select
from parallgo.ir.ops import Op


def atan(x: Node) -> Node:
    size = x.apply(Op.ABS)
    is_steep = size > 1
    angle = _small_atan(select(is_steep, x.like(1) / size, size))
    right = DoubleWord.constant(half_pi(), x)
    return flip_sign(select(is_steep, right.tail - angle + right.head, angle), bits(x))


def atan2(y: Node, x: Node) -> Node:
    rise, run = y.apply(Op.ABS), x.apply(Op.ABS)
    is_steep, is_left = rise > run, bits(x).ne(bits(run))
    slope = select(is_steep, run, rise) / select(is_steep, rise, run)
    # Two zeros or two infinities have no quotient.
    angle = _small_atan(select(rise.eq(run), select(rise.eq(0), 0, x.like(1)), slope))
    quarters = select(is_steep, 1, select(is_left, 2, x.like(0)))
    return flip_sign(_turned(quarters, select(is_steep ^ is_left, -angle, angle)), bits(y))


def asin(x: Node) -> Node:
    is_large, head, tail = _small_asin(x)
    right = DoubleWord.constant(half_pi(), x)
    large = fma(head, -2, fma(tail, -2, right.tail)) + right.head
    return flip_sign(select(is_large, large, head + tail), bits(x))


def acos(x: Node) -> Node:
    is_large, head, tail = _small_asin(x)
    angle = flip_sign(head + tail, bits(x))
    quarters = select(is_large, select(x < 0, 2, x.like(0)), 1)
    return _turned(quarters, select(is_large, angle + angle, -angle))


def _turned(quarters: Node, angle: Node) -> Node:
    """quarters * pi/2 + angle"""
    right = DoubleWord.constant(half_pi(), angle)
    return fma(quarters, right.head, fma(quarters, right.tail, angle))


def _small_atan(x: Node) -> Node:
    """For x from 0 to 1."""
    square = x * x
    return fma(square * fitted(square, _atan_series, 0, 1, terms=(8, 20), weight=abs), x, x)


def _small_asin(x: Node) -> tuple[Node, Node, Node]:
    """Whether |x| > 1/2, and an angle as (head, tail): acos(|x|) / 2 if so, or else asin(|x|)."""
    size = x.apply(Op.ABS)
    is_large = size > 0.5
    square = select(is_large, fma(size, -0.5, 0.5), x * x)
    sine = select(is_large, square.apply(Op.SQRT), size)
    series = fitted(square, _asin_series, 0, 0.25, terms=(5, 12), weight=abs)
    return is_large, sine, sine * square * series


def _atan_series(square: Decimal) -> Decimal:
    """(atan(x) - x) / x**3, by Euler's series, which gains a bit with each term."""
    total, ratio = Decimal(1), square / (1 + square)
    for n in range(90, 0, -1):
        total = 1 + total * ratio * (2 * n) / (2 * n + 1)
    return (total / (1 + square) - 1) / square


def _asin_series(square: Decimal) -> Decimal:
    """(asin(x) - x) / x**3"""
    total = Decimal(1)
    for n in range(40, 0, -1):
        total = 1 + total * square * (2 * n - 1) ** 2 / (2 * n * (2 * n + 1))
    return (total - 1) / square
