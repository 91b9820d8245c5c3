"""NumPy's ufuncs on traced numbers: NumPy chooses the types, and `arithmetic` does the work."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from parallgo import dtypes
from parallgo.dtypes import INT64, DType
from parallgo.errors import OperatorError
from parallgo.operators import arithmetic, values
from parallgo.operators.arithmetic import compare, without_nan
from parallgo.operators.graph import Node, libm, select
from parallgo.operators.values import NOT_A_TIME, Host, Number, Strong, cast, strong

_REAL: dict[np.ufunc, Callable[..., Node]] = {
    np.add: arithmetic.add,
    np.subtract: operator.sub,
    np.multiply: arithmetic.multiply,
    np.divide: operator.truediv,
    np.floor_divide: lambda a, b: arithmetic.divide_with_remainder(a, b)[0],
    np.remainder: lambda a, b: arithmetic.divide_with_remainder(a, b)[1],
    np.power: arithmetic.power,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.absolute: arithmetic.absolute,
    np.sqrt: lambda x: x.apply("sqrt"),
    np.invert: operator.invert,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: arithmetic.left_shift,
    np.right_shift: arithmetic.right_shift,
    np.minimum: arithmetic.minimum,
    np.maximum: arithmetic.maximum,
    np.fmin: lambda a, b: arithmetic.minimum(*without_nan(a, b)),
    np.fmax: lambda a, b: arithmetic.maximum(*without_nan(a, b)),
    np.isnan: arithmetic.is_nan,
    np.hypot: partial(libm, "hypot"),
    np.logaddexp: arithmetic.logaddexp,
}
_LOGICAL: dict[np.ufunc, Callable[..., Node]] = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_xor: operator.xor,
    np.logical_not: operator.invert,
}
_COMPARISONS: dict[np.ufunc, str] = {
    np.less: "lt",
    np.less_equal: "le",
    np.equal: "eq",
    np.not_equal: "ne",
}
_MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}


def apply(ufunc: np.ufunc, *args: Number) -> Strong:
    if len(args) != ufunc.nin:
        raise OperatorError(f"np.{ufunc.__name__} takes {ufunc.nin} arguments, not {len(args)}")
    if ufunc in _LOGICAL:
        return strong(_LOGICAL[ufunc](*map(values.truth, args)))
    if ufunc in _MIRRORED:
        return apply(_MIRRORED[ufunc], *args[::-1])
    if ufunc in _COMPARISONS:
        return strong(_comparison(ufunc, *args))
    if ufunc not in _REAL:
        raise OperatorError(f"np.{ufunc.__name__} is not supported yet")
    *operand_types, result_type = _resolve(ufunc, args)
    nodes = [cast(arg, dtype).node for arg, dtype in zip(args, operand_types, strict=True)]
    if any(map(dtypes.is_time, operand_types)):
        return Strong(result_type, (_time_extreme(ufunc, *nodes),))
    return strong(_REAL[ufunc](*nodes))


def _resolve(ufunc: np.ufunc, args: tuple[Number, ...]) -> list[DType]:
    """The types of the operands and the result in the loop that NumPy would run."""
    given: list[Any] = [
        values.dtype_of(arg) if isinstance(arg, Strong) or arg.kind is bool else arg.kind
        for arg in args
    ]
    try:
        return [dtypes.checked(dtype) for dtype in ufunc.resolve_dtypes((*given, None))]
    except TypeError as error:
        names = " and ".join(str(values.dtype_of(arg)) for arg in args)
        raise OperatorError(f"{ufunc.__name__} cannot be applied to {names}: {error}") from None


def _comparison(ufunc: np.ufunc, a: Number, b: Number) -> Node:
    op = _COMPARISONS[ufunc]
    if all(values.dtype_of(number).kind in "biu" for number in (a, b)):
        # A Python integer is compared exactly, whether or not it fits the other's type.
        if isinstance(a, Strong) and isinstance(b, Host):
            return _against_any_integer(a.node, b, partial(compare, op))
        if isinstance(a, Host) and isinstance(b, Strong):
            return _against_any_integer(b.node, a, lambda x, y: compare(op, y, x))
        a, b = (cast(number, values.dtype_of(number)) for number in (a, b))
    first, second, _ = _resolve(ufunc, (a, b))
    x, y = cast(a, first).node, cast(b, second).node
    if dtypes.is_time(first):
        return select(x.eq(NOT_A_TIME) | y.eq(NOT_A_TIME), op == "ne", compare(op, x, y))
    return compare(op, x, y)


def _against_any_integer(x: Node, other: Host, relation: Callable[[Node, Node], Node]) -> Node:
    x = x.cast(np.dtype(np.uint8)) if x.dtype.kind == "b" else x
    low, high = int(np.iinfo(x.dtype).min), int(np.iinfo(x.dtype).max)

    def derived(function: Callable[[int], int], dtype: DType) -> Node:
        return cast(Host(int, lambda v: function(other.read(v)), other.constant), dtype).node

    side = derived(lambda n: (n > high) - (n < low), INT64)
    inside = relation(x, derived(lambda n: min(max(n, low), high), x.dtype))
    if other.constant and side.literal == 0:
        return inside
    return select(side.eq(0), inside, relation(side.like(0), side))


def _time_extreme(ufunc: np.ufunc, *times: Node) -> Node:
    """The least or greatest of two times, with NaT in the part of NaN."""
    if ufunc not in (np.minimum, np.maximum, np.fmin, np.fmax):
        raise OperatorError(
            f"datetime64 and timedelta64 can only be compared or moved, not given to "
            f"{ufunc.__name__}; view them as int64 to compute"
        )
    a, b = times
    extreme = (arithmetic.minimum if ufunc in (np.minimum, np.fmin) else arithmetic.maximum)(a, b)
    if ufunc in (np.minimum, np.maximum):
        return select(a.eq(NOT_A_TIME) | b.eq(NOT_A_TIME), NOT_A_TIME, extreme)
    return select(a.eq(NOT_A_TIME), b, select(b.eq(NOT_A_TIME), a, extreme))
