"""What the calls of a `record` block leave: a backend's steps, and the checks around them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.recording import current, paused
from parallgo.device.array import Array, new_array
from parallgo.device.protocol import Launch, Runtime
from parallgo.memory.arena import Arena
from parallgo.planning.operands import Composite
from parallgo.transfer import staging

# Failure flags are taken from the pool this many at a time.
FLAGS_PER_BLOCK = 64


class Check(NamedTuple):
    """Work on the host, which the first run does after this many steps. It may raise."""

    steps: int
    run: Callable[[], object]


class Flags:
    """A word on the device for each call that can fail. It stays 0 until a launch writes a code."""

    def __init__(self) -> None:
        self._raisers: list[Callable[[int], None]] = []
        self._blocks: list[Array] = []
        self._are_zero = True

    def add(self, runtime: Runtime, raise_for: Callable[[int], None]) -> int:
        """The address of a new flag."""
        if not (number := len(self._raisers) % FLAGS_PER_BLOCK):
            self._blocks.append(uploaded(runtime, np.zeros(FLAGS_PER_BLOCK, np.int64)))
        self._raisers.append(raise_for)
        return self._blocks[-1]._address + 8 * number

    def clear(self, runtime: Runtime) -> None:
        """Before a run. The last one may have failed, or been interrupted before they were read."""
        if not self._are_zero:
            for block in self._blocks:
                runtime.upload(block._address, np.zeros(FLAGS_PER_BLOCK, np.int64))
        self._are_zero = False

    def raise_first(self, runtime: Runtime) -> None:
        """If there are any flags, waits, and raises for the earliest call that has failed."""
        if not self._blocks:
            return
        codes = np.empty((len(self._blocks), FLAGS_PER_BLOCK), np.int64)
        for row, block in zip(codes, self._blocks, strict=True):
            runtime.download(row, block._address)
        if np.count_nonzero(codes):
            first = np.flatnonzero(codes)[0]
            self._raisers[first](codes.flat[first])
        self._are_zero = True


class Recording:
    def __init__(self) -> None:
        # That of the first call.
        self.runtime: Runtime | None = None
        self.arena, self.flags = Arena(), Flags()
        self.steps: list[Any] = []
        self.checks: list[Check] = []
        # By id, the tables and the machine code that the steps know only by their addresses.
        self.kept: dict[int, object] = {}

    def keep(self, thing: object) -> None:
        self.kept[id(thing)] = thing


def uploaded(runtime: Runtime, table: NDArray[Any]) -> Array:
    """A copy on the device that is made now, and not by each run. The recording keeps it."""
    with paused():
        array = new_array(runtime, table.shape, dtypes.checked(table.dtype))
        staging.upload_in_c_order(runtime, array._address, table)
    current().keep(array)
    return array


# A recorded plan calls these.


def kept(launch: Launch) -> Launch:
    """A launch keeps its machine code, which the plan cache may drop before the program dies."""
    current().keep(launch)
    return launch


def copied(number: Any) -> Any:
    """An equal NumPy scalar. This takes a quarter of the time of `copy`."""
    return number[...][()]


def table_address(runtime: Runtime, table: NDArray[Any]) -> int:
    return uploaded(runtime, table)._address


def flag_address(runtime: Runtime, raise_for: Callable[[int], None]) -> int:
    return int(current().flags.add(runtime, raise_for))


def steps_so_far() -> int:
    return len(current().steps)


def allow_skipping(runtime: Runtime, first: int, address: int) -> None:
    steps = current().steps
    steps[first:] = runtime.skipping(address, steps[first:])


def check_at_first_run(check: Callable[..., object], *values: Any) -> None:
    recording = current()
    recording.checks.append(Check(len(recording.steps), partial(check, *map(_unowned, values))))


def _unowned(value: Any) -> Any:
    """The program keeps the memory. Holding an operand would stop its reuse, and hide rebinding."""
    if type(value) is Array:
        return Array(value._layout, value._address, None)
    if isinstance(value, np.generic):
        return copied(value)
    return None if type(value) is Composite else value
