"""The pool, the memory that a call takes, and the import."""

import subprocess
import sys
from functools import partial
from typing import ClassVar

import numpy as np

import parallgo as pg
from parallgo_bench.functions import workloads
from parallgo_bench.grid import ALLOCATIONS
from parallgo_bench.resident import wait_for
from parallgo_bench.timing import Call, warmed

from .common import (
    BACKENDS,
    LARGE,
    SMALL,
    Benchmark,
    Samples,
    repeats,
    resident,
    samples,
    tracks_seconds,
)


class Allocation(Benchmark):
    params: ClassVar = [BACKENDS, list(ALLOCATIONS), [SMALL, LARGE]]
    param_names: ClassVar = ["backend", "work", "bytes"]

    def prepared(self, backend: str, work: str, nbytes: int) -> Call:
        if work == ALLOCATIONS[0]:
            return warmed(partial(pg.empty, nbytes, np.uint8, backend=backend), None)
        return warmed(partial(pg.zeros, nbytes, np.uint8, backend=backend), wait_for(backend))

    @tracks_seconds()
    def track_seconds(self, *_: object) -> Samples:
        return repeats(self.call)


class PeakMemory(Benchmark):
    """What a call takes from an emptied pool, beyond its own arguments."""

    params: ClassVar = [BACKENDS, ["reduce", "scan", "saxpy"]]
    param_names: ClassVar = ["backend", "work"]
    unit = "bytes"

    def prepared(self, backend: str, work: str) -> Call:
        data = resident(backend, "float32", LARGE)
        return warmed(getattr(workloads, work)(data), data.wait)

    def track_bytes(self, backend: str, work: str) -> int:
        pool = pg.pool(backend)
        pool.release()
        before = pool.stats().in_use
        self.call()
        after = pool.stats()
        return after.in_use + after.cached - before


class Import:
    params: ClassVar = [["import parallgo", "from parallgo import reduce"]]
    param_names: ClassVar = ["statement"]

    @tracks_seconds()
    def track_seconds(self, statement: str) -> Samples:
        program = f"from timeit import timeit; print(timeit({statement!r}, number=1))"
        return samples(float(subprocess.check_output([sys.executable, "-P", "-c", program])))
