"""Lets asv track what `parallgo bench` measures.

asv starts a process for each value, and libraries in separate processes cannot take turns. So the
first to need a value runs its whole contest, and leaves the results for the others.
"""

import json
from pathlib import Path
from typing import Any

from parallgo_bench.grid import LIBRARIES, Case, Result

NO_CASE = Case("", "", "", "", "", 0)
DEVICES = ["cpu:0", "cuda:0", *(f"opencl:{number}" for number in range(4))]
CONTENDERS = [
    f"{library} on {device}" for device in DEVICES for library in LIBRARIES[device.split(":")[0]]
]


class Tracked:
    """A benchmark whose `setup` calls `find`."""

    # The first value of a contest waits for all of it.
    timeout = 3600

    def setup_cache(self) -> None:
        """Makes asv run all of these in one folder."""

    def find(self, case: Case, measure: str, *arguments: Any) -> None:
        """`measure` names a function of parallgo_bench that gives this case among its results."""
        results = results_of(case.device, measure, *arguments)
        own = [r for r in results if r.case == case]
        # Where a whole job cannot run, one of its cases says why.
        self.result = (own or [r for r in results if r.status != "ok"] or results)[0]
        if self.result.status == "skipped":
            raise NotImplementedError(self.result.reason)
        if self.result.status != "ok" or not own:
            raise AssertionError(f"{self.result.status}: {self.result.reason}")


def tracker(field: str, unit: str) -> Any:
    def track(self: Tracked, *_: object) -> float:
        value = getattr(self.result, field)
        return float("nan" if value is None else value)

    track.unit = unit  # type: ignore[attr-defined]
    return track


def results_of(device: str, measure: str, *arguments: Any) -> list[Result]:
    path = Path(" ".join(map(str, (device, measure, *arguments))))
    if not path.exists():
        from .contests import measured

        # If this process dies, the others must not each run the contest again.
        _save(path, [Result(NO_CASE, status="failed", reason="its contest did not finish")])
        _save(path, measured(device, measure, *arguments))
    return [*map(Result.from_json, json.loads(path.read_text()))]


def _save(path: Path, results: list[Result]) -> None:
    path.write_text(json.dumps([result.as_json() for result in results]))
