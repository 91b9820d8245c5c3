"""A report as a page of the manual, with its plots in files beside it."""

import html
import re
from pathlib import Path
from urllib.parse import quote

from parallgo_bench.grid import END_TO_END, RESIDENT
from parallgo_bench.report import answer, figures, tables
from parallgo_bench.report.plots import BANDWIDTH, Figure
from parallgo_bench.report.tables import ReportTable
from parallgo_bench.suite import BenchmarkRun


def write(run: BenchmarkRun, page: Path) -> None:
    """Writes the report, without the web page's longest tables and most of its plots."""
    parts = [f"# {_text(run.title())}"]
    parts += [f"**{_text(line)}**" for line in answer.problems(run, "wrong", "failed")]
    parts += map(_table, answer.tables(run))
    parts += [_image(plot, answer.PLOT_KEY, page, "answer") for plot in answer.plots(run)]
    parts.append(_table(tables.hardware(run)))
    for device in run.devices if answer.fastest(run) else ():
        if plot := next(figures.figures(run, device, BANDWIDTH), None):
            parts.append(_image(plot, figures.KEY, page, device.replace(":", "")))
    mode = RESIDENT if answer.fastest(run) else END_TO_END
    largest = tables.sizes(run)[-1:] if mode == RESIDENT else []
    parts += map(_table, tables.all_of(run, [mode], largest))
    page.write_text("\n\n".join(parts) + "\n", "utf-8")


def _text(text: str) -> str:
    """On one line, with no tag, link or end of a cell."""
    return re.sub(r"[|\\]|(?<=\])\(", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def _table(table: ReportTable) -> str:
    lines = [table.headings, ["---"] * len(table.headings), *table.rows]
    body = "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)
    return "\n\n".join(filter(None, (f"## {_text(table.title)}", _text(table.note), body)))


def _image(figure: Figure, key: str, page: Path, name: str) -> str:
    path, title = page.with_name(f"{page.stem}-{name}.svg"), _text(figure.title)
    # An image cannot be pointed at, so its points need no titles.
    path.write_text(re.sub(r"<title>.*?</title>", "", figure.svg) + "\n", "utf-8")
    return f"## {title}\n\n{key}\n\n![{title}]({quote(path.name)})"
