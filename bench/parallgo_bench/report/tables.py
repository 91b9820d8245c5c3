"""The tables of a report. Every cell is plain text."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from parallgo_bench import grid
from parallgo_bench.grid import ALGORITHMS, MODES, OURS, PEERS, Case, Result
from parallgo_bench.report import cells
from parallgo_bench.suite import BenchmarkRun

CELL_KEY = (
    "The median time, half the distance between its quartiles, GB/s, and the share of the device's "
    "limit. A star marks data that fits the cache."
)
_HEADINGS = {"measure": "mode", "dtype": "type"}


class ReportTable(NamedTuple):
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]


def chosen(results: Iterable[Result], *measures: str, **fields: Any) -> list[Result]:
    """The results of these measures whose cases match `fields`, in report order."""

    def position(result: Result) -> tuple[int, int]:
        work = result.case.work.partition(",")[0]
        algorithm = ALGORITHMS.index(work) if work in ALGORITHMS else 0
        return algorithm, measures.index(result.case.measure)

    wanted = (r for r in results if all(getattr(r.case, k) == v for k, v in fields.items()))
    return sorted((r for r in wanted if r.case.measure in measures), key=position)


def grouped(results: Iterable[Result], *fields: str) -> dict[tuple[Any, ...], list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[tuple(getattr(result.case, field) for field in fields)].append(result)
    return groups


def _pivot(
    title: str,
    note: str,
    results: list[Result],
    rows: str,
    column: str,
    cell: Callable[[Result], str] = cells.timed,
) -> ReportTable:
    def heading(case: Case) -> str:
        if column != "size":
            return str(getattr(case, column))
        return (cells.nbytes if case.dtype == "bytes" else cells.count)(case.size)

    fields = rows.split()
    by_size = sorted(results, key=attrgetter("case.size")) if column == "size" else results
    columns = list(dict.fromkeys(heading(result.case) for result in by_size))
    lines = []
    for key, members in sorted(grouped(results, *fields).items(), key=_first_seen(results, fields)):
        found = {heading(member.case): cell(member) for member in members}
        lines.append([*key, *(found.get(name, "") for name in columns)])
    headings = [_HEADINGS.get(field, field) for field in fields] + columns
    return ReportTable(title, note, headings, lines)


def _first_seen(results: list[Result], fields: list[str]) -> Callable[[Any], list[int]]:
    """Sorts rows field by field, each in the order in which its values first come."""
    orders = [list(dict.fromkeys(map(attrgetter(f"case.{field}"), results))) for field in fields]
    return lambda row: [order.index(key) for order, key in zip(orders, row[0], strict=True)]


def hardware(run: BenchmarkRun) -> ReportTable:
    def listed(pairs: dict[str, str], joiner: str) -> str:
        return "; ".join(joiner.join(pair) for pair in pairs.items())

    rows = [
        [name, device["name"], listed(device["facts"], ": "), listed(device["versions"], " ")]
        for name, device in run.devices.items()
    ]
    headings = ["device", "name", "facts", "libraries"]
    return ReportTable("Hardware and versions", listed(run.machine, ": "), headings, rows)


def sizes(run: BenchmarkRun) -> list[int]:
    return sorted({result.case.size for result in chosen(run.results, *MODES)})


def all_of(run: BenchmarkRun, modes: Iterable[str], at_sizes: Iterable[int]) -> list[ReportTable]:
    """Every table that has rows: `modes` at every size, and all three modes at `at_sizes`."""
    found = [winners(run)] if run.subject == "core" else []
    found += [against_peers(run, mode) for mode in (*modes, grid.FAMILY)]
    found += [*host_data(run), *cluster(run), *functions(run)]
    found += [three_modes(run, size) for size in at_sizes]
    found += [first_calls(run)] if run.subject == "core" else []
    found += [*limits(run), *tracked(run), not_ranked(run)]
    return [table for table in found if table.rows]


def winners_by_size(results: list[Result], name: Callable[[Case], Hashable]) -> str:
    """Names the fastest at the smallest size, and each size at which the winner changes."""
    by_size = sorted(grouped((r for r in results if r.value), "size").items())
    best = (min(rivals, key=attrgetter("value")).case for _, rivals in by_size)
    return "; ".join(
        f"{winner} from {cells.count(next(cases).size)}" if number else str(winner)
        for number, (winner, cases) in enumerate(groupby(best, name))
    )


def winners(run: BenchmarkRun) -> ReportTable:
    rows = [
        [
            *key,
            winners_by_size([r for r in results if r.case.library == OURS], attrgetter("device")),
            winners_by_size(results, lambda case: f"{case.library} on {case.device}"),
        ]
        for key, results in grouped(chosen(run.results, *MODES), "work", "measure", "dtype").items()
    ]
    headings = ["work", "mode", "type", "among parallgo's devices", "among the libraries measured"]
    return ReportTable("The size from which each is fastest", "", headings, rows)


def _ratios(results: list[Result]) -> dict[Case, float]:
    """parallgo's time over that of each other result."""
    ours = {r.case: r.value for r in results if r.case.library == OURS and r.value}
    return {
        r.case: ours[own] / r.value
        for r in results
        if r.value and r.case.library != OURS and (own := r.case._replace(library=OURS)) in ours
    }


def _marked(ratio: float) -> str:
    if ratio < 0.005:
        return "under 0.01"
    return f"{ratio:.2f} slower" if round(ratio, 2) > 1 else f"{ratio:.2f}"


def _compared(title: str, note: str, results: list[Result], rows: str, column: str) -> ReportTable:
    def cell(result: Result) -> str:
        return _marked(ratios[result.case]) if result.case in ratios else cells.timed(result)

    ratios = _ratios(results)
    return _pivot(title, note, results, rows, column, cell)


def against_peers(run: BenchmarkRun, mode: str = grid.RESIDENT) -> ReportTable:
    results = _of_present_libraries(run, chosen(run.results, mode))
    note = "parallgo's time, then that over each peer's. A star marks data that fits the cache."
    fields = "device work dtype library"
    table = _compared(f"Against the peers: {mode}", note, results, fields, "size")
    groups, ratios = grouped(results, *fields.split()), _ratios(results)
    for row in table.rows:
        known = [ratios[r.case] for r in groups[tuple(row[:4])] if r.case in ratios]
        row.append(_marked(statistics.geometric_mean(known)) if known else "")
    return table._replace(headings=[*table.headings, "geometric mean"])


def _of_present_libraries(run: BenchmarkRun, results: list[Result]) -> list[Result]:
    def is_missing(case: Case) -> bool:
        return case.library in PEERS and case.library not in run.devices[case.device]["versions"]

    return [result for result in results if not is_missing(result.case)]


def host_data(run: BenchmarkRun) -> list[ReportTable]:
    maps = chosen(run.results, grid.MAPPED)
    note = "Anonymous and page-locked memory, for a float32 scan from one map to another."
    return [
        against_peers(run, grid.OVERLAPPED),
        against_peers(run, grid.LIMITED)._replace(title="Input four times the pool's limit"),
        against_peers(run, grid.AUTO)._replace(title='"auto" against each named device'),
        _pivot("The host memory of a call on memory maps", note, maps, "device", "size"),
    ]


def cluster(run: BenchmarkRun) -> list[ReportTable]:
    graphs, note = chosen(run.results, grid.GRAPH), "By the number of blocks, and for each one."
    return [
        against_peers(run, grid.CLUSTER)._replace(title="On a Dask cluster"),
        _pivot("The graph of a call on a Dask array", note, graphs, "work library", "size"),
    ]


def functions(run: BenchmarkRun) -> list[ReportTable]:
    def table(measure: str, title: str, note: str) -> ReportTable:
        results = chosen(run.results, measure)
        size = cells.count(results[0].case.size) if results else ""
        return _compared(title, f"{size} elements. {note}", results, "work library", "device")

    ratios = (
        "parallgo's time, then that over each other call's. A peer runs its usual code, unfused."
    )
    first = "A scan with a Python function, in a new process whose kernel cache starts empty."
    return [
        table(grid.ALLOCATING, "Calls that allocate", f"{ratios} A sum ends on the host."),
        table(grid.FUNCTIONS, "Python functions", ratios),
        table(grid.AXES, "Axes", ratios),
        table(grid.FIRST_FUNCTION, "First calls", first),
    ]


def three_modes(run: BenchmarkRun, size: int) -> ReportTable:
    results = _of_present_libraries(run, chosen(run.results, *MODES, size=size))
    title = f"The three modes at {cells.count(size)} elements"
    copied = max((r.case.size for r in chosen(run.results, grid.LIMIT)), default=0)
    note = f"{CELL_KEY} The limits are those at {cells.nbytes(copied)}." if copied else CELL_KEY
    return _pivot(title, note, results, "device work dtype library", "measure", cells.whole)


def first_calls(run: BenchmarkRun) -> ReportTable:
    """The cold calls if there are any, since only those compare like with like."""
    if results := chosen(run.results, grid.COLD_CALL):
        largest = max(result.case.size for result in results)
        results = chosen(results, grid.COLD_CALL, size=largest)
        note = (
            f"{cells.count(largest)} elements and their upload, in a new process with empty disk "
            f"caches. saxpy runs first. Imports, and the build of a C++ shim, are not counted."
        )
    else:
        results = chosen(run.results, grid.FIRST_CALL)
        note = "Some compile, and some load from their disk caches. --full empties those first."
    return _pivot("The first call", note, results, "device library dtype", "work")


def limits(run: BenchmarkRun) -> list[ReportTable]:
    results = chosen(run.results, grid.LIMIT)
    moves = [r for r in results if r.case.size]
    note = "A copy counts both the bytes that it reads and those that it writes."
    return [
        _pivot("The limits", note, moves, "device work library", "size", cells.whole),
        _pivot("An empty launch", "", [r for r in results if not r.case.size], "work", "device"),
    ]


def tracked(run: BenchmarkRun) -> list[ReportTable]:
    def table(measure: str, title: str, rows: str, column: str, note: str = "") -> ReportTable:
        results = chosen(run.results, measure)
        if results and measure not in (grid.ALLOCATION, grid.IMPORT):
            largest = max(result.case.size for result in results)
            results = chosen(results, measure, size=largest)
            note = f"{cells.count(largest)} elements. {note}".rstrip()
        cell = cells.whole if measure == grid.THREADS else cells.timed
        return _pivot(title, note, results, rows, column, cell)

    beyond = "What a call takes from an emptied pool, beyond its own arguments."
    beyond += " An NVIDIA GPU also keeps 256 KiB of scratch outside the pool."
    exact = "Relative to the exact sum of numbers from 0 to 1. A scan's is that of its last value."
    return [
        table(
            grid.ALLOCATION, "Allocation: the pool and the driver", "device work library", "size"
        ),
        table(grid.MEMORY, "Peak memory", "device dtype", "work", beyond),
        table(grid.COMPUTE, "A compute-bound transform", "device work library", "dtype"),
        table(grid.THREADS, "parallgo by the number of threads", "work dtype", "library"),
        table(grid.ERROR, "The error of float sums", "device library dtype", "work", exact),
        table(grid.DISTINCT, "Distinct results in five runs", "device library dtype", "work"),
        table(grid.IMPORT, "Import time", "work", "library"),
    ]


def not_ranked(run: BenchmarkRun) -> ReportTable:
    unranked = [result for result in run.results if result.status != "ok"]
    rows = []
    for key, results in grouped(unranked, "device", "library").items():
        reasons = defaultdict(list)
        for result in results:
            reasons[result.status, result.reason].append(result.case)
        for why, cases in reasons.items():
            what = ", ".join(dict.fromkeys(case.measure for case in cases))
            sizes = sorted({case.size for case in cases})
            if sizes[0] > grid.SIZES[0]:
                what += f"; at {', '.join(map(cells.count, sizes))}"
            rows.append([*key, what, *why])
    return ReportTable("Not ranked", "", ["device", "library", "cases", "status", "reason"], rows)
