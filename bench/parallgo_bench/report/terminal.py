"""A report's answer, in 100 columns. All but the lists of calls fit one screen."""

import textwrap
from collections.abc import Iterator

from tabulate import tabulate

from parallgo_bench.grid import ALGORITHMS
from parallgo_bench.report import answer, cells
from parallgo_bench.report.best import Best
from parallgo_bench.report.tables import ReportTable
from parallgo_bench.suite import BenchmarkRun

COLUMNS = 100
# The widths of the answer's first column, of each algorithm's, of a whole bar, and of a case.
FIRST, EACH, BAR, CASE = 7, 29, 20, 55


def as_text(run: BenchmarkRun) -> str:
    widest = EACH if answer.fastest(run) else CASE
    parts = [_table(table, widest) for table in answer.tables(run)]
    if run.subject == "everyday":
        # The summary goes last, where it stays in sight.
        parts = parts[1:] + parts[:1]
    parts += ["\n".join(_bars(run)), "\n".join(map(_shortened, _remarks(run)))]
    return "\n\n".join(filter(None, parts))


def _shortened(text: str, width: int = COLUMNS) -> str:
    return textwrap.shorten(text, width, placeholder="...")


def _table(table: ReportTable, widest: int) -> str:
    rows = [[_shortened(cell, widest) for cell in row] for row in table.rows]
    grid = tabulate(rows, table.headings, "plain", disable_numparse=True)
    return "\n".join(filter(None, (table.title, table.note, grid)))


def _bars(run: BenchmarkRun) -> Iterator[str]:
    def cell(best: Best | None) -> str:
        if not best:
            return ""
        bar = "█" * round(BAR * (best.ours.gb_per_second or 0) / top) or "▏"
        return f"{cells.value(best.ours):>7} {bar}"

    rows = answer.fastest(run)
    speeds = [best.ours.gb_per_second or 0 for row in rows.values() for best in row if best]
    if not (top := max(speeds, default=0)):
        return
    yield f"Its time and bandwidth there: a whole bar is {cells.rounded(top)} GB/s"
    lines = [(cells.short_count(size), *map(cell, row)) for size, row in rows.items()]
    for first, *others in [("", *ALGORITHMS), *lines]:
        yield "  ".join([first.ljust(FIRST), *(each.ljust(EACH) for each in others)]).rstrip()


def _remarks(run: BenchmarkRun) -> Iterator[str]:
    yield "; ".join(f"{name} is {device['name']}" for name, device in run.devices.items())
    if not answer.tables(run):
        yield "Nothing was timed beside a peer, so there is no summary."
    yield from answer.problems(run, "wrong", "failed", "skipped")
