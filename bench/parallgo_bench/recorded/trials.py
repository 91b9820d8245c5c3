"""The ways in which a library runs a loop, and parallgo's three."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import parallgo as pg
from parallgo_bench.grid import LOOPED, RECORDED, RECORDING
from parallgo_bench.resident import wait_for
from parallgo_bench.timing import Call, waiting


class Entry(NamedTuple):
    measure: str
    # It waits for its device.
    call: Call
    # Makes the call from a known state, and gives its result on the host. None if it has none.
    outcome: Call | None = None


def of_parallgo(
    step: Call, times: int, result: pg.Array, clear: Call, start: Call = lambda: None
) -> Iterator[Entry]:
    """`start` precedes each loop, and is timed. `clear` precedes only those that are checked."""

    def recording() -> Any:
        with pg.record() as program:
            step()
        return program

    def one_by_one(times: int) -> None:
        for _ in range(times):
            step()

    def entry(measure: str, loop: Callable[[int], object]) -> Entry:
        call = waiting(lambda: (start(), loop(times)), wait_for(result.device.id))
        return Entry(measure, call, lambda: (clear(), call(), pg.to_host(result))[-1])

    yield entry(RECORDED, recording().run)
    yield entry(LOOPED, one_by_one)
    yield Entry(RECORDING, recording)
