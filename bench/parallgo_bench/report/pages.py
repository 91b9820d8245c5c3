"""A whole report, as one self-contained web page."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from tabulate import tabulate

from parallgo_bench.grid import WAYS
from parallgo_bench.report import answer, figures, tables
from parallgo_bench.report.plots import BANDWIDTH, TIME, Figure
from parallgo_bench.report.tables import Table
from parallgo_bench.survey import Survey


def as_html(survey: Survey) -> str:
    blocks: list[Table | Figure] = [tables.hardware(survey)]
    for device in (None, *survey.devices):
        for quantity in (TIME, BANDWIDTH):
            blocks += figures.figures(survey, device, quantity)
    blocks += tables.all_of(survey, WAYS, tables.sizes(survey)[::-1])
    opening: list[Table | Figure] = [*answer.tables(survey), *answer.plots(survey)]
    links = (f'<li><a href="#s{k}">{escape(b.title)}</a></li>' for k, b in enumerate(blocks))
    return Template((files(__package__) / "page.html").read_text("utf-8")).substitute(
        title=escape(survey.title()),
        note="<br>".join(map(escape, answer.problems(survey, "wrong", "failed"))),
        answer=_sections("a", opening, answer.PLOT_KEY),
        contents="\n".join(links),
        sections=_sections("s", blocks, figures.KEY),
    )


def _sections(prefix: str, blocks: Sequence[Table | Figure], plot_key: str) -> str:
    def section(number: int, block: Table | Figure) -> str:
        if isinstance(block, Figure):
            note, body = plot_key, block.svg
        else:
            note = block.note
            body = tabulate(block.rows, block.headings, "html", disable_numparse=True)
        heading = f'<h2 id="{prefix}{number}">{escape(block.title)}</h2>'
        return f"<section>{heading}<p>{escape(note)}</p>{body}</section>"

    return "\n".join(section(*each) for each in enumerate(blocks))
