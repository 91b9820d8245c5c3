"""Python functions as operators, fused calls, axes and the first call, on float32."""

from typing import ClassVar

import parallgo as pg
from parallgo_bench.functions import first_calls, workloads
from parallgo_bench.timing import Call, warmed

from .common import (
    BACKENDS,
    LARGE,
    SMALL,
    Benchmark,
    Samples,
    resident,
    samples,
    skipping_what_is_missing,
    tracks_seconds,
)


class Functions(Benchmark):
    params: ClassVar = [
        BACKENDS,
        ["own_reduce", "own_saxpy", "dot", "moving_average", "trigonometry"],
        [SMALL, LARGE],
    ]
    param_names: ClassVar = ["backend", "work", "size"]

    def prepared(self, backend: str, work: str, size: int) -> Call:
        data = resident(backend, "float32", size)
        return warmed(getattr(workloads, work)(data), data.wait)

    def time_call(self, *_: object) -> None:
        self.call()


class Axes(Benchmark):
    params: ClassVar = [BACKENDS, ["reduce", "scan"], workloads.shapes(LARGE), [0, 1]]
    param_names: ClassVar = ["backend", "algorithm", "shape", "axis"]

    def prepared(self, backend: str, algorithm: str, shape: tuple[int, int], axis: int) -> Call:
        data = resident(backend, "float32", LARGE)
        return warmed(workloads.along(data, algorithm, shape, axis), data.wait)

    def time_call(self, *_: object) -> None:
        self.call()


class FirstCall:
    params: ClassVar = [BACKENDS, list(first_calls.STAGES)]
    param_names: ClassVar = ["backend", "stage"]

    def setup(self, backend: str, stage: str) -> None:
        with skipping_what_is_missing():
            pg.empty(0, backend=backend)

    # Each round takes seconds.
    @tracks_seconds(rounds=4)
    def track_seconds(self, backend: str, stage: str) -> Samples:
        return samples(first_calls.measure(backend)[stage])
