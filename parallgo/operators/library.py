"""What each known callable means on traced numbers: Python's operators, built-ins and `math`."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from parallgo import dtypes
from parallgo.dtypes import FLOAT64, DType
from parallgo.errors import OperatorError
from parallgo.operators import ufuncs, values
from parallgo.operators.values import Choice, Computed, Host, Number, Strong, cast, strong

OPERATOR_UFUNCS: dict[Any, np.ufunc] = {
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


def call(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    meaning = _meaning(function)
    if meaning is None:
        raise OperatorError(f"the call of {name} is not supported; write it as arithmetic")
    if keywords:
        raise OperatorError(f"{name} takes no keyword arguments here")
    if function in (min, max) and len(args) == 1 and type(args[0]) is tuple:
        args = args[0]
    for arg in args:
        require_number(arg, f"given to {name}")
    if len(args) != 1 and function in (*_UNARY, *_CASTS):
        raise OperatorError(f"{name} takes 1 argument here, not {len(args)}")
    return meaning(*args)


def require_number(value: Any, use: str) -> Number:
    if not isinstance(value, Strong | Host | Choice | Computed):
        what = "None" if value is None else f"a {type(value).__name__}"
        raise OperatorError(f"{what} cannot be {use}; only numbers can")
    return value


def _meaning(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, np.ufunc):
        return partial(ufuncs.apply, function)
    if function in OPERATOR_UFUNCS:
        return partial(_operate, function)
    if function in (min, max):
        return partial(_extreme, operator.lt if function is min else operator.gt)
    if function in _CASTS:
        return lambda x: cast(x, dtypes.checked(function))
    return _UNARY.get(function)


def _operate(function: Any, *args: Number) -> Number:
    """An operator of Python's: NumPy's ufunc, unless every operand is a Python number."""
    ufunc = OPERATOR_UFUNCS[function]
    if len(args) != ufunc.nin or any(isinstance(arg, Strong) for arg in args):
        return ufuncs.apply(ufunc, *args)
    return _on_weak(function, partial(ufuncs.apply, ufunc), *args)


def _on_weak(function: Any, on_device: Callable[..., Strong], *args: Any) -> Number:
    """`function` of Python numbers, by Python itself wherever the host knows them."""
    if all(isinstance(arg, Host) for arg in args):
        return _on_host(function, args)
    choices = [i for i, arg in enumerate(args) if not isinstance(arg, Host)]
    if len(choices) == 1 and isinstance(choice := args[at := choices[0]], Choice):
        yes, no = (
            _on_weak(function, on_device, *args[:at], arm, *args[at + 1 :])
            for arm in (choice.yes, choice.no)
        )
        return values.either(choice.condition, yes, no)
    kind = _result_kind(function, args)
    operand_type = np.dtype(max(kind, values.widest_kind(*args), key=values.WEAK_KINDS.index))
    return Computed(kind, on_device(*(cast(arg, operand_type) for arg in args)))


def _result_kind(function: Any, args: Sequence[Any]) -> type:
    if function is operator.pow and getattr(args[1], "constant", False) and args[1].read(()) < 0:
        return float
    try:
        return type(function(*(arg.kind(1) for arg in args)))
    except TypeError as error:
        raise OperatorError(str(error)) from None


def _on_host(function: Any, args: Sequence[Host]) -> Host:
    kind = _result_kind(function, args)
    readers = [arg.read for arg in args]

    def read(operands: Sequence[Any]) -> Any:
        numbers = [reader(operands) for reader in readers]
        try:
            result = function(*numbers)
        except (ArithmeticError, ValueError):
            # The branch may not be taken, so give what NumPy's scalars would.
            with np.errstate(all="ignore"):
                fallback = OPERATOR_UFUNCS.get(function) or getattr(np, function.__name__)
                return kind(fallback(*(np.dtype(kind).type(number) for number in numbers)))
        if type(result) is complex:
            return math.nan
        if kind is int and type(result) is float:
            raise OperatorError(
                f"{numbers[0]} ** {numbers[1]} is a float, but powers of integers are compiled as "
                f"integers; write the base as a float"
            )
        return result

    if all(arg.constant for arg in args):
        return values.constant(read(()))
    return Host(kind, read)


def _extreme(beats: Any, *args: Number) -> Number:
    if len(args) < 2:
        raise OperatorError("min and max need two numbers or more")
    return reduce(lambda a, b: values.either(values.truth(_operate(beats, b, a)), b, a), args)


def _float_type(x: Strong) -> DType:
    return x.dtype if x.dtype.kind == "f" else FLOAT64


def _math(function: Any, ufunc: np.ufunc, x: Number) -> Number:
    if isinstance(x, Strong):
        return ufuncs.apply(ufunc, cast(x, _float_type(x)))
    return _on_weak(function, lambda y: ufuncs.apply(ufunc, cast(y, FLOAT64)), x)


def _not(x: Number) -> Number:
    if isinstance(x, Host):
        return _on_host(operator.not_, [x])
    return Computed(bool, strong(~values.truth(x)))


def _bool(x: Number) -> Number:
    return _on_host(bool, [x]) if isinstance(x, Host) else Computed(bool, strong(values.truth(x)))


_UNARY: dict[Any, Callable[[Number], Number]] = {
    abs: partial(_operate, operator.abs),
    bool: _bool,
    operator.not_: _not,
    math.sqrt: partial(_math, math.sqrt, np.sqrt),
    math.isnan: partial(_math, math.isnan, np.isnan),
}
_CASTS = {np.dtype(code).type for code in "?bBhHiIlLqQfd"}
