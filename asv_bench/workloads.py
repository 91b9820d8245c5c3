"""Functions as operators, and axes. Each takes resident `Data`, and gives a call to time."""

import importlib
from functools import lru_cache, partial
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench import limits, timing
from parallgo_bench.libraries import ours
from parallgo_bench.timing import Call

BACKENDS = ["cpu", "opencl", "cuda"]
SHAPES = [(10**4, 10**4), (10**7, 10), (10, 10**7)]
SCALE = 2
SMOOTHING = 0.1


class Data:
    """Seeded inputs, and room for results, on one device."""

    def __init__(self, backend: str, dtype: str, size: int) -> None:
        self.backend = backend
        self.dtype = np.dtype(dtype)
        rng = np.random.default_rng(0)
        hosts = [(rng.random(size, np.float32) * 16 - 8).astype(dtype, copy=False) for _ in "xy"]
        self.x, self.y = (pg.to_device(host, backend) for host in hosts)
        self.out = pg.zeros(size, dtype, backend=backend)
        self.total = pg.zeros((), dtype, backend=backend)

    def peer(self) -> tuple[Any, Any, Any, Any]:
        """The array library that users of this device know, and its own x, y and out."""
        arrays = (self.x, self.y, self.out)
        if self.backend == "cuda":
            cupy = importlib.import_module("cupy")
            return cupy, *map(cupy.asarray, arrays)  # type: ignore[return-value]
        return np, *map(np.asarray, arrays)  # type: ignore[return-value]

    def waited(self, call: Call) -> Call:
        """`call`, warmed up, and made to return only when the device has finished."""
        whole = timing.waited(call, partial(pg.synchronize, self.backend))
        # A cpu call has finished anyway, and a wrapper would blur the small ones.
        return call if self.backend == "cpu" else whole


def device_of(backend: str) -> pg.Device:
    """Raises NotImplementedError, which is how asv skips, if the backend is missing."""
    try:
        return pg.empty(0, backend=backend).device
    except pg.BackendUnavailableError as error:
        raise NotImplementedError(str(error)) from None


@lru_cache(maxsize=1)
def resident(backend: str, dtype: str, size: int) -> Data:
    pg.pool(device_of(backend)).release()
    return Data(backend, dtype, size)


def copy(d: Data) -> Call:
    return limits.kernel_copy(d.x, d.out)


def reduce(d: Data, op: Any = "sum") -> Call:
    return lambda: pg.reduce(d.x, op, out=d.total)


def scan(d: Data) -> Call:
    return lambda: pg.scan(d.x, out=d.out)


def saxpy(d: Data) -> Call:
    return lambda: pg.saxpy(SCALE, d.x, d.y, out=d.out)


def own_reduce(d: Data) -> Call:
    return reduce(d, lambda a, b: a + b)


def own_saxpy(d: Data, a: float = SCALE) -> Call:
    """The lambda is made anew at each call."""
    return lambda: pg.transform(lambda x, y: a * x + y, d.x, d.y, out=d.out)


def dot(d: Data) -> Call:
    return lambda: pg.transform_reduce(lambda x, y: x * y, d.x, d.y, out=d.total)


def moving_average(d: Data) -> Call:
    """Each element is the map `s -> keep * s + take * x`, and the scan composes them."""
    keep, take = d.dtype.type(1 - SMOOTHING), d.dtype.type(SMOOTHING)
    slopes = pg.zeros(d.x.shape, d.dtype, backend=d.backend)

    def compose(first: Any, then: Any) -> Any:
        return first[0] * then[0], first[1] * then[0] + then[1]

    return lambda: pg.transform_scan(
        lambda x: (keep, take * x), d.x, op=compose, out=(slopes, d.out)
    )


def scipy_moving_average(d: Data) -> Call:
    lfilter, x = importlib.import_module("scipy.signal").lfilter, np.asarray(d.x)
    taps = [np.array(numbers, d.dtype) for numbers in ([SMOOTHING], [1, SMOOTHING - 1])]
    return lambda: lfilter(*taps, x)


def trigonometry(d: Data) -> Call:
    return lambda: pg.transform(ours.trigonometry, d.x, d.y, out=d.out)


def peer_trigonometry(d: Data) -> Call:
    xp, a, b, out = d.peer()
    return lambda: xp.add(xp.cos(xp.sin(a)), xp.sin(xp.cos(b)), out=out)


def along(d: Data, algorithm: str, shape: tuple[int, int], axis: int) -> Call:
    x, out = d.x.reshape(shape), d.out.reshape(shape)
    if algorithm == "scan":
        return lambda: pg.scan(x, axis=axis, out=out)
    totals = d.out[: shape[1 - axis]]
    return lambda: pg.reduce(x, axis=axis, out=totals)


def peer_along(d: Data, algorithm: str, shape: tuple[int, int], axis: int) -> Call:
    xp, x, _, out = d.peer()
    if algorithm == "scan":
        return lambda: xp.cumsum(x.reshape(shape), axis, out=out.reshape(shape))
    return lambda: xp.sum(x.reshape(shape), axis, out=out[: shape[1 - axis]])
