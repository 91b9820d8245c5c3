"""The timer. Calls are interleaved, so that drift in the machine's speed affects them alike."""

import gc
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from time import perf_counter
from typing import NamedTuple, TypeAlias, TypeVar

from parallgo_bench.grid import Effort

Call: TypeAlias = Callable[[], object]
Name = TypeVar("Name", bound=Hashable)

# A turn first repeats its call untimed. Otherwise it would pay for its predecessor: for threads
# that have gone to sleep, for writes still in the cache, or for a switch of OpenCL contexts.
WARM_UP = 0.002
SAMPLING = 0.003
# A call this long needs no warm-up.
LONG_CALL = 0.02
# The OS updates other threads' CPU time only at its ticks.
TICK = 0.005
MOST_TICKS = 60


class Timing(NamedTuple):
    seconds: float
    spread: float | None


def waiting(call: Call, wait: Call | None) -> Call:
    """`call` followed by `wait`, which is None if the call is synchronous."""
    if not wait:
        return call
    return lambda: (call(), wait())


def warmed(call: Call, wait: Call | None) -> Call:
    """Like `waiting`, but also makes the call once."""
    (whole := waiting(call, wait))()
    return whole


def time_interleaved(
    calls: Mapping[Name, Call], effort: Effort, teardown: Call | None = None
) -> dict[Name, Timing]:
    """The median time of each call, which must be warm, and must wait for its device.

    `teardown` follows each call, untimed.
    """
    samples: dict[Name, list[float]] = {name: [] for name in calls}
    gc.disable()
    try:
        for _ in range(effort.rounds):
            for name, times in samples.items():
                if sum(times) < effort.patience / 4:
                    times += _turn(calls[name], teardown)
    finally:
        gc.enable()
    return {name: _summary(times) for name, times in samples.items()}


def _turn(call: Call, teardown: Call | None) -> list[float]:
    start, cpu_start = perf_counter(), time.process_time()
    times = _repeated(call, WARM_UP, teardown)
    if times[0] < LONG_CALL:
        times = _repeated(call, SAMPLING, teardown)
    if time.process_time() - cpu_start > 1.1 * (perf_counter() - start):
        _await_idle_threads()
    return times


def _repeated(call: Call, seconds: float, teardown: Call | None) -> list[float]:
    times, deadline = [], perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        times.append(end - start)
        if teardown:
            teardown()
        if end > deadline:
            return times


def _await_idle_threads() -> None:
    """OpenMP's workers spin for milliseconds after a call, on cores that the next turn needs."""
    for _ in range(MOST_TICKS):
        before = time.process_time()
        time.sleep(TICK)
        if time.process_time() - before < TICK / 4:
            return


def _summary(times: list[float]) -> Timing:
    if len(times) == 1:
        return Timing(times[0], None)
    low, median, high = statistics.quantiles(times, method="inclusive")
    return Timing(median, (high - low) / median)
