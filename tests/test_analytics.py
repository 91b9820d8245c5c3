"""`parallgo bench --analytics`: its lines are right, its checks see wrong ones, and its report."""

import json
import sys

import numpy as np
import pytest

import parallgo as pg
from conftest import available, required
from parallgo.cli import main
from parallgo_bench import grid
from parallgo_bench.everyday import analytics, calls, comparison
from parallgo_bench.everyday.inputs import Inputs
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import ANALYTICS, OURS, Case, Effort, Result
from parallgo_bench.report import answer
from parallgo_bench.suite import BenchmarkRun

# Enough for two of the longest rows.
SIZE = 210_000


def compared(backend, names, libraries=grid.ANALYTICS_LIBRARIES, size=SIZE):
    device = pg.empty(0, backend=available(backend)).device
    return comparison.compare(Fixture(device, Effort(1, 1e-6), libraries), size, names, libraries)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_every_line_is_right(name):
    # CUB's shims take a minute to build, and have a test of their own.
    libraries = [each for each in grid.ANALYTICS_LIBRARIES if each != "CUB"]
    results = compared(name, analytics.CALLS, libraries)
    assert [r for r in results if r.status in ("wrong", "failed")] == []
    timed = {r.case.work for r in results if r.case.library == OURS and r.value}
    assert timed == analytics.CALLS.keys() - calls.CALLS.keys() == analytics.CALLS.keys()
    required("peers", all(r.status == "ok" for r in results), "a peer is missing")


@pytest.mark.slow
def test_cub_sorts_the_segments():
    results = compared("cuda", analytics.GROUPS["sorts of rows"], (OURS, "CUB"))
    assert [r for r in results if r.status in ("wrong", "failed")] == []
    required("peers", all(r.status == "ok" for r in results), "CUB is missing")


def sums(keys, x):
    present = np.unique(keys)
    return present[::-1], np.bincount(keys, x)[present][::-1]


def by_segment(x, offsets):
    return [np.concatenate([np.sort(part) for part in np.split(x, offsets[1:-1])])]


def uniform(generator):
    return [generator.random(SIZE, np.float32)]


# A right result, and then wrong ones that are like it.
ANSWERS = {
    "group_reduce, 100 skewed keys": (
        sums,
        lambda keys, x: sums(keys, x[::-1]),
        lambda keys, x: [each[1:] for each in sums(keys, x)],
    ),
    "top_k of 100": (
        lambda x: (np.sort(x)[-100:], np.argsort(x)[-100:]),
        lambda x: (np.sort(x)[-100:], np.argsort(x)[:100]),
        lambda x: [np.sort(x)[-101:-1]],
    ),
    "segmented_sort, power-law segments": (by_segment, lambda x: [x], lambda x: [np.sort(x)]),
    "window_reduce sum, width 5": (
        lambda x: [np.convolve(x, np.ones(5), "valid")],
        lambda x: [np.convolve(x, np.ones(5))[:-8]],
    ),
    "fill with uniform": (
        uniform,
        lambda generator: [uniform(generator)[0] * 0.99],
        lambda ascending: [ascending],
    ),
    "fill with normal": (
        lambda x: [x],
        lambda generator: [(uniform(generator)[0] - 0.5) * 12**0.5],
    ),
    "shuffle": (
        lambda permutation: [permutation],
        lambda generator: [generator.integers(0, SIZE, SIZE)],
        lambda positions: [np.roll(positions, SIZE // 5)],
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_check_passes_only_the_right_result(name):
    call, inputs = analytics.CALLS[name], Inputs(SIZE, np.copy)
    test = inputs.bound(call.check, call.aliases)()
    verdicts = [test(*inputs.bound(line, call.aliases)()) for line in ANSWERS[name]]
    assert verdicts == [True] + [False] * (len(verdicts) - 1)


def test_a_wrong_result_is_not_timed_though_it_has_no_peer(monkeypatch):
    monkeypatch.setattr(analytics.CALLS["shuffle"], "ours", lambda positions: positions)
    assert [r.status for r in compared("cpu", ["shuffle"], [OURS])] == ["wrong"]


def test_the_report_has_a_ratio_to_each_peer():
    times = {
        "cuda:0": {OURS: 2, "PyTorch": 1, grid.DETERMINISTIC: 200, grid.A_SORT: 8},
        "opencl:0": {OURS: 3, "PyTorch": 1},
    }
    results = [
        Result(Case(ANALYTICS, "a", device, library, "", 1000), time)
        for device, row in times.items()
        for library, time in row.items()
    ]
    devices = {device: {"name": "one GPU"} for device in times}
    tables = answer.tables(BenchmarkRun("analytics", {}, devices, results))
    assert [dict(zip(t.headings[2:], t.rows[0][2:], strict=True)) for t in tables] == [
        {"PyTorch": "2.00", grid.DETERMINISTIC: "0.0100", "its own call": "0.25 a sort"},
        {"PyTorch": "3.00", "cuda": "1.50"},
    ]


def test_the_command_skips_what_it_cannot_time(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "bottleneck", None)
    monkeypatch.delitem(sys.modules, "parallgo_bench.libraries.bottleneck", raising=False)
    command = "bench --analytics --devices cpu --peers Bottleneck --sizes 2e3 --markdown page.md"
    assert main([*command.split(), "--calls", "sum, width 5", "sum, width 10^5"]) == 0
    results = json.loads((tmp_path / "parallgo-bench.json").read_text())["results"]
    assert {r["library"] for r in results if r["value"]} == {OURS, grid.A_COPY}
    page = (tmp_path / "page.md").read_text()
    assert "pip install bottleneck" in page and "it needs 100,000 elements" in page
    assert "a copy" in capsys.readouterr().out


def test_its_own_peers_are_refused_elsewhere(capsys):
    with pytest.raises(SystemExit):
        main(["bench", "--peers", "Polars"])
    assert "only with --analytics" in capsys.readouterr().err
