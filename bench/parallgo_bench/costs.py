"""The time of an allocation, and the peak memory of a call."""

from functools import partial
from itertools import product

import numpy as np

import parallgo as pg
from parallgo_bench import grid
from parallgo_bench.fixture import Fixture, attempt
from parallgo_bench.grid import OURS, Result
from parallgo_bench.modes import Modes
from parallgo_bench.timing import Call
from parallgo_bench.workloads import WORKLOADS


def measure_allocation(fixture: Fixture, nbytes: int) -> list[Result]:
    """Some drivers find memory only at its first use, so each block is also timed with a fill."""
    driver, device, count = fixture.driver, fixture.device.id, nbytes // 4

    def from_pool() -> None:
        block = pg.zeros(count, np.float32, backend=device)
        pg.synchronize(device)
        del block

    def from_driver() -> None:
        block = driver.empty(count, np.float32)
        driver.fill(block, 0)()
        driver.wait()

    bare = partial(pg.empty, count, np.float32, backend=device), partial(driver.allocate, nbytes)
    in_order: list[Call] = [*bare, from_pool, from_driver]
    cases = product(grid.ALLOCATIONS, (OURS, grid.DRIVER))
    calls = {
        fixture.case(grid.ALLOCATION, work, library, "bytes", nbytes): call
        for (work, library), call in zip(cases, in_order, strict=True)
    }
    results: list[Result] = []
    with attempt(next(iter(calls)), results):
        for call in calls.values():
            call()
        results += fixture.time(calls)
    return results


def measure_memory(fixture: Fixture, dtype: str, size: int) -> list[Result]:
    """The bytes that a call takes from an emptied pool, beyond its arguments."""
    results: list[Result] = []
    pool = pg.pool(fixture.device)
    for work, mode in product(grid.ALGORITHMS, (grid.RESIDENT, grid.END_TO_END)):
        case = fixture.case(grid.MEMORY, f"{work}, {mode}", OURS, dtype, size)
        with attempt(case, results):
            modes = Modes(fixture.driver, WORKLOADS[work](dtype, size))
            trial = modes.trial(mode, fixture.library(OURS, dtype, size))
            pool.release()
            before = pool.stats().in_use
            trial.call()
            after = pool.stats()
            results.append(Result(case, after.in_use + after.cached - before, "bytes"))
    return results
