"""The asv suite: what it times, when it skips, and its plugins."""

import ast
import ctypes
import json
import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from asv import _stats

import parallgo as pg
from asv_bench import install
from asv_bench.benchmarks import algorithms, common, family, recorded, tracked
from asv_bench.plugins import significance
from processes import output_of

ROOT = Path(__file__).parents[1]
ALGORITHM_PAGES = ("core", "search", "select", "segments", "sort", "sorted")
ALGORITHM_PAGES += ("order-statistics", "windows", "random")
GRID = [algorithms.Reduce, algorithms.Scan, algorithms.Saxpy, algorithms.KernelCopy]


@pytest.mark.parametrize("kind", GRID)
def test_each_call_is_checked_before_it_is_timed(backend, kind):
    for name in (backend, "numpy"):
        benchmark = kind()
        benchmark.setup(name, "float32", 10**4)
        assert callable(benchmark.call)


def test_a_call_that_writes_nothing_cannot_pass_on_an_earlier_result(monkeypatch):
    algorithms.Scan().setup("cpu", "float32", 1000)
    monkeypatch.setattr(pg, "scan", lambda x, out: out)
    with pytest.raises(AssertionError, match="wrong answer"):
        algorithms.Scan().setup("cpu", "float32", 1000)


@pytest.mark.parametrize("kind", GRID)
def test_a_wrong_result_is_not_timed(monkeypatch, kind):
    monkeypatch.setattr(kind, "ours", lambda _, d: lambda: d.y)
    with pytest.raises(AssertionError, match="wrong answer"):
        kind().setup("cpu", "float32", 1000)


def test_every_algorithm_has_a_benchmark():
    pages = [(ROOT / f"docs/reference/{page}.md").read_text() for page in ALGORITHM_PAGES]
    public = set(re.findall(r"::: parallgo\.(?:.*\.)?(\w+)", "".join(pages)))
    elsewhere = {"reduce", "scan", "saxpy", "transform", "transform_reduce", "transform_scan"}
    # The everyday calls time these.
    elsewhere |= {"lazy", "Lazy"}
    # Every draw calls it.
    elsewhere |= {"bits"}
    assert public == {work.partition(",")[0] for work in family.Family.params[0]} | elsewhere


@pytest.mark.slow
def test_the_calls_with_keywords_run():
    for work in family.LINES:
        assert callable(family.Family().prepared(work, "cpu", common.SMALL))


@pytest.mark.parametrize(
    ("work", "result"),
    {
        **dict.fromkeys(("find_if", "mismatch"), None),
        **dict.fromkeys(("all_of", "none_of", "equal", "is_sorted"), True),
        "any_of": False,
    }.items(),
)
def test_no_search_ends_early(work, result):
    assert family.Family().prepared(work, "cpu", 1000)() is result


def test_a_recorded_run_does_its_work(backend):
    data = common.resident(backend, "float32", common.SMALL)
    pg.fill(data.out, 0)
    recorded.Recorded().setup(backend, "run")
    x = pg.to_host(data.x)
    np.testing.assert_array_equal(pg.to_host(data.out), 2 * x + x.cumsum())


def test_peak_memory_sees_a_temporary():
    benchmark = tracked.PeakMemory()
    benchmark.call = lambda: pg.empty(10**6, np.uint8, backend="cpu")
    assert benchmark.track_bytes("cpu", "") == pytest.approx(10**6, rel=0.1)


def test_a_missing_device_is_skipped_with_the_reason():
    with pytest.raises(NotImplementedError, match="no device cpu:9"):
        algorithms.Reduce().setup("cpu:9", "float32", 1000)


def test_a_call_that_a_commit_lacks_is_skipped(monkeypatch):
    monkeypatch.setattr(pg, "scan", lambda x: x)
    monkeypatch.delattr(pg, "sort")
    with pytest.raises(NotImplementedError, match="no attribute 'sort'"):
        family.Family().setup("sort", "cpu", 1000)
    with pytest.raises(NotImplementedError, match="keyword argument 'out'"):
        algorithms.Scan().setup("cpu", "float32", 1000)


@pytest.mark.parametrize("fault", [lambda: np.missing, lambda: len(1)])
def test_another_fault_is_not_skipped(fault):
    with pytest.raises((AttributeError, TypeError)), common.skipping_what_is_missing():
        fault()


def test_the_suite_needs_no_peer_and_no_internal_name():
    """asv runs it on other commits too."""
    program = f"""
        import importlib, json, pkgutil, sys
        sys.path.append({str(ROOT)!r})
        from asv_bench import benchmarks
        for module in pkgutil.iter_modules(benchmarks.__path__):
            importlib.import_module(f"asv_bench.benchmarks.{{module.name}}")
        print(json.dumps({{name: getattr(m, "__file__", "") for name, m in sys.modules.items()}}))
    """
    loaded = json.loads(output_of(program))
    files = [file for name, file in loaded.items() if "_bench" in name]
    nodes = [node for file in files for node in ast.walk(ast.parse(Path(file).read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    others = {
        n for n in imported if "_bench" not in n and n.split(".")[0] not in sys.stdlib_module_names
    }
    assert others - {"common"} == {"numpy", "numpy.typing", "parallgo"}
    assert not any(isinstance(n, ast.ImportFrom) and n.module == "parallgo" for n in nodes)


@pytest.mark.parametrize(
    ("version", "extras"),
    [
        (None, []),
        (0, []),
        (11080, []),
        (12080, ["cuda12"]),
        (13000, ["cuda13"]),
        (14000, ["cuda13"]),
    ],
)
def test_cupy_is_installed_only_for_a_driver(monkeypatch, version, extras):
    def library(name):
        if version is None:
            raise OSError(name)
        return SimpleNamespace(cuDriverGetVersion=lambda ref: setattr(ref._obj, "value", version))

    monkeypatch.setattr(ctypes, "CDLL", library)
    assert install.extras() == ["pocl", *extras]


def test_noise_is_not_a_change_but_a_third_is(monkeypatch, rng):
    monkeypatch.setattr(_stats, "is_different", _stats.is_different)
    significance.setup()
    before, after = rng.lognormal(0, 0.03, (2, 500, common.ROUNDS))
    # One round in which the machine was busy.
    before[:, 0] *= 2

    def flagged(factor):
        return sum(
            _stats.is_different(a, factor * b, {}, {}) for a, b in zip(before, after, strict=True)
        )

    assert (flagged(1), flagged(1.3)) == (0, 500)


@pytest.fixture
def asv(tmp_path):
    """Runs asv with the project's plugins, in a repository of one commit."""
    (tmp_path / "asv_bench").symlink_to(ROOT / "asv_bench")
    # asv takes PYTHONPATH away from the benchmarks.
    environment = os.environ | {"ASV_PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(tmp_path)}
    environment.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    def asv(*arguments, **changes):
        settings = json.loads((ROOT / "asv.conf.json").read_text()) | changes
        (tmp_path / "asv.conf.json").write_text(json.dumps(settings))
        return run(sys.executable, "-m", "asv", *arguments)

    run("git", "init")
    run("git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "a")
    asv("machine", "--yes", "--machine", "<b>one")
    return asv


RUN = ("run", "--python=same", "--set-commit-hash", "HEAD", "--record-samples", "--show-stderr")
TOYS = """
import os, time

def track_process(case):
    return {"samples": [os.getpid() + 1, os.getpid()], "number": 1}

track_process.params, track_process.rounds = [1, 2], 2

def track_fault(kind):
    {"raise": lambda: 1 / 0, "die": os.abort, "hang": lambda: time.sleep(60), "none": int}[kind]()
    return 7

track_fault.params, track_fault.timeout = ["raise", "die", "hang", "none"], 5
"""


@pytest.mark.slow
def test_a_round_is_one_process_and_a_fault_loses_no_other_case(asv, tmp_path):
    (tmp_path / "toys").mkdir()
    (tmp_path / "toys" / "__init__.py").touch()
    (tmp_path / "toys" / "toy.py").write_text(TOYS)
    printed = asv(*RUN, benchmark_dir="toys")
    (file,) = tmp_path.glob(".asv/results/*/*existing*.json")
    found = json.loads(file.read_text())
    results = {
        k: dict(zip(found["result_columns"], v, strict=False)) for k, v in found["results"].items()
    }
    assert results["toy.track_fault"]["result"] == [None, None, None, 7]
    assert "ZeroDivisionError" in printed and "timed out" in printed
    first, second = results["toy.track_process"]["samples"]
    assert first == second and len(first) == len(set(first)) == 2


def test_the_site_opens_on_the_backends_against_size(asv, tmp_path):
    printed = asv(*RUN, "-a", "rounds=1", "--bench", r"(Reduce|Scan).*(cpu|numpy).*32', 10000?\)")
    printed += asv("publish")
    page = (tmp_path / ".asv/html/index.html").read_text()
    assert "&lt;b&gt;one" in page, printed
    svg = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + len("</svg>")])
    dots = sorted(dot[0].text.partition(":")[0] for dot in svg.findall(".//{*}circle"))
    assert dots == [
        f"{w} on {b}" for w, b, _ in product(("reduce", "scan"), ("cpu", "numpy"), "12")
    ]
    assert "summarygrid" in (tmp_path / ".asv/html/history.html").read_text()
