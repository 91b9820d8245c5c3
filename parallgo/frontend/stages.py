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
    composition = _Composition()
    for each in applications:
        composition.numbers[id(each)] = composition.add(each.function, each.inputs)
    captured = tuple(value for each in applications for value in each.captured)
    return ("stages", tuple(composition.stages)), tuple(composition.inputs), captured


class _Composition:
    def __init__(self) -> None:
        self.stages, self.inputs = list[Stage](), list[Any]()
        # By id: the number of each application and each array.
        self.numbers: dict[int, int] = {}

    def add(self, function: Signature, arguments: tuple[Any, ...]) -> int:
        self.stages.append(Stage(function, tuple(map(self._number, arguments))))
        return len(self.stages) - 1

    def _number(self, argument: Any) -> int:
        if isinstance(argument, tuple):
            return self.add(trees.kind(argument), argument)
        if id(argument) in self.numbers:
            return self.numbers[id(argument)]
        self.inputs.append(argument)
        # Two numbers are often one object by chance, which must not change the signature.
        if hasattr(argument, "__len__"):
            self.numbers[id(argument)] = -len(self.inputs)
        return -len(self.inputs)
