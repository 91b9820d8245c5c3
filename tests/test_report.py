"""`parallgo bench`, and the tables and plots that it makes."""

import json
import math
import re
from contextlib import contextmanager
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from distributed import Client

import parallgo as pg
from parallgo.cli import main
from parallgo_bench import command, grid, suite
from parallgo_bench.grid import (
    ALGORITHMS,
    FAMILY,
    LIBRARIES,
    MODES,
    OTHER_ALGORITHMS,
    OURS,
    Case,
    Effort,
    Result,
)
from parallgo_bench.report import answer, cells, figures, markdown, pages, plots, tables, terminal
from parallgo_bench.suite import BenchmarkRun

SMALL = ["bench", "--largest", "1e3", "--devices", "cpu", "--peers", "NumPy"]
SIZES = [10**3, 10**4, 10**5]


@pytest.fixture
def made_up():
    times = {
        ("cpu:0", OURS): [1e-6, 1e-5, 1e-4],
        ("cpu:0", "NumPy"): [5e-7, 2e-5, 8e-4],
        ("cuda:0", OURS): [2e-5, 2e-5, 2e-5],
    }
    results = [
        Result(Case("resident", "sum", *who, "float32", size), time, gb_per_second=size / time)
        for who, row in times.items()
        for size, time in zip(SIZES, row, strict=True)
    ]
    wrong = Case("resident", "sum", "cuda:0", "CuPy", "float32", 1000)
    results.append(Result(wrong, status="wrong", reason="<script>alert(1)</script>"))
    versions = dict.fromkeys((OURS, "NumPy", "CuPy"), "1")
    device = {"name": "<img src=x> $name", "kind": "cpu", "facts": {}, "versions": versions}
    return BenchmarkRun("core", {}, {"cpu:0": device, "cuda:0": device}, results)


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def results_in(path):
    return [*map(Result.from_json, json.loads(path.read_text())["results"])]


def test_the_answer_is_the_fastest_device_against_the_best_peer_on_any(made_up):
    (table,) = answer.tables(made_up)
    assert [row[:2] for row in table.rows] == [
        ["10^3", "cpu:0 (2.00 NumPy)"],
        ["10^4", "cpu:0 (0.50 NumPy)"],
        ["10^5", "cuda:0 (0.03 NumPy)"],
    ]


def test_the_answer_changes_the_device_only_for_a_clear_gain():
    times = {"cpu:0": [1, 10, 100], "opencl:0": [2, 9, 80]}
    results = [
        Result(Case(mode, "sum", device, OURS, "float32", size), time)
        for mode, (device, row) in product(MODES, times.items())
        for size, time in zip(SIZES, row, strict=True)
    ]
    (table,) = answer.tables(BenchmarkRun("core", {}, {}, results))
    assert [row[1] for row in table.rows] == [
        "cpu:0",
        "cpu:0",
        "opencl:0",
        "cpu:0; opencl:0 from 10^5",
    ]


def test_each_report_opens_with_the_answer(made_up, folder):
    markdown.write(made_up, folder / "page.md")
    text, page = (folder / "page.md").read_text(), pages.as_html(made_up)
    assert terminal.as_text(made_up).startswith("Which device")
    assert page.index("Which device") < page.index("<svg") < page.index("The method")
    assert text.index("Which device") < text.index("page-answer.svg") < text.index("Hardware")
    assert text.index("WRONG: CuPy") < text.index("Which") and page.index("WRONG") < page.index(
        "Which"
    )
    assert "<img" not in text and "<script" not in text
    assert all((folder / name).exists() for name in re.findall(r"\]\((.*)\)", text))


def test_the_largest_losses_leave_out_baselines():
    times = {OURS: 4, "NumPy": 2, "CuPy": 8, grid.A_COPY: 1}
    results = [
        Result(Case(FAMILY, work, "cpu:0", library, "", 1000), time / (library != OURS or speed))
        for work, speed in (("slow", 1), ("quick", 16))
        for library, time in times.items()
    ]
    means, losses = answer.tables(BenchmarkRun("family", {}, {}, results))
    assert means.rows == [["cpu:0", FAMILY, "0.50"]]
    assert losses.rows == [["cpu:0", "slow", "10^3", "2.00 NumPy"]]


@pytest.mark.parametrize(("measures", "works"), [(MODES, ALGORITHMS), ([FAMILY], OTHER_ALGORITHMS)])
@pytest.mark.parametrize("seed", range(5))
def test_the_terminal_needs_100_columns_and_one_screen(measures, works, seed):
    rng, ids = np.random.default_rng(seed), ["cpu:0", "cuda:0", "opencl:0", "opencl:1"]
    who = [(name, library) for name in ids for library in LIBRARIES[name.split(":")[0]]]
    results = [
        Result(Case(measure, work, *each, "float32", size), time, gb_per_second=size / time)
        for measure, work, each, size in product(measures, works, who, (*grid.SIZES[:-1], 23456789))
        for time in [rng.uniform(1, 9) * size * 1e-9]
    ]
    results += [Result(r.case, status="skipped", reason="why " * 50) for r in results[::7]]
    devices = {name: {"name": "a long name " * 9, "kind": "gpu"} for name in ids}
    lines = terminal.as_text(BenchmarkRun("core", {}, devices, results)).splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 100


def test_the_size_from_which_each_wins(made_up):
    ((*_, ours, everyone),) = tables.winners(made_up).rows
    assert ours == "cpu:0; cuda:0 from 10^5"
    assert everyone.split("; ") == [
        "NumPy on cpu:0",
        "parallgo on cpu:0 from 10^4",
        "parallgo on cuda:0 from 10^5",
    ]


def test_losses_and_wrong_answers_are_plain(made_up):
    rows = {row[3]: row[4:] for row in tables.against_peers(made_up).rows}
    assert rows["NumPy"] == ["2.00 slower", "0.50", "0.12", "0.50"]
    assert rows["CuPy"] == ["WRONG", "", "", ""]


def test_the_page_is_self_contained_and_keeps_text_as_text(made_up):
    page = pages.as_html(made_up)
    assert "&lt;img src=x&gt; $name" in page and "&lt;script&gt;" in page
    assert not re.search(r'<(script|img|link)|url\(|href="[^#]', page)


def test_a_plot_is_log_log(made_up):
    (figure,) = figures.figures(made_up, "cpu:0", plots.TIME)
    dots = ElementTree.fromstring(figure.svg).findall(".//{*}circle")
    ours = [(float(d.get("cx")), float(d.get("cy"))) for d in dots if OURS in d[0].text]
    # Both the size and the time grow tenfold from each point to the next.
    steps = np.diff(ours, axis=0)
    assert steps[0] == pytest.approx(steps[1], abs=0.2)
    assert steps[0, 0] > 0 > steps[0, 1]


def test_numbers_are_written_to_three_digits():
    times = [9.996e-7, 1.234e-5, 9.9996e-4, 0.25, 1234.5]
    assert [*map(cells.seconds, times)] == ["1.00 µs", "12.3 µs", "1.00 ms", "250 ms", "1,230 s"]
    assert [*map(cells.nbytes, (0, 1000, 4 * 10**8))] == ["0 B", "1 KB", "400 MB"]


def test_the_command(folder, capsys):
    assert main(SMALL) == 0
    printed = capsys.readouterr()
    assert "%" in printed.err and printed.out.startswith("Which device")
    timed = [r for r in results_in(folder / "parallgo-bench.json") if r.case.measure in MODES]
    assert len(timed) == 18 and all(r.gb_per_second and r.share_of_limit for r in timed)
    devices = json.loads((folder / "parallgo-bench.json").read_text())["devices"]
    assert devices["cpu:0"]["versions"].keys() == {OURS, "NumPy"}
    assert (folder / "parallgo-bench.html").read_text().count("<svg") == 5


@pytest.mark.slow
def test_a_full_run_has_every_measure(folder, monkeypatch):
    monkeypatch.setattr(command, "THOROUGH", Effort(1, 60))
    monkeypatch.setattr(suite, "_thread_counts", lambda _: [1])
    assert main([*SMALL, "--full", "--dtypes", "float32", "--json", "a", "--html", "b"]) == 0
    results = json.loads((folder / "a").read_text())["results"]
    assert len({r["measure"] for r in results}) == 13
    assert all(math.isfinite(r["value"]) for r in results)


@pytest.mark.parametrize(
    ("subject", "measures"),
    [
        ("--host", {grid.END_TO_END, grid.FIRST_CALL, grid.AUTO, grid.MAPPED}),
        ("--functions", {grid.ALLOCATING, grid.FUNCTIONS, grid.AXES, grid.FIRST_FUNCTION}),
    ],
)
@pytest.mark.slow
def test_the_other_subjects(folder, monkeypatch, capsys, subject, measures):
    monkeypatch.setattr(command, "QUICK", Effort(1, 60))
    assert main([*SMALL, subject, "--markdown", "page.md"]) == 0
    results = results_in(folder / "parallgo-bench.json")
    assert {r.case.measure for r in results} == measures and all(
        r.value is not None for r in results
    )
    assert capsys.readouterr().out.startswith("parallgo's time over the best peer's")
    assert "parallgo bench --largest 1e3" in (folder / "page.md").read_text()


@pytest.mark.slow
def test_a_run_on_a_dask_cluster(folder, monkeypatch, capsys):
    monkeypatch.setattr(command, "QUICK", Effort(1, 1e-6))
    monkeypatch.setattr(suite.cluster, "_cluster", threads_of_this_process)
    assert main(["bench", "--dask", "--largest", "1000"]) == 0
    results = json.loads((folder / "parallgo-bench.json").read_text())["results"]
    assert [result["status"] for result in results] == ["ok"] * (2 * 5 + 4 * 4)
    assert "on a cluster" in capsys.readouterr().out
    assert "scan, dependencies" in (folder / "parallgo-bench.html").read_text()


@contextmanager
def threads_of_this_process(_):
    """They start sooner than processes, and keep the kernels that they have."""
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **options) as client:
        yield client, 1


def test_the_command_fails_if_parallgo_is_wrong(folder, monkeypatch, capsys):
    monkeypatch.setattr(pg, "reduce", lambda x, backend: 0.5)
    assert main(SMALL) == 1
    assert "WRONG" in capsys.readouterr().out


def test_an_interrupted_run_reports_what_it_has(folder, monkeypatch):
    def compare(fixture, dtype, size, modes, compare=suite.compare):
        if size > 1000:
            raise KeyboardInterrupt
        return compare(fixture, dtype, size, modes)

    monkeypatch.setattr(suite, "compare", compare)
    assert main([*SMALL, "--largest", "1e4"]) == 130
    assert {r.case.size for r in results_in(folder / "parallgo-bench.json")} == {1000}
    assert "INTERRUPTED" in (folder / "parallgo-bench.html").read_text()


def test_a_job_that_breaks_loses_no_other(folder, monkeypatch, capsys):
    monkeypatch.setattr(suite.limits, "measure_launch", lambda _: 1 / 0)
    assert main([*SMALL, "--peers", "CuPy"]) == 1
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("ZeroDivisionError", "GB/s", "Skipped: CuPy"))
    assert "none of these devices" in (folder / "parallgo-bench.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--largest", "10"], "from 1000 up"),
        (["--largest", "nan"], "from 1000 up"),
        (["--patience", "0"], "positive number"),
        (["--devices", "tpu"], "unknown backend"),
        (["--devices", "cpu:7"], "no device cpu:7"),
        (["--peers", "Fortran"], "invalid choice"),
        (["--html", "no/such/folder.html"], "no/such/folder.html"),
        (["--html", "parallgo-bench.json"], "the same file"),
        (["--markdown", "parallgo-bench.json"], "the same file"),
        (["--markdown", "no/such/folder.md"], "no/such/folder.md"),
        (["--family", "--functions"], "not allowed with"),
    ],
)
def test_bad_arguments_lose_nothing(folder, capsys, arguments, message):
    (folder / "parallgo-bench.json").write_text("earlier")
    with pytest.raises(SystemExit):
        main(SMALL + arguments)
    assert message in capsys.readouterr().err
    assert (folder / "parallgo-bench.json").read_text() == "earlier"
