"""A float's bits, and sums and products that lose none of them.

A (head, tail) pair stands for its exact sum, which has more digits than one float can hold.
"""

from decimal import Context
from fractions import Fraction

import numpy as np

from parallgo.base.dtypes import unsigned
from parallgo.ir.graph import Node

LN2, LN10 = (Fraction(Context(prec=40).ln(n)) for n in (2, 10))


def width(x: Node) -> int:
    return 8 * x.dtype.itemsize


def fraction_bits(x: Node) -> int:
    return int(np.finfo(x.dtype).nmant)


def bias(x: Node) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def bits(x: Node) -> Node:
    return x.bitcast(unsigned(x.dtype))


def flip_sign(x: Node, word: Node) -> Node:
    """-x where the top bit of `word` is set, else x."""
    return (bits(x) ^ (word & (1 << width(x) - 1))).bitcast(x.dtype)


def nearest_integer(x: Node, offset: int = 0) -> tuple[Node, Node]:
    """For a small x, that integer as a float, and a word whose low half is it plus `offset`.

    The sum below has no room for a fraction. Unlike a cast, it is defined for every x.
    """
    shifter = (3 << fraction_bits(x) - 1) + offset
    shifted = x + shifter
    return shifted - shifter, bits(shifted)


def split(constant: Fraction, *places: int) -> list[float]:
    """Parts that end at these binary places, so that short multiples are exact; then the rest."""
    parts = []
    for place in places:
        parts.append(Fraction(round(constant * 2**place), 2**place))
        constant -= parts[-1]
    return [float(part) for part in (*parts, constant)]


def exact_sum(large: Node, small: Node) -> tuple[Node, Node]:
    """As (head, tail). `large` must be a multiple of the last place of `small`."""
    head = large + small
    return head, large - head + small


def scaled(head: Node, tail: Node, factor: Fraction) -> tuple[Node, Node]:
    """A pair times a constant below 2. The new head is an exact product of two half floats."""
    half = fraction_bits(head) // 2
    upper = (bits(head) & ~bits(head).like((1 << half + 2) - 1)).bitcast(head.dtype)
    factor_head, factor_tail = split(factor, half)
    return upper * factor_head, (head - upper + tail) * float(factor) + upper * factor_tail
