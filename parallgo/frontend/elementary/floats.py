"""A float's bit fields, and error-free sums and products.

A (head, tail) pair stands for its exact sum, which has more digits than one float can hold.
"""

from decimal import Context
from fractions import Fraction
from functools import cache
from typing import TypeVar

import numpy as np

from parallgo.frontend.arithmetic import bits
from parallgo.ir.graph import Node, bits_of, select

T = TypeVar("T")

LN2, LN10 = (Fraction(Context(prec=40).ln(n)) for n in (2, 10))
# The largest float64 reads 2/pi up to about place 1,200.
_PI_PLACES = 1280


@cache
def half_pi() -> Fraction:
    """Euler's series 1 + 1/3 * (1 + 2/5 * (1 + 3/7 * ...)), which gains a bit with each term."""
    one = total = 1 << _PI_PLACES
    for n in range(_PI_PLACES, 0, -1):
        total = one + total * n // (2 * n + 1)
    return Fraction(total, one)


def by_type(x: Node, float32: T, float64: T) -> T:
    return float32 if x.dtype.itemsize == 4 else float64


def width(x: Node) -> int:
    return 8 * x.dtype.itemsize


def fraction_bits(x: Node) -> int:
    return int(np.finfo(x.dtype).nmant)


def bias(x: Node) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def flip_sign(x: Node, word: Node) -> Node:
    """-x where the top bit of `word` is set, else x."""
    return (bits(x) ^ (word & (1 << width(x) - 1))).bitcast(x.dtype)


def at_most(x: Node, limit: float) -> Node:
    """Keeps NaN."""
    return select(x > limit, limit, x)


def decomposed(x: Node, least: float, may_be_subnormal: bool = True) -> tuple[Node, Node]:
    """The floats k and m of x = 2**k * m, for a positive and finite x. 1/2 < `least` <= m."""
    places, offset = fraction_bits(x), x.like(bias(x))
    if may_be_subnormal:
        subnormal = x < 2.0 ** (1 - bias(x))
        x = select(subnormal, x * 2.0**places, x)
        offset = select(subnormal, bias(x) + places, offset)
    start = bits_of(x.like(least))
    # This carries into the exponent where the significand is twice `least` or more.
    moved = bits(x) + (bits_of(x.like(1)) - start)
    k = (moved >> places).cast(np.dtype(np.int32)).cast(x.dtype) - offset
    return k, ((moved & (1 << places) - 1) + start).bitcast(x.dtype)


def power_of_two(biased_exponent: Node, like: Node) -> Node:
    return (biased_exponent << fraction_bits(like)).bitcast(like.dtype)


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


def two_sum(a: Node, b: Node) -> tuple[Node, Node]:
    """Knuth's TwoSum: the rounded sum and its exact error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def scaled(head: Node, tail: Node, factor: Fraction) -> tuple[Node, Node]:
    """A pair times a constant below 2. The new head is an exact product of two half floats."""
    half = fraction_bits(head) // 2
    upper = (bits(head) & ~bits(head).like((1 << half + 2) - 1)).bitcast(head.dtype)
    factor_head, factor_tail = split(factor, half)
    return upper * factor_head, (head - upper + tail) * float(factor) + upper * factor_tail
