"""One call of sum, scan or saxpy, many times in order, each writing where the one before did."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import ALGORITHMS, CHAIN_LENGTH, LOOPED, OURS, RECORDED
from parallgo_bench.recorded.trials import Entry, of_parallgo
from parallgo_bench.resident import SCALE, whole_numbers
from parallgo_bench.timing import Call, waiting

PEERS = ("oneTBB", "CUB")


def answer(work: str, size: int) -> NDArray[Any]:
    """`y` after the calls. It starts as zeros, and a sum goes to its first element."""
    x: NDArray[np.float32] = whole_numbers(size)[0].astype(np.float32)
    if work == "sum":
        return np.pad([x.sum()], (0, size - 1))
    return x.cumsum() if work == "scan" else CHAIN_LENGTH * SCALE * x


def entries(fixture: Fixture, library: str, work: str, size: int) -> Iterator[Entry]:
    x = whole_numbers(size)[0].astype(np.float32)
    return _ours(fixture, work, x) if library == OURS else _native(fixture, library, work, x)


def _ours(fixture: Fixture, work: str, on_host: NDArray[Any]) -> Iterator[Entry]:
    x = pg.to_device(on_host, fixture.device)
    y = pg.empty_like(x)
    calls: dict[str, Call] = {
        "sum": partial(pg.reduce, x, out=y[0, ...]),
        "scan": partial(pg.scan, x, out=y),
        "saxpy": partial(pg.saxpy, SCALE, x, y, out=y),
    }

    def chain(call: Call = calls[work]) -> None:
        for _ in range(CHAIN_LENGTH):
            call()

    return of_parallgo(chain, 1, y, clear=partial(pg.fill, y, 0))


def _native(fixture: Fixture, name: str, work: str, on_host: NDArray[Any]) -> Iterator[Entry]:
    library: Any = fixture.library(name, "float32", len(on_host))
    driver = fixture.driver
    x, y = driver.uploaded(on_host), driver.empty(len(on_host), np.float32)

    def outcome(call: Call) -> Any:
        driver.upload(y, np.zeros_like(on_host))
        call()
        return library.download(np.empty_like(on_host), y)

    arguments = (ALGORITHMS.index(work), CHAIN_LENGTH, SCALE, x, y)
    forms = {LOOPED: library.loop} | ({RECORDED: library.graph} if name == "CUB" else {})
    for measure, form in forms.items():
        call = waiting(form(*arguments), library.wait)
        yield Entry(measure, call, partial(outcome, call))
