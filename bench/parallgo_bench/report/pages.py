"""A whole report, as one self-contained web page."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from tabulate import tabulate

from parallgo_bench.grid import MODES
from parallgo_bench.report import answer, figures, tables
from parallgo_bench.report.plots import BANDWIDTH, TIME, Figure
from parallgo_bench.report.tables import ReportTable
from parallgo_bench.suite import BenchmarkRun


def as_html(run: BenchmarkRun) -> str:
    blocks: list[ReportTable | Figure] = [tables.hardware(run)]
    for device in (None, *run.devices):
        for quantity in (TIME, BANDWIDTH):
            blocks += figures.figures(run, device, quantity)
    blocks += tables.all_of(run, MODES, tables.sizes(run)[::-1])
    opening: list[ReportTable | Figure] = [*answer.tables(run), *answer.plots(run)]
    links = (f'<li><a href="#s{k}">{escape(b.title)}</a></li>' for k, b in enumerate(blocks))
    return Template((files(__package__) / "page.html").read_text("utf-8")).substitute(
        title=escape(run.title()),
        note="<br>".join(map(escape, answer.problems(run, "wrong", "failed"))),
        answer=_sections("a", opening, answer.PLOT_KEY),
        contents="\n".join(links),
        sections=_sections("s", blocks, figures.KEY),
    )


def _sections(prefix: str, blocks: Sequence[ReportTable | Figure], plot_key: str) -> str:
    def section(number: int, block: ReportTable | Figure) -> str:
        if isinstance(block, Figure):
            note, body = plot_key, block.svg
        else:
            note = block.note
            body = tabulate(block.rows, block.headings, "html", disable_numparse=True)
        heading = f'<h2 id="{prefix}{number}">{escape(block.title)}</h2>'
        return f"<section>{heading}<p>{escape(note)}</p>{body}</section>"

    return "\n".join(section(*each) for each in enumerate(blocks))
