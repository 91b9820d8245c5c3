"""parallgo alone, on resident data, timed by asv itself: the benchmarks that find regressions."""

from functools import partial
from typing import ClassVar

import parallgo as pg
from parallgo_bench import limits
from parallgo_bench.grid import DTYPES, RESIDENT, SIZES
from parallgo_bench.libraries.ours import Parallgo
from parallgo_bench.places import Place, place_of
from parallgo_bench.timing import Call, waited
from parallgo_bench.ways import Ways
from parallgo_bench.workloads import WORKLOADS

from .workloads import BACKENDS, device_of


class _Grid:
    params: ClassVar = [BACKENDS, list(DTYPES), list(SIZES)]
    param_names: ClassVar = ["backend", "dtype", "size"]
    work: ClassVar[str]

    def setup(self, backend: str, dtype: str, size: int) -> None:
        # asv sets up again before each repeat.
        if not hasattr(self, "call"):
            self.call = self.prepared(place_of(device_of(backend)), dtype, size)

    def prepared(self, place: Place, dtype: str, size: int) -> Call:
        ways = Ways(place, WORKLOADS[self.work](dtype, size))
        entry = ways.entry(RESIDENT, Parallgo(place, dtype, size))
        if not ways.is_right(RESIDENT, entry):
            raise AssertionError(f"the {self.work} gave a wrong answer")
        return entry.call

    def time_call(self, *_: object) -> None:
        self.call()


class Reduce(_Grid):
    work = "sum"


class Scan(_Grid):
    work = "scan"


class Saxpy(_Grid):
    work = "saxpy"


class KernelCopy(_Grid):
    def prepared(self, place: Place, dtype: str, size: int) -> Call:
        source, target = (pg.arange(size, dtype=dtype, backend=place.device) for _ in "12")
        return waited(limits.kernel_copy(source, target), partial(pg.synchronize, place.device))


class NativeCopy(_Grid):
    def prepared(self, place: Place, dtype: str, size: int) -> Call:
        source, target = (place.empty(size, dtype) for _ in "12")
        place.upload(source, WORKLOADS["sum"](dtype, size).host.x)
        return waited(place.copy(target, source), place.wait)
