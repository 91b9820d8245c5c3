"""The tables of `--recorded`: on each device, a program's time over that of each other loop."""

from parallgo_bench import grid
from parallgo_bench.grid import ALGORITHMS, LOOPED, OURS, RECORDED, RECORDING, Result
from parallgo_bench.report import cells
from parallgo_bench.report.analytics import ratio
from parallgo_bench.report.tables import ReportTable, chosen, grouped
from parallgo_bench.suite import BenchmarkRun

NOTE = (
    f"A run of {grid.CHAIN_LENGTH} calls, or {grid.GRADIENT_STEPS} steps, and its time over each "
    f"other's. Below 1, the program is faster.\nRecording is paid once: its time, and that over "
    f"making the block's calls one by one."
)
_COLUMNS = {
    (LOOPED, OURS): "one by one",
    (LOOPED, "oneTBB"): "oneTBB's loop",
    (LOOPED, "CUB"): "CUB's loop",
    (RECORDED, "CUB"): "CUB's graph",
    (RECORDED, "JAX"): "JAX",
}


def tables(run: BenchmarkRun) -> list[ReportTable]:
    found = []
    measured = chosen(run.results, RECORDED, LOOPED, RECORDING)
    for (device,), results in grouped(measured, "device").items():
        rows = [*map(_row, grouped(results, "work", "size").values())]
        rows.sort(key=lambda row: row["work"] not in ALGORITHMS)
        columns = ("work", "elements", "run", *_COLUMNS.values(), "recording")
        headings = [name for name in columns if any(row.get(name) for row in rows)]
        lines = [[row.get(name, "") for name in headings] for row in rows]
        found.append(ReportTable(f"{device}, recorded", NOTE, headings, lines))
    return found


def _row(results: list[Result]) -> dict[str, str]:
    work, size = results[0].case.work, results[0].case.size
    by_column = {(result.case.measure, result.case.library): result for result in results}
    row = {"work": work, "elements": cells.count(size)}
    if ours := by_column.get((RECORDED, OURS)):
        row["run"] = cells.value(ours)
        row |= {
            name: ratio(ours, by_column[key]) for key, name in _COLUMNS.items() if key in by_column
        }
    cost, looped = by_column.get((RECORDING, OURS)), by_column.get((LOOPED, OURS))
    if cost and cost.value and looped and looped.value:
        blocks = 1 if work in ALGORITHMS else grid.GRADIENT_STEPS
        row["recording"] = f"{cells.value(cost)} ({cost.value * blocks / looped.value:.1f})"
    return row
