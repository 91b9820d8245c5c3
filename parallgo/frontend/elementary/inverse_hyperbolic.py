"""Inverse hyperbolic functions, as log(1 + t) with a t that suffers no cancellation."""

import math

from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary.floats import flip_sign, fraction_bits
from parallgo.frontend.elementary.logarithm import log1p
from parallgo.ir.graph import Node, fma, select
from parallgo.ir.ops import Op


def asinh(x: Node) -> Node:
    size = x.apply(Op.ABS)
    excess = fma(size, size / (fma(x, x, 1).apply(Op.SQRT) + 1), size)
    return flip_sign(_logarithm(size, excess), bits(x))


def acosh(x: Node) -> Node:
    above = x - 1
    excess = above + fma(above, above, above + above).apply(Op.SQRT)
    return select(x < 1, math.nan, _logarithm(x, excess))


def atanh(x: Node) -> Node:
    size = x.apply(Op.ABS)
    twice = size + size
    excess = select(size > 1, math.nan, fma(twice, size / (x.like(1) - size), twice))
    return flip_sign(log1p(excess) * 0.5, bits(x))


def _logarithm(size: Node, excess: Node) -> Node:
    """log(1 + excess). For a huge `size`, whose square may overflow, that is log(2 * size)."""
    is_huge = size > 2.0 ** (fraction_bits(size) + 2)
    return log1p(select(is_huge, size, excess), doublings=select(is_huge, 1, size.like(0)))
