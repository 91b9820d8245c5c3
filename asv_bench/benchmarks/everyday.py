"""The few everyday calls that each guard a mechanism, on float32."""

from functools import partial
from typing import ClassVar

import parallgo as pg
from parallgo_bench.everyday.calls import CALLS
from parallgo_bench.everyday.inputs import Inputs
from parallgo_bench.grid import EVERYDAY_SIZES
from parallgo_bench.resident import wait_for
from parallgo_bench.timing import Call, warmed

from .common import BACKENDS, Benchmark, Samples, repeats, tracks_seconds


class Everyday(Benchmark):
    params: ClassVar = [
        BACKENDS,
        ["m + row", "sum of m[:, :900]", "sum along rows of 3", "argmax along rows of 100", "erf"],
    ]
    param_names: ClassVar = ["backend", "work"]

    def prepared(self, backend: str, work: str, size: int = EVERYDAY_SIZES[0]) -> Call:
        inputs = Inputs(size, partial(pg.to_device, backend=backend))
        return warmed(inputs.bound(CALLS[work].ours), wait_for(backend))

    @tracks_seconds()
    def track_seconds(self, *_: object) -> Samples:
        return repeats(self.call)
