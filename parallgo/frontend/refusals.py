"""Unsupported values, and the errors that explain them."""

from dataclasses import dataclass
from typing import Any

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.frontend.values import Number, Strong, dtype_of

STRING = "a string is not supported; use a number for each case"
LIST = "a list is not supported; use a tuple, or capture a NumPy array"
DICT = "a dict is not supported; use variables, a tuple, or a captured NumPy array"
SET = "a set is not supported; use a tuple"
RANDOM = (
    "random numbers cannot come from a generator with state; call pg.random.uniform(seed, i) or "
    "its kin, or draw an array of them and pass it as an input"
)


@dataclass(frozen=True)
class Unusable:
    """A value that is an error only if the function uses it."""

    problem: str


@dataclass(frozen=True)
class Text(Unusable):
    """A string literal. It can only name a keyword, or be given to `ord` or `float`."""

    text: str


# The value of a variable before the loop that sets it. A join takes the other path's value.
UNSET = Unusable("a variable is read before the loop has set it; give it a value before the loop")


def draws_at_random(function: Any) -> bool:
    """Whether it is a method of one of Python's or NumPy's generators, as `random.gauss` is."""
    kinds = type(getattr(function, "__self__", None)).__mro__
    return any(kind.__module__.startswith(("_random", "numpy.random")) for kind in kinds)


def usable(value: Any) -> Any:
    if isinstance(value, Unusable):
        raise OperatorError(value.problem)
    return value


def described(value: Any) -> str:
    if isinstance(usable(value), Number):
        return f"a number ({dtype_of(value) if isinstance(value, Strong) else value.kind.__name__})"
    if value is None:
        return "None"
    if isinstance(value, tuple):
        return f"a {trees.kind(value).__name__} of {len(value)}"
    kind = type(value)
    other = "a function" if callable(value) else f"a value of type {kind.__name__}"
    return getattr(kind, "noun", other)


def require_number(value: Any, use: str) -> Number:
    if not isinstance(value, Number):
        advice = getattr(type(value), "advice", "use a number")
        raise OperatorError(f"{described(value)} cannot be {use}; {advice}")
    return value


def require_integer(value: Any, use: str) -> Number:
    number = require_number(value, use)
    if dtype_of(number).kind not in "biu":
        raise OperatorError(f"{described(number)} cannot be {use}; convert it with int()")
    return number


def require_real(value: Any, use: str) -> Number:
    number = require_number(value, use)
    if dtype_of(number).kind not in "biuf":
        advice = "take .real or abs()" if dtype_of(number).kind == "c" else "view it as int64"
        raise OperatorError(f"{described(number)} cannot be {use}; {advice}")
    return number
