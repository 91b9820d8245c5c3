"""The built-in operators of reduce and scan: their names, identities and freedom of grouping."""

import math
import operator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.base.errors import OperatorError
from parallgo.ir.primitives import Order

_NAMES: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}
LOGICAL = (np.logical_or, np.logical_and, np.logical_xor)
_LEAST = (np.minimum, np.fmin)
_GREATEST = (np.maximum, np.fmax)
EXACT = (*LOGICAL, *_LEAST, *_GREATEST, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_ROUNDING = (np.add, np.multiply, np.hypot, np.logaddexp, np.logaddexp2, np.gcd, np.lcm)


class Lexicographic(NamedTuple):
    """Python's `min` or `max`. On numbers it is the `ufunc`, but it compares tuples as a whole."""

    ufunc: np.ufunc
    better: np.ufunc


BUILT_IN: dict[Any, np.ufunc | Lexicographic] = {
    **_NAMES,
    **{ufunc: ufunc for ufunc in (*EXACT, *_ROUNDING)},
    **dict.fromkeys((operator.add, operator.iadd, sum, np.sum), np.add),
    **dict.fromkeys((operator.mul, operator.imul, math.prod, np.prod), np.multiply),
    min: Lexicographic(np.minimum, np.less),
    max: Lexicographic(np.maximum, np.greater),
    **dict.fromkeys((np.min, np.amin), np.minimum),
    **dict.fromkeys((np.max, np.amax), np.maximum),
    **dict.fromkeys((any, np.any), np.logical_or),
    **dict.fromkeys((all, np.all), np.logical_and),
    **dict.fromkeys((operator.and_, operator.iand), np.bitwise_and),
    **dict.fromkeys((operator.or_, operator.ior), np.bitwise_or),
    **dict.fromkeys((operator.xor, operator.ixor), np.bitwise_xor),
}


def check_custom(op: Any) -> None:
    """Refuses an `op` that cannot be a user's associative function."""
    if type(op) is FunctionType:
        return
    if isinstance(op, str):
        mean = ". For a mean, sum the pairs (1, x) with finish=lambda t: t[1] / t[0]"
        raise ValueError(
            f"unknown op {op!r}; use one of {', '.join(_NAMES)}, or a function"
            + (mean if op == "mean" else "")
        )
    if isinstance(op, np.ufunc):
        raise OperatorError(f"np.{op.__name__} is not an associative function of two values")
    if not callable(op):
        hint = "; give an axis as axis=" if isinstance(op, int | tuple) else ""
        raise TypeError(
            f"op must be a name or a function of two values, not {type(op).__name__}{hint}"
        )


def widened(ufunc: np.ufunc, dtype: DType) -> DType:
    """The result type: sums and products of integers take 64 bits."""
    if ufunc in (np.add, np.multiply) and dtype.kind in "biu":
        return dtypes.UINT64 if dtype.kind == "u" else dtypes.INT64
    return dtype


def accumulator(ufunc: np.ufunc | None, dtype: DType) -> DType:
    """The type of the running totals: float16 sums and products are rounded once, at the end."""
    return dtypes.FLOAT32 if ufunc in (np.add, np.multiply) and dtype == np.float16 else dtype


def order(ufunc: np.ufunc, types: list[DType]) -> Order:
    integral = all(dtype.kind in "biu" for dtype in types)
    if ufunc in _LEAST + _GREATEST and any(dtype.kind == "c" for dtype in types):
        # The first number with a NaN part wins, and its other part shows which that was.
        return Order.TREE
    if ufunc in EXACT or (integral and ufunc in (np.add, np.multiply)):
        return Order.FREE
    return Order.PREFIX_SUM if ufunc is np.add else Order.TREE


def identity(ufunc: np.ufunc, dtype: DType) -> Any:
    """The Python number that an exclusive scan starts with."""
    if ufunc in _LEAST + _GREATEST:
        lowest, highest = _extremes(dtype)
        return highest if ufunc in _LEAST else lowest
    if ufunc is np.bitwise_and and dtype.kind == "u":
        return _extremes(dtype)[1]
    return 1 if ufunc is np.lcm else ufunc.identity


def _extremes(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iumM":
        limits = np.iinfo(dtypes.storage(dtype)[0])
        # The lowest int64 of a time is NaT.
        return int(limits.min) + (1 if dtypes.is_time(dtype) else 0), int(limits.max)
    if dtype.kind == "c":
        return complex(-math.inf, -math.inf), complex(math.inf, math.inf)
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
