"""Python functions as operators, fused calls and axes, on float32."""

from typing import ClassVar

from . import first_calls, workloads
from .workloads import BACKENDS, SHAPES


class Functions:
    params: ClassVar = [
        BACKENDS,
        ["own_reduce", "own_saxpy", "dot", "moving_average", "trigonometry"],
        [10**3, 10**8],
    ]
    param_names: ClassVar = ["backend", "work", "size"]

    def setup(self, backend: str, work: str, size: int) -> None:
        data = workloads.resident(backend, "float32", size)
        self.call = data.waited(getattr(workloads, work)(data))

    def time_call(self, *_: object) -> None:
        self.call()


class Axes:
    params: ClassVar = [BACKENDS, ["reduce", "scan"], [*SHAPES, (10, 100)], [0, 1]]
    param_names: ClassVar = ["backend", "algorithm", "shape", "axis"]

    def setup(self, backend: str, algorithm: str, shape: tuple[int, int], axis: int) -> None:
        data = workloads.resident(backend, "float32", shape[0] * shape[1])
        self.call = data.waited(workloads.along(data, algorithm, shape, axis))

    def time_call(self, *_: object) -> None:
        self.call()


class FirstCall:
    params: ClassVar = [BACKENDS, list(first_calls.STAGES)]
    param_names: ClassVar = ["backend", "stage"]
    unit = "seconds"

    def setup(self, backend: str, stage: str) -> None:
        workloads.resident(backend, "float32", 1)

    def track_seconds(self, backend: str, stage: str) -> float:
        return first_calls.measure(backend)[stage]
