"""Replays a recorded program's native calls in one loop, which holds no GIL."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from parallgo.base.shielding import on_first_call, repeat_whole
from parallgo.base.system import bytes_address
from parallgo.device.protocol import Replay
from parallgo.memory.host_memory import address_of
from parallgo_cpu import entry, thread_pool
from parallgo_cpu.atomics import call, exchange, read
from parallgo_cpu.entry import NativeCall

# A row of the table. STOP is the address of a word that is set if a signal has stopped the call.
# A row with no FUNCTION skips the next SECOND rows, if the word at FIRST is 0.
FUNCTION, FIRST, SECOND, THIRD, STOP, ROW = range(0, 48, 8)
_function_of_record = struct.Struct("8xQ").unpack_from


def run_table(first: int, end: int, times: int, poll: int, stop: int) -> None:
    """Polls for signals between the runs. `stop` is the word that the poll sets."""
    for run in range(times):
        if run:
            call(poll, (stop,))
            if exchange(stop, 0):
                return
        row = first
        while row < end:
            function = read(row + FUNCTION)
            if function:
                call(function, (read(row + FIRST), read(row + SECOND), read(row + THIRD)))
            elif not read(read(row + FIRST)):
                row += ROW * (1 + read(row + SECOND))
                continue
            if read(read(row + STOP)):
                exchange(read(row + STOP), 0)
                return
            row += ROW


_run_table = on_first_call(partial(thread_pool.entered, run_table))


def replayer(steps: Sequence[Any]) -> Replay:
    """A step is a serial launch's record, a `NativeCall`, or a function for the host to call."""
    if not any(map(callable, steps)):
        return _native(list(steps))
    stretches: list[Callable[[], object]] = []
    for is_on_host, group in groupby(steps, callable):
        own = list(group)
        stretches += own if is_on_host else [partial(_native(own), 1)]
    return partial(repeat_whole, lambda: [stretch() for stretch in stretches])


def skipping(address: int, steps: list[Any]) -> list[Any]:
    return steps if any(map(callable, steps)) else [NativeCall(0, (address, len(steps), 0)), *steps]


def _native(steps: list[bytes | NativeCall]) -> Replay:
    run, trampoline, shared = _run_table(), entry.trampoline(), _CallRows(steps)
    alone = [getattr(step, "alone", None) or step for step in steps]
    pool = None if alone == steps else thread_pool.shared()
    serial = _CallRows(alone) if pool else shared

    def replay(times: int) -> None:
        rows = serial if not pool or thread_pool.works_alone() else shared
        if pool and rows is shared and not pool.workers:
            pool.start()
        if run(rows.first, rows.end, times, trampoline.poll, rows.end):
            trampoline.raise_error()

    return replay


class _CallRows:
    """The table, from `first` to `end`, and then a word of 0.

    It points to the steps' own bytes, as a call through ctypes would, and so keeps the steps.
    """

    def __init__(self, steps: list[bytes | NativeCall]) -> None:
        self._steps, self._memory = steps, np.zeros(ROW * len(steps) + 8, np.uint8)
        self.first = address_of(self._memory)
        self.end = self.first + ROW * len(steps)
        words = [word for step in steps for word in self._row(step)]
        struct.pack_into(f"{len(words)}Q", self._memory.data, 0, *words)

    def _row(self, step: bytes | NativeCall) -> tuple[int, ...]:
        """Its FUNCTION, three arguments and STOP."""
        if isinstance(step, bytes):
            (function,), record = _function_of_record(step), bytes_address(step)
            return function, record, 0, 0, record
        arguments = [bytes_address(a) if isinstance(a, bytes) else a for a in step.arguments]
        return step.function, *arguments, self.end if step.stops is None else arguments[step.stops]
