"""Calls on host arrays: overlapped, within a limit, left to "auto", and on a memory map."""

from typing import ClassVar

from parallgo_bench import grid
from parallgo_bench.grid import ALGORITHMS, DTYPES, OURS, SIZES, Case

from .lookup import CONTENDERS, DEVICES, Tracked, tracker

_GPUS = DEVICES[1:]


class Overlapped(Tracked):
    params: ClassVar = [
        list(ALGORITHMS),
        [name for name in CONTENDERS if "cpu" not in name] + [f"{grid.BARE} on {d}" for d in _GPUS],
        list(SIZES),
    ]
    param_names: ClassVar = ["work", "contender", "size"]

    def setup(self, work: str, contender: str, size: int) -> None:
        library, device = contender.split(" on ")
        case = Case(grid.OVERLAPPED, work, device, library, DTYPES[0], size)
        self.find(case, "host_data.measure_overlapped", size)

    track_seconds = tracker("value", "seconds")


class Limited(Tracked):
    params: ClassVar = [list(ALGORITHMS), _GPUS, [OURS, grid.UNLIMITED], list(SIZES[-2:])]
    param_names: ClassVar = ["work", "device", "limit", "size"]

    def setup(self, work: str, device: str, limit: str, size: int) -> None:
        case = Case(grid.LIMITED, work, device, limit, DTYPES[0], size)
        self.find(case, "host_data.measure_limited", size)

    track_seconds = tracker("value", "seconds")


class Auto(Tracked):
    params: ClassVar = [[*ALGORITHMS, grid.TRIGONOMETRY], list(DTYPES), list(SIZES)]
    param_names: ClassVar = ["work", "dtype", "size"]

    def setup(self, work: str, dtype: str, size: int) -> None:
        case = Case(grid.AUTO, work, DEVICES[0], OURS, dtype, size)
        self.find(case, "host_data.measure_auto", dtype, size)

    track_seconds = tracker("value", "seconds")


class MemoryMap(Tracked):
    params: ClassVar = [DEVICES, [10 * SIZES[-1]]]
    param_names: ClassVar = ["device", "size"]

    def setup(self, device: str, size: int) -> None:
        self.find(
            Case(grid.MAPPED, "scan", device, OURS, DTYPES[0], size), "mapped.measure_mapped", size
        )

    track_bytes = tracker("value", "bytes")
