"""The arguments `key` and `reverse`, which mean the same in every call that orders elements."""

import operator
from collections.abc import Callable
from functools import cmp_to_key
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from parallgo.base.errors import OperatorError
from parallgo.frontend.capture import Signature, capture
from parallgo.lowering.expression import Input, Mapped, Source

Key: TypeAlias = Callable[[Any], Any] | None

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.greater)
_WRAPPED_COMPARISON = type(cmp_to_key(operator.sub))


def key_signature(key: Key, operands: list[Any]) -> Signature:
    """`capture`, for a function that gives what to compare. None stays None."""
    if key is None:
        return None
    if not callable(key):
        raise TypeError(f"key must be a function of one element, not {type(key).__name__}")
    if _is_comparison(key):
        raise OperatorError(
            "key is a comparison of two elements, but must be a function of one that gives what "
            "to sort by, such as lambda v: (v[1], -v[0]); for a descending order, pass reverse=True"
        )
    return capture(key, operands)


def keys_of(x: Input, key: Signature, captured: tuple[Source, ...]) -> Input:
    """What is compared, as an input."""
    return x if key is None else Mapped(key, (x,), captured)


def _is_comparison(key: Any) -> bool:
    if type(key) is FunctionType:
        return key.__code__.co_argcount - len(key.__defaults__ or ()) == 2
    return type(key) is _WRAPPED_COMPARISON or any(key is each for each in _COMPARISONS)
