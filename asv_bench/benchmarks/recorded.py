"""A recorded program of 50 dependent calls on float32: recording it, and one run."""

from functools import partial
from typing import Any, ClassVar

import parallgo as pg
from parallgo_bench.grid import CHAIN_LENGTH
from parallgo_bench.resident import Data
from parallgo_bench.timing import Call, warmed

from .common import BACKENDS, SMALL, Benchmark, Samples, repeats, resident, tracks_seconds


def _recorded(data: Data) -> Any:
    x, out = data.x, data.out
    with pg.record() as program:
        for _ in range(CHAIN_LENGTH // 2):
            pg.scan(x, out=out)
            pg.saxpy(2, x, out, out=out)
    return program


class Recorded(Benchmark):
    params: ClassVar = [BACKENDS, ["record", "run"]]
    param_names: ClassVar = ["backend", "work"]

    def prepared(self, backend: str, work: str) -> Call:
        data = resident(backend, "float32", SMALL)
        call = _recorded(data).run if work == "run" else partial(_recorded, data)
        return warmed(call, data.wait)

    @tracks_seconds()
    def track_seconds(self, *_: object) -> Samples:
        return repeats(self.call)
