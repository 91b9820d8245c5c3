"""float16: uint16 in memory, and a float32 of equal value in a kernel.

A float32 has more than twice the digits, so its +, -, *, / and sqrt round to the correct float16.
"""

import numpy as np

from parallgo.base.dtypes import FLOAT32, UINT16
from parallgo.frontend.arithmetic import bits, copysign
from parallgo.ir.graph import Node, select
from parallgo.ir.ops import Op

_DIGITS = 10
_DROPPED_DIGITS = 23 - _DIGITS
_SIGN = 0x8000
_SMALLEST_NORMAL, _OVERFLOW = 2.0**-14, 65520.0
# The literal of the select that gives an unpacked NaN its own bits.
_KEEPS_NAN = "keeps NaN"


def rounded(x: Node) -> Node:
    """The float16 nearest to a float32 or a float64, as a float32."""
    if x.dtype == FLOAT32:
        return Node(Op.FROM_HALF, FLOAT32, (Node(Op.TO_HALF, UINT16, (x,)),))
    size = x.apply(Op.ABS)
    binade = (bits(size) & bits(x.like(np.inf))).bitcast(x.dtype)
    binade = select(size < _SMALLEST_NORMAL, _SMALLEST_NORMAL, binade)
    # The sum's last digit is float16's last, so the addition itself does the rounding.
    pivot = binade * 2.0 ** (np.finfo(x.dtype).nmant - _DIGITS)
    return copysign(select(size >= _OVERFLOW, np.inf, size + pivot - pivot), x).cast(FLOAT32)


def unpacked(stored: Node) -> Node:
    """A NaN keeps its payload, which the hardware's conversion may change."""
    number = Node(Op.FROM_HALF, FLOAT32, (stored,))
    # Widening as a signed integer takes the sign to the top.
    word = bits(stored.bitcast(np.dtype(np.int16)).cast(np.dtype(np.int32)))
    nan = (word << _DROPPED_DIGITS | bits(number.like(np.inf))).bitcast(FLOAT32)
    return Node(Op.SELECT, FLOAT32, (number.ne(number), nan, number), _KEEPS_NAN)


def without_nan_payload(x: Node) -> Node:
    """Skips `unpacked`'s restoring of a NaN's bits, which arithmetic does not need."""
    return x.args[2] if x.literal is _KEEPS_NAN else x


def packed(x: Node) -> Node:
    """The bits of a float32 that is a float16 already."""
    nan = (bits(x) >> _DROPPED_DIGITS & _SIGN - 1 | bits(x) >> 16 & _SIGN).cast(UINT16)
    return select(x.ne(x), nan, Node(Op.TO_HALF, UINT16, (x,)))


def next_after(x: Node, target: Node) -> Node:
    stored = packed(x)
    moved = select((x < target) ^ (x < 0), stored + 1, stored - 1)
    step = select(x.eq(0), copysign(x.like(2.0**-24), target), unpacked(moved))
    return select(x.ne(x) | target.ne(target), np.nan, select(x.eq(target), target, step))


def spacing(x: Node) -> Node:
    """Unlike that of the wider types, NumPy's float16 spacing is always taken upwards."""
    return select(x.apply(Op.ABS) < np.inf, next_after(x, x.like(np.inf)) - x, np.nan)
