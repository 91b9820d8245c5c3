"""NumPy's ufuncs on traced numbers: NumPy chooses the types, and `ufunc_table` does the work."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from parallgo.base import dtypes
from parallgo.base.dtypes import FLOAT16, INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.frontend import arithmetic, checks, host, intervals, times, values
from parallgo.frontend.arithmetic import compare
from parallgo.frontend.numerics import complexes, halves, python_integers, ufunc_table
from parallgo.frontend.numerics.complexes import Complex
from parallgo.frontend.times import NOT_A_TIME
from parallgo.frontend.values import Choice, Host, Number, Strong, cast, strong
from parallgo.ir.graph import FALSE, TRUE, Node, select
from parallgo.ir.ops import Op

_COMPARISONS: dict[np.ufunc, Op] = {
    np.less: Op.LT,
    np.less_equal: Op.LE,
    np.equal: Op.EQ,
    np.not_equal: Op.NE,
}
_MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}


def apply(ufunc: np.ufunc, *args: Number) -> Any:
    """A `Strong`, or a tuple of them if the ufunc has several results."""
    name = ufunc.__name__
    if len(args) != ufunc.nin:
        raise OperatorError(f"{name} takes {ufunc.nin} arguments, not {len(args)}")
    if ufunc in ufunc_table.LOGICAL:
        return strong(ufunc_table.LOGICAL[ufunc](*map(values.truth, args)))
    if ufunc in _MIRRORED:
        return apply(_MIRRORED[ufunc], *args[::-1])
    if ufunc in _COMPARISONS:
        return strong(_comparison(ufunc, *args))
    if ufunc not in ufunc_table.REAL and ufunc is not np.isnat:
        raise OperatorError(
            f"the ufunc {name} is not supported; use NumPy's element-wise ufuncs or math"
        )
    types = _loop_types(ufunc, args)
    if ufunc is np.power and types[1].kind == "i":
        problem = "Integers to negative integer powers are not allowed; write the base as a float"
        checks.raise_if(is_negative(args[1]), ValueError, problem)
    operands = [cast(arg, dtype) for arg, dtype in zip(args, types, strict=False)]
    if any(map(dtypes.is_time, types)):
        return Strong(types[-1], (_on_times(ufunc, *(time.parts[0] for time in operands)),))
    if types[0].kind == "c":
        result = ufunc_table.COMPLEX[ufunc](*(Complex(*z.parts) for z in operands))
        return Strong(types[-1], tuple(result) if types[-1].kind == "c" else (result,))
    builders = ufunc_table.HALF if types[0] == FLOAT16 else ufunc_table.REAL
    given = [operand.node for operand in operands]
    nodes = builders[ufunc](
        *(given if ufunc in ufunc_table.EXACT else map(halves.without_nan_payload, given))
    )
    outputs = zip(types[ufunc.nin :], nodes if ufunc.nout > 1 else [nodes], strict=True)
    results = tuple(
        Strong(dtype, (node,)) if ufunc in ufunc_table.EXACT else values.narrowed(dtype, node)
        for dtype, node in outputs
    )
    if types[0].kind in "iu" and ufunc in intervals.RULES:
        return replace(results[0], interval=_interval(ufunc, args, types[0]))
    return results if ufunc.nout > 1 else results[0]


def _interval(ufunc: np.ufunc, args: tuple[Number, ...], dtype: DType) -> intervals.Interval | None:
    limits = intervals.held_by(dtype)
    given = [intervals.clipped(values.interval_of(arg), limits) for arg in args]
    # A shift by a negative count has a result in NumPy.
    if ufunc is np.left_shift and given[1].low < 0:
        return None
    result = intervals.RULES[ufunc](*given)
    return result if result.within(limits) else None


def is_negative(number: Number) -> Node:
    """Whether an integer is negative: a constant, if its interval decides."""
    if values.interval_of(number).low >= 0:
        return FALSE
    if isinstance(number, Host | Choice):
        return values.where_on_host(lambda n: n < 0, number)
    return _of_integers(Op.LT, number, host.constant(0))


def is_zero(number: Number) -> Node:
    if 0 not in values.interval_of(number):
        return FALSE
    if isinstance(number, Host | Choice):
        return values.where_on_host(lambda n: n == 0, number)
    return _of_integers(Op.EQ, number, host.constant(0))


def _loop_types(ufunc: np.ufunc, args: tuple[Number, ...]) -> list[DType]:
    """The types of the operands and the results in the loop that NumPy would run."""
    args = values.promoting(*args)
    # A Python number is only weak beside a NumPy one.
    alone = not any(isinstance(arg, Strong) for arg in args)
    given = [
        values.dtype_of(arg) if isinstance(arg, Strong) or alone or arg.kind is bool else arg.kind
        for arg in args
    ]
    try:
        return _resolved(ufunc, *given)
    except TypeError:
        names = " and ".join(str(values.dtype_of(arg)) for arg in args)
        raise OperatorError(
            f"{ufunc.__name__} cannot be applied to {names}, as in NumPy; cast to a type it takes"
        ) from None


@lru_cache(maxsize=4096, typed=True)
def _resolved(ufunc: np.ufunc, *given: Any) -> list[DType]:
    return [dtypes.checked(t) for t in ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))]


def _comparison(ufunc: np.ufunc, a: Number, b: Number) -> Node:
    op = _COMPARISONS[ufunc]
    if all(values.dtype_of(number).kind in "biu" for number in (a, b)):
        return _of_integers(op, a, b)
    return _in_common_type(op, a, b)


def _of_integers(op: Op, a: Number, b: Number) -> Node:
    """Integers are compared exactly, whether or not one fits the other's type."""
    for x, other, is_left in ((a, b, True), (b, a, False)):
        if isinstance(x, Host) or not isinstance(other, Host):
            continue
        if x.is_exact if isinstance(x, Strong) else values.as_integer(x).overflowed is FALSE:
            node = x.node if isinstance(x, Strong) else values.as_integer(x).node
            relation = partial(compare, op) if is_left else lambda p, q: compare(op, q, p)
            return _against_any_integer(node, other, relation)
    if isinstance(a, Strong) and isinstance(b, Strong) and a.is_exact and b.is_exact:
        return _in_common_type(op, a.as_numpys(), b.as_numpys())
    return python_integers.compare(op, values.as_integer(a), values.as_integer(b))


def _in_common_type(op: Op, a: Number, b: Number) -> Node:
    first, second, _ = _loop_types(np.less, (a, b))
    if first.kind == "c":
        return complexes.compare(op, *(Complex(*cast(z, first).parts) for z in (a, b)))
    if dtypes.is_time(first):
        x, y = (n if dtypes.is_time(values.dtype_of(n)) else cast(n, first) for n in (a, b))
        assert isinstance(x, Strong) and isinstance(y, Strong)
        return times.compare(op, x.node, x.dtype, y.node, y.dtype)
    return compare(
        op, *map(halves.without_nan_payload, (cast(a, first).node, cast(b, second).node))
    )


def _against_any_integer(x: Node, other: Host, relation: Callable[[Node, Node], Node]) -> Node:
    x = x.cast(np.dtype(np.uint8)) if x.dtype.kind == "b" else x
    low, high = int(np.iinfo(x.dtype).min), int(np.iinfo(x.dtype).max)
    if other.interval and other.interval.within(intervals.held_by(x.dtype)):
        return relation(x, cast(other, x.dtype).node)
    side = cast(host.derived(int, lambda n: (n > high) - (n < low), other), INT64).node
    nearest = cast(host.derived(int, lambda n: min(max(n, low), high), other), x.dtype).node
    outside = relation(side.like(0), side)
    if not other.constant:
        return select(side.eq(0), relation(x, nearest), outside)
    # A constant outcome lets the tracer drop the branch in which the integer would overflow.
    first, second = (arg.literal for arg in outside.args)
    return TRUE if getattr(first, f"__{outside.op.name.lower()}__")(second) else FALSE


def _on_times(ufunc: np.ufunc, *counts: Node) -> Node:
    """NaT plays the part of NaN."""
    missing = [time.eq(NOT_A_TIME) for time in counts]
    if ufunc in (np.isnat, np.isnan):
        return missing[0]
    if ufunc in (np.isfinite, np.isinf):
        return ~missing[0] if ufunc is np.isfinite else FALSE
    if ufunc not in (np.minimum, np.maximum, np.fmin, np.fmax):
        raise OperatorError(
            f"datetime64 and timedelta64 can only be compared or moved, not given to "
            f"{ufunc.__name__}; view them as int64 to compute"
        )
    a, b = counts
    extreme = (arithmetic.minimum if ufunc in (np.minimum, np.fmin) else arithmetic.maximum)(a, b)
    if ufunc in (np.minimum, np.maximum):
        return select(missing[0] | missing[1], NOT_A_TIME, extreme)
    return select(missing[0], b, select(missing[1], a, extreme))
