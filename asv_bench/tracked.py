"""Allocation, memory, threads, arithmetic, accuracy, repeatability and the import."""

import os
from typing import ClassVar

from parallgo_bench import grid
from parallgo_bench.grid import ALGORITHMS, DRIVER, DTYPES, OURS, Case

from .lookup import CONTENDERS, DEVICES, Tracked, tracker


class Allocation(Tracked):
    params: ClassVar = [DEVICES, list(grid.ALLOCATIONS), [OURS, DRIVER], list(grid.LIMIT_SIZES)]
    param_names: ClassVar = ["device", "work", "library", "bytes"]

    def setup(self, device: str, work: str, library: str, nbytes: int) -> None:
        case = Case(grid.ALLOCATION, work, device, library, "bytes", nbytes)
        self.find(case, "costs.measure_allocation", nbytes)

    track_seconds = tracker("value", "seconds")


class PeakMemory(Tracked):
    params: ClassVar = [DEVICES, list(ALGORITHMS), list(grid.WAYS[:2]), [10**3, 10**8]]
    param_names: ClassVar = ["device", "work", "way", "size"]

    def setup(self, device: str, work: str, way: str, size: int) -> None:
        case = Case(grid.MEMORY, f"{work}, {way}", device, OURS, "float32", size)
        self.find(case, "costs.measure_memory", "float32", size)

    track_bytes = tracker("value", "bytes")


class Threads(Tracked):
    params: ClassVar = [list(ALGORITHMS), [1 << k for k in range(8)], [10**3, 10**8]]
    param_names: ClassVar = ["work", "threads", "size"]

    def setup(self, work: str, threads: int, size: int) -> None:
        if threads > (os.cpu_count() or 1):
            raise NotImplementedError("there are fewer cores")
        case = Case(grid.THREADS, work, "cpu:0", str(threads), "float32", size)
        self.find(case, "processes.measure_threads", "float32", size, threads)

    track_seconds = tracker("value", "seconds")


class ComputeBound(Tracked):
    params: ClassVar = [CONTENDERS, list(DTYPES), [10**3, grid.NUMERICS_SIZE]]
    param_names: ClassVar = ["contender", "dtype", "size"]

    def setup(self, contender: str, dtype: str, size: int) -> None:
        library, device = contender.split(" on ")
        case = Case(grid.COMPUTE, grid.TRIGONOMETRY, device, library, dtype, size)
        self.find(case, "numerics.measure_compute", dtype, size)

    track_seconds = tracker("value", "seconds")


class _Sums(Tracked):
    params: ClassVar = [["sum", "scan"], CONTENDERS, list(DTYPES), [10**3, grid.NUMERICS_SIZE]]
    param_names: ClassVar = ["work", "contender", "dtype", "size"]
    measure: ClassVar[str]

    def setup(self, work: str, contender: str, dtype: str, size: int) -> None:
        library, device = contender.split(" on ")
        case = Case(self.measure, work, device, library, dtype, size)
        self.find(case, "numerics.measure_sums", dtype, size)


class SumError(_Sums):
    measure = grid.ERROR
    track_relative_error = tracker("value", "relative error")


class DistinctResults(_Sums):
    measure = grid.DISTINCT
    track_count = tracker("value", "results in five runs")


class Import(Tracked):
    params: ClassVar = [[OURS, "NumPy"]]
    param_names: ClassVar = ["library"]

    def setup(self, library: str) -> None:
        self.find(
            Case(grid.IMPORT, grid.IMPORT, "cpu:0", library, "", 0), "processes.measure_imports"
        )

    track_seconds = tracker("value", "seconds")
