"""Calls on float32 host arrays: overlapped, within a limit, and left to "auto"."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import parallgo as pg
from parallgo.auto import rates
from parallgo_bench import grid
from parallgo_bench.comparison import skip_if_slow
from parallgo_bench.fixture import Fixture, attempt, wrong
from parallgo_bench.grid import END_TO_END, OURS, Missing, Result
from parallgo_bench.libraries.ours import Parallgo
from parallgo_bench.modes import Modes
from parallgo_bench.workloads import WORKLOADS, Arrays, Workload

DTYPE = grid.DTYPES[0]
# A limit below this leaves no room for the smallest blocks.
LEAST_LIMIT = 1 << 16
# Untimed calls, in which "auto" settles on a device.
WARMING = 6


def measure_overlapped(fixture: Fixture, size: int) -> list[Result]:
    """End to end from page-locked memory, and the transfers alone in both directions at once."""
    results: list[Result] = []
    for work, kind in WORKLOADS.items():
        case, calls = partial(fixture.case, grid.OVERLAPPED, work, dtype=DTYPE, size=size), {}
        with attempt(case(OURS), results):
            # OpenCL locks pages for one context.
            ours = _pinned(kind(DTYPE, size), partial(pg.empty_pinned, backend=fixture.device))
            theirs = _pinned(kind(DTYPE, size), fixture.driver.pinned)
            shared = Modes(fixture.driver, theirs)
            for name in fixture.names:
                with attempt(case(name), results):
                    modes = Modes(fixture.driver, ours) if name == OURS else shared
                    trial = modes.trial(END_TO_END, fixture.library(name, DTYPE, size))
                    if modes.is_right(END_TO_END, trial):
                        calls[case(name)] = trial.call
                    else:
                        results.append(wrong(case(name)))
            x, y, out, _ = theirs.host
            uploaded, downloaded = [x, y][: kind.reads], [out][: kind.writes]
            calls[case(grid.BARE)] = fixture.driver.exchange(uploaded, downloaded)
        results += fixture.time(calls)
    return results


def measure_limited(fixture: Fixture, size: int) -> list[Result]:
    """With a pool's limit of a quarter of the input. The pool itself refuses to pass that."""
    results, pool = list[Result](), pg.pool(fixture.device)
    for work, kind in WORKLOADS.items():
        case = partial(fixture.case, grid.LIMITED, work, dtype=DTYPE, size=size)
        for name, limit in ((OURS, kind.reads * size), (grid.UNLIMITED, None)):
            with attempt(case(name), results):
                if kind.reads * size < LEAST_LIMIT:
                    raise Missing("a quarter of its input is no useful limit")
                modes = Modes(fixture.driver, kind(DTYPE, size))
                trial = modes.trial(END_TO_END, fixture.library(OURS, DTYPE, size))
                pool.limit = limit and pool.stats().in_use + limit
                try:
                    is_right = modes.is_right(END_TO_END, trial)
                    calls = {case(name): trial.call}
                    results += fixture.time(calls) if is_right else [wrong(case(name))]
                finally:
                    pool.limit = None
    return results


def measure_auto(fixture: Fixture, dtype: str, size: int) -> list[Result]:
    """Warm: every device has been started and measured, and has compiled."""
    results, devices = list[Result](), pg.devices()
    for device in (device for device in devices if not rates.of(device).is_measured):
        rates.measure(device)
    backends = {device.id: device.id for device in devices} | {OURS: "auto"}
    for work in (*WORKLOADS, grid.TRIGONOMETRY):
        workload, calls, answers = WORKLOADS.get(work, WORKLOADS["saxpy"])(dtype, size), {}, set()
        for name, backend in backends.items():
            with attempt(case := fixture.case(grid.AUTO, work, name, dtype, size), results):
                skip_if_slow(fixture, case)
                library, host = Parallgo(fixture.driver, dtype, size, backend), workload.host
                call = workload.call(library, host)
                if work == grid.TRIGONOMETRY:
                    call = partial(library.trigonometry, host.x, host.y, host.out)
                for _ in range(WARMING if name == OURS else 0):
                    call()
                host.out.fill(np.nan)
                answers.add(np.asarray(call()).view(f"u{host.x.itemsize}").sum())
                calls[case] = call
        # A report starts with parallgo.
        calls = dict(reversed(calls.items()))
        results += fixture.time(calls) if len(answers) == 1 else [*map(wrong, calls)]
    return results


def _pinned(workload: Workload, allocate: Callable[[int, Any], Any]) -> Workload:
    x, y, out = (allocate(workload.size, workload.dtype) for _ in range(3))
    x[:], y[:] = workload.host[:2]
    workload.host = Arrays(x, y, out, None)
    return workload
