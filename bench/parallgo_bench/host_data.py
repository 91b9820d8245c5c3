"""Calls on float32 host arrays: overlapped, within a limit, and left to "auto"."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import parallgo as pg
from parallgo.auto import rates
from parallgo_bench.comparison import refuse_if_slow
from parallgo_bench.grid import (
    AUTO,
    BARE,
    DTYPES,
    END_TO_END,
    LIMITED,
    OURS,
    OVERLAPPED,
    TRIGONOMETRY,
    UNLIMITED,
    Missing,
    Result,
)
from parallgo_bench.libraries.ours import Parallgo
from parallgo_bench.stand import Stand, attempt, wrong
from parallgo_bench.ways import Ways
from parallgo_bench.workloads import WORKLOADS, Arrays, Workload

DTYPE = DTYPES[0]
# A limit below this leaves no room for the smallest blocks.
LEAST_LIMIT = 1 << 16
# The calls that "auto" is given to find its device.
WARMING = 6


def measure_overlapped(stand: Stand, size: int) -> list[Result]:
    """End to end from page-locked memory, and the transfers alone in both directions at once."""
    results: list[Result] = []
    for work, kind in WORKLOADS.items():
        case, calls = partial(stand.case, OVERLAPPED, work, dtype=DTYPE, size=size), {}
        with attempt(case(OURS), results.append):
            # OpenCL locks pages for one context.
            ours = _pinned(kind(DTYPE, size), partial(pg.empty_pinned, backend=stand.device))
            theirs = _pinned(kind(DTYPE, size), stand.place.pinned)
            shared = Ways(stand.place, theirs)
            for name in stand.names:
                with attempt(case(name), results.append):
                    ways = Ways(stand.place, ours) if name == OURS else shared
                    entry = ways.entry(END_TO_END, stand.library(name, DTYPE, size))
                    if ways.is_right(END_TO_END, entry):
                        calls[case(name)] = entry.call
                    else:
                        results.append(wrong(case(name)))
            x, y, out, _ = theirs.host
            calls[case(BARE)] = stand.place.exchange([x, y][: kind.reads], [out][: kind.writes])
        results += stand.race(calls)
    return results


def measure_limited(stand: Stand, size: int) -> list[Result]:
    """With a pool's limit of a quarter of the input. The pool itself refuses to pass that."""
    results, pool = list[Result](), pg.pool(stand.device)
    for work, kind in WORKLOADS.items():
        case = partial(stand.case, LIMITED, work, dtype=DTYPE, size=size)
        for name, limit in ((OURS, kind.reads * size), (UNLIMITED, None)):
            with attempt(case(name), results.append):
                if kind.reads * size < LEAST_LIMIT:
                    raise Missing("a quarter of its input is no useful limit")
                ways = Ways(stand.place, kind(DTYPE, size))
                entry = ways.entry(END_TO_END, stand.library(OURS, DTYPE, size))
                pool.limit = limit and pool.stats().in_use + limit
                try:
                    is_right = ways.is_right(END_TO_END, entry)
                    calls = {case(name): entry.call}
                    results += stand.race(calls) if is_right else [wrong(case(name))]
                finally:
                    pool.limit = None
    return results


def measure_auto(stand: Stand, dtype: str, size: int) -> list[Result]:
    """Warm: every device has been started and measured, and has compiled."""
    results, devices = list[Result](), pg.devices()
    for device in (device for device in devices if not rates.of(device).is_measured):
        rates.measure(device)
    backends = {device.id: device.id for device in devices} | {OURS: "auto"}
    for work in (*WORKLOADS, TRIGONOMETRY):
        workload, calls, answers = WORKLOADS.get(work, WORKLOADS["saxpy"])(dtype, size), {}, set()
        for name, backend in backends.items():
            with attempt(case := stand.case(AUTO, work, name, dtype, size), results.append):
                refuse_if_slow(stand, case)
                library, host = Parallgo(stand.place, dtype, size, backend), workload.host
                call = workload.call(library, host)
                if work == TRIGONOMETRY:
                    call = partial(library.trigonometry, host.x, host.y, host.out)
                for _ in range(WARMING * (name == OURS)):
                    call()
                host.out.fill(np.nan)
                answers.add(np.asarray(call()).view(f"u{host.x.itemsize}").sum())
                calls[case] = call
        # A report starts with parallgo.
        calls = dict(reversed(calls.items()))
        results += stand.race(calls) if len(answers) == 1 else [*map(wrong, calls)]
    return results


def _pinned(workload: Workload, allocate: Callable[[int, Any], Any]) -> Workload:
    x, y, out = (allocate(workload.size, workload.dtype) for _ in range(3))
    x[:], y[:] = workload.host[:2]
    workload.host = Arrays(x, y, out, None)
    return workload
