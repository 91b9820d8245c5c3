"""Log-log plots as SVG, in which each point tells its figures when it is pointed at."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, SubElement, tostring

from parallgo_bench.grid import OURS, Result
from parallgo_bench.report import cells

# Where a value lies along an axis.
Scale: TypeAlias = Callable[[float], float]

WIDTH, HEIGHT = 230, 160
LEFT, TOP, GAP, LEGEND, MARGIN = 70, 34, 26, 26, 8
# Okabe and Ito's, which the colour-blind can tell apart. The first is parallgo's.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#777777")
# The name of a line that is drawn in black.
BEST_PEER = "best peer"
_RAISED = [str(n).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")) for n in range(20)]


class Row(NamedTuple):
    """Panels that share their axes and their legend. Each has a title, and a line for each name."""

    panels: dict[str, dict[str, list[Result]]]
    # The height of a dashed line.
    limit: float | None = None


class Figure(NamedTuple):
    title: str
    svg: str


class Quantity(NamedTuple):
    name: str
    of: Callable[[Result], float | None]
    label: Callable[[float], str]


TIME = Quantity("time", lambda r: r.value, lambda time: re.sub(r"\.0+ ", " ", cells.seconds(time)))
BANDWIDTH = Quantity("bandwidth", lambda r: r.gb_per_second, lambda v: f"{cells.nbytes(v * 1e9)}/s")


def figure(title: str, rows: Sequence[Row], quantity: Quantity) -> Figure:
    """Bars span the quartiles. A hollow point fits the cache."""
    step = TOP + HEIGHT + LEGEND + GAP
    width, height = LEFT + max(len(row.panels) for row in rows) * (WIDTH + GAP), len(rows) * step
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"width": str(width), "style": "font: 11px sans-serif; background: white"}
    for number, row in enumerate(rows):
        canvas = _add(svg, "g", transform=f"translate({LEFT} {TOP + number * step})")
        _draw_row(canvas, row, quantity)
    return Figure(f"{title}: {quantity.name} against elements", tostring(svg, "unicode"))


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    written = {name.replace("_", "-"): _short(value) for name, value in attributes.items()}
    child = SubElement(parent, tag, written)
    child.text = text
    return child


def _short(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def _axis(values: Sequence[float], length: int) -> tuple[list[float], Scale]:
    """The powers of ten among the values, and the scale of an axis that spans them."""
    low, high = math.log10(min(values)), math.log10(max(values))
    if math.floor(high) <= math.ceil(low):
        low, high = math.floor(low), math.floor(high) + 1
    ticks = [10.0**power for power in range(math.ceil(low), math.floor(high) + 1)]
    scale = (length - 2 * MARGIN) / (high - low)
    return ticks, lambda value: MARGIN + (math.log10(value) - low) * scale


def _in_legend(name: str) -> tuple[bool, bool]:
    return name != OURS, name == BEST_PEER


def _draw_row(canvas: Element, row: Row, quantity: Quantity) -> None:
    lines = [line for panel in row.panels.values() for line in panel.items()]
    points = [result for _, results in lines for result in results]
    sizes, across = _axis([point.case.size for point in points], WIDTH)
    levels, up = _axis([*filter(None, (*map(quantity.of, points), row.limit))], HEIGHT)
    names = sorted(dict.fromkeys(name for name, _ in lines), key=_in_legend)
    colours = {name: COLOURS[k % len(COLOURS)] for k, name in enumerate(names)}
    colours[BEST_PEER] = "black"
    for level in levels:
        label = quantity.label(level)
        _add(canvas, "text", label, x=-6, y=HEIGHT - up(level) + 4, text_anchor="end")
    for k, name in enumerate(names):
        _add(canvas, "text", f"● {name}", x=k * 110, y=HEIGHT + LEGEND + 8, fill=colours[name])
    for number, (title, series) in enumerate(row.panels.items()):
        panel = _add(canvas, "g", transform=f"translate({number * (WIDTH + GAP)})")
        _add(panel, "text", title, y=-8, font_weight="bold")
        rules = [f"M0 {HEIGHT - up(level):.1f}h{WIDTH}" for level in levels]
        rules += [f"M{across(size):.1f} 0v{HEIGHT}" for size in sizes]
        _add(panel, "path", d="".join(rules), stroke="#ddd")
        for size in sizes:
            label = f"10{_RAISED[round(math.log10(size))]}"
            _add(panel, "text", label, x=across(size), y=HEIGHT + 15, text_anchor="middle")
        if row.limit:
            dashes = f"M0 {HEIGHT - up(row.limit):.1f}h{WIDTH}"
            _add(panel, "path", d=dashes, stroke="#555", stroke_dasharray="4")
        for name in reversed([name for name in names if name in series]):
            line = _add(panel, "g", stroke=colours[name], fill=colours[name])
            _draw_line(line, series[name], quantity, across, lambda value: HEIGHT - up(value))


def _draw_line(
    line: Element, results: list[Result], quantity: Quantity, x: Scale, y: Scale
) -> None:
    points = [(result, x(result.case.size), quantity.of(result) or 1) for result in results]
    strokes = ["M" + "L".join(f"{at:.1f} {y(value):.1f}" for _, at, value in points)]
    for result, at, value in points:
        reach = 1 + (result.spread or 0) / 2
        strokes.append(f"M{at:.1f} {y(value / reach):.1f}V{y(value * reach):.1f}")
    _add(line, "path", d="".join(strokes), fill="none", stroke_width=1.5)
    for result, at, value in points:
        fill = "white" if result.fits_cache else "inherit"
        dot = _add(line, "circle", cx=at, cy=y(value), r=2.5, fill=fill)
        _add(dot, "title", f"{result.case.library} on {result.case.device}: {cells.whole(result)}")
