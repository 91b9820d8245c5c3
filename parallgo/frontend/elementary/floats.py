"""A float's bit fields, and error-free sums and products.

A (head, tail) pair stands for its exact sum, which has more digits than one float can hold.
"""

from decimal import Context
from fractions import Fraction

import numpy as np

from parallgo.frontend.arithmetic import bits
from parallgo.ir.graph import Node

LN2, LN10 = (Fraction(Context(prec=40).ln(n)) for n in (2, 10))


def width(x: Node) -> int:
    return 8 * x.dtype.itemsize


def fraction_bits(x: Node) -> int:
    return int(np.finfo(x.dtype).nmant)


def bias(x: Node) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def flip_sign(x: Node, word: Node) -> Node:
    """-x where the top bit of `word` is set, else x."""
    return (bits(x) ^ (word & (1 << width(x) - 1))).bitcast(x.dtype)


def nearest_integer(x: Node, offset: int = 0) -> tuple[Node, Node]:
    """Rounds a small x. Returns the float, and a word whose low half is that integer + `offset`.

    Adding a magic number leaves no room for a fraction. Unlike a cast, it is defined for every x.
    """
    shifter = (3 << fraction_bits(x) - 1) + offset
    shifted = x + shifter
    return shifted - shifter, bits(shifted)


def split(constant: Fraction, *places: int) -> list[float]:
    """A Cody-Waite split: parts that end at these binary places, and then the remainder."""
    parts = []
    for place in places:
        parts.append(Fraction(round(constant * 2**place), 2**place))
        constant -= parts[-1]
    return [float(part) for part in (*parts, constant)]


def fast_two_sum(large: Node, small: Node) -> tuple[Node, Node]:
    """Dekker's Fast2Sum, as (head, tail). `large` must be a multiple of the ulp of `small`."""
    head = large + small
    return head, large - head + small


def scaled(head: Node, tail: Node, factor: Fraction) -> tuple[Node, Node]:
    """A pair times a constant below 2. The new head is an exact product of two half floats."""
    half = fraction_bits(head) // 2
    upper = (bits(head) & ~bits(head).like((1 << half + 2) - 1)).bitcast(head.dtype)
    factor_head, factor_tail = split(factor, half)
    return upper * factor_head, (head - upper + tail) * float(factor) + upper * factor_tail
