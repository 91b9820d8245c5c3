"""The asv suite times calls that give the right results."""

import json
from pathlib import Path

import numpy as np
import pytest

import parallgo as pg
import reference
from asv_bench import algorithms, comparison, contests, lookup, workloads
from processes import output_of
from reference import assert_same_bits


@pytest.fixture
def data(backend):
    return workloads.Data(backend, "float32", 1000)


def test_results(data):
    x, y = np.array(data.x), np.array(data.y)
    total, products = reference.tree(x, np.add)[0], reference.tree(x * y, np.add)[0]
    for work, place, expected in [
        (workloads.saxpy, data.out, 2 * x + y),
        (workloads.copy, data.out, x),
        (workloads.own_saxpy, data.out, 2 * x + y),
        (workloads.scan, data.out, reference.prefix_sum(x)),
        (workloads.reduce, data.total, total),
        (workloads.dot, data.total, products),
        (workloads.own_reduce, data.total, total),
    ]:
        data.waited(work(data))()
        assert_same_bits(place, expected)


def test_peers_do_the_same_work(data):
    pairs = [
        (workloads.moving_average(data), workloads.scipy_moving_average(data)),
        (workloads.trigonometry(data), workloads.peer_trigonometry(data)),
    ]
    for case in (("reduce", (10, 100), 0), ("scan", (10, 100), 1)):
        pairs.append((workloads.along(data, *case), workloads.peer_along(data, *case)))
    for ours, theirs in pairs:
        ours()
        result, expected = np.array(data.out), pg.to_host(theirs()).ravel()
        np.testing.assert_allclose(result[: len(expected)], expected, atol=1e-4)


def test_a_missing_device_is_skipped_with_the_reason(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotImplementedError, match="no device cpu:9"):
        algorithms.Reduce().setup("cpu:9", "float32", 1000)
    with pytest.raises(NotImplementedError, match="no device cpu:9"):
        comparison.Contest().setup("sum", "resident", "NumPy on cpu:9", "float32", 1000)


def test_a_wrong_result_is_not_timed(monkeypatch):
    monkeypatch.setattr(pg, "scan", lambda *_, **__: None)
    with pytest.raises(AssertionError, match="wrong answer"):
        algorithms.Scan().setup("cpu", "float32", 1000)


def test_a_contest_that_dies_is_not_run_again(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contests, "measured", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lookup.results_of("cpu:0", "comparison.compare")
    assert [r.status for r in lookup.results_of("cpu:0", "comparison.compare")] == ["failed"]


def test_the_suite_starts_no_driver_before_asv_forks():
    program = f"""
        import importlib, json, pkgutil, sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        import asv_bench
        for module in pkgutil.iter_modules(asv_bench.__path__):
            importlib.import_module(f"asv_bench.{{module.name}}")
        print(json.dumps(list(sys.modules)))
    """
    loaded = set(json.loads(output_of(program)))
    assert "asv_bench.contests" in loaded
    assert not loaded & {"cupy", "pyopencl", "torch", "parallgo_cpu"}
