"""What parallgo costs besides a call's time: allocation, memory, threads and the import."""

import json
import os
import statistics
import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np

import parallgo as pg
from parallgo_bench.comparison import compare
from parallgo_bench.grid import (
    ALGORITHMS,
    ALLOCATION,
    ALLOCATIONS,
    DRIVER,
    END_TO_END,
    IMPORT,
    MEMORY,
    OURS,
    RESIDENT,
    THREADS,
    Case,
    Effort,
    Result,
)
from parallgo_bench.stand import Stand, attempt
from parallgo_bench.timing import Call, race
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
        timings = race(calls, stand.effort).items()
        results += [Result(case, seconds, spread=spread) for case, (seconds, spread) in timings]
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


def measure_threads(stand: Stand, dtype: str, size: int, threads: int) -> list[Result]:
    """In a process of its own, since the count is fixed at the start. It stands as the library."""
    effort = [str(stand.effort.rounds), str(stand.effort.patience)]
    command = [sys.executable, "-P", "-m", __name__, dtype, str(size), *effort]
    settings = {"NUMBA_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
    results: list[Result] = []
    with attempt(stand.case(THREADS, "sum", str(threads), dtype, size), results.append):
        for fields in json.loads(subprocess.check_output(command, env=os.environ | settings)):
            results.append(Result.from_json(fields | {"measure": THREADS, "library": str(threads)}))
    return results


def measure_imports(stand: Stand) -> list[Result]:
    """Each in new processes, which take turns."""
    timed = (
        "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    )
    samples: dict[str, list[float]] = {OURS: [], "NumPy": []}
    for _, name in product(range(max(stand.effort.rounds, 2)), samples):
        command = [sys.executable, "-P", "-c", timed.format(name.lower())]
        samples[name].append(float(subprocess.check_output(command)))
    return [
        Result(stand.case(IMPORT, IMPORT, name, "", 0), statistics.median(times))
        for name, times in samples.items()
    ]


def _print_resident_times(dtype: str, size: str, rounds: str, patience: str) -> None:
    stand = Stand(pg.empty(0, backend="cpu").device, Effort(int(rounds), float(patience)), [OURS])
    results = compare(stand, dtype, int(size), [RESIDENT])
    print(json.dumps([result.as_json() for result in results if result.case.measure == RESIDENT]))


if __name__ == "__main__":
    _print_resident_times(*sys.argv[1:])
