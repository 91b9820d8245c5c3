"""Makes `asv publish` open on the backends against size. asv's own pages move to history.html."""

import ast
import math
from collections import defaultdict
from html import escape
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from asv.publishing import OutputPublisher
from asv.results import iter_results

from parallgo_bench.grid import Case, Result
from parallgo_bench.report.plots import BANDWIDTH, TIME, Row, figure

HISTORY = "history.html"
# The benchmarks that are drawn: each one's name, and how many arrays it reads and writes.
DRAWN = {
    "algorithms.Reduce.time_call": ("reduce", 1),
    "algorithms.Scan.time_call": ("scan", 2),
    "algorithms.Saxpy.time_call": ("saxpy", 3),
    "algorithms.KernelCopy.time_call": ("copy", 2),
}
_ITEM_BYTES = {"float32": 4, "float64": 8}


class FrontPage(OutputPublisher):  # type: ignore[misc]
    name, button_label, description = "backends", "Backends", "The backends against size"

    @classmethod
    def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any) -> None:
        commits = {commit for name in conf.branches for commit in repo.get_branch_commits(name)}
        runs = (run for run in iter_results(conf.results_dir) if run.commit_hash in commits)
        drawn = [(run, rows_of(run, benchmarks)) for run in runs if run.commit_hash in revisions]
        # For each machine and environment, the last commit among those with the most results.
        drawn.sort(key=lambda each: (_points(each[1]), revisions[each[0].commit_hash]))
        newest = {(run.params["machine"], run.env_name): (run, rows) for run, rows in drawn if rows}
        links = (f'<a href="{HISTORY}#{name}">{work}</a>' for name, (work, _) in DRAWN.items())
        page = Template(Path(__file__).with_name("front_page.html").read_text("utf-8")).substitute(
            history=HISTORY,
            links=", ".join(links),
            sections="\n".join(_section(*each) for each in newest.values()),
        )
        index = Path(conf.html_dir, "index.html")
        index.rename(index.with_name(HISTORY))
        index.write_text(page, "utf-8")


def rows_of(run: Any, benchmarks: Any) -> list[Row]:
    """A row for each type, with a panel for each benchmark and a line for each backend."""
    rows: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    measured = run.get_result_keys(benchmarks)
    for name in (name for name in DRAWN if name in measured):
        (work, arrays), params = DRAWN[name], benchmarks[name]["params"]
        found = run.get_result_value(name, params), run.get_result_stats(name, params)
        for case, seconds, stats in zip(product(*params), *found, strict=True):
            if seconds is None or math.isnan(seconds):
                continue
            backend, dtype, size = map(ast.literal_eval, case)
            result = Result(
                Case("resident", work, backend, work, dtype, size),
                seconds,
                spread=(stats["q_75"] - stats["q_25"]) / seconds,
                gb_per_second=arrays * size * _ITEM_BYTES[dtype] / seconds / 1e9,
            )
            rows[dtype][f"{work}, {dtype}"][backend].append(result)
    return [Row(panels) for panels in rows.values()]


def _points(rows: list[Row]) -> int:
    panels = (panel for row in rows for panel in row.panels.values())
    return sum(len(line) for panel in panels for line in panel.values())


def _section(run: Any, rows: list[Row]) -> str:
    machine = ", ".join(str(run.params[key]) for key in ("machine", "cpu") if key in run.params)
    heading = f"{machine}: commit {run.commit_hash[:8]}, Python {run.params['python']}"
    plots = (figure("", rows, quantity).svg for quantity in (BANDWIDTH, TIME))
    return f"<section><h2>{escape(heading)}</h2>{''.join(plots)}</section>"
