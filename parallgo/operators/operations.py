"""Python's operators on traced numbers: NumPy's ufuncs, unless every operand is a Python number."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from parallgo.dtypes import INT64, DType
from parallgo.errors import OperatorError
from parallgo.operators import host, ufuncs, values
from parallgo.operators.graph import Node
from parallgo.operators.numerics import estimates
from parallgo.operators.values import Choice, Computed, Host, Number, Strong, cast

UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
# An operation on choices is done on the host for each combination of them, up to this many.
_MOST_COMBINATIONS = {bool: 4, int: 4, float: 32, complex: 32}
# These give an integer's true size from its operands', in a float type as well.
_KEEPING_SIZE = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, operator.abs)


def operate(function: Any, *args: Any) -> Any:
    """`function` is a key of `UFUNCS`. Plain Python numbers are taken as constants."""
    ufunc = UFUNCS[function]
    args = tuple(host.constant(arg) if type(arg) in values.WEAK_KINDS else arg for arg in args)
    if len(args) != ufunc.nin or any(isinstance(arg, Strong) for arg in args):
        return ufuncs.apply(ufunc, *args)
    kind = _result_kind(function, args)
    widest = np.dtype(max(kind, values.widest_kind(*args), key=values.WEAK_KINDS.index))

    def on_device(*numbers: Number) -> Any:
        if kind is bool and widest.kind == "i" and any(map(host.is_constant, numbers)):
            # Compared, a written integer need not fit in int64.
            return ufuncs.apply(
                ufunc, *(n if host.is_constant(n) else cast(n, widest) for n in numbers)
            )
        return ufuncs.apply(ufunc, *(cast(number, widest) for number in numbers))

    result = on_weak(kind, partial(_on_host, function, widest), on_device, *args)
    if kind is int and _may_outgrow(function, args):
        return values.unbounded(result, partial(_estimate, function, args), *args)
    return result


def _may_outgrow(function: Any, args: Sequence[Any]) -> bool:
    if function in (operator.pow, operator.lshift):
        # The sign of an alternating series is not worth a second loop.
        return not (function is operator.pow and host.is_constant(args[0]) and args[0].value == -1)
    return function in _KEEPING_SIZE and any(map(values.has_estimates, args))


def _estimate(function: Any, args: Sequence[Number], dtype: DType) -> Node:
    first = cast(args[0], dtype)
    if function is operator.pow:
        return estimates.power(first.node, cast(args[1], INT64).node)
    if function is operator.lshift:
        result: Strong = ufuncs.apply(np.ldexp, first, cast(args[1], INT64))
    else:
        result = ufuncs.apply(UFUNCS[function], *(cast(arg, dtype) for arg in args))
    return result.node


def on_weak(
    kind: type, on_host: Callable[..., Any], on_device: Callable[..., Number], *args: Any
) -> Number:
    """A function of Python numbers, computed by Python itself wherever the host knows them."""
    if all(isinstance(arg, Host) for arg in args):
        return host.derived(kind, on_host, *args)
    if not any(isinstance(arg, Computed) for arg in args):
        most = _MOST_COMBINATIONS[max(kind, values.widest_kind(*args), key=values.WEAK_KINDS.index)]
        if math.prod(map(values.options, args)) <= most:
            at, choice = next(pair for pair in enumerate(args) if isinstance(pair[1], Choice))
            yes, no = (
                on_weak(kind, on_host, on_device, *args[:at], arm, *args[at + 1 :])
                for arm in (choice.yes, choice.no)
            )
            return values.either(choice.condition, yes, no)
    return values.weak(cast(on_device(*args), np.dtype(kind)))


def _result_kind(function: Any, args: Sequence[Any]) -> type:
    if function is operator.pow and values.widest_kind(*args) is int and _looks_negative(args[1]):
        return float
    try:
        if function is operator.invert and args[0].kind is bool:
            return int
        return type(function(*(arg.kind(1) for arg in args)))
    except TypeError as error:
        raise OperatorError(f"{error}; convert with int() or float()") from None


def _looks_negative(exponent: Number) -> bool:
    """A power of Python integers is a float only below 0, so `2 ** -k` is taken to be one."""
    if isinstance(exponent, Computed):
        return exponent.value.node.op == "neg"
    if isinstance(exponent, Choice):
        return _looks_negative(exponent.yes) or _looks_negative(exponent.no)
    if not isinstance(exponent, Host):
        return False
    if exponent.constant:
        return bool(exponent.value < 0)
    return isinstance(exponent.function, partial) and exponent.function.args[0] is operator.neg


def _on_host(function: Any, widest: np.dtype[Any], *numbers: Any) -> Any:
    if widest.kind == "i":
        _check_growth(function, *numbers)
    try:
        result = function(*numbers) if function is not operator.invert else -1 - numbers[0]
    except (ArithmeticError, ValueError):
        # The branch may never be taken, so this is no error: give what a device would.
        if widest.kind == "i":
            return -(function is operator.rshift and numbers[0] < 0)
        with np.errstate(all="ignore"):
            return UFUNCS[function](*map(widest.type, numbers)).item()
    return math.nan if type(result) is complex and widest.kind != "c" else result


def _check_growth(function: Any, first: int, second: int = 0) -> None:
    if function is operator.pow and abs(first) > 1:
        host.check_size(min(second, 2 * host.MOST_BITS) * math.log2(abs(first)))
    elif function is operator.lshift and first:
        host.check_size(second)
    elif function is operator.mul:
        host.check_size(int(first).bit_length() + int(second).bit_length())
