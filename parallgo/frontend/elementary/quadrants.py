"""Argument reduction modulo pi/2: Cody-Waite for ordinary angles, and Payne-Hanek for huge ones."""

from functools import lru_cache

import numpy as np

from parallgo.base.dtypes import FLOAT32, FLOAT64, UINT64
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elementary import floats
from parallgo.frontend.elementary.floats import bias, fast_two_sum, fraction_bits, half_pi, width
from parallgo.ir.graph import Node, branch, const, select
from parallgo.ir.ops import Op

# Where Payne-Hanek takes over, and the binary places of the Cody-Waite split of pi/2. Below that
# size the three products, and the first two differences, are exact.
_CUTS = {FLOAT32: (2.0**13, (11, 24, 36)), FLOAT64: (2.0**22, (30, 53, 84))}
_WINDOW_WORDS = 3


# The cache lets the sine and the cosine of one node share the work.
@lru_cache(maxsize=64)
def reduced(x: Node) -> tuple[Node, Node, Node]:
    """|x| = quadrant * pi/2 + head + tail. Only the quadrant's two low bits count."""
    size = x.apply(Op.ABS)
    huge, places = _CUTS[x.dtype]
    k, quadrant = floats.nearest_integer(size * float(1 / half_pi()))
    first, second, third, fourth = floats.split(half_pi(), *places)
    head, tail = fast_two_sum(size - k * first - k * second, k * -third)
    usual = (quadrant, head, tail - k * fourth)
    quadrant, head, tail = branch(size >= huge, usual, _reduced_huge, size, is_rare=True)
    return quadrant, head, tail


def _reduced_huge(size: Node) -> tuple[Node, Node, Node]:
    """Payne-Hanek reduction: size * 2/pi modulo 4, in fixed point of two words."""
    places, word = fraction_bits(size), width(size)
    significand = bits(size) & (1 << places) - 1 | 1 << places
    first, second, third = _window(size)
    middle = significand * second
    low = middle + _upper_product(significand, third)
    carry = (low < middle).cast(low.dtype)
    high = significand * first + _upper_product(significand, second) + carry
    quadrant = high + (1 << word - 3) >> word - 2
    # Read as signed, the bits below the quadrant are the distance to the nearest one. They are
    # taken in three pieces that each fit a float.
    signed, spare = np.dtype(f"i{size.dtype.itemsize}"), word - places - 1
    pieces = (
        ((high << 2).bitcast(signed) >> spare, places + 1),
        (_joined(high, low, places + 3) >> spare, 2 * places + 2),
        (low & (1 << 2 * spare - 2) - 1, 2 * word - 2),
    )
    top, next_, last = (n.bitcast(signed).cast(size.dtype) * 2.0**-place for n, place in pieces)
    head, tail = fast_two_sum(top, next_)
    head, tail = fast_two_sum(*floats.scaled(head, tail + last, half_pi()))
    nan_if_infinite = size - size
    return quadrant, head + nan_if_infinite, tail


def _window(size: Node) -> list[Node]:
    """The words of 2/pi that matter: earlier ones add whole turns, and later ones too little."""
    word = width(size)
    exponent = (bits(size) >> fraction_bits(size)) - bias(size)
    starts = (bias(size) + 1) // word
    count = starts + _WINDOW_WORDS
    digits = int(2 ** (count * word - 2 - fraction_bits(size)) / half_pi())
    words = [const((digits >> word * n) % 2**word, exponent.dtype) for n in reversed(range(count))]
    # The IR has no tables, so move the words along by each bit of the exponent in turn.
    while starts := starts // 2:
        move = (exponent & starts * word).ne(0)
        words = [select(move, *pair) for pair in zip(words[starts:], words, strict=False)]
    shift = exponent & word - 1
    return [_joined(words[n], words[n + 1], shift) for n in range(_WINDOW_WORDS)]


def _joined(high: Node, low: Node, shift: Node | int) -> Node:
    """The upper word of the pair, shifted left. Two right shifts keep each below the width."""
    return high << shift | low >> 1 >> high.like(width(high) - 1) - shift


def _upper_product(a: Node, b: Node) -> Node:
    if a.dtype == UINT64:
        return a.apply(Op.MULHI, b)
    return (a.cast(UINT64) * b.cast(UINT64) >> 32).cast(a.dtype)
