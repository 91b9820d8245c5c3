"""The three modes in which a workload is timed: resident, end to end, and as a sequence."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from parallgo_bench.drivers import CpuDriver, Driver
from parallgo_bench.grid import END_TO_END, RESIDENT, SEQUENCE
from parallgo_bench.libraries import Library
from parallgo_bench.timing import Call, waiting
from parallgo_bench.workloads import PAIRS, Arrays, SaxpyWorkload, Workload


class Trial(NamedTuple):
    call: Call
    # Makes the call once, on poisoned memory, and gives its result on the host.
    outcome: Call


class Traffic(NamedTuple):
    """How many arrays pass through the device's memory, to the device, and back."""

    resident: int
    uploaded: int = 0
    downloaded: int = 0


def traffic(mode: str, workload: type[Workload]) -> Traffic:
    passes = workload.reads + workload.writes
    if mode == SEQUENCE:
        return Traffic(PAIRS * (passes + SaxpyWorkload.reads + SaxpyWorkload.writes), 2, 1)
    return Traffic(passes) if mode == RESIDENT else Traffic(passes, workload.reads, workload.writes)


class Modes:
    def __init__(self, driver: Driver, workload: Workload) -> None:
        self.workload = workload
        size, dtype = workload.size, workload.dtype
        shared = cache(lambda: [driver.empty(size, dtype) for _ in Arrays._fields])
        self._buffers: Callable[[Library], Arrays] = cache(lambda it: Arrays(*it.buffers(shared)))

    def trial(self, mode: str, library: Library) -> Trial:
        makers = {RESIDENT: self._resident, END_TO_END: self._end_to_end, SEQUENCE: self._sequence}
        return makers[mode](library)

    def is_right(self, mode: str, trial: Trial) -> bool:
        answer = self.workload.sequence_answer if mode == SEQUENCE else self.workload.answer
        outcome: Any = trial.outcome()
        return bool(np.array_equal(outcome, answer))

    def _resident(self, library: Library) -> Trial:
        workload, buffers = self.workload, self._buffers(library)
        x, y = (upload() for upload in self._uploaders(library, workload.reads))
        call = workload.call(library, Arrays(x, y, library.view(buffers.out), None))
        if workload.gives_number:
            return Trial(call, call)
        call = waiting(call, library.wait)

        def outcome() -> Any:
            library.poison(buffers.out)
            call()
            return library.download(workload.host.out, buffers.out)

        return Trial(call, outcome)

    def _end_to_end(self, library: Library) -> Trial:
        workload, host = self.workload, self.workload.host
        if direct := library.on_host():
            call = workload.call(direct, Arrays(*map(direct.view, host)))
            return Trial(call, call) if workload.gives_number else _into([host.out], call)
        buffers = self._buffers(library)
        upload_x, upload_y = self._uploaders(library, workload.reads)
        arrays = Arrays(upload_x(), upload_y(), library.view(buffers.out), None)
        work = workload.call(library, arrays)

        def round_trip() -> Any:
            upload_x(), upload_y()
            result = work()
            return result if workload.gives_number else library.download(host.out, buffers.out)

        return _after_poison(library, [buffers.out], round_trip)

    def _sequence(self, library: Library) -> Trial:
        workload, host = self.workload, self.workload.host
        if isinstance(library.driver, CpuDriver) and (direct := library.on_host()):
            views = Arrays(*map(direct.view, host))
            return _into([host.out, host.spare], partial(workload.sequence, direct, views))
        buffers, (upload_x, upload_y) = self._buffers(library), self._uploaders(library, 2)
        out, spare = library.view(buffers.out), library.view(buffers.spare)

        def round_trip() -> Any:
            workload.sequence(library, Arrays(upload_x(), upload_y(), out, spare))
            return library.download(host.spare, buffers.spare)

        return _after_poison(library, [buffers.out, buffers.spare], round_trip)

    def _uploaders(self, library: Library, count: int) -> tuple[Call, Call]:
        """The uploads of x and y. That of y does nothing if `count` is 1."""
        buffers, host = self._buffers(library), self.workload.host
        for_y = library.uploader(buffers.y, host.y) if count > 1 else lambda: None
        return library.uploader(buffers.x, host.x), for_y


def _into(written: list[Any], call: Call) -> Trial:
    """A trial that writes host arrays, the last of which is its result."""

    def outcome() -> Any:
        for array in written:
            array.fill(np.nan)
        call()
        return written[-1]

    return Trial(call, outcome)


def _after_poison(library: Library, buffers: list[Any], call: Call) -> Trial:
    def outcome() -> Any:
        for buffer in buffers:
            library.poison(buffer)
        return call()

    return Trial(call, outcome)
