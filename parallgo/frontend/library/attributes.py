"""Attributes and methods of traced values, and literals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from parallgo.base import dtypes
from parallgo.base.errors import OperatorError
from parallgo.frontend import host, refusals, values
from parallgo.frontend.intervals import Interval
from parallgo.frontend.library import checked_call, named_tuples, numpy_functions
from parallgo.frontend.library.sequences import CapturedArray
from parallgo.frontend.numerics import floats, integers
from parallgo.frontend.operations import on_any, on_weak
from parallgo.frontend.refusals import Text, described, usable
from parallgo.frontend.values import Integer, Number, Strong
from parallgo.ir.graph import Node


@dataclass(frozen=True, eq=False)
class Namespace:
    """A captured object, as the attributes that are read from it."""

    noun = "a captured object"
    advice = "read a number from it, as in obj.name"

    members: dict[str, Any]
    # The object as a whole, if it is a named tuple or a function.
    itself: Any = None


def literal(value: Any) -> Any:
    """The traced form of a value that never changes."""
    if type(value) in (tuple, bytes, frozenset):
        return tuple(map(literal, sorted(value, key=repr) if type(value) is frozenset else value))
    if type(value) in values.WEAK_KINDS:
        return host.constant(value)
    if isinstance(value, np.bool_ | np.integer | np.inexact):
        return numpy_functions.as_type(host.constant(value.item()), value.dtype)
    if type(value) is slice:
        return slice(*literal((value.start, value.stop, value.step)))
    return Text(refusals.STRING, value) if isinstance(value, str) else value


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Namespace) and name in owner.members:
        return usable(owner.members[name])
    if named_tuples.is_class(type(whole := owner.itself if type(owner) is Namespace else owner)):
        return named_tuples.attribute(whole, name)
    if isinstance(owner, tuple):
        raise OperatorError(f"a plain tuple has no attribute {name}; index it, or pass a named one")
    if isinstance(owner, ModuleType | np.finfo | np.iinfo | np.dtype) and hasattr(owner, name):
        return usable(literal(getattr(owner, name)))
    if isinstance(owner, CapturedArray) and name in ("shape", "ndim", "size", "dtype"):
        return {
            "shape": owner.shape,
            "ndim": host.constant(len(owner.shape)),
            "size": host.derived(int, lambda *lengths: math.prod(lengths), *owner.shape),
            "dtype": owner.table.dtype,
        }[name]
    if isinstance(owner, Number):
        if name in ("real", "imag"):
            return numpy_functions.part(name, owner)
        if name == "dtype" and isinstance(owner, Strong):
            return owner.dtype
        if name in _METHODS:
            return partial(_call_method, name, owner)
    whose = f"the module {owner.__name__}" if isinstance(owner, ModuleType) else described(owner)
    raise OperatorError(
        f"the attribute {name} of {whose} is not supported; "
        f"check its spelling, or read it outside the function and capture the number"
    )


def _call_method(name: str, /, *args: Any, **keywords: Any) -> Any:
    return checked_call(name, _METHODS[name], [usable(arg) for arg in args], keywords)


def _of_bits(name: str, function: Callable[[Node], Node], x: Number, /) -> Number:
    def on_device(number: Number) -> Integer:
        if isinstance(number, Strong) and number.is_exact and number.dtype.kind != "b":
            node = number.node
        else:
            node = values.as_integer(number).exact().node
        return Integer(function(node).cast(dtypes.INT64), Interval(0, 8 * node.dtype.itemsize))

    x = refusals.require_integer(x, f"asked for its {name}")
    return on_device(x) if isinstance(x, Strong) else on_weak(int, getattr(int, name), on_device, x)


def _is_integer(x: Number, /) -> Number:
    def on_device(number: Number) -> Strong:
        node = values.stored(number).node
        return values.strong(floats.floor(node).eq(node) & floats.is_finite(node))

    return on_any(bool, lambda n: n % 1 == 0, on_device, refusals.require_real(x, "an integer"))


def _view(x: Number, dtype: Any, /) -> Strong:
    old, new = numpy_functions.as_strong(x, "viewed"), numpy_functions.as_dtype(dtype)
    if old.dtype.itemsize != new.itemsize or {old.dtype.kind, new.kind} & set("bc"):
        raise OperatorError(f"{old.dtype} cannot be viewed as {new}; use a real type of its size")
    (stored,) = values.to_storage(old)
    return values.from_storage(new, [stored.bitcast(*dtypes.storage(new))])


_METHODS: dict[str, Callable[..., Any]] = {
    "conjugate": numpy_functions.conjugate,
    "conj": numpy_functions.conjugate,
    "astype": numpy_functions.as_type,
    "view": _view,
    "clip": numpy_functions.clip,
    "round": numpy_functions.rounded,
    "item": lambda x, /: values.weak(x) if isinstance(x, Strong) else x,
    "is_integer": _is_integer,
    "bit_count": partial(_of_bits, "bit_count", integers.bit_count),
    "bit_length": partial(_of_bits, "bit_length", integers.bit_length),
}
