"""parallgo and its peers on every device, in the three ways."""

from typing import ClassVar

from parallgo_bench.grid import ALGORITHMS, COLD_CALL, COLD_SIZE, DTYPES, SIZES, WAYS, Case

from .lookup import CONTENDERS, Tracked, tracker


class Contest(Tracked):
    params: ClassVar = [list(ALGORITHMS), list(WAYS), CONTENDERS, list(DTYPES), list(SIZES)]
    param_names: ClassVar = ["work", "way", "contender", "dtype", "size"]

    def setup(self, work: str, way: str, contender: str, dtype: str, size: int) -> None:
        library, device = contender.split(" on ")
        self.find(Case(way, work, device, library, dtype, size), "comparison.compare", dtype, size)

    track_seconds = tracker("value", "seconds")
    track_spread = tracker("spread", "quartile distance / median")
    track_gb_per_second = tracker("gb_per_second", "GB/s")
    track_share_of_limit = tracker("share_of_limit", "share of the limit")


class ColdCall(Tracked):
    params: ClassVar = [list(ALGORITHMS), CONTENDERS, [SIZES[0], COLD_SIZE]]
    param_names: ClassVar = ["work", "contender", "size"]

    def setup(self, work: str, contender: str, size: int) -> None:
        library, device = contender.split(" on ")
        case = Case(COLD_CALL, work, device, library, DTYPES[0], size)
        self.find(case, "processes.measure_cold_calls", DTYPES[0], size, library)

    track_seconds = tracker("value", "seconds")
