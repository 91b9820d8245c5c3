"""Python's built-in functions, and its operators on numbers and tuples."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, host, ufuncs, values
from parallgo.frontend.host import Host, constant, is_constant
from parallgo.frontend.library import iterables, math_integers, numpy_functions, sequences
from parallgo.frontend.library.math_integers import to_integer
from parallgo.frontend.library.sequences import ItemFold
from parallgo.frontend.library.sums import summing
from parallgo.frontend.numerics import floats
from parallgo.frontend.operations import UFUNCS, on_any, on_weak, operate
from parallgo.frontend.refusals import Text, described, require_number, require_real, usable
from parallgo.frontend.values import Number, Strong, cast
from parallgo.ir.graph import FALSE, TRUE, Node, select

_RELATIONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_ZERO, _ONE = constant(0), constant(1)
# Higher powers of ten are not exact as floats.
_MOST_DIGITS = 22


def truth(value: Any) -> Node:
    if value is None or isinstance(value, tuple):
        return TRUE if value else FALSE
    if described(value) == "a function":
        return TRUE
    return values.truth(require_number(value, "tested"))


def apply_operator(function: Any, *args: Any) -> Any:
    """A key of `operations.UFUNCS`, on numbers or tuples."""
    tuples = [arg for arg in args if isinstance(arg, tuple)]
    if len(tuples) == len(args) == 2 and function is operator.add:
        return sequences.bounded((*tuples[0], *tuples[1]))
    if len(tuples) == len(args) == 2 and function in _RELATIONS:
        return values.weak_bool(_in_order(function, *tuples))
    if function is operator.mul and len(tuples) == 1:
        count = args[1] if args[0] is tuples[0] else args[0]
        if is_constant(count) and count.kind is int and count.value <= values.MOST_OPTIONS:
            return sequences.bounded(tuple(tuples[0]) * count.value)
    if function in _RELATIONS[-2:] and all(isinstance(a, type | np.dtype) for a in args):
        return constant(function(*args))
    return operate(function, *(require_number(a, f"given to {function.__name__}") for a in args))


def _in_order(relation: Any, left: tuple[Any, ...], right: tuple[Any, ...]) -> Node:
    """Compares tuples lexicographically."""
    outcome = TRUE if relation(len(left), len(right)) else FALSE
    for a, b in reversed(list(zip(left, right, strict=False))):
        same = truth(apply_operator(operator.eq, a, b))
        outcome = select(same, outcome, truth(apply_operator(relation, a, b)))
    return outcome


def _is(wanted: bool, a: Any, b: Any, /) -> Host:
    if not any(value is None or isinstance(value, type) for value in (a, b)):
        raise OperatorError("`is` is only supported with None or a type; use ==")
    return constant((a is b) is wanted)


def _bool(x: Any = _ZERO, /) -> Number:
    return on_weak(bool, bool, _bool, x) if isinstance(x, Host) else values.weak_bool(truth(x))


def _not(x: Any, /) -> Number:
    if isinstance(x, Host):
        return on_weak(bool, operator.not_, _not, x)
    return values.weak_bool(~truth(x))


def _float(x: Any = _ZERO, /) -> Number:
    on_device = partial(cast, dtype=dtypes.FLOAT64)
    return on_any(float, float, on_device, require_real(x, "given to float"))


def _complex(real: Any = _ZERO, imag: Any = None) -> Number:
    if imag is None:
        args = [require_number(real, "given to complex")]
    else:
        args = [require_real(arg, "one of two arguments of complex") for arg in (real, imag)]

    def on_device(*numbers: Number) -> Strong:
        if imag is None:
            return cast(numbers[0], np.dtype(complex))
        return Strong(np.dtype(complex), tuple(cast(n, dtypes.FLOAT64).node for n in numbers))

    weak_args = (values.weak(arg) if isinstance(arg, Strong) else arg for arg in args)
    return on_weak(complex, complex, on_device, *weak_args)


def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_integer(round, floats.rint, number)
    x = require_real(number, "given to round")
    digits = numpy_functions.as_digits(ndigits)
    where, python = values.python_value(x)
    if where is not TRUE or values.dtype_of(x) in (np.float16, np.float32):
        return numpy_functions.rounded(x, digits)

    def on_device(number: Number, _: Host) -> Number:
        if python:
            return math_integers.rounded(python, digits)
        return values.strong(_decimally_rounded(cast(number, dtypes.FLOAT64).node, digits))

    if not isinstance(x, Strong):
        return on_weak(int if x.kind is bool else x.kind, round, on_device, x, digits)
    result = on_device(x, digits)
    return values.as_pythons(result) if isinstance(result, Strong) else values.typed(result)


def _decimally_rounded(x: Node, digits: Host) -> Node:
    def power(digits: int) -> float:
        if abs(digits) > _MOST_DIGITS:
            raise OperatorError(f"round takes at most {_MOST_DIGITS} digits here; use np.round")
        return float(10 ** abs(digits))

    scale = cast(host.derived(float, power, digits), dtypes.FLOAT64).node
    return floats.decimally_rounded(x, scale, ufuncs.is_negative(digits))


def _divmod(a: Any, b: Any, /) -> Any:
    a, b = (require_number(arg, "given to divmod") for arg in (a, b))
    if any(values.python_value(arg).where is FALSE for arg in (a, b)):
        return ufuncs.apply(np.divmod, a, b)
    return operate(operator.floordiv, a, b), operate(operator.mod, a, b)


def _ord(character: Any, /) -> Number:
    if isinstance(character, Text) and len(character.text) == 1:
        return constant(ord(character.text))
    if isinstance(character, tuple) and len(character) == 1:
        return require_number(character[0], "given to ord")
    raise OperatorError("ord needs one character that is written or captured")


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        return math_integers.power_with_modulus(base, exp, mod)
    return apply_operator(operator.pow, base, exp)


def better(beats: Any, found: Number, best: Any, other: Any) -> Any:
    """Of two (key, item) pairs, `other` if its key `beats` or nothing was `found`, else `best`."""
    if trees.form(best) != trees.form(other):
        raise OperatorError("min and max need numbers, or tuples of one form")
    wins = select(truth(found), truth(apply_operator(beats, other[0], best[0])), TRUE)

    def picked(*pair: Any) -> Number:
        return branches.either(wins, *(require_number(v, "given to min or max") for v in pair))

    return trees.mapped(picked, other, best)


def _sum(start: Any = _ZERO) -> ItemFold:
    return summing(start, partial(apply_operator, operator.add))


def _prod(*, start: Any = _ONE) -> ItemFold:
    return ItemFold(start, partial(apply_operator, operator.mul))


def _either_true(found: Any, item: Any) -> Number:
    return values.weak_bool(select(truth(found), TRUE, truth(item)))


def _both_true(found: Any, item: Any) -> Number:
    return values.weak_bool(select(truth(found), truth(item), FALSE))


def containing(value: Any) -> ItemFold:
    def step(found: Any, item: Any) -> Number:
        return _either_true(found, apply_operator(operator.eq, value, item))

    return ItemFold(constant(False), step, truth)


def _type(x: Any, /) -> Any:
    if not isinstance(x, Number | tuple):
        raise OperatorError(f"type cannot be asked of {described(x)}; only of numbers and tuples")
    if isinstance(x, tuple):
        return type(x)
    where, python = values.python_value(x)
    number = python if python and where is TRUE else x
    return number.dtype.type if isinstance(number, Strong) else number.kind


def _isinstance(x: Any, kinds: Any, /) -> Host:
    if not all(isinstance(usable(kind), type) for kind in trees.leaves(kinds)):
        raise OperatorError("isinstance needs a type or a tuple of types")
    if any(hasattr(kind, "_fields") for kind in trees.leaves(kinds)):
        raise OperatorError("isinstance of a named tuple is not supported; test one of its fields")
    return constant(issubclass(type(None) if x is None else _type(x), kinds))


def _with_operands(function: Any) -> Callable[..., Any]:
    if UFUNCS[function].nin == 1:
        return lambda x, /: apply_operator(function, x)
    return lambda a, b, /: apply_operator(function, a, b)


_OPERATORS = {function: _with_operands(function) for function in UFUNCS}
HANDLERS: dict[Any, Callable[..., Any]] = {
    **_OPERATORS,
    # Numbers and tuples are never changed in place.
    **{
        in_place: handler
        for function, handler in _OPERATORS.items()
        if (in_place := getattr(operator, f"i{function.__name__.rstrip('_')}", None))
    },
    operator.inv: _OPERATORS[operator.invert],
    operator.is_: partial(_is, True),
    operator.is_not: partial(_is, False),
    operator.not_: _not,
    operator.truth: _bool,
    operator.concat: _OPERATORS[operator.add],
    operator.index: lambda x, /: sequences.python_integer(x, "given to operator.index"),
    abs: _OPERATORS[operator.abs],
    bool: _bool,
    int: lambda x=_ZERO, /: to_integer(int, lambda node: node, x),
    float: _float,
    complex: _complex,
    round: _round,
    ord: _ord,
    divmod: _divmod,
    pow: _pow,
    type: _type,
    isinstance: _isinstance,
    len: lambda items, /: sequences.as_sequence(items, "given to len").length,
    range: iterables.counting,
    reversed: iterables.backwards,
    enumerate: iterables.numbered,
    zip: iterables.zipped,
}
# Each takes the arguments that follow the iterable, and returns the fold of its items.
FOLDS: dict[Any, Callable[..., ItemFold]] = {
    sum: _sum,
    math.prod: _prod,
    any: lambda: ItemFold(constant(False), _either_true, truth),
    all: lambda: ItemFold(constant(True), _both_true, lambda so_far: ~truth(so_far)),
}
