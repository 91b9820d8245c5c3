"""Rebuilds a function from its signature, with traced values for its captures."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.frontend.capture import OPERAND, SMALL_INTEGERS
from parallgo.frontend.host import Host
from parallgo.frontend.intervals import Interval
from parallgo.frontend.library import iterables, sequences
from parallgo.frontend.library.attributes import Namespace, literal
from parallgo.frontend.reading.outline import Outline


class _Callable:
    noun = "a function"
    advice = "call it"


@dataclass(eq=False)
class Function(_Callable):
    outline: Outline
    # The value of a global or a closure variable, by the key that it has in the outline.
    outer: Callable[[tuple[str, bool]], Any]
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)

    def bound(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """The value of each parameter."""
        code = self.outline.code
        # A dummy function, which only binds the arguments as Python does.
        stand_in = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
        stand_in.__defaults__, stand_in.__kwdefaults__ = self.defaults, self.keyword_defaults
        signature = inspect.signature(stand_in)
        try:
            bound = signature.bind(*args, **keywords)
        except TypeError as error:
            count = len(args) + len(keywords)
            noun = "argument" if count == 1 else "arguments"
            advice = "give it one parameter for each"
            if any(isinstance(arg, tuple) for arg in args):
                advice += ", and index the one that is a tuple"
            raise OperatorError(
                f"{code.co_name}({', '.join(signature.parameters)}) cannot be called with {count} "
                f"{noun}: {error}; {advice}"
            ) from None
        bound.apply_defaults()
        # A generator expression's parameter is ".0", which `inspect` renames.
        return {
            name if name in code.co_varnames else ".0": value
            for name, value in bound.arguments.items()
        }


@dataclass(eq=False)
class Partial(_Callable):
    """`functools.partial`, or a bound method."""

    function: Any = None
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ItemGetter(_Callable):
    indices: tuple[Any, ...]


@dataclass(frozen=True)
class Stages:
    """`frontend.stages`, with each function rebuilt."""

    stages: list[tuple[Any, tuple[int, ...]]]


def plain(value: Any, deep: bool = True) -> Any:
    """Unwraps a `Namespace` to the value itself, and if `deep`, the items of a tuple too."""
    if isinstance(value, Namespace) and value.itself is not None:
        value = value.itself
    return trees.like(value, map(plain, value)) if deep and isinstance(value, tuple) else value


def rebuild(signature: Any, operands: Iterator[Any], seen: list[Any]) -> Any:
    """The inverse of `capture`. Each captured value takes the next of `operands`."""

    def each(signatures: Sequence[Any]) -> tuple[Any, ...]:
        return tuple([rebuild(item, operands, seen) for item in signatures])

    def split(names: Sequence[str], items: tuple[Any, ...]) -> tuple[Any, dict[str, Any]]:
        cut = len(items) - len(names)
        return items[:cut], dict(zip(names, items[cut:], strict=True))

    def number(interval: Interval) -> Any:
        operand = next(operands)
        if isinstance(operand, Host) and operand.kind in (bool, int):
            known = interval if operand.kind is int else Interval(0, 1)
            return Host(operand.kind, operand.function, interval=known)
        return operand

    if signature is None or signature == OPERAND:
        return signature and number(SMALL_INTEGERS)
    match signature:
        case ("integer", interval):
            return number(interval)
        case Outline():
            return rebuild(("function", signature, (), (), ()), operands, seen)
        case ("function", outline, others, names, defaults):
            outer: dict[tuple[str, bool], Any] = {}
            seen.append(function := Function(outline, outer.__getitem__))
            described = {(name, cell is not None): other for name, cell, other in others}
            captured = each([described.get(key, OPERAND) for key in outline.outer])
            outer.update(zip(outline.outer, captured, strict=True))
            function.defaults, function.keyword_defaults = split(names, each(defaults))
            return function
        case ("method", unbound, owner):
            seen.append(method := Partial())
            method.function, method.args = rebuild(unbound, operands, seen), each([owner])
            return method
        case ("again", place):
            return seen[place]
        case ("partial", names, parts):
            (function, *args), keywords = split(names, each(parts))
            return Partial(function, tuple(args), keywords)
        case ("namespace", itself, names, members):
            itself, *found = each((itself, *members))
            return Namespace(dict(zip(names, found, strict=True)), itself)
        case ("array", ndim, is_small):
            table, lengths = next(operands), SMALL_INTEGERS if is_small else Interval(0, 2**62)
            return sequences.CapturedArray(table, tuple(number(lengths) for _ in range(ndim)))
        case ("tuple", kind, items):
            return tuple.__new__(kind, each(items))
        case ("stages", stages):
            return Stages(
                [(_of_stage(stage.function, operands), stage.arguments) for stage in stages]
            )
        case ("range", bounds):
            return iterables.counting(*each(bounds))
        case ("itemgetter", indices):
            return ItemGetter(literal(indices))
    return signature[1]


def _of_stage(function: Any, operands: Iterator[Any]) -> Any:
    return function if isinstance(function, type) else rebuild(function, operands, [])
