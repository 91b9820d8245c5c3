"""The steps of a recorded program on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeGuard


class Start(NamedTuple):
    """A kernel. `bind` takes the launch's arguments, and gives the backend's own form of it."""

    bind: Callable[..., Any]
    arguments: tuple[Any, ...]
    # The address of an int64, if the kernel need not run where that is 0.
    guard: int = 0


class Clear(NamedTuple):
    address: int
    nbytes: int


class Move(NamedTuple):
    target: int
    source: int
    nbytes: int


Step: TypeAlias = Start | Clear | Move


class LookBack(NamedTuple):
    """Stands for a launch's epoch, until the program has scratch of this size for it."""

    nbytes: int


def look_back_bytes(steps: Sequence[Step]) -> int:
    return max((step.arguments[0].nbytes for step in filter(_looks_back, steps)), default=0)


def with_epochs(steps: Sequence[Step], scratch: Clear) -> Iterator[Step]:
    """Every replay has the same epochs, so it first clears the totals that the last one left."""
    epochs = count(1)
    if scratch.nbytes:
        yield scratch
    for step in steps:
        if _looks_back(step):
            yield step._replace(arguments=(next(epochs), scratch.address, *step.arguments[2:]))
        else:
            yield step


def _looks_back(step: Step) -> TypeGuard[Start]:
    return type(step) is Start and type(step.arguments[0]) is LookBack
