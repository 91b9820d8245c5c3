"""Every library on one device, in the three ways: checked, and then timed in turns."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from parallgo_bench.grid import FIRST_CALL, RESIDENT, SEQUENCE, SIZES, WAYS, Case, Missing, Result
from parallgo_bench.stand import Stand, attempt
from parallgo_bench.timing import Call, race
from parallgo_bench.ways import Ways, traffic
from parallgo_bench.workloads import PAIRS, WORKLOADS


def compare(stand: Stand, dtype: str, size: int, ways: Sequence[str] = WAYS) -> list[Result]:
    # Every sequence has saxpy in it, so its time is needed first.
    algorithms = sorted(WORKLOADS, key=lambda name: name != "saxpy")
    return [result for name in algorithms for result in _contest(stand, name, dtype, size, ways)]


def _contest(stand: Stand, work: str, dtype: str, size: int, wanted: Sequence[str]) -> list[Result]:
    workload, results = WORKLOADS[work](dtype, size), list[Result]()
    ways, libraries = Ways(stand.place, workload), {}
    for way in wanted:
        calls: dict[Case, Call] = {}
        for name in stand.names:
            case = stand.case(way, work, name, dtype, size)
            with attempt(case, results.append):
                _refuse_if_slow(stand, case)
                if name not in libraries:
                    libraries[name] = stand.library(name, dtype, size)
                start = perf_counter()
                entry = ways.entry(way, libraries[name])
                if (first := case._replace(measure=FIRST_CALL, size=0)) not in stand.seconds:
                    entry.call()
                    stand.seconds[first] = perf_counter() - start
                    results.append(Result(first._replace(size=size), stand.seconds[first]))
                if ways.is_right(way, entry):
                    calls[case] = entry.call
                else:
                    results.append(Result(case, status="wrong", reason="it gave a wrong answer"))
        moved = traffic(way, type(workload)).resident * size * np.dtype(dtype).itemsize
        held = 4 if way == SEQUENCE else workload.reads + workload.writes
        fits = held * size * np.dtype(dtype).itemsize <= stand.cache_bytes
        for case, (seconds, spread) in race(calls, stand.effort).items():
            stand.seconds[case] = seconds
            speed = moved / seconds / 1e9
            results.append(
                Result(case, seconds, spread=spread, gb_per_second=speed, fits_cache=fits)
            )
    return results


def _refuse_if_slow(stand: Stand, case: Case) -> None:
    """Foresees a call's time from the size before it, and a sequence's from its calls."""
    known = stand.seconds
    before = max((size for size in SIZES if size < case.size), default=1)
    foreseen = known.get(case._replace(size=before), 0) * case.size / before
    if case.measure == SEQUENCE:
        calls = (case._replace(measure=RESIDENT, work=work) for work in (case.work, "saxpy"))
        foreseen = PAIRS * sum(known.get(call, 0) for call in calls)
    if foreseen > stand.effort.patience:
        known[case] = foreseen
        raise Missing(f"it would take over {stand.effort.patience:g} s")
