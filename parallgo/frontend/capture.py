"""Splits a function, at each call, into a signature and the values that it captures.

The signature decides the code, and keys the cached plan. The numbers and arrays become operands, so
a new value compiles nothing. `tracer.functions.rebuild` is the inverse.
"""

import array
import builtins
import cmath
import dataclasses
import math
import operator
from collections.abc import Callable, Hashable
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.device import inputs
from parallgo.device.array import Array
from parallgo.frontend import refusals
from parallgo.frontend.intervals import ANY, Interval
from parallgo.frontend.library.random_functions import HANDLERS as _NOT_TRACED
from parallgo.frontend.reading.outline import ITSELF, Attributes, Outline, outline_of
from parallgo.frontend.refusals import Text, Unusable

Signature: TypeAlias = Hashable

OPERAND = "operand"
DEEPEST_NESTING = 64
LONGEST_TUPLE = 256
MOST_CAPTURED = 2048

# Integers in one of these intervals share their code. The first is by far the most common.
SMALL = 2**30
SMALL_INTEGERS = Interval(0, SMALL - 1)
_LARGER = [
    Interval(-SMALL, -1),
    Interval(0, 2**31 - 1),
    Interval(0, 2**32),
    Interval(0, 2**63 - 1),
    Interval(-(2**63), -1),
    Interval(0, 2**64 - 1),
    Interval(2**64, 2**64),
]

_NUMBERS = {bool, float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")}
_OPAQUE = {type(None), type(len), np.ufunc, type(np.clip)}
# Their attributes are taken never to change, so they are not read again at each call.
_FIXED_MODULES = {math, cmath, np, operator, builtins}
_WHOLE: Attributes = {ITSELF: {}}
_BUFFERS = (bytes, bytearray, memoryview, array.array)
_OF_ARRAYS = {"shape", "ndim", "size", "dtype"}
_REFUSED: dict[type, str] = {
    str: refusals.STRING,
    list: refusals.LIST,
    dict: refusals.DICT,
    set: refusals.SET,
}

# Keyed by id(code). Holding the code keeps that id from being reused.
_outlines: dict[int, tuple[Outline, CodeType]] = {}
_MOST_OUTLINES = 4096


class LastingOperands(list[Any]):
    """Operands that outlive the call, so that even an array of no dimensions must stay one."""


def capture(value: Any, operands: list[Any]) -> Signature:
    """The signature of `value`. Appends its values to `operands`, in the signature's order."""
    if type(value) is FunctionType and value not in _NOT_TRACED:
        return _function(value, operands, {value: 0}, 0)
    return _describe(value, _WHOLE, operands, {}, 0)


def direct(builder: Callable[..., Any]) -> Signature:
    """The signature of an internal function that builds IR directly, with no bytecode tracing."""
    return ("object", partial(builder))


def _outline(code: CodeType) -> Outline:
    if not (known := _outlines.get(id(code))):
        if len(_outlines) >= _MOST_OUTLINES:
            _outlines.clear()
        known = _outlines[id(code)] = outline_of(code), code
    return known[0]


def _function(function: Any, operands: list[Any], seen: dict[Any, int], depth: int) -> Signature:
    """Lists the captures that are not plain numbers. With none, the signature is the outline."""
    # Small calls spend their time here, so the usual cases call nothing.
    known = _outlines.get(id(function.__code__))
    outline = known[0] if known else _outline(function.__code__)
    others: tuple[Signature, ...] = ()
    for name, cell, attributes in outline.reads:
        try:
            if cell is not None:
                value = function.__closure__[cell].cell_contents
            elif name in function.__globals__:
                value = function.__globals__[name]
            else:
                value = function.__builtins__[name]
        except (KeyError, ValueError):
            value = Unusable(f"the name {name} is not defined; define it before the call")
        if type(value) in _NUMBERS or (type(value) is int and 0 <= value < SMALL):
            operands.append(value)
        else:
            others += ((name, cell, _describe(value, attributes, operands, seen, depth + 1)),)
    if function.__defaults__ or function.__kwdefaults__:
        keywords = function.__kwdefaults__ or {}
        given = (*(function.__defaults__ or ()), *keywords.values())
        return ("function", outline, others, tuple(keywords), _each(given, operands, seen, depth))
    return ("function", outline, others, (), ()) if others else outline


def _each(items: Any, operands: list[Any], seen: dict[Any, int], depth: int) -> Signature:
    return tuple([_describe(item, _WHOLE, operands, seen, depth + 1) for item in items])


def _describe(
    value: Any, attributes: Attributes, operands: list[Any], seen: dict[Any, int], depth: int
) -> Signature:
    kind = type(value)
    if kind in _NUMBERS:
        operands.append(value)
        return OPERAND
    if kind in _OPAQUE or (kind is ModuleType and value in _FIXED_MODULES):
        return ("object", value)
    if depth > DEEPEST_NESTING or len(operands) > MOST_CAPTURED:
        raise OperatorError(
            f"the function captures more than {MOST_CAPTURED} values, or functions and objects "
            f"nested more than {DEEPEST_NESTING} deep; keep tables in NumPy arrays"
        )
    if kind is np.ndarray or kind is Array:
        return _array(value, value.shape, operands)
    if isinstance(value, int):
        operands.append(value)
        return _integer(value)
    if kind is Unusable or isinstance(value, np.dtype):
        return ("object", value)
    if isinstance(value, (float, complex, np.number, np.datetime64)):
        operands.append(value)
        return OPERAND
    if kind is not FunctionType and _is_array_or_time(value, attributes):
        if hasattr(kind, "iloc"):
            _require_positions(value)
        shaped = value if hasattr(value, "shape") else inputs.adopted(value)
        return _array(value, shaped.shape, operands)
    if "_replace" in attributes and isinstance(value, tuple):
        attributes = {
            name: more for name, more in attributes.items() if name != "_replace"
        } | _WHOLE
    names = [name for name in attributes if name != ITSELF]
    itself = None
    if ITSELF in attributes:
        itself = _whole(value, operands, seen, depth)
        names += [name for name in _fields(value) if name not in attributes]
        # A named tuple has its own fields, unless their attributes are read in turn.
        own = getattr(value, "_fields", ()) if isinstance(value, tuple) else ()
        names = [name for name in names if name not in own or attributes[name] != _WHOLE]
    if not names:
        return itself
    members = []
    for name in names:
        try:
            member = getattr(value, name)
        except AttributeError:
            member = Unusable(f"the captured {kind.__name__} has no attribute {name}")
        members.append(_describe(member, attributes.get(name, _WHOLE), operands, seen, depth + 1))
    return ("namespace", itself, tuple(names), tuple(members))


def _integer(value: int) -> Signature:
    """An integer's signature: its interval, which decides the overflow checks."""
    if 0 <= value < SMALL:
        return OPERAND
    return ("integer", next((each for each in _LARGER if value in each), ANY))


def _is_array_or_time(value: Any, attributes: Attributes) -> bool:
    """False if the function only reads attributes, such as `series.values` or `moment.year`."""
    is_indexed = ITSELF in attributes or attributes.keys() <= _OF_ARRAYS
    # A buffer's items are Python integers, which do not behave as NumPy's.
    return is_indexed and not isinstance(value, _BUFFERS) and inputs.is_array_or_time(value)


def _array(value: Any, shape: tuple[int, ...], operands: list[Any]) -> Signature:
    if not shape:
        # A number is quicker to pass than an array.
        is_read = type(value) is np.ndarray and type(operands) is not LastingOperands
        operands.append(value[()] if is_read else value)
        return OPERAND
    # With its lengths as host numbers, `1 / len(table)` needs no double on the device.
    operands += (value, *shape)
    return ("array", len(shape), max(shape) < SMALL)


def _require_positions(column: Any) -> None:
    """Refuses a column whose labels are not its positions, since pandas indexes by label."""
    if column.ndim > 1 or not np.array_equal(column.index, np.arange(len(column))):
        raise OperatorError(
            f"a captured {type(column).__name__} is indexed by its labels, which are not its "
            f"positions; capture its .to_numpy()"
        )


def _fields(value: Any) -> Any:
    """The attributes of a plain record, which another function may read if it is passed on."""
    if callable(value):
        return ()
    if type(value) is SimpleNamespace:
        return vars(value)
    if hasattr(type(value), "__dataclass_fields__"):
        return [field.name for field in dataclasses.fields(value)]
    return ()


def _whole(value: Any, operands: list[Any], seen: dict[Any, int], depth: int) -> Signature:
    kind = type(value)
    if kind is FunctionType:
        if value in _NOT_TRACED:
            return ("object", value)
        if value in seen:
            return ("again", seen[value])
        seen[value] = len(seen)
        return _function(value, operands, seen, depth)
    if kind is str and len(value) == 1:
        return ("object", Text(refusals.STRING, value))
    if isinstance(value, tuple | bytes):
        if len(value) > LONGEST_TUPLE:
            return _unusable(f"a tuple of over {LONGEST_TUPLE} is not supported; use a NumPy array")
        return ("tuple", trees.kind(value), _each(value, operands, seen, depth))
    if kind is partial:
        parts = (value.func, *value.args, *value.keywords.values())
        return ("partial", tuple(value.keywords), _each(parts, operands, seen, depth))
    if kind is range:
        return ("range", _each((value.start, value.stop, value.step), operands, seen, depth))
    if kind is operator.itemgetter:
        return ("itemgetter", tuple(i if type(i) is int else None for i in value.__reduce__()[1]))
    if kind is MethodType and refusals.draws_at_random(value):
        return _unusable(refusals.RANDOM)
    if kind is MethodType and type(value.__func__) is FunctionType:
        return _method(value.__func__, value.__self__, operands, seen, depth)
    runs = getattr(kind, "__call__", None)  # noqa: B004
    if type(runs) is FunctionType and not isinstance(value, type | np.vectorize):
        return _method(runs, value, operands, seen, depth)
    if isinstance(value, type) or (callable(value) and isinstance(value, Hashable)):
        return ("object", value)
    if hasattr(kind, "__dask_graph__"):
        return _unusable("a captured Dask array is not supported; pass it as an input")
    advice = "capture numbers, tuples and NumPy arrays"
    return _unusable(_REFUSED.get(kind, f"a captured {kind.__name__} is not supported; {advice}"))


def _method(
    function: Any, owner: Any, operands: list[Any], seen: dict[Any, int], depth: int
) -> Signature:
    if (key := MethodType(function, owner)) in seen:
        return ("again", seen[key])
    seen[key] = len(seen)
    unbound = _whole(function, operands, seen, depth + 1)
    reads = _outline(function.__code__).of_self
    return ("method", unbound, _describe(owner, reads, operands, seen, depth + 1))


def _unusable(problem: str) -> Signature:
    return ("object", Unusable(problem))
