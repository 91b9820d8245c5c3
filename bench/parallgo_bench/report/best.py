"""parallgo's result beside its fastest peer's."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from parallgo_bench.grid import BASELINES, OURS, Result
from parallgo_bench.report.tables import grouped


class Best(NamedTuple):
    """The fastest result of parallgo's, and of any other library's."""

    ours: Result
    peer: Result | None

    @property
    def ratio(self) -> float:
        assert self.ours.value and self.peer and self.peer.value
        return self.ours.value / self.peer.value

    def versus(self) -> str:
        assert self.peer
        return f"{self.ratio:.2f} {self.peer.case.library}"


def best_of(results: Iterable[Result], *fields: str) -> dict[tuple[object, ...], Best]:
    """For each group of results with the same fields, if parallgo was timed in it."""
    found = {}
    ranked = (r for r in results if r.value and r.case.library not in BASELINES)
    for key, group in grouped(ranked, *fields).items():
        group.sort(key=attrgetter("value"))
        if ours := next((r for r in group if r.case.library == OURS), None):
            found[key] = Best(ours, next((r for r in group if r.case.library != OURS), None))
    return found
