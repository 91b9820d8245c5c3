"""A recorded program, and its runs."""

import operator
from functools import partial
from threading import RLock
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from parallgo.base import float_mode, system
from parallgo.base import recording as blocks
from parallgo.base.recording import PENDING
from parallgo.base.shielding import repeat_whole
from parallgo.device import inputs, ownership, registry, tensors
from parallgo.device.protocol import Replay, Runtime
from parallgo.dispatch.rebinding import Holder
from parallgo.planning.recorded_calls import Recording

# A program's runs take turns. A forked child has none of the threads that held these.
_LOCKS: WeakKeyDictionary["RecordedProgram", RLock] = WeakKeyDictionary()
system.after_fork(_LOCKS.clear)


class Foreign(NamedTuple):
    """How the block used another library's array."""

    holder: Holder
    address: int
    is_written: bool


class RecordedProgram:
    """What `record` gives. It keeps its calls' arrays and scratch, until it dies.

    Examples:
        >>> x = pg.zeros(2, int)
        >>> with pg.record() as program:
        ...     x += 1
        >>> program.run(times=3)
        >>> x.tolist()
        [3, 3]
    """

    _replay: Replay

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._has_run = False

    def run(self, times: int = 1) -> None:
        """Makes the block's calls, in order, this many times.

        It is asynchronous, unless a call can fail on its data. Then it waits, and raises for it.

        Examples:
            >>> with pg.record() as program:
            ...     total = pg.reduce(pg.arange(5))
            >>> program.run()
            >>> int(total)
            10
        """
        if type(times) is not int:
            if not hasattr(times, "__index__"):
                raise TypeError(f"times must be an integer, not {type(times).__name__}")
            times = operator.index(times)
        if not 0 <= times < 2**63:
            raise ValueError(f"times must not be negative, or pass 2**63 - 1; it is {times}")
        if PENDING and blocks.current():
            raise RuntimeError("a program cannot run in a record block; run it after the block")
        if not (recording := self._recording):
            raise RuntimeError("this program's record block has not ended, or ended in an error")
        if float_mode.is_unusual():
            with float_mode.default():
                return self.run(times)
        if times and recording.runtime:
            with _LOCKS.setdefault(self, RLock()):
                self._run(recording, recording.runtime, times)
        elif times:
            recording.arena.mark_filled()
        return None

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a recorded program is bound to its arrays' memory, and cannot be copied or pickled; "
            "record the calls again"
        )

    def _finish(
        self, recording: Recording, held: list[Holder], foreign: list[Foreign], has_rebound: bool
    ) -> None:
        if recording.runtime:
            self._replay = recording.runtime.replayer(recording.steps)
        self._held, self._foreign = held, foreign
        self._has_rebound, self._recording = has_rebound, recording

    def _run(self, recording: Recording, runtime: Runtime, times: int) -> None:
        registry.refuse_if_forked(runtime.device.backend)
        if self._has_rebound and (self._has_run or times > 1):
            raise RuntimeError(
                "the record block reads an array or total that nothing else holds now, as after "
                "x = x + d, so a second run would repeat the first step; write x[...] = x + d, or "
                "x += d. A total from before the block is a fixed number: make it an array, with "
                "full((), total). If it is a constant, keep a name for it until the block ends"
            )
        if not self._has_run:
            for holder in self._held:
                blocks.require_filled(holder.owner)
        for holder, address, _ in self._foreign:
            _follow(holder.owner, address)
        recording.flags.clear(runtime)
        try:
            if recording.checks:
                repeat_whole(partial(_run_with_checks, recording, runtime), 1)
                times -= 1
            if not self._has_run:
                recording.arena.mark_filled()
                self._has_run = True
            if times:
                self._replay(times)
        finally:
            for holder, _, is_written in self._foreign:
                _hand_back(runtime, holder.owner, is_written)
        recording.flags.raise_first(runtime)


def _run_with_checks(recording: Recording, runtime: Runtime) -> None:
    """Makes the first run in stretches, with each check between two."""
    done = 0
    for steps, check in (*recording.checks, (len(recording.steps), lambda: None)):
        if steps > done:
            runtime.replayer(recording.steps[done:steps])(1)
        try:
            check()
        except Exception:
            # An earlier call's failure comes first, and may be the cause.
            recording.flags.raise_first(runtime)
            raise
        done = steps
    recording.checks.clear()
    recording.arena.mark_filled()


def _follow(array: Any, address: int) -> None:
    """Orders the run after the other library's work on its array."""
    if inputs.adopted(array)._address != address:
        raise RuntimeError(
            f"a {type(array).__name__} that the program uses has been given other memory since "
            f"the block; write into it in place, or record the calls again"
        )


def _hand_back(runtime: Runtime, array: Any, is_written: bool) -> None:
    if ownership.native_backend(array):
        if runtime.is_guest:
            runtime.hand_back(array, is_written)
    elif owner := ownership.owner_of(array):
        if is_written and tensors.is_tensor(array):
            tensors.mark_written(array)
        owner.hand_back(array)
