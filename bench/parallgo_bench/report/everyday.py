"""The tables of the everyday calls: a summary, and every call on each device at each size."""

import statistics

from parallgo_bench.grid import DENSE, EVERYDAY, OURS, SMALL_CALLS, Case, Result
from parallgo_bench.report import cells
from parallgo_bench.report.best import best_of
from parallgo_bench.report.tables import ReportTable, grouped
from parallgo_bench.suite import BenchmarkRun

# The summary counts the ratios over each of these.
THRESHOLDS = (1.1, 2)


def tables(run: BenchmarkRun) -> list[ReportTable]:
    parts: dict[tuple[str, str], list[Result]] = {}
    ours = (r for r in run.results if r.case.measure in (EVERYDAY, SMALL_CALLS))
    for result in sorted(ours, key=lambda r: (r.case.device, r.case.measure, r.case.size)):
        parts.setdefault((result.case.device, _size(result.case)), []).append(result)
    return [_summary(parts), *(_calls(*key, results) for key, results in parts.items())]


def _size(case: Case) -> str:
    return cells.count(case.size) if case.measure == EVERYDAY else "small"


def _summary(parts: dict[tuple[str, str], list[Result]]) -> ReportTable:
    rows = []
    for key, results in parts.items():
        if ratios := [
            best.ratio for best in best_of(results, "work", "size").values() if best.peer
        ]:
            counts = (str(sum(ratio > limit for ratio in ratios)) for limit in THRESHOLDS)
            rows.append(
                [*key, str(len(ratios)), f"{statistics.geometric_mean(ratios):.2f}", *counts]
            )
    headings = ["device", "size", "calls", "geometric mean", *(f"over {t}" for t in THRESHOLDS)]
    title = "parallgo's time over the best peer's"
    return ReportTable(title, "Below 1, parallgo is faster.", headings, rows)


def _calls(device: str, size: str, results: list[Result]) -> ReportTable:
    bests, rows = best_of(results, "work", "size"), []
    for (work, count), group in grouped(results, "work", "size").items():
        own = {r.case.library: r for r in group}
        best, dense = bests.get((work, count)), own.get(DENSE)
        ours = own[OURS]
        rows.append(
            [
                work if ours.case.measure == EVERYDAY else f"{work}, {cells.count(count)}",
                cells.value(ours),
                best.versus() if best and best.peer else "",
                f"{ours.value / dense.value:.2f}" if ours.value and dense and dense.value else "",
                ", ".join(
                    f"{r.case.library} {cells.value(r)}"
                    for r in group
                    if r is not ours and r.status in ("wrong", "failed")
                ),
            ]
        )
    headings = ["call", "time", "over best peer", "over dense", "not ranked"]
    kept = [k for k in range(len(headings)) if any(row[k] for row in rows)]
    title = f"{device}, small calls" if size == "small" else f"{device}, {size} elements"
    return ReportTable(title, "", [headings[k] for k in kept], [[r[k] for k in kept] for r in rows])
