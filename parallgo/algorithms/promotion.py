"""Numbers of different types, as keys of one type that compare exactly.

A key is a tuple of the nearest value in that type, and then of what that leaves out, which is 0 if
the type holds the number. Rounding keeps the order, so the keys' lexicographic order is exact.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parallgo.base import dtypes
from parallgo.base.dtypes import FLOAT64, INT64, DType
from parallgo.frontend import times
from parallgo.frontend.values import Host, Number, Reader, Strong, cast, dtype_of, strong
from parallgo.ir.failures import Failure
from parallgo.ir.graph import Node, const, select
from parallgo.ir.ops import Op

ExactKey = tuple[Strong, ...]
_NO_REST = const(0, INT64)


def common_type(a: DType, b: DType) -> DType:
    return times.common_type(a, b) if a.kind == b.kind in "mM" else np.result_type(a, b)


def may_change(own: DType, common: DType) -> bool:
    """Whether a common type lacks some values of this type."""
    if dtypes.is_time(own):
        return not (times.is_finer(own, common) or np.datetime_data(own)[0] == "generic")
    return own.kind in "iu" and own.itemsize == 8 and common.kind in "fc"


def change(own: DType, common: DType) -> Failure:
    """The error for a value that the common type lacks."""
    if dtypes.is_time(own):
        return times.overflow(own, common)
    return Failure(
        ValueError,
        f"the result is {common}, which would round a 64-bit integer of the inputs; convert a and "
        f"b to one type with astype",
    )


def key(number: Strong, common: DType) -> ExactKey:
    if not may_change(number.dtype, common):
        return _joined(cast(number, common), _NO_REST)
    x = number.node
    if dtypes.is_time(common):
        count, is_outside = times.saturated(x, number.dtype, common)
        return _joined(Strong(common, (count,)), select(is_outside, x, 0))
    nearest, limits = x.cast(FLOAT64), np.iinfo(x.dtype)
    # The largest integers round to one past their type, which wraps around to its least.
    is_past = nearest >= float(limits.max + 1)
    whole = select(is_past, float(limits.min), nearest).cast(x.dtype)
    return _joined(cast(strong(nearest), common), (x - whole).cast(INT64))


def value_of(key: ExactKey) -> Strong:
    return key[-1] if key[0].dtype.kind == "c" else key[0]


def is_changed(key: ExactKey) -> Node:
    return key[1].node.ne(0)


def keys(a: Number, b: Number, reverse: bool) -> tuple[ExactKey, ExactKey] | None:
    """Keys for two numbers, at most one of them Python's. None if NumPy's compare is exact."""
    if all(dtype_of(number).kind in "biumM" for number in (a, b)):
        return None
    if isinstance(a, Host):
        pair = keys(b, a, reverse)
        return pair and (pair[1], pair[0])
    assert isinstance(a, Strong)
    if dtypes.is_time(a.dtype) or dtypes.is_time(dtype_of(b)):
        return None
    if isinstance(b, Host):
        return _beside_python(a, b, reverse)
    assert isinstance(b, Strong)
    common = common_type(a.dtype, b.dtype)
    if may_change(a.dtype, common) or may_change(b.dtype, common):
        return key(a, common), key(b, common)
    return None


def _joined(nearest: Strong, rest: Node) -> ExactKey:
    if nearest.dtype.kind != "c":
        return nearest, strong(rest)
    # The rest belongs to the real part, which decides before the imaginary one unless that is NaN.
    real, imag = nearest.parts
    return Strong(nearest.dtype, (real, select(imag.ne(imag), imag, 0))), strong(rest), nearest


def _beside_python(a: Strong, b: Host, reverse: bool) -> tuple[ExactKey, ExactKey] | None:
    """The host rounds the Python number, so a narrow array needs no doubles on the device."""
    if b.kind is complex:
        common = np.result_type(a.dtype, np.complex64)
        common = common if a.dtype.kind in "fc" else np.dtype(complex)
        x, x_side = _rounded(lambda operands: b.read(operands).real, dtypes.real_part(common))
        y, y_side = _rounded(lambda operands: b.read(operands).imag, dtypes.real_part(common))
        own, other = key(a, common), _joined(Strong(common, (x.node, y.node)), x_side)
        return (*own, strong(_NO_REST)), (*other, strong(y_side))
    if b.kind is bool or (b.kind is float and dtypes.real_part(a.dtype) == FLOAT64):
        return None
    common = np.dtype(np.uint8) if a.dtype.kind == "b" else a.dtype
    nearest, side = _rounded(b.read, dtypes.real_part(common), reverse)
    return key(a, common), _joined(cast(nearest, common), side)


def _rounded(read: Reader, dtype: DType, reverse: bool = False) -> tuple[Strong, Node]:
    """A neighbour of a Python number in a real type, and on which side of that the number is.

    NaN lies beyond the last of the integers, which under `reverse` is the least.
    """
    neighbour = _float_neighbour(dtype) if dtype.kind == "f" else _integer_neighbour(dtype, reverse)

    def side(operands: Sequence[Any]) -> int:
        near = neighbour(value := read(operands))
        if value != value:
            return 0 if near != near else -1 if reverse else 1
        return -1 if value < near else 0 if value == near else 1

    (working,) = dtypes.working(dtype)
    nearest = Node(Op.SCALAR, working, literal=lambda operands: neighbour(read(operands)))
    return Strong(dtype, (nearest,)), Node(Op.SCALAR, INT64, literal=side)


def _float_neighbour(dtype: DType) -> Callable[[Any], float]:
    largest, packing = float(np.finfo(dtype).max), struct.Struct(dtype.char)
    pack, unpack = packing.pack, packing.unpack

    def neighbour(value: Any) -> float:
        if largest < abs(value) < math.inf:
            return largest if value > 0 else -largest
        return unpack(pack(value))[0]  # type: ignore[no-any-return]

    return neighbour


def _integer_neighbour(dtype: DType, reverse: bool) -> Callable[[Any], int]:
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if reverse:
        return lambda value: high if value > high else int(value) if value > low else low
    return lambda value: low if value < low else int(value) if value < high else high
