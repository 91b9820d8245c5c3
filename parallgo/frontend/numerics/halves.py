"""Emulated float16: uint16 in memory, and a float32 of equal value in a kernel.

A float32 has more than twice the digits, so its +, -, *, / and sqrt round to the correct float16.
"""

import numpy as np

from parallgo.base.dtypes import FLOAT32, UINT16, UINT32
from parallgo.frontend.arithmetic import bits, copysign
from parallgo.ir.graph import Node, const, select
from parallgo.ir.ops import Op

_DIGITS = 10
_DROPPED_DIGITS = 23 - _DIGITS
_BIAS_GAP = (127 - 15) << _DIGITS
_SIGN, _INFINITY, _LEAST_NORMAL = 0x8000, 0x7C00, 0x0400
_SMALLEST_NORMAL, _OVERFLOW = 2.0**-14, 65520.0


def rounded(x: Node) -> Node:
    """The float16 nearest to a float32 or a float64, as a float32."""
    size = x.apply(Op.ABS)
    binade = (bits(size) & bits(x.like(np.inf))).bitcast(x.dtype)
    binade = select(size < _SMALLEST_NORMAL, _SMALLEST_NORMAL, binade)
    # The sum's last digit is float16's last, so the addition itself does the rounding.
    pivot = binade * 2.0 ** (np.finfo(x.dtype).nmant - _DIGITS)
    return copysign(select(size >= _OVERFLOW, np.inf, size + pivot - pivot), x).cast(FLOAT32)


def unpacked(stored: Node) -> Node:
    word = stored.cast(UINT32)
    size = word & _SIGN - 1
    rebiased = size + select(size >= _INFINITY, 2 * _BIAS_GAP, const(_BIAS_GAP, UINT32))
    subnormal = size.cast(np.dtype(np.int32)).cast(FLOAT32) * 2.0**-24
    magnitude = select(size < _LEAST_NORMAL, bits(subnormal), rebiased << _DROPPED_DIGITS)
    return (magnitude | (word & _SIGN) << 16).bitcast(FLOAT32)


def packed(x: Node) -> Node:
    """The bits of a float32 that is a float16 already."""
    # From its bits, since a GPU's `abs` replaces a NaN by its own.
    word = bits(x) << 1 >> 1
    size = x.apply(Op.ABS)
    normal = (word >> _DROPPED_DIGITS) - _BIAS_GAP
    # The last digit of 0.5 has the weight of the smallest float16.
    subnormal = bits(size + 0.5) - bits(x.like(0.5))
    magnitude = select(size < _OVERFLOW, normal, normal - _BIAS_GAP)
    magnitude = select(size < _SMALLEST_NORMAL, subnormal, magnitude)
    return (magnitude | bits(x) >> 16 & _SIGN).cast(UINT16)


def next_after(x: Node, target: Node) -> Node:
    stored = packed(x)
    moved = select((x < target) ^ (x < 0), stored + 1, stored - 1)
    step = select(x.eq(0), copysign(x.like(2.0**-24), target), unpacked(moved))
    return select(x.ne(x) | target.ne(target), np.nan, select(x.eq(target), target, step))


def spacing(x: Node) -> Node:
    """Unlike that of the wider types, NumPy's float16 spacing is always taken upwards."""
    return select(x.apply(Op.ABS) < np.inf, next_after(x, x.like(np.inf)) - x, np.nan)
