"""What parallgo costs besides a call's time: allocation and memory."""

from functools import partial
from itertools import product

import numpy as np

import parallgo as pg
from parallgo_bench.grid import (
    ALGORITHMS,
    ALLOCATION,
    ALLOCATIONS,
    DRIVER,
    END_TO_END,
    MEMORY,
    OURS,
    RESIDENT,
    Case,
    Result,
)
from parallgo_bench.stand import Stand, attempt
from parallgo_bench.timing import Call
from parallgo_bench.ways import Ways
from parallgo_bench.workloads import WORKLOADS


def measure_allocation(stand: Stand, nbytes: int) -> list[Result]:
    """Some drivers find memory only at its first use, so each block is also timed with a fill."""
    place, device, count = stand.place, stand.device.id, nbytes // 4

    def from_pool() -> None:
        block = pg.zeros(count, np.float32, backend=device)
        pg.synchronize(device)
        del block

    def from_driver() -> None:
        block = place.empty(count, np.float32)
        place.fill(block, 0)()
        place.wait()

    bare: list[Call] = [partial(pg.empty, count, np.float32, backend=device)]
    bare.append(partial(place.allocate, nbytes))
    cases = product(ALLOCATIONS, (OURS, DRIVER))
    calls: dict[Case, Call] = {
        stand.case(ALLOCATION, work, library, "bytes", nbytes): call
        for (work, library), call in zip(cases, (*bare, from_pool, from_driver), strict=True)
    }
    results: list[Result] = []
    with attempt(next(iter(calls)), results.append):
        for call in calls.values():
            call()
        results += stand.race(calls)
    return results


def measure_memory(stand: Stand, dtype: str, size: int) -> list[Result]:
    """All that a call takes from an emptied pool, beyond the arrays that it is given."""
    results: list[Result] = []
    pool = pg.pool(stand.device)
    for work, way in product(ALGORITHMS, (RESIDENT, END_TO_END)):
        case = stand.case(MEMORY, f"{work}, {way}", OURS, dtype, size)
        with attempt(case, results.append):
            ways = Ways(stand.place, WORKLOADS[work](dtype, size))
            entry = ways.entry(way, stand.library(OURS, dtype, size))
            pool.release()
            before = pool.stats().in_use
            entry.call()
            after = pool.stats()
            results.append(Result(case, after.in_use + after.cached - before, "bytes"))
    return results
