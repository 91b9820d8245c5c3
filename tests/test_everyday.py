"""The sweep of everyday calls: its lines agree, a wrong one is seen, and its report counts."""

import json

import numpy as np
import pytest

import parallgo as pg
from asv_bench.benchmarks.everyday import Everyday
from conftest import available, required
from parallgo.cli import main
from parallgo_bench.everyday import comparison
from parallgo_bench.everyday.calls import CALLS
from parallgo_bench.everyday.inputs import Inputs
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import DENSE, EVERYDAY, OURS, Case, Effort, Result
from parallgo_bench.report import answer
from parallgo_bench.suite import BenchmarkRun

# Enough for two of the longest rows.
SIZE = 110_000


def statuses(backend, names, libraries=(OURS, "NumPy", "CuPy")):
    device = pg.empty(0, backend=available(backend)).device
    fixture = Fixture(device, Effort(1, 1e-6), libraries)
    return {
        (r.case.work, r.case.library): r.status
        for r in comparison.compare(fixture, SIZE, names, libraries)
    }


def test_the_lines_of_numpy_and_pytorch_agree():
    fixture = Fixture(pg.empty(0, backend="cpu").device, Effort(1, 1))
    fixture.load("PyTorch")
    required("peers", "PyTorch" not in fixture.missing, "PyTorch is missing")
    views = {"NumPy": np.copy, "PyTorch": fixture.library("PyTorch", "float32", SIZE).view}
    inputs = {
        peer: Inputs(SIZE, lambda x, view=view: view(x.copy()), comparison.MODULES[peer])
        for peer, view in views.items()
    }
    for name, call in CALLS.items():
        if call.peers.keys() >= inputs.keys():
            results = (inputs[peer].bound(call.peers[peer])() for peer in inputs)
            members = ([*map(np.asarray, r if type(r) is tuple else [r])] for r in results)
            assert comparison.agree(*members), name


def test_every_call_is_right_on_a_gpu():
    found = statuses("cuda", CALLS, (OURS, "CuPy", "PyTorch"))
    assert {case for case, status in found.items() if status in ("wrong", "failed")} == set()


def test_each_backend_has_peers(backend):
    found = statuses(backend, ["sum"])
    assert list(found.values()) == ["ok", "ok"]


def test_a_wrong_or_failing_line_stops_no_other(monkeypatch):
    monkeypatch.setattr(CALLS["x + y"], "ours", lambda x: x)
    monkeypatch.setitem(CALLS["sum"].peers, "NumPy", lambda x: 1 / 0)
    assert statuses("cpu", ["sum", "x + y"]) == {
        ("sum", OURS): "ok",
        ("sum", "NumPy"): "failed",
        ("x + y", OURS): "wrong",
        ("x + y", "NumPy"): "ok",
    }


def test_the_report_takes_the_best_peer_and_counts_the_losses():
    times = {"a": (1, 8, 9, 0.5), "b": (3, 4, 2, 3), "c": (9, 3, 4, 1)}
    results = [
        Result(Case(EVERYDAY, work, "cpu:0", library, "", 1000), time)
        for work, row in times.items()
        for library, time in zip((OURS, "NumPy", "PyTorch", DENSE), row, strict=True)
    ]
    summary, calls = answer.tables(BenchmarkRun("everyday", {}, {}, results))
    assert summary.rows == [["cpu:0", "10^3", "3", "0.83", "2", "1"]]
    assert [row[2:] for row in calls.rows] == [
        ["0.12 NumPy", "2.00"],
        ["1.50 PyTorch", "1.00"],
        ["3.00 NumPy", "9.00"],
    ]


def test_the_command(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    command = "bench --everyday --devices cpu --peers NumPy --sizes 2e3 --markdown page.md --calls"
    assert main([*command.split(), "m + row", "native"]) == 0
    results = json.loads((tmp_path / "parallgo-bench.json").read_text())["results"]
    assert [r["size"] for r in results if r["library"] == OURS] == [2000, 10**3, 10**6]
    pages = [(tmp_path / name).read_text() for name in ("page.md", "parallgo-bench.html")]
    for report in (capsys.readouterr().out, *pages):
        assert all(text in report for text in ("geometric mean", "m + row", "over dense"))


@pytest.mark.parametrize("arguments", [["--everyday", "--calls", "nothing"], ["--calls", "sum"]])
def test_a_choice_of_no_call_is_refused(capsys, arguments):
    with pytest.raises(SystemExit):
        main(["bench", *arguments])
    assert "everyday" in capsys.readouterr().err.splitlines()[-1]


def test_asv_times_calls_that_exist():
    assert set(Everyday.params[1]) <= CALLS.keys()
    assert Everyday().prepared("cpu", "m + row", 2000)().shape == (2, 1000)
