"""Sum and scan of a Dask array against Dask's own, on one cluster of worker processes."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, product
from time import perf_counter, sleep
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench import grid
from parallgo_bench.drivers import CpuDriver
from parallgo_bench.fixture import Fixture, wrong
from parallgo_bench.grid import DASK, OURS, Missing, Result
from parallgo_bench.timing import time_interleaved

DTYPE = grid.DTYPES[0]
BLOCKS_PER_WORKER, RELEASE_SECONDS = 4, 30
# A cluster's times scatter, so there are as many rounds as the patience allows, up to this.
ROUNDS, WARMING = 45, 3
# The elements in a block, when the graph itself is measured.
BLOCK_LENGTH = 1001

_CALLS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "sum": {OURS: pg.reduce, DASK: lambda x: x.sum()},
    "scan": {
        OURS: pg.scan,
        DASK: lambda x: x.cumsum(axis=0),
        f"{DASK}, blelloch": lambda x: x.cumsum(axis=0, method="blelloch"),
    },
}


def measure_cluster(fixture: Fixture, size: int) -> list[Result]:
    """From building the graph until a sum is on the client, or a scan in the workers' memory."""
    results: list[Result] = []
    with _cluster(fixture) as (client, workers):
        odd = size // (BLOCKS_PER_WORKER * workers) + 1 | 1
        for chunking, chunks in zip(grid.CHUNKINGS, ("auto", odd), strict=True):
            results += _compare_works(fixture, client, chunking, *_spread(client, size, chunks))
    return results


def _compare_works(
    fixture: Fixture, client: Any, chunking: str, x: Any, answers: dict[str, Any]
) -> Iterator[Result]:
    """Times sum and scan apart, so that no sum pays for the memory that a scan has freed."""
    teardown = partial(_await_release, client, x)
    for work, answer in answers.items():
        calls = {}
        for name, call in _CALLS[work].items():
            case = fixture.case(grid.CLUSTER, f"{work}, {chunking}", name, DTYPE, x.size)
            if np.array_equal(call(x).compute(), answer):
                calls[case] = partial(_finish, call, x)
            else:
                yield wrong(case)
        # Any worker may get any block, and the first time it loads the kernels.
        time_interleaved(calls, replace(fixture.effort, rounds=WARMING), teardown)
        timings = time_interleaved(calls, replace(fixture.effort, rounds=ROUNDS), teardown)
        yield from (Result(case, time, spread=by) for case, (time, by) in timings.items())


def measure_graph(fixture: Fixture, blocks: int) -> list[Result]:
    """For each block: the tasks, their dependencies, and the times to build and to run them."""
    results: list[Result] = []
    with _cluster(fixture) as (client, workers):
        warming = _spread(client, 8 * workers * BLOCK_LENGTH, BLOCK_LENGTH)[0]
        x, answers = _spread(client, blocks * BLOCK_LENGTH, BLOCK_LENGTH)
        for work, name in product(answers, (OURS, DASK)):
            call = _CALLS[work][name]
            _finish(call, warming)
            start, lazy, built = perf_counter(), call(x), perf_counter()
            is_right = np.array_equal(lazy.compute(), answers[work])
            ran = perf_counter()
            needs = lazy.dask.get_all_dependencies()
            found = (len(needs) - blocks, sum(map(len, needs.values())), built - start, ran - built)
            for (what, unit), value in zip(grid.GRAPH_MEASURES.items(), found, strict=True):
                case = fixture.case(grid.GRAPH, f"{work}, {what}", name, DTYPE, blocks)
                results.append(Result(case, value / blocks, unit) if is_right else wrong(case))
    return results


@contextmanager
def _cluster(fixture: Fixture) -> Iterator[tuple[Any, int]]:
    """A worker with one thread for each core."""
    try:
        import distributed
    except ImportError as error:
        raise Missing(f"{error}; it is in parallgo's dask extra") from None
    fixture.versions[DASK], workers = distributed.__version__, CpuDriver(fixture.device).threads
    options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": "CRITICAL"}
    with distributed.Client(n_workers=workers, **options) as client:
        yield client, workers


def _spread(client: Any, size: int, chunks: Any) -> tuple[Any, dict[str, Any]]:
    """An array in the workers' memory, and its exact sum and scan."""
    import dask.array as da
    from distributed import wait

    chunks = da.empty(size, dtype=DTYPE, chunks=chunks).chunks
    whole = da.random.default_rng(0).integers(-15, 16, size, np.int8, chunks=chunks)
    x = client.persist(whole.astype(DTYPE))
    wait(x)
    # Not from `x`: gathering it would leave its blocks on fewer workers.
    sums = np.cumsum(whole.compute(scheduler="threads"), dtype=np.int64)
    return x, {"sum": sums[-1], "scan": sums.astype(DTYPE)}


def _finish(call: Callable[[Any], Any], x: Any) -> None:
    from distributed import wait

    if (lazy := call(x)).ndim:
        wait(lazy.persist())
    else:
        lazy.compute()


def _await_release(client: Any, x: Any) -> None:
    """Waits until the workers drop their results, which the next call would otherwise reuse."""
    deadline = perf_counter() + RELEASE_SECONDS
    while any(key[0] != x.name for key in chain(*client.has_what().values())):
        if perf_counter() > deadline:
            raise TimeoutError("the scheduler keeps the results of an earlier call")
        gc.collect(0)
        sleep(0.005)
