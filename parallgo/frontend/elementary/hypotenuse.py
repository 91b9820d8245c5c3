"""`hypot`, which is also the absolute value of a complex number."""

import math

from parallgo.frontend.elementary.floats import bias, fraction_bits
from parallgo.ir.graph import Node, select
from parallgo.ir.ops import Op


def hypot(a: Node, b: Node) -> Node:
    a, b = a.apply(Op.ABS), b.apply(Op.ABS)
    half, digits = (bias(a) + 1) // 2, fraction_bits(a)
    larger = select(a < b, b, a)
    is_huge, is_tiny = larger > 2.0 ** (half - 4), larger < 2.0 ** (digits // 2 + 3 - half)

    def factor(sign: int) -> Node:
        """A power of two, so exact, that keeps the squares from overflow and underflow."""
        up = select(is_tiny, 2.0 ** (sign * (half + digits + 3)), a.like(1))
        return select(is_huge, 2.0 ** (-sign * (half + 6)), up)

    x, y = a * factor(1), b * factor(1)
    length = (x * x + y * y).apply(Op.SQRT) * factor(-1)
    # As in C, an infinite side gives infinity even beside a NaN.
    return select(a.eq(math.inf) | b.eq(math.inf), math.inf, length)
