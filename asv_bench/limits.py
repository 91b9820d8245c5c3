"""What each device can do at best."""

from typing import ClassVar

from parallgo_bench.grid import DRIVER, LIMIT, LIMIT_SIZES, OURS, Case

from .lookup import DEVICES, Tracked, tracker


class _Moves(Tracked):
    def measure(self, device: str, work: str, library: str, nbytes: int) -> None:
        case = Case(LIMIT, work, device, library, "bytes", nbytes)
        self.find(case, "limits.measure_limits", nbytes)

    track_seconds = tracker("value", "seconds")
    track_gb_per_second = tracker("gb_per_second", "GB/s")


class Memory(_Moves):
    params: ClassVar = [DEVICES, ["copy", "fill"], [DRIVER, OURS], list(LIMIT_SIZES)]
    param_names: ClassVar = ["device", "work", "library", "bytes"]
    setup = _Moves.measure


class Transfer(_Moves):
    params: ClassVar = [DEVICES[1:], ["upload", "download"], ["pageable", "pinned"], [*LIMIT_SIZES]]
    param_names: ClassVar = ["device", "direction", "memory", "bytes"]

    def setup(self, device: str, direction: str, memory: str, nbytes: int) -> None:
        self.measure(device, f"{direction}, {memory}", DRIVER, nbytes)


class EmptyLaunch(Tracked):
    params: ClassVar = [DEVICES]
    param_names: ClassVar = ["device"]

    def setup(self, device: str) -> None:
        self.find(Case(LIMIT, "empty launch", device, DRIVER, "bytes", 0), "limits.measure_launch")

    track_seconds = tracker("value", "seconds")
