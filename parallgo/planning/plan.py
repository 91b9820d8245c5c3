"""A plan: the buffers, launches and waits of a call, as data. `codegen` makes it a function.

Steps name things by position. A call's operands come first, and its temporaries after them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from parallgo.base.dtypes import DType
from parallgo.device.layout import View
from parallgo.device.protocol import Runtime
from parallgo.lowering.linking import Linked, Task


@dataclass(frozen=True)
class Value:
    """Stands for the Python object at a position, while the call runs."""

    position: int


@dataclass(frozen=True)
class Address:
    position: int


class Apply:
    """Stands for `function(*arguments)` at each call. Any of those may be a stand-in itself."""

    def __init__(self, function: Callable[..., Any] | Once, *arguments: object) -> None:
        self.function, self.arguments = function, arguments


class Once(Apply):
    """The same, but evaluated only once for each set of sizes."""


class Allocate(NamedTuple):
    """A buffer from the device's pool."""

    position: int
    nbytes: int


class AllocateOnHost(NamedTuple):
    """A new NumPy array."""

    view: View


class AllocateReadback(NamedTuple):
    """A buffer for one number, which a kernel writes and the host then reads."""

    position: int
    is_cleared: bool = False


class Upload(NamedTuple):
    """Replaces a host array with a dense copy on the device."""

    position: int
    nbytes: int


class Duplicate(NamedTuple):
    """Replaces an input's address with that of a copy, made from `home`'s memory in `target`'s."""

    view: View
    home: Runtime
    target: Runtime


class Overlap(NamedTuple):
    """Takes a step only if `out` lies between `low` and `high` bytes past an input."""

    read: View
    write: View
    low: int
    high: int
    # The one distance at which each element is read just before its own place is written.
    in_place_gap: int | None
    copy_input: Duplicate


class LaunchKernel(NamedTuple):
    task: Task
    linked: Linked
    # For a task that runs in chunks: its `Stream`. `linked` is then a sample of their kernels.
    stream: Once | None = None
    # If only a first part of the task runs, whose length depends on the data: its extent.
    extent: Apply | None = None


class WaitFor(NamedTuple):
    """Waits for the device, and replaces a readback buffer with its number."""

    position: int
    dtype: DType


class Assign(NamedTuple):
    """`target = source`, evaluated on the host. It may raise."""

    target: Value | Address
    source: object


class Branch(NamedTuple):
    """An `if`; or if it `repeats`, a `while`."""

    condition: object
    steps: list[Step]
    repeats: bool = False


Step: TypeAlias = (
    Allocate
    | AllocateOnHost
    | AllocateReadback
    | Upload
    | Duplicate
    | Overlap
    | LaunchKernel
    | WaitFor
    | Assign
    | Branch
)


class Plan(NamedTuple):
    runtime: Runtime
    # The first value of each temporary.
    temporaries: Sequence[object]
    steps: Sequence[Step]
    # What the call returns: a stand-in, or any tuple that holds some.
    result: object
    can_stream: bool
    is_recorded: bool = False

    def launches(self) -> list[LaunchKernel]:
        return [step for step in all_steps(self.steps) if isinstance(step, LaunchKernel)]


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step, those within branches too."""
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from all_steps(step.steps)
