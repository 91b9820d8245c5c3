"""Counter-based random numbers: Philox4x32-10, and the distributions made from one of its blocks.

Philox is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

import numpy as np

from parallgo.base.dtypes import FLOAT32, UINT32, UINT64, DType
from parallgo.frontend.elementary.logarithm import log_of_normal
from parallgo.frontend.elementary.trigonometric import sin_of_quarter_turn
from parallgo.ir.graph import Node, Nodes
from parallgo.ir.ops import Op

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
# The key's words grow by these after each round: the fractions of the golden ratio and of sqrt(3).
WEYL_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(seed: Node, i: Node, stream: Node) -> Nodes:
    """A block of four uint32. The arguments are uint64."""
    key, (a, b), (c, d) = map(_words, (seed, i, stream))
    for _ in range(_ROUNDS):
        low_a, high_a = _words(a.cast(UINT64) * _MULTIPLIERS[0])
        low_c, high_c = _words(c.cast(UINT64) * _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
        key = key[0] + WEYL_STEPS[0], key[1] + WEYL_STEPS[1]
    return a, b, c, d


def uniform(block: Nodes, dtype: DType) -> Node:
    """The block's first 24 or 53 bits as a binary fraction. Nothing is rounded."""
    if dtype == FLOAT32:
        return (block[0] >> 8).cast(dtype) * 2.0**-24
    return block[0].cast(dtype) * 2.0**-32 + (block[1] >> 11).cast(dtype) * 2.0**-53


def normal(block: Nodes, dtype: DType) -> Node:
    """The Box-Muller transform, with an angle in half the circle, which has every sine once."""
    radius = (log_of_normal(_midpoint(block[0], block[1], dtype)) * -2).apply(Op.SQRT)
    half_turns = _midpoint(block[2].bitcast(np.dtype(np.int32)), block[3], dtype)
    return radius * sin_of_quarter_turn(half_turns * 2)


def _midpoint(high: Node, low: Node, dtype: DType) -> Node:
    """(n + 1/2) / 2**64 for the integer n of these words. Even a float32 gets down to 2**-65."""
    return high.cast(dtype) * 2.0**-32 + (low.cast(dtype) + 0.5) * 2.0**-64


def _words(x: Node) -> tuple[Node, Node]:
    """The low and the high half of a uint64."""
    return x.cast(UINT32), (x >> 32).cast(UINT32)
