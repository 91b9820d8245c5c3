"""Every library on one device, in the three ways: checked, and then timed in turns."""

from collections.abc import Sequence
from functools import cache, partial
from time import perf_counter

from parallgo_bench.grid import FIRST_CALL, RESIDENT, SEQUENCE, SIZES, WAYS, Case, Missing, Result
from parallgo_bench.stand import Stand, attempt, wrong
from parallgo_bench.timing import race
from parallgo_bench.ways import Entry, Ways, traffic
from parallgo_bench.workloads import PAIRS, WORKLOADS, Arrays, Workload


def compare(stand: Stand, dtype: str, size: int, ways: Sequence[str] = WAYS) -> list[Result]:
    # Every sequence has saxpy in it, so its time is needed first.
    algorithms = sorted(WORKLOADS, key=lambda name: name != "saxpy")
    return [result for name in algorithms for result in _contest(stand, name, dtype, size, ways)]


def _contest(stand: Stand, work: str, dtype: str, size: int, wanted: Sequence[str]) -> list[Result]:
    workload, results = WORKLOADS[work](dtype, size), list[Result]()
    ways = Ways(stand.place, workload)
    library = cache(partial(stand.library, dtype=dtype, size=size))
    resident: dict[Case, Entry] = {}
    mistaken: set[str] = set()
    for way in wanted:
        entries: dict[Case, Entry] = {}
        for name in stand.names:
            case = stand.case(way, work, name, dtype, size)
            with attempt(case, results.append):
                refuse_if_slow(stand, case)
                contender, start = library(name), perf_counter()
                entry = ways.entry(way, contender)
                if (first := case._replace(measure=FIRST_CALL, size=0)) not in stand.seconds:
                    entry.call()
                    stand.seconds[first] = perf_counter() - start
                    results.append(Result(first._replace(size=size), stand.seconds[first]))
                if ways.is_right(way, entry):
                    entries[case] = entry
                else:
                    mistaken.add(name)
                    results.append(Result(case))
        results += _timed(stand, way, workload, entries)
        resident = entries if way == RESIDENT else resident
    # A library that broke while it was timed would look very fast.
    mistaken |= {
        case.library for case, each in resident.items() if not ways.is_right(RESIDENT, each)
    }
    return [wrong(r.case) if r.case.library in mistaken else r for r in results]


def _timed(stand: Stand, way: str, workload: Workload, entries: dict[Case, Entry]) -> list[Result]:
    nbytes, moved = workload.size * workload.dtype.itemsize, traffic(way, type(workload)).resident
    held = len(Arrays._fields) if way == SEQUENCE else moved
    fits, gigabytes = held * nbytes <= stand.cache_bytes, moved * nbytes / 1e9
    timings = race({case: entry.call for case, entry in entries.items()}, stand.effort)
    stand.seconds |= {case: timing.seconds for case, timing in timings.items()}
    return [
        Result(case, time, spread=spread, gb_per_second=gigabytes / time, fits_cache=fits)
        for case, (time, spread) in timings.items()
    ]


def refuse_if_slow(stand: Stand, case: Case) -> None:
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
