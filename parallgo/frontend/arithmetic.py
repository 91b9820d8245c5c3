"""NumPy's semantics for real arithmetic, in IR operations."""

import numpy as np

from parallgo.base.dtypes import BOOL, UINT64, DType, unsigned
from parallgo.ir.graph import FALSE, Node, select
from parallgo.ir.ops import Op


def convert(x: Node, dtype: DType) -> Node:
    """A cast. Floats saturate at an integer type's ends, and NaN gives 0."""
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        return x.ne(0)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.cast(dtype)
    limits = np.iinfo(dtype)
    low, high = x <= float(limits.min), x >= float(limits.max + 1)
    inside = select(low | high | is_nan(x), 0, x).cast(dtype)
    return select(low, limits.min, select(high, limits.max, inside))


def is_nan(x: Node) -> Node:
    return x.ne(x) if x.dtype.kind == "f" else FALSE


def is_negative(x: Node) -> Node:
    return x < 0 if x.dtype.kind in "if" else FALSE


def bits(x: Node) -> Node:
    return x.bitcast(unsigned(x.dtype))


def copysign(x: Node, signed: Node) -> Node:
    sign_bit = 1 << (8 * x.dtype.itemsize - 1)
    return (bits(x.apply(Op.ABS)) | bits(signed) & sign_bit).bitcast(x.dtype)


def absolute(x: Node) -> Node:
    if x.dtype.kind == "i":
        return select(x < 0, -x, x)
    return x.apply(Op.ABS) if x.dtype.kind == "f" else x


def sign(x: Node) -> Node:
    return select(x > 0, 1, select(x.eq(0), 0, select(is_nan(x), x, -x.like(1))))


def add(a: Node, b: Node) -> Node:
    return a | b if a.dtype == BOOL else a + b


def multiply(a: Node, b: Node) -> Node:
    return a & b if a.dtype == BOOL else a * b


def divide_with_remainder(a: Node, b: Node) -> tuple[Node, Node]:
    return _float_divmod(a, b) if a.dtype.kind == "f" else _integer_divmod(a, b)


def truncated_remainder(a: Node, b: Node) -> Node:
    if a.dtype.kind == "f":
        return a.apply(Op.REM, b)
    return a.apply(Op.REM, select(absolute(b).eq(1) | b.eq(0), 1, b))


def reciprocal(x: Node) -> Node:
    return x.like(1) / x if x.dtype.kind == "f" else select(absolute(x).eq(1), x, 0)


def _integer_divmod(a: Node, b: Node) -> tuple[Node, Node]:
    if b.op is Op.CONST and b.literal > 0 and b.literal & (b.literal - 1) == 0:
        return a >> int(b.literal).bit_length() - 1, a & int(b.literal) - 1
    by_zero = b.eq(0)
    by_minus_one = b.eq(-1) if a.dtype.kind == "i" else FALSE
    divisor = select(by_zero | by_minus_one, 1, b)
    quotient, rest = a / divisor, a.apply(Op.REM, divisor)
    rounded_up = rest.ne(0) & (is_negative(rest) ^ is_negative(b))
    quotient = select(by_minus_one, -a, select(rounded_up, quotient - 1, quotient))
    return select(by_zero, 0, quotient), select(rounded_up, rest + b, rest)


def _float_divmod(a: Node, b: Node) -> tuple[Node, Node]:
    rest = a.apply(Op.REM, b)
    quotient = (a - rest) / b
    rounded_up = rest.ne(0) & ((rest < 0) ^ (b < 0))
    quotient = select(rounded_up, quotient - 1, quotient)
    # The quotient is whole but for its rounding error, so take the nearest integer.
    whole = quotient.apply(Op.FLOOR)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    whole = select(quotient.eq(0), copysign(a.like(0), a / b), whole)
    rest = select(rest.eq(0), copysign(a.like(0), b), select(rounded_up, rest + b, rest))
    return select(b.eq(0), a / b, whole), rest


def left_shift(x: Node, count: Node) -> Node:
    fits = bits(count) < 8 * x.dtype.itemsize
    return select(fits, x << select(fits, count, 0), 0)


def right_shift(x: Node, count: Node) -> Node:
    width = 8 * x.dtype.itemsize
    fits = bits(count) < width
    shifted = x >> select(fits, count, width - 1)
    return shifted if x.dtype.kind == "i" else select(fits, shifted, 0)


def compare(op: Op, a: Node, b: Node) -> Node:
    """`op` is lt, le, eq or ne. The types are equal, or are int64 and uint64."""
    if a.dtype == b.dtype:
        return Node(op, BOOL, (a, b))
    as_unsigned = Node(op, BOOL, (a.cast(UINT64), b.cast(UINT64)))
    outcome = op is not Op.EQ if a.dtype.kind == "i" else op is Op.NE
    return select(is_negative(a if a.dtype.kind == "i" else b), outcome, as_unsigned)


def minimum(a: Node, b: Node) -> Node:
    """Propagates NaN, and puts -0.0 below 0.0."""
    lower = select(a < b, a, b)
    if a.dtype.kind != "f":
        return lower
    # The two picks differ only on zeros and NaN, where their union is -0.0 or a NaN.
    return (bits(lower) | bits(select(b < a, b, a))).bitcast(a.dtype)


def maximum(a: Node, b: Node) -> Node:
    return -minimum(-a, -b) if a.dtype.kind == "f" else select(a < b, b, a)


def without_nan(a: Node, b: Node) -> tuple[Node, Node]:
    """Both numbers, with a single NaN replaced by the other number."""
    return select(is_nan(a), b, a), select(is_nan(b), a, b)
