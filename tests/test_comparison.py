"""The comparison checks what it times, and treats every library alike."""

import itertools
import os
import sys
from collections import Counter
from fractions import Fraction
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import parallgo as pg
from conftest import available, required, spare_a_slow_compiler
from parallgo_bench import comparison, costs, host_data, limits, numerics, processor, timing
from parallgo_bench.family import comparison as family
from parallgo_bench.fixture import Fixture
from parallgo_bench.functions import comparison as functions
from parallgo_bench.grid import (
    DTYPES,
    FAMILY_LIBRARIES,
    LIBRARIES,
    MODES,
    OTHER_ALGORITHMS,
    OURS,
    Case,
    Effort,
    Missing,
    Result,
    supports,
)
from parallgo_bench.libraries import native
from parallgo_bench.libraries.numpy import Numpy
from parallgo_bench.workloads import WORKLOADS
from processes import output_of

BRIEF = Effort(rounds=1, patience=60)


def fixture_for(backend, *names, effort=BRIEF):
    return Fixture(pg.empty(0, backend=available(backend)).device, effort, names)


def statuses(results, library):
    return {r.case[:2]: r.status for r in results if r.case.library == library}


@pytest.fixture
def tamper(monkeypatch):
    """Gives NumPy other kernels."""

    def replace(**kernels):
        def init(self, *arguments, init=Numpy.__init__):
            init(self, *arguments)
            vars(self).update(kernels)

        monkeypatch.setattr(Numpy, "__init__", init)

    return replace


@pytest.mark.parametrize(("backend", "name"), [(b, n) for b in LIBRARIES for n in LIBRARIES[b]])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.slow
def test_every_library_is_right_in_every_mode(backend, name, dtype):
    spare_a_slow_compiler(available(backend), dtype == "float64")
    fixture = fixture_for(backend, name)
    fixture.load(name)
    if name in fixture.missing:
        required("peers", False, f"{name}: {fixture.missing[name]}")
    if name == "PyOpenCL":
        # PoCL takes minutes to compile its scan for groups of any size.
        program = f"""
            import sys
            sys.path.insert(0, {str(Path(__file__).parent)!r})
            from test_comparison import verdicts
            print(verdicts{(backend, name, dtype)})
        """
        assert output_of(program, POCL_WORK_GROUP_SPECIALIZATION=1) == str([("ok", "")] * 9)
    else:
        assert verdicts(backend, name, dtype) == [("ok", "")] * 9


def verdicts(backend, name, dtype):
    results = comparison.compare(fixture_for(backend, name), dtype, 70_001)
    return [(r.status, r.reason) for r in results if r.case.measure in MODES]


@pytest.mark.parametrize("work", WORKLOADS)
def test_a_sequence_is_50_calls_that_each_need_the_last(work):
    workload, library = (
        WORKLOADS[work]("float32", 5000),
        fixture_for("cpu").library("NumPy", "f4", 0),
    )
    calls, lost = itertools.count(), None

    def counted(kernel):
        return lambda *arguments: kernel(*arguments) if next(calls) != lost else 0

    library.sum, library.scan, library.saxpy = map(
        counted, (library.sum, library.scan, library.saxpy)
    )
    for lost in (None, 1):
        workload.host.out.fill(np.nan), workload.host.spare.fill(np.nan)
        calls = itertools.count()
        workload.sequence(library, workload.host)
        assert next(calls) == 50
        assert np.array_equal(workload.host.spare, workload.sequence_answer) == (lost is None)


@pytest.mark.slow
def test_a_library_cannot_pass_on_another_ones_result(tamper):
    tamper(scan=lambda x, out: None)
    fixture = fixture_for("cpu", OURS, "NumPy", "Numba")
    fixture.names.reverse()
    results = comparison.compare(fixture, "float32", 1000)
    wrong = [r for r in results if r.status != "ok"]
    assert {(r.case[:2], r.case.library, r.status, r.value) for r in wrong} == {
        ((mode, "scan"), "NumPy", "wrong", None) for mode in (*MODES, "first call")
    }


@pytest.mark.parametrize("right_calls", [0, 5], ids=["from the start", "once it is timed"])
def test_a_library_that_is_wrong_in_one_mode_is_ranked_in_none(tamper, right_calls):
    calls = itertools.count()
    # A sequence sees only the sign of a sum.
    tamper(sum=lambda x: x.sum() * (1 if next(calls) < right_calls else 2))
    results = comparison.compare(fixture_for("cpu", "NumPy"), "float32", 1000, MODES[::2])
    assert {r.status for r in results if r.case.work == "sum"} == {"wrong"}


def test_a_library_that_cannot_load_is_skipped(monkeypatch):
    monkeypatch.setattr(Numpy, "prepare", lambda _: open("/no/such/library.so"))  # noqa: SIM115
    results = comparison.compare(fixture_for("cpu", "NumPy"), "float32", 1000)
    assert all(r.status == "skipped" and "library.so" in r.reason for r in results)


def test_one_lost_element_is_a_wrong_answer(tamper):
    tamper(sum=lambda x: x[np.flatnonzero(x)[1:]].sum())
    results = comparison.compare(fixture_for("cpu", "NumPy"), "float32", 10**6, ["resident"])
    assert statuses(results, "NumPy")["resident", "sum"] == "wrong"


def test_a_failing_library_does_not_stop_the_others(tamper):
    tamper(sum=lambda x: 1 / 0)
    results = comparison.compare(fixture_for("cpu", OURS, "NumPy"), "float32", 1000)
    assert set(statuses(results, OURS).values()) == {"ok"}
    assert {r.reason for r in results} == {"", "ZeroDivisionError: division by zero"}


def test_a_missing_library_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "parallgo_bench.libraries.torch", raising=False)
    results = comparison.compare(fixture_for("cpu", "PyTorch"), "float32", 1000)
    assert {r.status for r in results} == {"skipped"}
    assert all("pip install torch" in r.reason for r in results)
    with pytest.raises(Missing, match="needs no-such-compiler"):
        native._shim("tbb.cpp", ("no-such-compiler",), (), "")


def test_a_slow_call_is_skipped_at_every_larger_size():
    fixture = fixture_for("cpu", "NumPy", effort=Effort(1, 5))
    fixture.seconds[fixture.case("resident", "scan", "NumPy", "float32", 1000)] = 0.6
    for size in (10**4, 10**5):
        found = statuses(comparison.compare(fixture, "float32", size), "NumPy")
        skipped = {case for case, status in found.items() if status == "skipped"}
        assert skipped == {("resident", "scan"), ("sequence", "scan")}


def test_libraries_take_turns():
    order = []
    timings = timing.time_interleaved(
        {k: lambda k=k: order.append(k) for k in "abc"}, Effort(4, 60)
    )
    assert "".join(name for name, _ in itertools.groupby(order)) == "abc" * 4
    assert list(timings) == ["a", "b", "c"]


def test_speeds_and_cache_marks_count_the_bytes():
    fixture = fixture_for("cpu", "NumPy")
    fixture.cache_bytes = 16_000
    results = [r for r in comparison.compare(fixture, "float64", 1000) if r.case.measure in MODES]
    arrays = {r.case[:2]: round(r.gb_per_second * r.value * 1e9 / 8000) for r in results}
    assert [arrays["resident", work] for work in ("sum", "scan", "saxpy")] == [1, 2, 3]
    assert [arrays["sequence", work] for work in ("sum", "scan", "saxpy")] == [100, 125, 150]
    marked = Counter(r.case.work for r in results if r.fits_cache)
    assert marked == {"sum": 2, "scan": 2}


@pytest.mark.parametrize(("kind", "expected"), [("gpu", [0.012, 0.612]), ("cpu", [0.012] * 2)])
def test_the_share_of_the_limit(kind, expected):
    def limit(work, nbytes, speed):
        return Result(Case("limit", work, "d", "driver", "bytes", nbytes), 1, gb_per_second=speed)

    best = [limit("copy", 10**3, 900), limit("copy", 10**8, 100), limit("copy", 10**8, 50)]
    best += [limit("upload, pageable", 10**8, 1), limit("upload, pinned", 10**8, 2)]
    best += [limit("download, pinned", 10**8, 2)]
    timed = [Result(Case(mode, "saxpy", "d", OURS, "float32", 10**8), 1) for mode in MODES[:2]]
    shared = limits.with_shares(timed, best, pg.Device("d", "d", "d", kind))
    assert [r.share_of_limit for r in shared[:2]] == pytest.approx(expected)


@pytest.mark.parametrize(("cores", "mebibytes"), [({0}, 32), ({0, 1}, 32), ({0, 2}, 64), ({9}, 0)])
def test_the_cache_is_the_last_level_of_the_usable_cores(monkeypatch, tmp_path, cores, mebibytes):
    for core, shared in enumerate(("0-1", "0-1", "2-3", "2-3")):
        for index, facts in enumerate([(1, "32K", core), (2, "512K", core), (3, "32768K", shared)]):
            (folder := tmp_path / f"cpu{core}/cache/index{index}").mkdir(parents=True)
            for name, fact in zip(("level", "size", "shared_cpu_list"), facts, strict=True):
                (folder / name).write_text(f"{fact}\n")
    monkeypatch.setattr(processor, "CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: cores, raising=False)
    assert processor.cache_bytes() == mebibytes << 20


def test_the_limits_do_what_they_say(backend):
    driver = fixture_for(backend).driver
    x, on_host = np.arange(10**6, dtype="f4"), np.empty(10**6, "f4")
    source, target = driver.empty(len(x), "f4"), driver.empty(len(x), "f4")
    driver.upload(source, x)
    for call, expected in ((driver.copy(target, source), x), (driver.fill(target, 0), 0 * x)):
        call()
        driver.download(on_host, target)
        assert np.array_equal(on_host, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_exact_sum(rng, dtype):
    x = rng.random(3000, dtype)
    assert numerics.exact_sum(x) == sum(Fraction(float(v)) for v in x)


def test_errors_and_repeats_are_seen(tamper):
    drift = itertools.count()
    tamper(sum=lambda x: x.sum(dtype="f8") * 1.01 + next(drift))
    results = numerics.measure_sums(fixture_for("cpu", OURS, "NumPy"), "float32", 10**5)
    found = {(r.case.library, *r.case[:2]): r.value for r in results}
    assert found["NumPy", "error", "sum"] == pytest.approx(0.01, rel=1e-3)
    assert found["NumPy", "distinct results", "sum"] == 5
    assert found[OURS, "error", "scan"] < 2e-7 < found["NumPy", "error", "scan"]
    assert found[OURS, "distinct results", "sum"] == found[OURS, "distinct results", "scan"] == 1


def test_peak_memory_sees_an_upload():
    results = costs.measure_memory(fixture_for("opencl"), "float32", 10**5)
    found = {r.case.work: r.value for r in results}
    assert found["saxpy, resident"] == 0
    assert found["saxpy, end to end"] == pytest.approx(3 * 4e5, rel=0.07)


def test_calls_on_host_arrays_are_right_on_a_gpu():
    fixture = fixture_for("cuda", OURS, "CuPy")
    results = host_data.measure_overlapped(fixture, 10**6) + host_data.measure_limited(
        fixture, 10**6
    )
    assert [result.status for result in results] == ["ok"] * (3 * 3 + 3 * 2)
    assert pg.pool("cuda").limit > 10**9


@pytest.mark.parametrize(
    ("backend", "name"), [(b, n) for b in LIBRARIES for n in LIBRARIES[b] if n in FAMILY_LIBRARIES]
)
def test_every_library_is_right_in_the_other_algorithms(backend, name):
    spare_a_slow_compiler(available(backend), name in (OURS, "Boost.Compute"))
    fixture = fixture_for(backend, name)
    fixture.load(name)
    if name in fixture.missing:
        required("peers", False, f"{name}: {fixture.missing[name]}")
    results = family.compare(fixture, 30_000)
    supported = [work for work in OTHER_ALGORITHMS if supports(name, work)]
    assert [(r.case.work, r.status, r.reason) for r in results] == [
        (w, "ok", "") for w in supported
    ]


def test_a_wrong_sort_is_not_ranked(monkeypatch):
    monkeypatch.setitem(family.OUR_CALLS, "sort", lambda x, out: (x,))
    results = family.compare(fixture_for("cpu"), 1000, ["sort, int32"])
    assert {r.case.library: r.status for r in results} == {OURS: "wrong", "NumPy": "ok"}


def test_functions_do_the_work_of_their_numpy_calls(backend):
    fixture = fixture_for(backend)
    results = functions.measure_functions(fixture, 1000)
    assert {r.status for r in results} == {"ok"}
    assert [r.case.work for r in results if r.case.library == OURS] == list(functions.FUNCTIONS)


def test_a_wrong_function_is_not_timed(monkeypatch):
    monkeypatch.setattr(pg, "transform_reduce", lambda f, x, y, out: pg.reduce(x))
    results = functions.measure_functions(fixture_for("cpu", OURS), 1000)
    assert [r.case.work for r in results if r.status == "wrong"] == ["a dot product"]


def test_functions_are_timed_without_scipy(monkeypatch):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setitem(sys.modules, "scipy.signal", None)
    monkeypatch.setattr(functions.metadata, "version", version)
    results = functions.measure_functions(fixture_for("cpu", OURS), 1000)
    assert {(r.case.library, r.status) for r in results if r.status != "ok"} == {
        ("SciPy", "skipped")
    }
