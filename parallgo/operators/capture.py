"""Splits a function, at each call, into what decides its code and the numbers that it captures.

The first part, its signature, keys the cached plan. The numbers become operands of the call, so a
new value compiles nothing.
"""

import dis
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.errors import OperatorError

Signature: TypeAlias = Hashable
# The attributes that a function reads from one object, and theirs in turn.
Attributes: TypeAlias = dict[str, "Attributes"]

OPERAND = "operand"
DEEPEST_CALLS = 40


class Unusable(NamedTuple):
    """Something captured that is an error only if the function goes on to use it."""

    problem: str


def capture(value: Any, operands: list[Any]) -> Signature:
    """The signature of `value`. Appends its numbers to `operands`, in the signature's order."""
    return _describe(value, {}, operands, ())


def direct(builder: Callable[..., Any]) -> Signature:
    """The signature of one of the library's own functions, which is run on traced numbers as is."""
    return ("object", partial(builder))


def _describe(
    value: Any, attributes: Attributes, operands: list[Any], callers: tuple[Any, ...]
) -> Signature:
    kind = type(value)
    if kind is FunctionType:
        return _describe_function(value, operands, callers)
    if isinstance(value, (int, float, np.number, np.bool_, np.datetime64)):
        operands.append(value)
        return OPERAND
    if kind is Unusable:
        return ("object", value)
    if attributes:
        members = []
        for name, nested in attributes.items():
            member = getattr(value, name, Unusable(f"{_label(value)} has no attribute {name}"))
            members.append((name, _describe(member, nested, operands, callers)))
        return ("namespace", tuple(members))
    if isinstance(value, tuple):
        return ("tuple", tuple(_describe(item, {}, operands, callers) for item in value))
    if kind is partial:
        parts = (value.func, value.args, tuple(value.keywords.values()))
        return ("partial", tuple(value.keywords), _describe(parts, {}, operands, callers))
    if kind is np.ndarray and value.ndim == 0:
        return _describe(value[()], {}, operands, callers)
    if value is None or kind is ModuleType or (callable(value) and isinstance(value, Hashable)):
        return ("object", value)
    return ("object", Unusable(f"a captured {kind.__name__} is not supported; capture numbers"))


def _describe_function(
    function: FunctionType, operands: list[Any], callers: tuple[Any, ...]
) -> Signature:
    if function in callers:
        problem = f"recursion (of {function.__name__}) is not supported"
        return ("object", Unusable(problem))
    if len(callers) > DEEPEST_CALLS:
        raise OperatorError(f"functions call each other more than {DEEPEST_CALLS} deep")
    callers += (function,)
    code = function.__code__
    captured = []
    for name, cell, attributes in outer_names(code):
        try:
            if cell is not None:
                value = function.__closure__[cell].cell_contents  # type: ignore[index]
            elif name in function.__globals__:
                value = function.__globals__[name]
            else:
                value = function.__builtins__[name]
        except (KeyError, ValueError):
            value = Unusable(f"the name {name} is not defined")
        captured.append(_describe(value, attributes, operands, callers))
    defaults: Signature = None
    if function.__defaults__ or function.__kwdefaults__:
        keywords = function.__kwdefaults__ or {}
        given = (function.__defaults__ or (), tuple(keywords.values()))
        defaults = (tuple(keywords), _describe(given, {}, operands, callers))
    return ("function", code, tuple(captured), defaults)


@lru_cache(maxsize=1024)
def outer_names(code: CodeType) -> list[tuple[str, int | None, Attributes]]:
    """Each global or closure variable that `code` reads, with its cell's number if it has one."""
    found: dict[tuple[str, int | None], Attributes] = {}
    reading: Attributes | None = None
    for instruction in dis.get_instructions(code):
        op, name = instruction.opname, instruction.argval
        if op == "LOAD_GLOBAL":
            reading = found.setdefault((name, None), {})
        elif op == "LOAD_DEREF" and name in code.co_freevars:
            reading = found.setdefault((name, code.co_freevars.index(name)), {})
        elif op in ("LOAD_ATTR", "LOAD_METHOD") and reading is not None:
            reading = reading.setdefault(name, {})
        elif op != "EXTENDED_ARG":
            reading = None
    return [(name, cell, attributes) for (name, cell), attributes in found.items()]


def _label(value: Any) -> str:
    return str(getattr(value, "__name__", f"the {type(value).__name__}"))
