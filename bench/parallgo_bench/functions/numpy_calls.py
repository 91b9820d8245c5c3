"""The same work as users of NumPy would write it. NumPy hands these calls on to CuPy."""

import importlib
from itertools import accumulate
from typing import Any

import numpy as np

from parallgo_bench.functions.workloads import SMOOTHING
from parallgo_bench.resident import SCALE
from parallgo_bench.timing import Call


def reduce(x: Any, y: Any, out: Any) -> Any:
    return x.sum()


def saxpy(x: Any, y: Any, out: Any) -> Any:
    return np.add(np.multiply(x, SCALE, out), y, out)


def dot(x: Any, y: Any, out: Any) -> Any:
    return x.dot(y)


def moving_average(x: Any, y: Any, out: Any) -> Any:
    taps = [np.array(numbers, x.dtype) for numbers in ([SMOOTHING], [1, SMOOTHING - 1])]
    return importlib.import_module("scipy.signal").lfilter(*taps, x)


def _moving_average_by_loop(x: Any, y: Any, out: Any) -> Any:
    averages = accumulate(x.tolist(), lambda s, v: s + SMOOTHING * (v - s), initial=0.0)
    return list(averages)[1:]


# The reference to check against, where the timed call needs a package that may be missing.
REFERENCES: dict[Any, Any] = {moving_average: _moving_average_by_loop}


def trigonometry(x: Any, y: Any, out: Any) -> Any:
    return np.add(np.cos(np.sin(x)), np.sin(np.cos(y)), out)


def along(x: Any, y: Any, out: Any, algorithm: str, shape: tuple[int, int], axis: int) -> Any:
    size = shape[0] * shape[1]
    if algorithm == "scan":
        return x[:size].reshape(shape).cumsum(axis, out=out[:size].reshape(shape))
    return x[:size].reshape(shape).sum(axis, out=out[: shape[1 - axis]])


def allocating(library: str, x: Any, y: Any) -> dict[str, Call]:
    module = importlib.import_module({"PyOpenCL": "pyopencl.array"}.get(library, library.lower()))
    return {
        "sum": (lambda: np.sum(x)) if module is np else (lambda: module.sum(x).get()),
        "scan": lambda: module.cumsum(x),
        "saxpy": lambda: SCALE * x + y,
    }
