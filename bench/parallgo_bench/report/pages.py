"""A whole report, as text for a terminal or as one self-contained web page."""

from html import escape
from importlib.resources import files
from string import Template

from tabulate import tabulate

from parallgo_bench.grid import END_TO_END, FAMILY, RESIDENT, WAYS
from parallgo_bench.report import figures, tables
from parallgo_bench.report.plots import BANDWIDTH, TIME, Figure
from parallgo_bench.report.tables import Table
from parallgo_bench.survey import Survey


def sizes(survey: Survey) -> list[int]:
    return sorted({result.case.size for result in tables.chosen(survey.results, *WAYS)})


def grid_of(table: Table, style: str) -> str:
    widest = 56 if style == "simple" else None
    return tabulate(table.rows, table.headings, style, disable_numparse=True, maxcolwidths=widest)


def as_text(survey: Survey) -> str:
    shown = [tables.three_ways(survey, size) for size in sizes(survey)[-1:]]
    if not tables.chosen(survey.results, RESIDENT):
        shown = [tables.against_peers(survey, END_TO_END)]
    shown += [tables.against_peers(survey), tables.against_peers(survey, FAMILY)]
    shown += tables.cluster(survey)
    shown += [*tables.host_data(survey), tables.first_calls(survey), *tables.tracked(survey)]
    shown += [tables.winners(survey), tables.not_ranked(survey)]
    devices = "\n".join(f"{name:<10}{device['name']}" for name, device in survey.devices.items())
    devices += f"\n{survey.machine.get('note', '')}".rstrip()
    parts = ((t.title, t.note, grid_of(t, "simple")) for t in shown if t.rows)
    return "\n\n".join([devices, *("\n".join(filter(None, part)) for part in parts)])


def as_html(survey: Survey) -> str:
    blocks: list[Table | Figure] = [tables.hardware(survey), tables.winners(survey)]
    for device in (None, *survey.devices):
        for quantity in (TIME, BANDWIDTH):
            blocks += figures.figures(survey, device, quantity)
    blocks += [tables.against_peers(survey, way) for way in (*WAYS, FAMILY)]
    blocks += tables.host_data(survey) + tables.cluster(survey)
    blocks += [tables.three_ways(survey, size) for size in sizes(survey)[::-1]]
    blocks += [tables.first_calls(survey), *tables.limits(survey), *tables.tracked(survey)]
    blocks.append(tables.not_ranked(survey))
    shown = [block for block in blocks if isinstance(block, Figure) or block.rows]
    links = (f'<li><a href="#s{k}">{escape(b.title)}</a></li>' for k, b in enumerate(shown))
    sections = (_section(number, block) for number, block in enumerate(shown))
    page = Template((files(__package__) / "page.html").read_text("utf-8"))
    return page.substitute(contents="\n".join(links), sections="\n".join(sections))


def _section(number: int, block: Table | Figure) -> str:
    if isinstance(block, Figure):
        note, body = figures.KEY, block.svg
    else:
        note, body = block.note, grid_of(block, "html")
    heading = f'<h2 id="s{number}">{escape(block.title)}</h2>'
    return f"<section>{heading}<p>{escape(note)}</p>{body}</section>"
