"""The other algorithms and their peers, on resident data."""

from typing import ClassVar

from parallgo_bench.grid import (
    FAMILY,
    FAMILY_LIBRARIES,
    FAMILY_TYPE,
    OTHER_ALGORITHMS,
    SIZES,
    Case,
    enters,
)

from .lookup import CONTENDERS, Tracked, tracker


class Family(Tracked):
    params: ClassVar = [
        list(OTHER_ALGORITHMS),
        [name for name in CONTENDERS if name.split(" on ")[0] in FAMILY_LIBRARIES],
        list(SIZES),
    ]
    param_names: ClassVar = ["work", "contender", "size"]

    def setup(self, work: str, contender: str, size: int) -> None:
        library, device = contender.split(" on ")
        if not enters(library, work):
            raise NotImplementedError(f"{library} has no entry for this")
        case = Case(FAMILY, work, device, library, FAMILY_TYPE, size)
        self.find(case, "family.contest.compare", size)

    track_seconds = tracker("value", "seconds")
