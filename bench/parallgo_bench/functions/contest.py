"""Each call against the nearest built-in call, and against NumPy's or CuPy's line."""

import importlib
from collections.abc import Callable
from functools import partial
from importlib import metadata
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import parallgo as pg
from parallgo_bench import grid
from parallgo_bench.functions import first_calls, lines, workloads
from parallgo_bench.grid import BUILT_IN, DTYPES, OURS, SIZES, Missing, Result
from parallgo_bench.places import Host
from parallgo_bench.resident import NUMPY, Data
from parallgo_bench.stand import Stand, attempt, wrong
from parallgo_bench.timing import Call, warmed

DTYPE = DTYPES[0]
# The size at which a call is checked against its line.
CHECKED = 10**5
_ARRAY_LIBRARIES = ("NumPy", "CuPy", "PyOpenCL")


class Work(NamedTuple):
    ours: Callable[[Data], Call]
    line: Callable[[Any, Any, Any], Any]
    # Another call of parallgo's to compare it with, and its name.
    base: Callable[[Data], Call]
    base_name: str


FUNCTIONS = {
    "reduce with a + b": Work(workloads.own_reduce, lines.reduce, workloads.reduce, BUILT_IN),
    "transform with a * x + y": Work(workloads.own_saxpy, lines.saxpy, workloads.saxpy, BUILT_IN),
    "a dot product": Work(workloads.dot, lines.dot, workloads.reduce, grid.A_SUM),
    "a moving average": Work(
        workloads.moving_average, lines.moving_average, workloads.copy, grid.A_COPY
    ),
    grid.TRIGONOMETRY: Work(
        workloads.trigonometry, lines.trigonometry, workloads.copy, grid.A_COPY
    ),
}


def measure_functions(stand: Stand, size: int) -> list[Result]:
    data = Data(stand.device.id, DTYPE, size)
    return [
        result
        for name, work in FUNCTIONS.items()
        for result in _contest(stand, grid.FUNCTIONS, name, data, work, work)
    ]


def measure_axes(stand: Stand, size: int) -> list[Result]:
    data, results = Data(stand.device.id, DTYPE, size), list[Result]()
    shapes = zip(workloads.shapes(size), workloads.shapes(CHECKED), strict=True)
    for algorithm, (shape, small), axis in product(("reduce", "scan"), shapes, (0, 1)):
        name = f"{algorithm} of {shape[0]:,} by {shape[1]:,}, axis {axis}"
        works = (_along(algorithm, each, axis) for each in (shape, small))
        results += _contest(stand, grid.AXES, name, data, *works)
    return results


def _along(algorithm: str, shape: tuple[int, int], axis: int) -> Work:
    options: dict[str, Any] = {"algorithm": algorithm, "shape": shape, "axis": axis}
    ours, line = partial(workloads.along, **options), partial(lines.along, **options)
    return Work(ours, line, getattr(workloads, algorithm), grid.NO_AXIS)


def _contest(
    stand: Stand, measure: str, name: str, data: Data, work: Work, small: Work
) -> list[Result]:
    """`small` is the same work, for CHECKED elements."""
    case, results = partial(stand.case, measure, name, dtype=DTYPE, size=data.size), list[Result]()
    with attempt(case(OURS), results.append):
        if not is_right(small, data.backend):
            return [wrong(case(OURS))]
        calls = {
            case(OURS): warmed(work.ours(data), data.wait),
            case(work.base_name): warmed(work.base(data), data.wait),
        }
        for peer in _peers(stand, work):
            with attempt(case(peer), results.append):
                _require(stand, peer)
                line = partial(work.line, *map(_view(stand), (data.x, data.y, data.out)))
                calls[case(peer)] = warmed(line, stand.place.wait)
        results += stand.race(calls)
    return results


def is_right(work: Work, backend: str) -> bool:
    host = Data(NUMPY, DTYPE, CHECKED)
    answer = lines.REFERENCES.get(work.line, work.line)(host.x, host.y, host.out)
    result = work.ours(Data(backend, DTYPE, CHECKED))()
    found = pg.to_host(result[-1] if isinstance(result, tuple) else result)
    return np.allclose(found, answer, rtol=0, atol=1e-4)


def _peers(stand: Stand, work: Work) -> list[str]:
    """PyOpenCL has none of these lines, and SciPy's filter runs only on the host."""
    if work.line is lines.moving_average:
        return ["SciPy"] if stand.device.backend == "cpu" else []
    return [name for name in stand.names if name in ("NumPy", "CuPy")]


def _require(stand: Stand, peer: str) -> None:
    if peer != "SciPy":
        stand.library(peer, DTYPE, 1)
        return
    try:
        stand.versions[peer] = metadata.version("scipy")
    except metadata.PackageNotFoundError:
        raise Missing("install it: `pip install scipy`") from None


def _view(stand: Stand) -> Callable[[Any], Any]:
    module = importlib.import_module("cupy" if stand.device.backend == "cuda" else "numpy")
    return module.asarray  # type: ignore[no-any-return]


def measure_allocating(stand: Stand) -> list[Result]:
    """Small calls with no `out`, on parallgo's arrays and on the peer's. A sum ends on the host."""
    place, size, results = stand.place, SIZES[0], list[Result]()
    data, host = Data(stand.device.id, DTYPE, size), Data(NUMPY, DTYPE, size)
    x, y = place.empty(size, DTYPE), place.empty(size, DTYPE)
    place.upload(x, host.x), place.upload(y, host.y)
    answers = lines.allocating("NumPy", host.x, host.y)
    peer_wait = None if isinstance(place, Host) else place.wait
    inputs = {
        "": (workloads.allocating(data.x, data.y), data.wait),
        ", of the peer's arrays": (workloads.allocating(x, y), peer_wait),
    }
    for work, (suffix, (ours, wait)) in product(answers, inputs.items()):
        case = partial(stand.case, grid.ALLOCATING, work + suffix, dtype=DTYPE, size=size)
        with attempt(case(OURS), results.append):
            if not np.array_equal(pg.to_host(ours[work]()), np.asarray(answers[work]())):
                results.append(wrong(case(OURS)))
                continue
            calls = {case(OURS): warmed(ours[work], wait)}
            for peer in (name for name in stand.names if name in _ARRAY_LIBRARIES):
                with attempt(case(peer), results.append):
                    _require(stand, peer)
                    calls[case(peer)] = warmed(lines.allocating(peer, x, y)[work], peer_wait)
            results += stand.race(calls)
    return results


def measure_first_calls(stand: Stand) -> list[Result]:
    return [
        Result(stand.case(grid.FIRST_FUNCTION, stage, OURS, DTYPE, first_calls.SIZE), seconds)
        for stage, seconds in first_calls.measure(stand.device.id).items()
    ]
