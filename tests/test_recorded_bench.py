"""`parallgo bench --recorded`: every loop is checked, and the report shows the recording's cost."""

import json
import subprocess
import sys

import numpy as np
import pytest

import parallgo as pg
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import ALGORITHMS, GRADIENTS, LOOPED, OURS, RECORDED, RECORDING, Effort
from parallgo_bench.recorded import chains, comparison


def compared(backend, work):
    fixture = Fixture(pg.empty(0, backend=backend).device, Effort(1, 1e-3), [OURS])
    return {r.case.measure: r.status for r in comparison.compare(fixture, work, 1000)}


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("work", [*ALGORITHMS, GRADIENTS])
def test_the_loops_are_right(backend, work):
    assert compared(backend, work) == dict.fromkeys((RECORDED, LOOPED, RECORDING), "ok")


def test_a_wrong_loop_is_not_timed(monkeypatch):
    monkeypatch.setattr(chains, "answer", lambda work, size: np.ones(size))
    assert compared("cpu", "scan") == {RECORDED: "wrong", LOOPED: "wrong", RECORDING: "ok"}


@pytest.mark.slow
def test_the_command(tmp_path):
    """In a process of its own, since it turns on JAX's float64."""
    command = [sys.executable, "-m", "parallgo", "bench", "--recorded", "--sizes", "1e4"]
    command += ["--devices", "cpu", "--patience", "0.01"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert all(words in shown for words in ("one by one", "recording", GRADIENTS))
    results = json.loads((tmp_path / "parallgo-bench.json").read_text())["results"]
    assert {result["status"] for result in results} <= {"ok", "skipped"}
    assert {result["library"] for result in results} == {OURS, "oneTBB", "JAX"}
