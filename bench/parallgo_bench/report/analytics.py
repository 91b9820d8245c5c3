"""The tables of `--analytics`: on each device, parallgo's time over each peer's."""

from parallgo_bench.grid import ANALYTICS, BASELINES, OURS, PEERS, Result
from parallgo_bench.report import cells
from parallgo_bench.report.tables import ReportTable, chosen, grouped
from parallgo_bench.suite import BenchmarkRun

NOTE = "parallgo's time, and that over each of the others. Below 1, parallgo is faster."
OWN = "its own call"


def tables(run: BenchmarkRun) -> list[ReportTable]:
    parts = grouped(chosen(run.results, ANALYTICS), "device", "size")
    return [
        _table(
            f"{device}, {cells.count(size)} elements",
            own,
            parts.get((_twin(run, device), size), []),
        )
        for (device, size), own in parts.items()
    ]


def _twin(run: BenchmarkRun, device: str) -> str | None:
    """The same GPU under CUDA, for an OpenCL device."""
    if device.startswith("opencl"):
        for other, facts in run.devices.items():
            if other.startswith("cuda") and facts["name"] == run.devices[device]["name"]:
                return other
    return None


def _table(title: str, results: list[Result], under_cuda: list[Result]) -> ReportTable:
    twins = {r.case.work: r for r in under_cuda if r.case.library == OURS}
    rows = []
    for (work,), group in grouped(results, "work").items():
        ours = next(r for r in group if r.case.library == OURS)
        row = {"call": work, "time": cells.value(ours)}
        for other in group:
            if (name := other.case.library) in BASELINES:
                row[OWN] = (cell := ratio(ours, other)) and f"{cell} {name}"
            else:
                row[name] = ratio(ours, other)
        rows.append(row | ({"cuda": ratio(ours, twins[work])} if work in twins else {}))
    columns = ("call", "time", *PEERS, OWN, "cuda")
    headings = [name for name in columns if any(row.get(name) for row in rows)]
    return ReportTable(title, NOTE, headings, [[row.get(h, "") for h in headings] for row in rows])


def ratio(ours: Result, other: Result) -> str:
    if other.value is None:
        return cells.value(other)
    if ours.value is None:
        return ""
    return f"{(share := ours.value / other.value):.{2 if share >= 0.02 else 4}f}"
