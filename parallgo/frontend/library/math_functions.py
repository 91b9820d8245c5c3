"""The `math` and `cmath` modules on traced numbers."""

import cmath
import math
import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from parallgo.base.dtypes import FLOAT16, FLOAT64, INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.frontend import arithmetic, checks, elementary, host, ufuncs, values
from parallgo.frontend.numerics import floats
from parallgo.frontend.numerics.ufunc_table import TRANSCENDENTAL
from parallgo.frontend.operations import add, is_less, multiply, on_any, on_weak, operate, subtract
from parallgo.frontend.refusals import require_integer, require_number, require_real
from parallgo.frontend.values import Number, Strong, cast, strong
from parallgo.ir.graph import FALSE, Node, fma
from parallgo.ir.ops import Op

Handler = Callable[..., Any]

# The code of an exact sum grows with the square of its length.
_MOST_EXACT_TERMS = 64


def _float_type(*args: Number) -> DType:
    types = [arg.dtype for arg in args if isinstance(arg, Strong)]
    return np.result_type(*(t if t.kind == "f" else FLOAT64 for t in types)) if types else FLOAT64


def _never_raising(function: Handler, fallback: Handler) -> Handler:
    """`function`, with the NaN or infinity of `fallback` where it would raise."""

    def total(*numbers: Any) -> Any:
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                return np.asarray(fallback(*map(_as_numpy, numbers))).item()

    return total


def _as_numpy(number: Any) -> Any:
    return np.complex128(number) if type(number) is complex else np.float64(number)


def _real(on_host: Handler, on_device: Handler, *given: Any, kind: type = float) -> Any:
    """A function that `on_device` computes on numbers of one float type."""
    args = [require_real(arg, "given to a math function") for arg in given]
    dtype = _float_type(*args)

    def computed(*numbers: Number) -> Any:
        return on_device(*(cast(number, dtype) for number in numbers))

    return on_any(kind, on_host, computed, *args)


def _of_nodes(function: Callable[..., Node]) -> Handler:
    return lambda *args: values.narrowed(args[0].dtype, function(*(arg.node for arg in args)))


def _like(function: Handler, ufunc: np.ufunc) -> Handler:
    kind = bool if ufunc in (np.isnan, np.isinf, np.isfinite, np.signbit) else float
    on_host, on_device = _never_raising(function, ufunc), partial(ufuncs.apply, ufunc)
    return _with_arity(ufunc.nin, on_host, on_device, kind)


def _with_arity(count: int, on_host: Handler, on_device: Handler, kind: type = float) -> Handler:
    if count == 1:
        return lambda x, /: _real(on_host, on_device, x, kind=kind)
    return lambda x, y, /: _real(on_host, on_device, x, y, kind=kind)


def _special(function: Handler, name: str, fallback: Handler = abs) -> Handler:
    on_device = _of_nodes(partial(elementary.apply, name))
    return _with_arity(1, _never_raising(function, fallback), on_device)


def _gamma_fallback(x: float) -> float:
    return math.nan if x < 0 and x == np.floor(x) else math.copysign(math.inf, x)


def _logarithm(function: Handler, ufunc: np.ufunc, x: Any, /) -> Any:
    """Refuses an integer too large for a float, whose logarithm Python would still take."""
    _, python = values.python_value(require_real(x, "given to a math function"))
    if isinstance(python, values.Integer) and python.overflowed is not FALSE:
        python.refuse_where(floats.is_infinite(python.estimate(FLOAT64)))
    return _like(function, ufunc)(x)


def _log(x: Any, base: Any = None, /) -> Any:
    log = partial(_logarithm, math.log, np.log)
    if base is None:
        return log(x)
    if isinstance(x, Strong) and isinstance(base, Strong):
        x, base = (cast(require_real(n, "given to log"), _float_type(x, base)) for n in (x, base))
    return operate(operator.truediv, log(x), log(base))


def _hypot(*args: Any) -> Any:
    def on_nodes(first: Node, *others: Node) -> Node:
        return reduce(partial(elementary.apply, "hypot"), others, first.apply(Op.ABS))

    return _real(math.hypot, _of_nodes(on_nodes), *args) if args else host.constant(0.0)


def _pairs(name: str, p: tuple[Any, ...], q: tuple[Any, ...]) -> list[tuple[Number, Number]]:
    if len(p) != len(q):
        raise OperatorError(f"math.{name} needs tuples of one length, not {len(p)} and {len(q)}")
    use = f"given to math.{name}"
    return [(require_real(a, use), require_real(b, use)) for a, b in zip(p, q, strict=True)]


def _dist(p: tuple[Any, ...], q: tuple[Any, ...], /) -> Any:
    pairs = _pairs("dist", p, q)
    dtype = _float_type(*p, *q)
    widened = ([cast(n, dtype) if isinstance(n, Strong) else n for n in pair] for pair in pairs)
    return _hypot(*(subtract(*pair) for pair in widened))


def _fsum(terms: tuple[Any, ...], /) -> Any:
    if len(terms) > _MOST_EXACT_TERMS:
        raise OperatorError(f"math.fsum takes at most {_MOST_EXACT_TERMS} terms here; use sum")
    on_host = _never_raising(lambda *numbers: math.fsum(numbers), lambda *numbers: sum(numbers))
    on_device = _of_nodes(lambda *nodes: floats.exact_sum(nodes) + 0)
    return _real(on_host, on_device, *terms) if terms else host.constant(0.0)


def _sumprod(p: tuple[Any, ...], q: tuple[Any, ...], /) -> Any:
    """Python keeps extra digits only for its own floats, and not for NumPy's."""
    products = (multiply(*pair) for pair in _pairs("sumprod", p, q))
    return reduce(add, products, host.constant(0))


def _fma(x: Any, y: Any, z: Any, /) -> Any:
    on_host = _never_raising(vars(math)["fma"], lambda a, b, c: a * b + c)
    return _real(on_host, _of_nodes(fma), x, y, z)


def _both_parts(function: Handler, ufunc: np.ufunc, second: type, x: Any, /) -> tuple[Any, Any]:
    def part(k: int, kind: type) -> Any:
        def on_device(number: Strong) -> Strong:
            result: Strong = ufuncs.apply(ufunc, number)[k]
            return cast(result, INT64) if kind is int else result

        return _real(lambda number: function(number)[k], on_device, x, kind=kind)

    return part(0, float), part(1, second)


def _ldexp(x: Any, i: Any, /) -> Any:
    args = require_real(x, "given to math.ldexp"), require_integer(i, "an exponent of math.ldexp")

    def on_device(number: Number, count: Number) -> Any:
        return ufuncs.apply(np.ldexp, cast(number, _float_type(number)), cast(count, INT64))

    on_host = _never_raising(math.ldexp, lambda number, _: number * np.inf)
    return on_any(float, on_host, on_device, *args)


def _ulp(x: Strong) -> Strong:
    size = ufuncs.apply(np.absolute, x)
    # The largest float has no gap above it, and the one below it has the same gap as its own.
    capped = ufuncs.apply(np.minimum, size, host.constant(0.75 * float(np.finfo(x.dtype).max)))
    return values.pick(floats.is_infinite(x.node), size, ufuncs.apply(np.spacing, capped))


def _classifier(name: str, on_node: Callable[[Node, float], Node]) -> Handler:
    """A test of a number's size against the smallest normal number of its type."""

    def on_device(x: Strong) -> Strong:
        return strong(on_node(x.node.apply(Op.ABS), float(np.finfo(x.dtype).smallest_normal)))

    return _with_arity(1, vars(math)[name], on_device, bool)


def _isclose(a: Any, b: Any, *, rel_tol: Any = None, abs_tol: Any = None) -> Any:
    def on_host(x: float, y: float, relative: float, absolute: float) -> bool:
        return math.isclose(x, y, rel_tol=max(relative, 0), abs_tol=max(absolute, 0))

    def on_device(*args: Strong) -> Strong:
        x, y, relative, absolute = (arg.node for arg in args)
        gap, size = (x - y).apply(Op.ABS), arithmetic.maximum(x.apply(Op.ABS), y.apply(Op.ABS))
        close = (gap <= relative * size) | (gap <= absolute)
        return strong(x.eq(y) | close & floats.is_finite(size))

    tolerances = rel_tol or host.constant(1e-9), abs_tol or host.constant(0.0)
    for tolerance in tolerances:
        is_negative = is_less(require_real(tolerance, "a tolerance"), 0)
        checks.raise_if(is_negative, ValueError, "tolerances must be non-negative")
    return _real(on_host, on_device, a, b, *tolerances, kind=bool)


def _complex(function: Handler, ufunc: np.ufunc, value: Any, /) -> Any:
    z = require_number(value, f"given to cmath.{function.__name__}")
    kind = bool if function.__name__.startswith("is") else complex
    narrow = isinstance(z, Strong) and z.dtype in (FLOAT16, np.float32, np.complex64)

    def on_device(number: Number) -> Any:
        return ufuncs.apply(ufunc, cast(number, np.dtype("c8" if narrow else "c16")))

    if not isinstance(z, Strong):
        return on_weak(kind, _never_raising(function, lambda n: ufunc(complex(n))), on_device, z)
    return values.weak(on_device(z)) if kind is bool else on_device(z)


_NAMED_ALIKE = "sqrt fabs fmod copysign nextafter pow degrees radians isnan isinf isfinite"
_UFUNCS = {name: ufunc for ufunc, name in TRANSCENDENTAL.items()}
_UFUNCS |= {name: getattr(np, name) for name in _NAMED_ALIKE.split()}
_BY_NAME: dict[str, Handler] = {
    **{name: _like(getattr(math, name), ufunc) for name, ufunc in _UFUNCS.items()},
    "log": _log,
    "log2": partial(_logarithm, math.log2, np.log2),
    "log10": partial(_logarithm, math.log10, np.log10),
    "hypot": _hypot,
    "erf": _special(math.erf, "erf"),
    "erfc": _special(math.erfc, "erfc"),
    "gamma": _special(math.gamma, "gamma", _gamma_fallback),
    "lgamma": _special(math.lgamma, "lgamma", lambda _: math.inf),
    "remainder": _with_arity(
        2, _never_raising(math.remainder, np.fmod), _of_nodes(floats.nearest_remainder)
    ),
    "ulp": _with_arity(1, math.ulp, _ulp),
    "modf": partial(_both_parts, math.modf, np.modf, float),
    "frexp": partial(_both_parts, math.frexp, np.frexp, int),
    "ldexp": _ldexp,
    "isclose": _isclose,
    "fma": _fma,
}
if sys.version_info >= (3, 15):
    _BY_NAME |= {
        "fmax": _like(math.fmax, np.fmax),
        "fmin": _like(math.fmin, np.fmin),
        "signbit": _like(math.signbit, np.signbit),
        "isnormal": _classifier("isnormal", lambda x, least: (x >= least) & floats.is_finite(x)),
        "issubnormal": _classifier("issubnormal", lambda x, least: (x > 0) & (x < least)),
    }
HANDLERS: dict[Any, Handler] = {
    **{getattr(math, name): handler for name, handler in _BY_NAME.items() if hasattr(math, name)},
    **{
        getattr(cmath, name): partial(_complex, getattr(cmath, name), ufunc)
        for name, ufunc in _UFUNCS.items()
        if hasattr(cmath, name)
    },
}
# Functions whose positional arguments are all tuples.
OF_TUPLES: dict[Any, Handler] = {math.dist: _dist, math.fsum: _fsum}
if hasattr(math, "sumprod"):
    OF_TUPLES[math.sumprod] = _sumprod
