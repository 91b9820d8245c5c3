"""`python -m asv_bench.ratios BACKEND [TABLE ...]`: the tables of docs/results/functions.md.

The calls of a table take turns in one process, so that each ratio compares like with like.
"""

import argparse
import importlib
import time
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias

import numpy as np

import parallgo as pg
from parallgo_bench.grid import THOROUGH
from parallgo_bench.report.cells import seconds
from parallgo_bench.timing import Call, race

from . import first_calls, workloads
from .workloads import Data

Rows: TypeAlias = Iterator[tuple[str, ...]]

SIZE = 10**8
SMALL = 10**3


def medians(calls: dict[str, Call]) -> dict[str, float]:
    return {name: timing.seconds for name, timing in race(calls, THOROUGH).items()}


def _timed(d: Data, *names: str) -> dict[str, Call]:
    return {name: d.waited(getattr(workloads, name)(d)) for name in names}


def _against(times: dict[str, float], name: str, base: str) -> str:
    return f"{seconds(times[name])}, {times[name] / times[base]:.2f} of {base}"


def small(backend: str) -> Rows:
    """Each line allocates its result, and a sum ends on the host."""
    d = Data(backend, "float32", SMALL)
    xp, x, y, _ = d.peer()
    if d.x.backend == "opencl":
        cl, xp = map(importlib.import_module, ("pyopencl", "pyopencl.array"))
        devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
        native = next(device for device in devices if device.name.strip() == d.x.device.name)
        context = cl.Context([native])
        queue = cl.CommandQueue(context)
        x, y = xp.to_device(queue, x), xp.to_device(queue, y)

    def on_peer(call: Call) -> Call:
        if d.x.backend != "opencl":
            return d.waited(call)
        call()
        return lambda: (call(), queue.finish())

    def ours(x: Any, y: Any) -> list[Call]:
        return [lambda: pg.reduce(x), lambda: pg.scan(x), lambda: pg.saxpy(2.5, x, y)]

    total: Call = (lambda: np.sum(x)) if xp is np else (lambda: xp.sum(x).get())
    theirs: list[Call] = [total, lambda: xp.cumsum(x), lambda: 2.5 * x + y]
    yield "call", xp.__name__, "on pg.Array", "on the peer's arrays"
    lines = zip(("sum", "scan", "saxpy"), theirs, ours(d.x, d.y), ours(x, y), strict=True)
    for name, peer, own, foreign in lines:
        calls = {"peer": on_peer(peer), "own": d.waited(own), "foreign": on_peer(foreign)}
        times = medians(calls)
        yield (
            name,
            seconds(times["peer"]),
            *(_against(times, k, "peer") for k in ("own", "foreign")),
        )


def functions(backend: str) -> Rows:
    d = Data(backend, "float32", SIZE)
    pairs = [("own_reduce", "reduce"), ("own_saxpy", "saxpy"), ("dot", "reduce")]
    on_gpu = d.x.device.kind == "gpu"
    pairs += [("moving_average", "copy" if on_gpu else "scipy_moving_average")]
    has_peer = not on_gpu or backend == "cuda"
    pairs += [("trigonometry", "peer_trigonometry" if has_peer else "copy")]
    yield "work", "time"
    for name, base in pairs:
        yield name, _against(medians(_timed(d, name, base)), name, base)
    times = medians(_timed(Data(backend, "float32", SMALL), "own_saxpy", "saxpy"))
    yield f"own_saxpy of {SMALL}", _against(times, "own_saxpy", "saxpy")


def axes(backend: str) -> Rows:
    d = Data(backend, "float32", SIZE)
    yield "call", "shape", "axis", "time", "against the peer"
    for algorithm, shape, axis in product(("reduce", "scan"), workloads.SHAPES, (0, 1)):
        calls = {
            "flat": d.waited(getattr(workloads, algorithm)(d)),
            "ours": d.waited(workloads.along(d, algorithm, shape, axis)),
        }
        times = medians(calls)
        against_peer = ""
        if d.x.backend != "opencl":
            # Timed apart and once, since some of the peers' calls take seconds.
            peer, start = (
                d.waited(workloads.peer_along(d, algorithm, shape, axis)),
                time.perf_counter(),
            )
            peer()
            against_peer = f"{times['ours'] / (time.perf_counter() - start):.2f}"
        yield algorithm, str(shape), str(axis), _against(times, "ours", "flat"), against_peer


def first(backend: str) -> Rows:
    yield "first call", "time"
    yield from ((stage, f"{time:.3f} s") for stage, time in first_calls.measure(backend).items())


def main() -> None:
    tables = {table.__name__: table for table in (small, functions, axes, first)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.tables) - tables.keys():
        parser.error(f"no such table: {', '.join(unknown)}")
    print(pg.empty(0, backend=options.backend).device)
    for name in options.tables or tables:
        print()
        for number, row in enumerate(tables[name](options.backend)):
            print("|", " | ".join(row), "|", flush=True)
            if not number:
                print("| --- " * len(row) + "|")


if __name__ == "__main__":
    main()
