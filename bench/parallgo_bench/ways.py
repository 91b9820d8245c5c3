"""The three ways to time a workload. Each gives a call, and the check of what that call makes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from parallgo_bench.grid import END_TO_END, RESIDENT, SEQUENCE
from parallgo_bench.libraries import Library
from parallgo_bench.places import Host, Place
from parallgo_bench.timing import Call, waiting
from parallgo_bench.workloads import PAIRS, Arrays, Saxpy, Workload


class Entry(NamedTuple):
    call: Call
    # Makes the call once, on poisoned memory, and gives its result on the host.
    outcome: Call


class Traffic(NamedTuple):
    """How many arrays pass through the device's memory, to the device, and back."""

    resident: int
    uploaded: int = 0
    downloaded: int = 0


def traffic(way: str, workload: type[Workload]) -> Traffic:
    passes = workload.reads + workload.writes
    if way == SEQUENCE:
        return Traffic(PAIRS * (passes + Saxpy.reads + Saxpy.writes), 2, 1)
    return Traffic(passes) if way == RESIDENT else Traffic(passes, workload.reads, workload.writes)


class Ways:
    def __init__(self, place: Place, workload: Workload) -> None:
        self.workload = workload
        shared = cache(lambda: [place.empty(workload.size, workload.dtype) for _ in Arrays._fields])
        self._rooms: Callable[[Library], Arrays] = cache(lambda it: Arrays(*it.rooms(shared)))

    def entry(self, way: str, library: Library) -> Entry:
        makers = {RESIDENT: self._resident, END_TO_END: self._end_to_end, SEQUENCE: self._sequence}
        return makers[way](library)

    def is_right(self, way: str, entry: Entry) -> bool:
        answer = self.workload.sequence_answer if way == SEQUENCE else self.workload.answer
        outcome: Any = entry.outcome()
        return bool(np.array_equal(outcome, answer))

    def _resident(self, library: Library) -> Entry:
        workload, rooms = self.workload, self._rooms(library)
        x, y = (upload() for upload in self._uploaders(library, workload.reads))
        call = workload.call(library, Arrays(x, y, library.view(rooms.out), None))
        if workload.gives_number:
            return Entry(call, call)
        call = waiting(call, library.wait)

        def outcome() -> Any:
            library.poison(rooms.out)
            call()
            return library.download(workload.host.out, rooms.out)

        return Entry(call, outcome)

    def _end_to_end(self, library: Library) -> Entry:
        workload, host = self.workload, self.workload.host
        if direct := library.on_host():
            call = workload.call(direct, Arrays(*map(direct.view, host)))
            return Entry(call, call) if workload.gives_number else _into([host.out], call)
        rooms, (upload_x, upload_y) = self._rooms(library), self._uploaders(library, workload.reads)
        work = workload.call(library, Arrays(upload_x(), upload_y(), library.view(rooms.out), None))

        def round_trip() -> Any:
            upload_x(), upload_y()
            result = work()
            return result if workload.gives_number else library.download(host.out, rooms.out)

        return _after_poison(library, [rooms.out], round_trip)

    def _sequence(self, library: Library) -> Entry:
        workload, host = self.workload, self.workload.host
        if isinstance(library.place, Host) and (direct := library.on_host()):
            views = Arrays(*map(direct.view, host))
            return _into([host.out, host.spare], partial(workload.sequence, direct, views))
        rooms, (upload_x, upload_y) = self._rooms(library), self._uploaders(library, 2)
        out, spare = library.view(rooms.out), library.view(rooms.spare)

        def round_trip() -> Any:
            workload.sequence(library, Arrays(upload_x(), upload_y(), out, spare))
            return library.download(host.spare, rooms.spare)

        return _after_poison(library, [rooms.out, rooms.spare], round_trip)

    def _uploaders(self, library: Library, count: int) -> tuple[Call, Call]:
        """For x, and for y if `count` arrays include it."""
        rooms, host = self._rooms(library), self.workload.host
        for_y = library.uploader(rooms.y, host.y) if count > 1 else lambda: None
        return library.uploader(rooms.x, host.x), for_y


def _into(written: list[Any], call: Call) -> Entry:
    """The result is in the last of the arrays."""

    def outcome() -> Any:
        for array in written:
            array.fill(np.nan)
        call()
        return written[-1]

    return Entry(call, outcome)


def _after_poison(library: Library, rooms: list[Any], call: Call) -> Entry:
    def outcome() -> Any:
        for room in rooms:
            library.poison(room)
        return call()

    return Entry(call, outcome)
