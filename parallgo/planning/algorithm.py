"""An algorithm, declared: its planner, and all that the layers around a call must know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from parallgo.base.locks import cached_property


class Streaming(Enum):
    """Whether its launches may run in chunks, which lets a call exceed the device's memory."""

    NEVER = "every array goes to the device whole"
    ON_HOST = "if the call has no device arrays"
    ALWAYS = "each launch is a map, a reduce, a scan or an accumulate, with no `places`"


class Blockwise(NamedTuple):
    """A Dask rule: the call on each block gives a block of the result."""

    # Whether the results' lengths depend on the data.
    selects: bool = False


class AsReduction(NamedTuple):
    """A Dask rule: it is one reduce or scan, along the option `axis` or else over all elements."""

    # Takes the planner's arguments but `call`, and gives their `Reduction`.
    reduction: Callable[..., Any]
    # Whether that also takes each element's index as a last operand, and the option `is_short`.
    is_indexed: bool = False


class Tournament:
    """A Dask rule: the first `k` of each block, and then the first `k` of several of those."""


class Described:
    """A Dask rule: it reads nothing, and gives the `Description` of its input."""


@dataclass(frozen=True, eq=False)
class Algorithm:
    """The planner is `planner(call, operand, ..., *captured, option, ...)`, and asks for launches.

    Its operands are input expressions. Its options are hashable, and are part of the plan's key.
    """

    planner: Callable[..., None]
    streams: Streaming = Streaming.NEVER
    dask: Blockwise | AsReduction | Tournament | Described | None = None
    # The operands that it pairs element by element, so that their pandas labels must agree.
    paired: tuple[str, ...] = ()
    # The operands for which a tuple of numbers is one element, and not an array.
    elements: tuple[str, ...] = ("init",)
    # Whether it may compare one operand with another, so that their times' zones must agree.
    compares: bool = True

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """Their names, by position. `out` comes first, and is not passed to the planner."""
        code = self.planner.__code__
        return ("out", *code.co_varnames[1 : code.co_argcount])

    @cached_property
    def element_positions(self) -> set[int]:
        return {k for k, name in enumerate(self.operands) if name in ("out", *self.elements)}

    def named(self, options: tuple[Any, ...]) -> dict[str, Any]:
        """A call passes its options as a plain tuple, which is the quickest to make and hash."""
        code = self.planner.__code__
        names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        assert len(names) == len(options), f"{code.co_name} takes the options {names}"
        return dict(zip(names, options, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{self.planner.__module__}:{self.planner.__name__}",)


def algorithm(
    streams: Streaming = Streaming.NEVER, **declared: Any
) -> Callable[[Callable[..., None]], Algorithm]:
    """Decorates a planner, and gives its `Algorithm`."""
    return partial(Algorithm, streams=streams, **declared)
