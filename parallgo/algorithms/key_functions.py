"""The arguments `key` and `reverse`, which mean the same in every call that orders elements."""

import operator
from collections.abc import Callable
from functools import cmp_to_key, partial
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from parallgo.algorithms import promotion
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.errors import OperatorError
from parallgo.base.trees import Tree
from parallgo.frontend.capture import Signature, capture, direct
from parallgo.frontend.elements import Element, WeakElement, as_params, members, stored
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Strong, cast
from parallgo.ir.failures import Failure, checked
from parallgo.ir.ops import Op
from parallgo.lowering.expression import Input, Mapped, Source, as_captured, element_of, types_of

Key: TypeAlias = Callable[[Any], Any] | None

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.greater)
_WRAPPED_COMPARISON = type(cmp_to_key(operator.sub))
_ROUNDED = Failure(
    ValueError,
    "key takes both inputs in their common type, which would round a 64-bit integer; convert them "
    "to one type with astype",
)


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


def keys_of_both(a: Input, b: Input, key: Signature, captured: tuple[Source, ...]) -> list[Input]:
    """Equal elements must get equal keys, so a key that computes sees both in their common type."""
    left, right = types_of(a), types_of(b)
    if key is None or left == right or trees.form(left) != trees.form(right):
        return [keys_of(x, key, captured) for x in (a, b)]
    result = trace(key, as_captured(captured), [as_params(element_of(a))])
    if not all(node.op is Op.PARAM for node in members(result)):
        a, b = (Mapped(direct(partial(_promoted, t)), (x,)) for x, t in ((a, right), (b, left)))
    return [keys_of(x, key, captured) for x in (a, b)]


def _promoted(others: Tree[DType], element: WeakElement) -> Element:
    def promoted(number: Strong, other: DType) -> Strong:
        if number.dtype.kind != other.kind and {number.dtype.kind, other.kind} & {"m", "M"}:
            return number
        result = cast(number, common := promotion.common_type(number.dtype, other))
        if dtypes.is_time(common) or not promotion.may_change(number.dtype, common):
            return result
        first, *rest = result.parts
        is_changed = promotion.is_changed(promotion.key(number, common))
        return Strong(common, (checked(first, is_changed, _ROUNDED), *rest))

    return trees.mapped(promoted, stored(element), others)


def _is_comparison(key: Any) -> bool:
    if type(key) is FunctionType:
        return key.__code__.co_argcount - len(key.__defaults__ or ()) == 2
    return type(key) is _WRAPPED_COMPARISON or any(key is each for each in _COMPARISONS)
