"""Replays a recorded program's native calls in one loop, which holds no GIL."""

import struct
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Replay
from parallgo.memory.host_memory import address_of
from parallgo_cpu import entry, thread_pool
from parallgo_cpu.atomics import call, exchange, read
from parallgo_cpu.entry import NativeCall

# A row of the table. STOP is the address of a word that is set if a signal has stopped the call.
FUNCTION, FIRST, SECOND, THIRD, STOP, ROW = range(0, 48, 8)
_ROW = struct.Struct(f"{ROW // 8}Q")


def run_table(first: int, end: int, times: int, poll: int, stop: int) -> None:
    """Polls for signals between the runs. `stop` is the word that the poll sets."""
    for run in range(times):
        if run:
            call(poll, (stop,))
            if exchange(stop, 0):
                return
        for row in range(first, end, ROW):
            call(read(row + FUNCTION), (read(row + FIRST), read(row + SECOND), read(row + THIRD)))
            if read(read(row + STOP)):
                exchange(read(row + STOP), 0)
                return


_run_table = on_first_call(partial(thread_pool.entered, run_table))


def replayer(steps: Sequence[Any]) -> Replay:
    """A step is a `NativeCall`, or a function that the host calls between two tables."""
    stretches: list[Replay] = []
    for is_native, group in groupby(steps, lambda step: type(step) is NativeCall):
        own = list(group)
        stretches += [_native(own)] if is_native else [partial(_repeat, own)]
    return (
        stretches[0]
        if len(stretches) == 1
        else partial(_repeat, [partial(s, 1) for s in stretches])
    )


def _repeat(functions: list[Any], times: int) -> None:
    for _ in range(times if functions else 0):
        for function in functions:
            function()


def _native(calls: list[NativeCall]) -> Replay:
    run, trampoline, shared = _run_table(), entry.trampoline(), _CallRows(calls)
    has_threads = any(each.alone for each in calls)
    pool = thread_pool.shared() if has_threads else None
    serial = _CallRows([each.alone or each for each in calls]) if has_threads else shared

    def replay(times: int) -> None:
        table = serial if not pool or thread_pool.works_alone() else shared
        if pool and table is shared and not pool.workers:
            pool.start()
        if run(table.first, table.end, times, trampoline.poll, table.end):
            trampoline.raise_error()

    return replay


class _CallRows:
    """The rows, from `first` to `end`; then a word of 0, and the bytes that the rows point to."""

    def __init__(self, calls: list[NativeCall]) -> None:
        given = [each for call in calls for each in call.arguments if type(each) is bytes]
        self._memory = np.zeros(ROW * len(calls) + 8 + sum(map(len, given)) + 8 * len(given), "u1")
        memory, self.first = self._memory.data, address_of(self._memory)
        self.end, free = self.first + ROW * len(calls), ROW * len(calls) + 8
        for number, (function, arguments, stopping, _) in enumerate(calls):
            words: list[Any] = [*arguments, 0, 0][:3]
            for k, argument in enumerate(arguments):
                if type(argument) is bytes:
                    memory[free : free + len(argument)] = argument
                    words[k], free = self.first + free, free + (len(argument) + 7 & -8)
            stop = self.end if stopping is None else words[stopping]
            _ROW.pack_into(memory, ROW * number, function, *words, stop)
