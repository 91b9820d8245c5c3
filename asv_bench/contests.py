"""Runs a contest for asv, and adds it to a report of what asv has no place for.

That is the hardware, the versions, the reasons for skips, the cache marks and the plots.
"""

import os
import pkgutil
from pathlib import Path
from typing import Any

from parallgo_bench import limits
from parallgo_bench.grid import FIRST_CALL, LIMIT_SIZES, THOROUGH, Result
from parallgo_bench.report import pages
from parallgo_bench.stand import Stand
from parallgo_bench.survey import Survey, new_survey

from .lookup import NO_CASE, results_of
from .workloads import device_of


def measured(device: str, measure: str, *arguments: Any) -> list[Result]:
    try:
        stand = Stand(device_of(device), THOROUGH)
    except NotImplementedError as missing:
        return [Result(NO_CASE, status="skipped", reason=str(missing))]
    results = pkgutil.resolve_name(f"parallgo_bench.{measure}")(stand, *arguments)
    if measure == "comparison.compare":
        best = results_of(device, "limits.measure_limits", LIMIT_SIZES[-1])
        results = limits.with_shares(results, best, stand.device)
        # Each size has a process of its own, so cold calls are measured apart.
        results = [result for result in results if result.case.measure != FIRST_CALL]
    _report(stand, results)
    return results  # type: ignore[no-any-return]


def _report(stand: Stand, results: list[Result]) -> None:
    so_far = Path("survey.json")
    survey = Survey.from_json(so_far.read_text()) if so_far.exists() else new_survey("asv run")
    description = stand.description()
    description["versions"] |= survey.devices.get(stand.device.id, {}).get("versions", {})
    survey.devices[stand.device.id] = description
    survey.results += results
    so_far.write_text(survey.as_json())
    folder = Path(__file__).parents[1] / ".asv" / "reports"
    folder.mkdir(parents=True, exist_ok=True)
    name = os.environ.get("ASV_COMMIT", "current")[:8]
    (folder / f"{name}.json").write_text(survey.as_json())
    (folder / f"{name}.html").write_text(pages.as_html(survey), "utf-8")
