"""NumPy's casts, and its element-wise functions that are not ufuncs, on traced numbers."""

import cmath
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from parallgo.base import dtypes
from parallgo.base.errors import OperatorError
from parallgo.frontend import checks, host, ufuncs, values
from parallgo.frontend.host import Host, constant
from parallgo.frontend.library.math_integers import to_integer
from parallgo.frontend.operations import add, is_less, multiply, on_weak, operate, subtract
from parallgo.frontend.refusals import described, require_number, require_real
from parallgo.frontend.values import Number, Strong, cast, truth

_ZERO = constant(0)


def as_strong(value: Any, use: str) -> Strong:
    return values.stored(require_number(value, use))


def as_dtype(value: Any) -> dtypes.DType:
    if not isinstance(value, type | np.dtype):
        raise OperatorError(f"{described(value)} is not a type; use one such as np.float32")
    try:
        return dtypes.checked(value)
    except TypeError as error:
        raise OperatorError(str(error)) from None


def as_type(value: Any, dtype: Any, /) -> Strong:
    return cast(require_number(value, "cast"), as_dtype(dtype))


def part(name: str, value: Any, /) -> Number:
    """The attribute `real` or `imag`."""
    z = require_number(value, f"asked for its {name} part")
    if not isinstance(z, Strong) and z.kind is int:
        return z if name == "real" else _ZERO
    if not isinstance(z, Strong):
        kind = type(getattr(z.kind(), name))
        return on_weak(kind, operator.attrgetter(name), lambda n: part(name, as_strong(n, "")), z)
    if z.dtype.kind == "c":
        return values.strong(z.parts[1 if name == "imag" else 0])
    return z if name == "real" else cast(_ZERO, z.dtype)


def conjugate(z: Number, /) -> Any:
    if values.dtype_of(z).kind != "c":
        return z
    on_host, on_device = operator.methodcaller("conjugate"), partial(ufuncs.apply, np.conjugate)
    return on_device(z) if isinstance(z, Strong) else on_weak(complex, on_host, on_device, z)


def _where(condition: Any, x: Any, y: Any, /) -> Strong:
    test, yes, no = (require_number(arg, "given to np.where") for arg in (condition, x, y))
    dtype = values.common_type(yes, no)
    checks.current().tests.add(holds := truth(test))
    return values.pick(holds, cast(yes, dtype), cast(no, dtype))


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = as_strong(a, "clipped")
    sides = {np.less: a_min or min, np.greater: a_max or max}
    bounds = {side: require_number(b, "a bound") for side, b in sides.items() if b is not None}
    result = cast(x, values.common_type(x, *bounds.values()))
    for beyond, bound in bounds.items():
        if x.dtype.kind in "iu" and isinstance(bound, Host) and bound.kind is int:
            bound = host.derived(int, partial(_clamped_bound, np.iinfo(x.dtype), beyond), bound)
        limit = cast(bound, result.dtype)
        replaced = ufuncs.apply(beyond, result, limit).node | ufuncs.apply(np.isnan, limit).node
        result = values.pick(replaced, limit, result)
    return result


def _clamped_bound(limits: Any, beyond: np.ufunc, bound: int) -> Any:
    """A bound that no value of the type can pass need not fit in it."""
    return max(bound, limits.min) if beyond is np.less else min(bound, limits.max)


def as_digits(value: Any) -> Host:
    if not isinstance(value, Host) or value.kind is not int:
        raise OperatorError("the number of digits must be a Python int, written or captured")
    return value


def rounded(a: Any, decimals: Any = _ZERO) -> Any:
    """As NumPy rounds: scale by a power of ten, take the nearest integer, and scale back."""
    x = as_strong(a, "rounded")
    decimals = as_digits(decimals)
    if x.dtype.kind == "c":
        parts = (rounded(values.strong(node), decimals).node for node in x.parts)
        return Strong(x.dtype, tuple(parts))
    work = x if x.dtype.kind == "f" else cast(x, dtypes.FLOAT64)
    scale = host.derived(float, lambda digits: float(f"1e{abs(digits)}"), decimals)

    def scaled(there: Any, back: Any) -> Strong:
        whole = ufuncs.apply(np.rint, operate(there, work, scale))
        return cast(operate(back, whole, scale), x.dtype)

    coarse = is_less(decimals, 0)
    fine = scaled(operator.mul, operator.truediv) if x.dtype.kind == "f" else x
    return values.pick(coarse, scaled(operator.truediv, operator.mul), fine)


def _angle(z: Any, /) -> Any:
    z = as_strong(z, "given to np.angle")
    return ufuncs.apply(np.arctan2, part("imag", z), part("real", z))


def _phase(z: Any, /) -> Any:
    z = require_number(z, "given to cmath.phase")
    if isinstance(z, Strong):
        return _angle(z if z.dtype.kind in "fc" else cast(z, dtypes.FLOAT64))
    return on_weak(float, cmath.phase, lambda n: _angle(cast(n, np.dtype(complex))), z)


def _is_infinity(sign: int, x: Any, /) -> Any:
    return ufuncs.apply(np.equal, require_real(x, "tested for infinity"), constant(sign * np.inf))


def _nan_to_num(x: Any, *, nan: Any = _ZERO, posinf: Any = None, neginf: Any = None) -> Any:
    x = as_strong(x, "given to np.nan_to_num")
    if x.dtype.kind == "c":
        replace = partial(_nan_to_num, nan=nan, posinf=posinf, neginf=neginf)
        return Strong(x.dtype, tuple(replace(values.strong(node)).node for node in x.parts))
    if x.dtype.kind != "f":
        return x
    largest, result = float(np.finfo(x.dtype).max), x
    for found, instead in (
        (x.node.ne(x.node), nan),
        (x.node.eq(np.inf), posinf or constant(largest)),
        (x.node.eq(-np.inf), neginf or constant(-largest)),
    ):
        result = values.pick(found, cast(require_real(instead, "a replacement"), x.dtype), result)
    return result


def _isclose(a: Any, b: Any, rtol: Any = None, atol: Any = None, equal_nan: Any = _ZERO) -> Strong:
    x, y = (require_number(arg, "given to np.isclose") for arg in (a, b))
    y = multiply(y, 1.0) if values.dtype_of(y).kind in "biu" else y
    relative = require_real(rtol or constant(1e-5), "a tolerance")
    allowed = multiply(relative, operate(operator.abs, y))
    allowed = add(require_real(atol or constant(1e-8), "a tolerance"), allowed)
    near = operate(operator.le, operate(operator.abs, subtract(x, y)), allowed)
    finite = is_less(operate(operator.abs, y), np.inf)
    both_nan = truth(operate(operator.ne, x, x)) & truth(operate(operator.ne, y, y))
    both_nan &= truth(require_number(equal_nan, "equal_nan"))
    return values.strong(truth(near) & finite | truth(operate(operator.eq, x, y)) | both_nan)


def _limits(kind: Callable[[Any], Any], of: Any, /) -> Any:
    try:
        return kind(values.dtype_of(of) if isinstance(of, Number) else as_dtype(of))
    except ValueError as error:
        raise OperatorError(f"np.{kind.__name__}: {error}") from None


def _cast_to(scalar_type: type, value: Any = _ZERO, /) -> Strong:
    """Unlike `astype`, this refuses a Python float or complex that the type cannot hold."""
    number, dtype = require_number(value, "cast"), as_dtype(scalar_type)
    kind = None if isinstance(number, Strong) else number.kind
    if kind is complex and dtype.kind in "iuf":
        raise OperatorError(f"a Python complex cannot become {dtype}; take .real or abs()")
    if kind is float and dtype.kind in "iu":
        number = to_integer(int, lambda node: node, number)
    return cast(number, dtype)


HANDLERS: dict[Any, Callable[..., Any]] = {
    **{np.dtype(c).type: partial(_cast_to, np.dtype(c).type) for c in "?bBhHiIlLqQefdgFDG"},
    np.where: _where,
    np.clip: clip,
    np.round: rounded,
    np.around: rounded,
    np.real: partial(part, "real"),
    np.imag: partial(part, "imag"),
    np.angle: _angle,
    cmath.phase: _phase,
    np.isposinf: partial(_is_infinity, 1),
    np.isneginf: partial(_is_infinity, -1),
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    np.finfo: partial(_limits, np.finfo),
    np.iinfo: partial(_limits, np.iinfo),
}
