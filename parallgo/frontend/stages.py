"""Functions of each other's results, as one function. Tracing it joins their checks in order."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from parallgo.base import trees
from parallgo.frontend.capture import Signature


class Stage(NamedTuple):
    # A signature; or a class of tuple, to make one.
    function: Signature
    # Each is the number of an earlier stage; or `~k`, for the input k.
    arguments: tuple[int, ...]


class Application(Protocol):
    """`function` of `inputs`, which are trees of other applications, and of anything else."""

    @property
    def function(self) -> Signature: ...
    @property
    def inputs(self) -> tuple[Any, ...]: ...
    @property
    def captured(self) -> tuple[Any, ...]: ...


def composed(
    applications: Sequence[Application],
) -> tuple[Signature, tuple[Any, ...], tuple[Any, ...]]:
    """The signature of the last one, with its flat inputs and its captured values.

    Each application comes after those that it reads. An array that occurs twice is one input.
    """
    stages, inputs, captured = list[Stage](), list[Any](), list[Any]()
    numbers: dict[int, int] = {}

    def added(function: Signature, arguments: tuple[Any, ...]) -> int:
        stages.append(Stage(function, tuple(map(number, arguments))))
        return len(stages) - 1

    def number(argument: Any) -> int:
        if isinstance(argument, tuple):
            return added(trees.kind(argument), argument)
        if id(argument) in numbers:
            return numbers[id(argument)]
        inputs.append(argument)
        # Numbers are often one object only by chance, which must not change the signature.
        if hasattr(argument, "__len__"):
            numbers[id(argument)] = -len(inputs)
        return -len(inputs)

    for each in applications:
        numbers[id(each)] = added(each.function, each.inputs)
        captured += each.captured
    return ("stages", tuple(stages)), tuple(inputs), tuple(captured)
