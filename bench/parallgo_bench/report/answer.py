"""A report's summary: which device to use, and parallgo's time against the best peer's."""

import statistics
from collections.abc import Iterator
from operator import attrgetter

from parallgo_bench import grid
from parallgo_bench.grid import ALGORITHMS, END_TO_END, OURS, RESIDENT, Result
from parallgo_bench.report import analytics, cells, everyday, recorded
from parallgo_bench.report.best import Best, best_of
from parallgo_bench.report.plots import BANDWIDTH, BEST_PEER, Figure, Row, figure
from parallgo_bench.report.tables import ReportTable, chosen, grouped, winners_by_size
from parallgo_bench.suite import BenchmarkRun

PLOT_KEY = "A hollow point's data fits the cache."
LOSSES = 5
# Devices are measured minutes apart, so a smaller gain may be the machine's drift.
MARGIN = 1.15
_LABELS = {"wrong": "WRONG", "failed": "Failed", "skipped": "Skipped"}
_COMPARED = (
    *(END_TO_END, grid.OVERLAPPED, grid.FAMILY, grid.CLUSTER),
    *(grid.ALLOCATING, grid.FUNCTIONS, grid.AXES),
)


def _first_type(run: BenchmarkRun, mode: str, **fields: str) -> list[Result]:
    dtypes = [result.case.dtype for result in chosen(run.results, RESIDENT)]
    return chosen(run.results, mode, dtype=dtypes[0], **fields) if dtypes else []


def _recommended(results: list[Result]) -> list[Result]:
    """parallgo's best result at each size, changing the device only for a clear gain."""
    found: list[Result] = []
    ours = (result for result in results if result.case.library == OURS and result.value)
    for _, group in sorted(grouped(ours, "size").items()):
        kept = found[-1].case.device if found else None
        best = min(group, key=lambda r: (r.value or 0) / (MARGIN if r.case.device == kept else 1))
        found.append(best)
    return found


def fastest(run: BenchmarkRun) -> dict[int, list[Best | None]]:
    """By size, for each of sum, scan and saxpy, on resident data and over all devices."""
    results = _first_type(run, RESIDENT)
    ours = [r for work in ALGORITHMS for r in _recommended(chosen(results, RESIDENT, work=work))]
    best = best_of(ours + [r for r in results if r.case.library != OURS], "size", "work")
    sizes = sorted({result.case.size for result in results})
    return {size: [best.get((size, work)) for work in ALGORITHMS] for size in sizes}


def tables(run: BenchmarkRun) -> list[ReportTable]:
    if run.subject == "everyday":
        found = everyday.tables(run)
    elif run.subject == "analytics":
        found = analytics.tables(run)
    elif run.subject == "recorded":
        found = recorded.tables(run)
    else:
        found = [_devices(run)] if fastest(run) else _summaries(run)
    return [table for table in found if table.rows]


def _devices(run: BenchmarkRun) -> ReportTable:
    def cell(best: Best | None) -> str:
        if not best:
            return ""
        return best.ours.case.device + (f" ({best.versus()})" if best.peer else "")

    rows = [[cells.short_count(size), *map(cell, row)] for size, row in fastest(run).items()]
    if hosted := _first_type(run, END_TO_END, library=OURS):
        by_work = (chosen(hosted, END_TO_END, work=work) for work in ALGORITHMS)
        rows.append(["on host", *map(_on_host, by_work)])
    title = "Which device to use (and parallgo's time there over the best peer's on any device)"
    dtype = _first_type(run, RESIDENT)[0].case.dtype
    note = f"For resident {dtype}; the last row is for NumPy arrays. Below 1, parallgo is faster."
    return ReportTable(title, note, ["size", *ALGORITHMS], rows)


def _on_host(results: list[Result]) -> str:
    devices = winners_by_size(_recommended(results), attrgetter("device"))
    return devices if devices.count(";") < 2 else f"varies;{devices.rpartition(';')[2]}"


def _summaries(run: BenchmarkRun) -> list[ReportTable]:
    """Mean ratios and the largest losses, for subjects with too many cases to list."""
    cases = best_of(chosen(run.results, *_COMPARED), "device", "measure", "size", "work", "dtype")
    compared = [best for best in cases.values() if best.peer]
    ratios = {best.ours.case: best.ratio for best in compared}
    sizes = sorted({case.size for case in ratios})
    means = []
    for key, results in grouped((best.ours for best in compared), "device", "measure").items():
        by_size = [[ratios[r.case] for r in results if r.case.size == size] for size in sizes]
        means.append([*key, *(f"{statistics.geometric_mean(e):.2f}" if e else "" for e in by_size)])
    worst = sorted((b for b in compared if b.ratio >= 1.005), key=attrgetter("ratio"), reverse=True)
    losses = []
    for best in worst[:LOSSES]:
        case = best.ours.case
        work = f"{case.work} ({case.measure})".removesuffix(f" ({grid.FAMILY})")
        losses.append([case.device, work, cells.short_count(case.size), best.versus()])
    note = "Geometric means, by the number of elements. Below 1, parallgo is faster."
    headings = ["device", "measure", *map(cells.short_count, sizes)]
    title = f"The largest losses, of {len(worst)} in {len(compared)} cases"
    return [
        ReportTable("parallgo's time over the best peer's", note, headings, means),
        ReportTable(title, "", ["device", "case", "elements", "against"], losses),
    ]


def problems(run: BenchmarkRun, *statuses: str) -> Iterator[str]:
    """A line for each of these statuses that any result has, and one if the run is partial."""
    timed = {_who(result) for result in run.results if result.status == "ok"}
    for status in statuses:
        results = [result for result in run.results if result.status == status]
        names = list(dict.fromkeys(map(_who, results)))
        if status == "skipped" and timed.intersection(names):
            names = [name for name in names if name not in timed] + ["some cases"]
        if names:
            reason = f" ({results[0].reason})" if status == "failed" else ""
            yield f"{_LABELS[status]}: {', '.join(names)}{reason}"
    if "note" in run.machine:
        yield run.machine["note"]


def _who(result: Result) -> str:
    case = result.case
    return " on ".join(name for name in (case.library, case.device) if name not in ("", "all"))


def plots(run: BenchmarkRun) -> list[Figure]:
    """parallgo on each device, and the best peer on any."""
    ours = [r for r in _first_type(run, RESIDENT, library=OURS) if r.value]
    panels: dict[str, dict[str, list[Result]]] = {}
    for (work, device), results in grouped(ours, "work", "device").items():
        panels.setdefault(work, {})[device] = results
    for row in fastest(run).values():
        for peer in (best.peer for best in row if best and best.peer):
            panels[peer.case.work].setdefault(BEST_PEER, []).append(peer)
    title = "parallgo on each device, and the best peer"
    return [figure(title, [Row(panels)], BANDWIDTH)] if panels else []
