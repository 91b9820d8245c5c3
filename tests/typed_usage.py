"""User code for a type checker. It is checked by test_public_api.py, and never run."""

import math
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import parallgo as pg

Host = NDArray[Any]
Floats = NDArray[np.float32]


class Foreign:
    """Stands for an array of Dask, CuPy or pandas."""

    def __array__(self) -> Host:
        return np.zeros(1)


def halved(value: float) -> float:
    return value / 2


def results_are_of_their_inputs_kind(x: Floats, d: pg.Array) -> None:
    assert_type(pg.scan(x), Host)
    assert_type(pg.scan([1, 2], "max", exclusive=True, init=0), Host)
    assert_type(pg.sort(range(9), reverse=True), Host)
    assert_type(pg.saxpy(2.0, x, x), Host)
    assert_type(pg.scan(d), pg.Array)
    assert_type(pg.gather(d, [0, 1]), pg.Array)
    assert_type(pg.merge([0, 1], d), pg.Array)
    assert_type(pg.to_device(x), pg.Array)
    assert_type(pg.to_host(d), Host)
    assert_type(pg.zeros(3), pg.Array)


def a_function_may_capture_a_device_array(x: Floats, d: pg.Array) -> None:
    assert_type(pg.scan(x, lambda a, b: a + b), Host | Any)
    assert_type(pg.copy_if(d, lambda v: v > 0), pg.Array | Any)
    assert_type(pg.transform(halved, x), Host | Any)


def random_numbers_are_known(x: Floats) -> None:
    assert_type(pg.shuffle(x, 7), Host)
    assert_type(pg.random.bits(7, 0), tuple[Any, Any, Any, Any])
    pg.transform(lambda i: pg.random.normal(7, i, dtype=np.float32), range(9))


def out_is_returned(x: Floats, d: pg.Array, other: Foreign) -> None:
    assert_type(pg.scan(d, out=x), Floats)
    assert_type(pg.reduce(x, axis=0, out=d), pg.Array)
    assert_type(pg.sort((x, x), out=(x, d)), tuple[Floats, pg.Array])
    assert_type(pg.fill(other, 0), Foreign)
    assert_type(pg.scatter(x, [0], d), pg.Array)


def pairs_are_tuples(x: Floats, d: pg.Array, other: Foreign) -> None:
    assert_type(pg.histogram(x, 5), tuple[Host, Host])
    assert_type(pg.run_length_encode(d), tuple[pg.Array, pg.Array])
    assert_type(pg.partition(x, bool), tuple[Host | Any, np.int64])
    assert_type(pg.minmax(other), tuple[Any, Any])


def scalars_serve_as_numbers(x: Floats, d: pg.Array) -> float:
    assert_type(pg.argmin(d), np.int64)
    assert_type(pg.count_if(x, bool), np.int64)
    assert_type(pg.find_if(x, bool), np.int64 | None)
    assert_type(pg.lower_bound(d, 0.5), np.int64)
    assert_type(pg.reduce(x).nbytes, int)
    low, high = pg.minmax(d)
    total: float = pg.reduce(d)
    total += float(pg.reduce(x)) + pg.reduce(x) / len(x) + math.sqrt(pg.inner_product(x, x))
    total += pg.scan(x)[3] + len(range(pg.reduce([1, 2]) // 2)) + len(range(pg.reduce([1, 2])))
    assert_type(pg.saxpy(low, d, d), pg.Array)
    assert_type(pg.upper_bound(x, high), np.int64)
    total += round(high)
    return total if low < high and pg.reduce(x, "any") else 0.0


def an_array_has_operators(x: Floats, d: pg.Array) -> None:
    assert_type(-d + 2 * d**2 / x, pg.Array)
    assert_type(d[(d > 0) & (d != 1)].T.astype(int), pg.Array)
    assert_type(pg.zeros_like(d == d), pg.Array)
    d += 1
    d[1:] = 0
    np.sqrt(d)
    np.sum(d)


def the_unknown_is_any(x: Floats, d: pg.Array, other: Foreign) -> None:
    assert_type(pg.scan(other), Any)
    assert_type(pg.reduce(other), Any)
    assert_type(pg.count_if(other, bool), Any)
    assert_type(pg.scan((x, x)), Any)
    assert_type(pg.to_device((x, x)), Any)
    assert_type(pg.saxpy(2.0, x, d), Any)
    assert_type(pg.saxpy(2.0, 3.0, 4.0), Any)
    assert_type(pg.scan(x, init=d), Any)
    assert_type(pg.reduce(x, axis=0), Any)
    assert_type(pg.argmin(x, keepdims=True), Any)
    assert_type(pg.scan(x, finish=lambda t: (t, t)), Any)
    assert_type(pg.reduce(pg.lazy(halved, x)[1:]), Any)
    assert_type(pg.transform(lambda v: (v, -v), d), Any)


def mistakes_are_found(x: Floats) -> None:
    pg.scan(x, inclusive=True)  # type: ignore[call-overload]
    pg.sort(x, backend=1)  # type: ignore[call-overload]
    pg.accumulate(x)  # type: ignore[attr-defined]
