"""`hypot`, which is also the absolute value of a complex number."""

import math

from parallgo.operators.elementary.floats import bias, fraction_bits
from parallgo.operators.graph import Node, select


def hypot(a: Node, b: Node) -> Node:
    a, b = a.apply("abs"), b.apply("abs")
    half, digits = (bias(a) + 1) // 2, fraction_bits(a)
    larger = select(a < b, b, a)
    is_huge, is_tiny = larger > 2.0 ** (half - 4), larger < 2.0 ** (digits // 2 + 3 - half)

    def factor(sign: int) -> Node:
        """A power of two, so exact, that keeps the squares from overflow and underflow."""
        up = select(is_tiny, 2.0 ** (sign * (half + digits + 3)), a.like(1))
        return select(is_huge, 2.0 ** (-sign * (half + 6)), up)

    x, y = a * factor(1), b * factor(1)
    # As in C, an infinite side gives infinity even beside a NaN.
    return select(
        a.eq(math.inf) | b.eq(math.inf), math.inf, (x * x + y * y).apply("sqrt") * factor(-1)
    )
