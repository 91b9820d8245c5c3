"""`python -m asv_bench.publish PAGE TITLE JSON...`: a page of docs/results/, with its plots."""

import argparse
import html
import re
from collections.abc import Iterator
from pathlib import Path

from parallgo_bench.grid import DTYPES, END_TO_END, FAMILY, RESIDENT
from parallgo_bench.report import figures, pages, plots, tables
from parallgo_bench.report.plots import BANDWIDTH, TIME, Figure
from parallgo_bench.report.tables import Table
from parallgo_bench.survey import Survey


def _table(table: Table) -> str:
    lines = [table.headings, ["---"] * len(table.headings), *table.rows]
    rows = (
        " | ".join(html.escape(cell, False).replace("|", r"\|") for cell in row) for row in lines
    )
    body = "\n".join(f"| {row} |" for row in rows)
    return "\n\n".join(filter(None, (f"## {table.title}", table.note, body)))


def _image(figure: Figure, path: Path) -> str:
    # An image cannot be pointed at, so its points need no titles.
    path.write_text(re.sub(r"<title>.*?</title>", "", figure.svg) + "\n", "utf-8")
    return f"![{figure.title}]({path.name})"


def headline(survey: Survey) -> Figure:
    """The GPUs, and then the cpu."""
    shown = [name for name, device in survey.devices.items() if device["kind"] == "gpu"]
    names = {name: name.partition(":")[0] for name in (*sorted(shown), "cpu:0")}
    rows = [figures.row(survey, names[name], RESIDENT, DTYPES[0], name) for name in names]
    return plots.figure("Resident float32", rows, BANDWIDTH)


def merged(surveys: list[Survey]) -> Survey:
    runs = {name: survey for survey in surveys for name in survey.devices}
    commands = ", then ".join(f"`{survey.machine['command']}`" for survey in surveys)
    # Where a run kept its reports tells a reader nothing.
    commands = re.sub(r" --(json|html) [^ `]+", "", commands)
    devices = {name: survey.devices[name] for name, survey in runs.items()}
    results = [r for name, survey in runs.items() for r in survey.results if r.case.device == name]
    return Survey(surveys[-1].machine | {"command": commands}, devices, results)


def _plots(survey: Survey, page: Path) -> Iterator[str]:
    for device in (None, *survey.devices):
        figure = next(figures.figures(survey, device, BANDWIDTH if device else TIME))
        name = f"{page.stem}-{(device or 'devices').replace(':', '')}.svg"
        yield from (f"### {figure.title}", _image(figure, page.with_name(name)))


def publish(survey: Survey, page: Path, title: str) -> None:
    parts = [f"# {title}", "[Benchmarks](../benchmarks.md) has the method."]
    parts.append(_table(tables.hardware(survey)))
    if tables.chosen(survey.results, RESIDENT):
        parts += ["## Plots", f"In float32. {figures.KEY}", *_plots(survey, page)]
        shown = [tables.winners(survey), tables.against_peers(survey)]
        shown += [tables.three_ways(survey, pages.sizes(survey)[-1]), tables.first_calls(survey)]
    else:
        shown = [tables.against_peers(survey, measure) for measure in (FAMILY, END_TO_END)]
    shown += [*tables.host_data(survey), *tables.limits(survey), *tables.tracked(survey)]
    shown += [*tables.cluster(survey), tables.not_ranked(survey)]
    parts += [_table(table) for table in shown if table.rows]
    page.write_text("\n\n".join(parts) + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("title")
    parser.add_argument("results", type=Path, nargs="+", help="a device's last run counts")
    parser.add_argument("--headline", type=Path, metavar="SVG", help="also draw the README's plot")
    options = parser.parse_args()
    survey = merged([Survey.from_json(path.read_text("utf-8")) for path in options.results])
    publish(survey, options.page, options.title)
    if options.headline:
        _image(headline(survey), options.headline)


if __name__ == "__main__":
    main()
