"""Each call against the nearest built-in call, and against NumPy's or CuPy's."""

import importlib
from collections.abc import Callable
from functools import partial
from importlib import metadata
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import parallgo as pg
from parallgo_bench import grid
from parallgo_bench.drivers import CpuDriver
from parallgo_bench.fixture import Fixture, attempt, wrong
from parallgo_bench.functions import first_calls, numpy_calls, workloads
from parallgo_bench.grid import BUILT_IN, DTYPES, OURS, SIZES, Missing, Result
from parallgo_bench.resident import NUMPY, Data
from parallgo_bench.timing import Call, warmed

DTYPE = DTYPES[0]
# The size at which a call is checked against NumPy's.
CHECKED = 10**5
_ARRAY_LIBRARIES = ("NumPy", "CuPy", "PyOpenCL")


class FunctionCase(NamedTuple):
    ours: Callable[[Data], Call]
    numpy_call: Callable[[Any, Any, Any], Any]
    # Another call of parallgo's to compare it with, and its name.
    base: Callable[[Data], Call]
    base_name: str


FUNCTIONS = {
    "reduce with a + b": FunctionCase(
        workloads.own_reduce, numpy_calls.reduce, workloads.reduce, BUILT_IN
    ),
    "transform with a * x + y": FunctionCase(
        workloads.own_saxpy, numpy_calls.saxpy, workloads.saxpy, BUILT_IN
    ),
    "a dot product": FunctionCase(workloads.dot, numpy_calls.dot, workloads.reduce, grid.A_SUM),
    "a moving average": FunctionCase(
        workloads.moving_average, numpy_calls.moving_average, workloads.copy, grid.A_COPY
    ),
    grid.TRIGONOMETRY: FunctionCase(
        workloads.trigonometry, numpy_calls.trigonometry, workloads.copy, grid.A_COPY
    ),
}


def measure_functions(fixture: Fixture, size: int) -> list[Result]:
    data = Data(fixture.device.id, DTYPE, size)
    return [
        result
        for name, work in FUNCTIONS.items()
        for result in _compare_work(fixture, grid.FUNCTIONS, name, data, work, work)
    ]


def measure_axes(fixture: Fixture, size: int) -> list[Result]:
    data, results = Data(fixture.device.id, DTYPE, size), list[Result]()
    shapes = zip(workloads.shapes(size), workloads.shapes(CHECKED), strict=True)
    for algorithm, (shape, small), axis in product(("reduce", "scan"), shapes, (0, 1)):
        name = f"{algorithm} of {shape[0]:,} by {shape[1]:,}, axis {axis}"
        works = (_along(algorithm, each, axis) for each in (shape, small))
        results += _compare_work(fixture, grid.AXES, name, data, *works)
    return results


def _along(algorithm: str, shape: tuple[int, int], axis: int) -> FunctionCase:
    options: dict[str, Any] = {"algorithm": algorithm, "shape": shape, "axis": axis}
    ours, numpy_call = partial(workloads.along, **options), partial(numpy_calls.along, **options)
    return FunctionCase(ours, numpy_call, getattr(workloads, algorithm), grid.NO_AXIS)


def _compare_work(
    fixture: Fixture, measure: str, name: str, data: Data, work: FunctionCase, small: FunctionCase
) -> list[Result]:
    """`small` is the same work, for CHECKED elements."""
    case = partial(fixture.case, measure, name, dtype=DTYPE, size=data.size)
    results: list[Result] = []
    with attempt(case(OURS), results):
        if not is_right(small, data.backend):
            return [wrong(case(OURS))]
        calls = {
            case(OURS): warmed(work.ours(data), data.wait),
            case(work.base_name): warmed(work.base(data), data.wait),
        }
        for peer in _peers(fixture, work):
            with attempt(case(peer), results):
                _require(fixture, peer)
                module = importlib.import_module("cupy" if peer == "CuPy" else "numpy")
                views = map(module.asarray, (data.x, data.y, data.out))
                calls[case(peer)] = warmed(partial(work.numpy_call, *views), fixture.driver.wait)
        results += fixture.time(calls)
    return results


def is_right(work: FunctionCase, backend: str) -> bool:
    host = Data(NUMPY, DTYPE, CHECKED)
    answer = numpy_calls.REFERENCES.get(work.numpy_call, work.numpy_call)(host.x, host.y, host.out)
    result = work.ours(Data(backend, DTYPE, CHECKED))()
    found = pg.to_host(result[-1] if isinstance(result, tuple) else result)
    return np.allclose(found, answer, rtol=0, atol=1e-4)


def _peers(fixture: Fixture, work: FunctionCase) -> list[str]:
    """PyOpenCL has none of these calls, and SciPy's filter runs only on the host."""
    if work.numpy_call is numpy_calls.moving_average:
        return ["SciPy"] if fixture.device.backend == "cpu" else []
    return [name for name in fixture.names if name in ("NumPy", "CuPy")]


def _require(fixture: Fixture, peer: str) -> None:
    if peer != "SciPy":
        fixture.library(peer, DTYPE, 1)
        return
    try:
        fixture.versions[peer] = metadata.version("scipy")
    except metadata.PackageNotFoundError:
        raise Missing("install it: `pip install scipy`") from None


def measure_allocating(fixture: Fixture) -> list[Result]:
    """Small calls with no `out`, on parallgo's arrays and on the peer's. A sum ends on the host."""
    driver, size, results = fixture.driver, SIZES[0], list[Result]()
    data, host = Data(fixture.device.id, DTYPE, size), Data(NUMPY, DTYPE, size)
    x, y = driver.uploaded(host.x), driver.uploaded(host.y)
    answers = numpy_calls.allocating("NumPy", host.x, host.y)
    peer_wait = None if isinstance(driver, CpuDriver) else driver.wait
    inputs = {
        "": (workloads.allocating(data.x, data.y), data.wait),
        ", of the peer's arrays": (workloads.allocating(x, y), peer_wait),
    }
    for work, (suffix, (ours, wait)) in product(answers, inputs.items()):
        case = partial(fixture.case, grid.ALLOCATING, work + suffix, dtype=DTYPE, size=size)
        with attempt(case(OURS), results):
            if not np.array_equal(pg.to_host(ours[work]()), np.asarray(answers[work]())):
                results.append(wrong(case(OURS)))
                continue
            calls = {case(OURS): warmed(ours[work], wait)}
            for peer in (name for name in fixture.names if name in _ARRAY_LIBRARIES):
                with attempt(case(peer), results):
                    _require(fixture, peer)
                    calls[case(peer)] = warmed(numpy_calls.allocating(peer, x, y)[work], peer_wait)
            results += fixture.time(calls)
    return results


def measure_first_calls(fixture: Fixture) -> list[Result]:
    return [
        Result(fixture.case(grid.FIRST_FUNCTION, stage, OURS, DTYPE, first_calls.SIZE), seconds)
        for stage, seconds in first_calls.measure(fixture.device.id).items()
    ]
