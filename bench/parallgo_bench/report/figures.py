"""Which results go in which plot."""

from collections.abc import Iterator

from parallgo_bench.grid import LIMIT, MODES, OURS, RESIDENT, Result
from parallgo_bench.limits import best_speed
from parallgo_bench.report.plots import Figure, Quantity, Row, figure
from parallgo_bench.report.tables import chosen, grouped
from parallgo_bench.suite import BenchmarkRun

KEY = (
    "Bars span the quartiles. A hollow point's data fits the cache. A dashed line is the device's "
    "fastest copy."
)


def row(run: BenchmarkRun, heading: str, mode: str, dtype: str, device: str | None) -> Row:
    """An algorithm to a panel: the libraries on a device, or else parallgo on every device."""
    field, fixed = ("library", {"device": device}) if device else ("device", {"library": OURS})
    ranked = [r for r in chosen(run.results, mode, dtype=dtype, **fixed) if r.value]
    panels: dict[str, dict[str, list[Result]]] = {}
    for (work, name), results in grouped(ranked, "work", field).items():
        panels.setdefault(f"{work}, {heading}", {})[name] = results
    limits = chosen(run.results, LIMIT, device=device)
    return Row(panels, best_speed(limits, "copy") if mode == RESIDENT else None)


def figures(run: BenchmarkRun, device: str | None, quantity: Quantity) -> Iterator[Figure]:
    """One for each type, with a row for each mode."""
    title = f"{device}, {run.devices[device]['name']}" if device else "parallgo on each device"
    for (dtype,) in grouped(chosen(run.results, *MODES), "dtype"):
        rows = [row(run, mode, mode, dtype, device) for mode in MODES]
        if quantity.name != "bandwidth":
            rows = [each._replace(limit=None) for each in rows]
        if filled := [each for each in rows if each.panels]:
            yield figure(f"{title}, {dtype}", filled, quantity)
