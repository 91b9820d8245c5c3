"""Which results go in which plot."""

from collections.abc import Iterator

from parallgo_bench.grid import LIMIT, MODES, OURS, RESIDENT, Result
from parallgo_bench.limits import best_speed
from parallgo_bench.report.plots import BANDWIDTH, Figure, Quantity, Row, figure
from parallgo_bench.report.tables import chosen, grouped
from parallgo_bench.suite import BenchmarkRun

KEY = (
    "Bars span the quartiles. A hollow point's data fits the cache. A dashed line is the device's "
    "fastest copy."
)


def _row(run: BenchmarkRun, mode: str, dtype: str, device: str | None, quantity: Quantity) -> Row:
    """An algorithm to a panel: the libraries on a device, or else parallgo on every device."""
    field, fixed = ("library", {"device": device}) if device else ("device", {"library": OURS})
    ranked = [r for r in chosen(run.results, mode, dtype=dtype, **fixed) if r.value]
    panels: dict[str, dict[str, list[Result]]] = {}
    for (work, name), results in grouped(ranked, "work", field).items():
        panels.setdefault(f"{work}, {mode}", {})[name] = results
    limit = best_speed(chosen(run.results, LIMIT, device=device), "copy")
    return Row(panels, limit if mode == RESIDENT and quantity is BANDWIDTH else None)


def figures(run: BenchmarkRun, device: str | None, quantity: Quantity) -> Iterator[Figure]:
    """One for each type, with a row for each mode."""
    title = f"{device}, {run.devices[device]['name']}" if device else "parallgo on each device"
    for (dtype,) in grouped(chosen(run.results, *MODES), "dtype"):
        rows = [_row(run, mode, dtype, device, quantity) for mode in MODES]
        if filled := [each for each in rows if each.panels]:
            yield figure(f"{title}, {dtype}", filled, quantity)
