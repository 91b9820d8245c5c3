"""Python's operators on traced numbers: NumPy's ufuncs, unless every operand is a Python number."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from parallgo.base.dtypes import BOOL, FLOAT64
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks, host, intervals, ufuncs, values
from parallgo.frontend.intervals import Interval
from parallgo.frontend.numerics import floats, python_integers
from parallgo.frontend.values import Choice, Host, Number, PythonValue, Strong, Weak, cast
from parallgo.ir.graph import FALSE, TRUE, Node
from parallgo.ir.ops import Op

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
# Operators on which Python and NumPy differ, even for values that the type holds.
_DIFFER_FROM_NUMPY = (operator.floordiv, operator.mod, operator.pow, operator.invert)
# Operators whose result may not fit a type that holds their operands.
_GROWING = {
    UFUNCS[getattr(operator, name)]: getattr(operator, name)
    for name in ("add", "sub", "mul", "pow", "neg", "abs", "invert", "lshift")
}


def operate(function: Any, *args: Any) -> Any:
    """`function` is a key of `UFUNCS`. Plain Python numbers are taken as constants."""
    ufunc = UFUNCS[function]
    args = tuple(host.constant(arg) if type(arg) in values.WEAK_KINDS else arg for arg in args)
    if not any(isinstance(arg, Strong) for arg in args):
        return _on_python_numbers(function, args, are_weak=True)
    conditions, numbers = zip(*map(values.python_value, args), strict=True)
    are_pythons, are_integers = reduce(operator.and_, conditions), None not in numbers
    if are_pythons is TRUE and are_integers:
        return values.typed(_on_python_numbers(function, numbers))
    if are_pythons is not FALSE and are_integers and function is not operator.truediv:
        return _on_either_kind(function, args, numbers, are_pythons)
    result = ufuncs.apply(ufunc, *args)
    if are_pythons is FALSE or result.dtype.kind not in "bf":
        return result
    truth = values.weak_bool(result.node) if result.dtype == BOOL else None
    return replace(result, python=PythonValue(are_pythons, truth))


add = partial(operate, operator.add)
subtract = partial(operate, operator.sub)
multiply = partial(operate, operator.mul)


def is_less(a: Any, b: Any) -> Node:
    return values.truth(operate(operator.lt, a, b))


def apply_by_name(ufunc: np.ufunc, *args: Number) -> Any:
    """Applies a ufunc, without narrowing where all its operands are Python integers."""
    pythons = [*map(values.python_value, args)]
    where = reduce(operator.and_, (each.where for each in pythons), TRUE)
    is_mixed = where.op is not Op.CONST and all(p.number and p.number.kind is int for p in pythons)
    if is_mixed and len(args) == ufunc.nin:
        if ufunc is np.square:
            return multiply(*args, *args)
        if ufunc in _GROWING:
            return operate(_GROWING[ufunc], *args)
    return ufuncs.apply(ufunc, *args)


def _on_either_kind(
    function: Any, args: Sequence[Number], integers: Sequence[Weak], are_pythons: Any
) -> Strong:
    """An operator whose operands are all Python `integers` for some elements only."""
    with checks.only_where(are_pythons):
        python = _on_python_numbers(function, integers)
    typed = [arg for arg in args if isinstance(arg, Strong)]
    if len(typed) == 1:
        args = [arg.as_numpys() if isinstance(arg, Strong) else arg for arg in args]
    with checks.only_where(~are_pythons):
        usual: Strong = ufuncs.apply(UFUNCS[function], *args)
    result = branches.either_as(values.common_type(python, usual), are_pythons, python, usual)
    is_alike = function not in _DIFFER_FROM_NUMPY and result.dtype == usual.dtype != BOOL
    if is_alike and all(number.is_exact for number in (*typed, result)):
        return replace(result, parts=usual.parts)
    return result


def _on_python_numbers(function: Any, args: Sequence[Weak], are_weak: bool = False) -> Weak:
    ufunc, kind = UFUNCS[function], _result_kind(function, args)
    if kind is int and function is operator.pow and _looks_negative(args[1], are_weak):
        kind = float
    widest = np.dtype(max(kind, values.widest_kind(*args), key=values.WEAK_KINDS.index))
    if kind is int and function in (operator.floordiv, operator.mod):
        is_zero = ufuncs.is_zero(args[1])
        checks.raise_if(is_zero, ZeroDivisionError, "integer division or modulo by zero")
    if function in (operator.lshift, operator.rshift):
        checks.raise_if(ufuncs.is_negative(args[1]), ValueError, "negative shift count")

    def on_device(*numbers: Weak) -> Number:
        if kind is int:
            return python_integers.OPERATORS[ufunc](*map(values.as_integer, numbers))
        if function is operator.truediv and values.widest_kind(*numbers) is int:
            _check_quotient(*numbers)
        # Integers are compared uncast, since a literal need not fit in int64.
        is_exact = widest.kind == "i"
        result: Strong = ufuncs.apply(ufunc, *(n if is_exact else cast(n, widest) for n in numbers))
        return result

    rule = intervals.RULES.get(ufunc) if kind is int else None
    return on_weak(kind, partial(_on_host, function, widest), on_device, *args, rule=rule)


def _check_quotient(dividend: Weak, divisor: Weak) -> None:
    """Refuses an operand too large for a float, which Python would still divide exactly."""
    if not values.interval_of(dividend).fits_64_bits:
        a, b = values.as_integer(dividend), values.as_integer(divisor)
        is_lost = floats.is_infinite(a.estimate(FLOAT64))
        if not b.interval.fits_64_bits:
            is_lost |= a.overflowed & floats.is_infinite(b.estimate(FLOAT64))
        a.refuse_where(is_lost)


def on_weak(
    kind: type,
    on_host: Callable[..., Any],
    on_device: Callable[..., Number],
    *args: Any,
    rule: Callable[..., Interval] | None = None,
) -> Weak:
    """A function of Python numbers, computed by Python itself wherever the host knows them.

    `rule` gives the interval of an integer result, from those of the arguments.
    """
    if all(isinstance(arg, Host) for arg in args):
        return host.derived(kind, on_host, *args, interval=_interval(rule, args))
    if all(isinstance(arg, Host | Choice) for arg in args):
        most = _MOST_COMBINATIONS[max(kind, values.widest_kind(*args), key=values.WEAK_KINDS.index)]
        if math.prod(arg.options for arg in args) <= most:
            at, choice = next(pair for pair in enumerate(args) if isinstance(pair[1], Choice))
            yes, no = (
                on_weak(kind, on_host, on_device, *args[:at], arm, *args[at + 1 :], rule=rule)
                for arm in (choice.yes, choice.no)
            )
            return branches.either_weak(choice.condition, yes, no)
    result = on_device(*args)
    return values.weak(cast(result, np.dtype(kind))) if isinstance(result, Strong) else result


def on_any(
    kind: type, on_host: Callable[..., Any], on_device: Callable[..., Any], *args: Any
) -> Number:
    """Like `on_weak`, for real numbers of any kind. An int or float made of NumPy's is typed."""
    if not any(isinstance(arg, Strong) for arg in args):
        return on_weak(kind, on_host, on_device, *args)
    result = on_device(*args)
    return values.weak(result) if kind is bool else values.as_pythons(result)


def _interval(rule: Callable[..., Interval] | None, args: Sequence[Host]) -> Interval | None:
    known = [arg.interval for arg in args if arg.interval]
    # On the host, a negative power is a float.
    is_fraction = rule is intervals.RULES[np.power] and any(each.low < 0 for each in known[1:])
    return rule(*known) if rule and len(known) == len(args) and not is_fraction else None


def _result_kind(function: Any, args: Sequence[Any]) -> type:
    try:
        if function is operator.invert and args[0].kind is bool:
            return int
        return type(function(*(arg.kind(1) for arg in args)))
    except TypeError as error:
        raise OperatorError(f"{error}; convert with int() or float()") from None


def _looks_negative(exponent: Weak, is_weak: bool = True) -> bool:
    """A power of Python integers is a float only below 0, so `2 ** -k` is taken to be one."""
    if isinstance(exponent, values.Integer):
        node = exponent.low_bits
        return is_weak and node.op is Op.SUB and node.args[0] is python_integers.ZERO.low_bits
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
        # A run-time check raises for integers, so any value serves. Floats get infinity or NaN.
        if widest.kind == "i":
            return -1 if function is operator.rshift and numbers[0] < 0 else 0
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
