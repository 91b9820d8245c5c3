"""The conversions of float16 in other operations, for processors that have no such instruction."""

import numpy as np

from parallgo.base.dtypes import FLOAT32, UINT16, UINT32
from parallgo.ir.graph import Node, const, select
from parallgo.ir.ops import Op

_DROPPED_DIGITS = 13
_BIAS_GAP = (127 - 15) << 10
_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400


def from_half(stored: Node) -> Node:
    word = stored.cast(UINT32)
    size = word & _SIGN - 1
    rebiased = size + select(size >= _INFINITY, 2 * _BIAS_GAP, const(_BIAS_GAP, UINT32))
    subnormal = size.cast(np.dtype(np.int32)).cast(FLOAT32) * 2.0**-24
    magnitude = select(size < _LEAST_NORMAL, subnormal.bitcast(UINT32), rebiased << _DROPPED_DIGITS)
    return (magnitude | (word & _SIGN) << 16).bitcast(FLOAT32)


def to_half(x: Node) -> Node:
    """Rounds to nearest, and ties to even."""
    size = x.apply(Op.ABS)
    word = size.bitcast(UINT32)
    below_half = (1 << _DROPPED_DIGITS - 1) - 1
    normal = (word + below_half + (word >> _DROPPED_DIGITS & 1) >> _DROPPED_DIGITS) - _BIAS_GAP
    # The last digit of 0.5 has the weight of the smallest float16.
    subnormal = (size + 0.5).bitcast(UINT32) - x.like(0.5).bitcast(UINT32)
    beyond = select(x.ne(x), _NAN, word.like(_INFINITY))
    magnitude = select(size < 2.0**-14, subnormal, select(size < 2.0**16, normal, beyond))
    return (magnitude | x.bitcast(UINT32) >> 16 & _SIGN).cast(UINT16)
