"""Sum, scan and saxpy by every library on one device, in each mode: checked, then timed."""

from collections.abc import Sequence
from functools import cache, partial
from time import perf_counter

from parallgo_bench.fixture import Fixture, attempt, with_bandwidth, wrong
from parallgo_bench.grid import FIRST_CALL, MODES, RESIDENT, SEQUENCE, SIZES, Case, Missing, Result
from parallgo_bench.modes import Modes, Trial, traffic
from parallgo_bench.workloads import PAIRS, WORKLOADS, Arrays


def compare(fixture: Fixture, dtype: str, size: int, modes: Sequence[str] = MODES) -> list[Result]:
    # Every sequence has saxpy in it, so its time is needed first.
    algorithms = sorted(WORKLOADS, key=lambda name: name != "saxpy")
    return [
        result for name in algorithms for result in _compare_work(fixture, name, dtype, size, modes)
    ]


def _compare_work(
    fixture: Fixture, work: str, dtype: str, size: int, wanted: Sequence[str]
) -> list[Result]:
    workload, results = WORKLOADS[work](dtype, size), list[Result]()
    modes, nbytes = Modes(fixture.driver, workload), size * workload.dtype.itemsize
    library = cache(partial(fixture.library, dtype=dtype, size=size))
    resident: dict[Case, Trial] = {}
    incorrect: set[str] = set()
    for mode in wanted:
        trials: dict[Case, Trial] = {}
        for name in fixture.names:
            case = fixture.case(mode, work, name, dtype, size)
            with attempt(case, results):
                skip_if_slow(fixture, case)
                instance, start = library(name), perf_counter()
                trial = modes.trial(mode, instance)
                if (first := case._replace(measure=FIRST_CALL, size=0)) not in fixture.seconds:
                    trial.call()
                    fixture.seconds[first] = perf_counter() - start
                    results.append(Result(first._replace(size=size), fixture.seconds[first]))
                if modes.is_right(mode, trial):
                    trials[case] = trial
                else:
                    incorrect.add(name)
                    results.append(Result(case))
        moved = traffic(mode, type(workload)).resident * nbytes
        held = len(Arrays._fields) * nbytes if mode == SEQUENCE else moved
        timed = fixture.time({case: trial.call for case, trial in trials.items()})
        results += (with_bandwidth(r, moved, held <= fixture.cache_bytes) for r in timed)
        resident = trials if mode == RESIDENT else resident
    # A library that broke while it was timed would look very fast.
    broken = (case for case, trial in resident.items() if not modes.is_right(RESIDENT, trial))
    incorrect |= {case.library for case in broken}
    return [wrong(r.case) if r.case.library in incorrect else r for r in results]


def skip_if_slow(fixture: Fixture, case: Case) -> None:
    """Predicts a call's time from the previous size, and a sequence's from its calls."""
    known = fixture.seconds
    before = max((size for size in SIZES if size < case.size), default=1)
    predicted = known.get(case._replace(size=before), 0) * case.size / before
    if case.measure == SEQUENCE:
        calls = (case._replace(measure=RESIDENT, work=work) for work in (case.work, "saxpy"))
        predicted = PAIRS * sum(known.get(call, 0) for call in calls)
    if predicted > fixture.effort.patience:
        known[case] = predicted
        raise Missing(f"it would take over {fixture.effort.patience:g} s")
