"""Functions as operators, and axes. Each takes resident `Data`, and gives a call to time."""

import math
from typing import Any

import parallgo as pg
from parallgo_bench.resident import SCALE, Data, same
from parallgo_bench.timing import Call

SMOOTHING = 0.1


def shapes(size: int) -> list[tuple[int, int]]:
    """Of about `size` elements: nearly square, tall, and wide."""
    side = max(10 ** (int(math.log10(size)) // 2), 30)
    return [(side, size // side), (size // 10, 10), (10, size // 10)]


def sines(x: Any, y: Any) -> Any:
    return math.cos(math.sin(x)) + math.sin(math.cos(y))


def copy(d: Data) -> Call:
    return lambda: pg.transform(same, d.x, out=d.out)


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
    slopes = d.empty(d.size)

    def compose(first: Any, then: Any) -> Any:
        return first[0] * then[0], first[1] * then[0] + then[1]

    return lambda: pg.transform_scan(
        lambda x: (keep, take * x), d.x, op=compose, out=(slopes, d.out)
    )


def trigonometry(d: Data) -> Call:
    return lambda: pg.transform(sines, d.x, d.y, out=d.out)


def along(d: Data, algorithm: str, shape: tuple[int, int], axis: int) -> Call:
    x, out = (array[: math.prod(shape)].reshape(shape) for array in (d.x, d.out))
    if algorithm == "scan":
        return lambda: pg.scan(x, axis=axis, out=out)
    totals = d.out[: shape[1 - axis]]
    return lambda: pg.reduce(x, axis=axis, out=totals)


def allocating(x: Any, y: Any) -> dict[str, Call]:
    return {
        "sum": lambda: pg.reduce(x),
        "scan": lambda: pg.scan(x),
        "saxpy": lambda: pg.saxpy(SCALE, x, y),
    }
