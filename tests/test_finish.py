"""`finish=`, an operator for each member, `keepdims=`, and named tuples."""

from collections import namedtuple
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import parallgo as pg
from order_probes import subtract
from reference import assert_same_bits, assert_same_results, random_array

LENGTH = 30_000
KEYS = np.arange(LENGTH) ** 2 // 10**7
OFFSETS = [0, 3, 3, 100, 290, LENGTH]
FOLDS = {
    "reduce": lambda x, **k: pg.reduce(x, **k),
    "scan": lambda x, **k: pg.scan(x, **k),
    "exclusive scan": lambda x, **k: pg.transform_scan(lambda v: v, x, exclusive=True, **k),
    "reduce_by_key": lambda x, **k: pg.reduce_by_key(KEYS, x, **k)[1],
    "scan_by_key": lambda x, **k: pg.scan_by_key(KEYS, x, exclusive=True, **k),
    "segmented_reduce": lambda x, **k: pg.segmented_reduce(x, OFFSETS, **k),
    "segmented_scan": lambda x, **k: pg.segmented_scan(x, OFFSETS, **k),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLDS)
def test_each_member_has_the_bits_of_its_own_call_and_is_then_finished(backend, rng, name):
    x, init, scale = random_array(rng, LENGTH, "f4"), (np.float32(2), np.float32(-1), False), 3

    def finish(t):
        return t[0] * scale - t[1], t[2]

    for op in [("sum", "max", "any"), ("sum", subtract, "all")][: 1 + (backend != "opencl")]:
        pairs = zip(op, init, strict=True)
        alone = tuple(FOLDS[name](x, op=one, init=start, backend="cpu") for one, start in pairs)
        together = FOLDS[name]((x, x, x), op=op, init=init, finish=finish, backend=backend)
        assert_same_results(together, finish(alone))


def test_each_function_keeps_what_it_captures():
    a, b, table = 5, 7, np.arange(100) * 2
    op = (lambda u, v: (u + v) % a, ("max", lambda u, v: (u + v) % b))
    x = ([1, 2, 4], ([1, 9, 4], [6, 6, 6]))
    assert pg.reduce(x, op) == (2, (9, 4))
    assert pg.reduce(x, op, finish=lambda t: table[t[1][0] + t[1][1]] + t[0]) == 28


def test_finish_sees_only_the_totals_that_are_stored(quick_backend):
    """It would raise for any prefix or lane that is not a result."""

    def inverse(total):
        return 60 // int(total - 1)

    x = np.ones((5, 3), int)
    assert pg.reduce(x, axis=1, finish=inverse).tolist() == [30] * 5
    assert pg.reduce_by_key([0, 0, 1, 1, 1], x[:, 0], finish=inverse)[1].tolist() == [60, 30]
    assert pg.segmented_reduce(x[:, 0], [0, 2, 5], finish=lambda t: 6 // int(t)).tolist() == [3, 2]
    assert pg.reduce(x[:0], finish=inverse) == -60
    with pytest.raises(ZeroDivisionError):
        pg.scan(x[:, 0], finish=inverse)


def test_out_matches_what_finish_gives():
    out = np.empty(2, "f4")
    assert pg.scan((1, [2, 5]), finish=lambda t: t[1] / t[0], out=out).tolist() == [2, 3.5]
    with pytest.raises(ValueError, match="out must be a tuple of 2"):
        pg.scan([2, 5], finish=lambda t: (t, t), out=out)
    for fold in (pg.scan, partial(pg.scan_by_key, [0, 0])):
        with pytest.raises(OverflowError):
            fold([1, 2], finish=lambda t: 100 * int(t), out=np.empty(2, "i1"))


def test_bad_operators_and_finishes_are_named():
    x = np.arange(9.0) ** 2
    for call in FOLDS.values():
        for op in (("sum", "max", "min"), ("sum", "prod", "min")):
            with pytest.raises(ValueError, match="op is a tuple of 3, but the elements are tuples"):
                call((KEYS, KEYS), op=op)
    with pytest.raises(ValueError, match="op is a tuple of 2, but the elements are numbers"):
        pg.reduce(x, ("sum", "max"))
    with pytest.raises(TypeError, match="give an axis as axis="):
        pg.reduce(x, (0, 1))
    with pytest.raises(TypeError, match="finish must be a function"):
        pg.reduce(x, finish=2)
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.reduce((x * 1e30, x), ("sum", lambda a, b: a + 7 * b))


@pytest.mark.parametrize("axis", [None, 1, (0, 2)])
def test_keepdims(quick_backend, rng, axis):
    x = rng.integers(-99, 99, (5, 4, 3)).T
    options = {"axis": axis, "keepdims": True}
    assert_same_bits(pg.reduce(pg.to_device(x), **options), x.sum(**options))
    assert_same_results(pg.minmax(x, **options), (x.min(**options), x.max(**options)))
    out = np.empty_like(x.sum(**options))
    assert_same_bits(pg.transform_reduce(abs, x, out=out, **options), abs(x).sum(**options))
    if type(axis) is not tuple:
        assert_same_bits(pg.argmax(x, **options), x.argmax(**options))


class Moments(NamedTuple):
    n: float
    mean: float
    m2: float = 0.0

    def merged(a, b):
        n, delta = a.n + b.n, b.mean - a.mean
        joined = a._replace(n=n, mean=a.mean + delta * b.n / n)
        return Moments(*joined[:2], m2=a.m2 + b.m2 + delta * delta * a.n * b.n / n)


def test_named_tuples_as_elements_and_as_state(backend, rng):
    x = rng.normal(5, 2, 5000)
    ones = pg.lazy(lambda v: Moments(1.0, v), x)
    total = pg.reduce(ones, Moments.merged, backend=backend)
    assert type(total) is Moments and total.n == 5000
    np.testing.assert_allclose((total.mean, total.m2), (x.mean(), x.var() * 5000), 1e-12)
    assert pg.reduce(Moments(1.0, x, 0.0), Moments.merged, finish=lambda t: t.m2) == total.m2
    assert pg.reduce((1.0, x, 0.0), Moments.merged, init=Moments(0.0, 0.0)).n == 5000


def test_names_pass_through_calls_branches_and_loops():
    Point, Swapped = namedtuple("Point", "x y"), namedtuple("Swapped", "y x")
    p, origin = Point(np.array([3, 1, 2]), np.array([7, 8, 9])), Point(0, 0)
    assert pg.sort(p, key=lambda a: a.x).y.tolist() == [8, 9, 7]
    assert pg.to_host(pg.copy_if(pg.to_device(p), lambda a: a.x > 1)).y.tolist() == [7, 9]

    def walk(a):
        b = a if a.x > 1 else origin
        for _ in range(a.x):
            b = Point(y=b.y + 1, x=b.x)
        return max(b, origin, key=lambda c: c.y)

    assert pg.transform(walk, p).y.tolist() == [10, 1, 11]

    def first(a):
        return a.x

    assert pg.transform(first, p).tolist() == [3, 1, 2]
    assert pg.transform(first, Swapped(*p)).tolist() == [7, 8, 9]

    assert pg.transform(lambda v: origin._replace(y=v), [4]).y.tolist() == [4]
    assert pg.merge(Point([1], [5]), Point([0], [6])).y.tolist() == [6, 5]
    for call in (
        lambda: pg.reduce(p, Swapped("sum", "max")),
        lambda: pg.reduce(p, init=Swapped(0, 0)),
        lambda: pg.copy(p, out=Swapped(*pg.copy(p))),
        lambda: pg.fill(pg.copy(p), Swapped(0, 1)),
    ):
        with pytest.raises(ValueError, match=r"Point|another named tuple"):
            call()

    def changing(a):
        for _ in range(a.x):
            a = Swapped(*a)
        return a.x

    class Vector(Point):
        def __add__(self, other):
            return Vector(self.x + other.x, self.y + other.y)

    cases = {
        "z is not a field of Point": lambda: pg.transform(lambda a: a.z, p),
        "a plain tuple has no attribute x": lambda: pg.transform(first, tuple(p)),
        "Point cannot be made": lambda: pg.transform(lambda a: Point(a.x), p),
        "its own __add__": lambda: pg.transform(lambda a: a + a, Vector(*p)),
        "must return a Point of 2": lambda: pg.reduce(p, lambda a, b: Swapped(*a)),
        "only numbers, and tuples of one form": lambda: pg.transform(changing, p),
        "on one path": lambda: pg.transform(lambda a: a if a.x else Swapped(*a), p),
    }
    for message, call in cases.items():
        with pytest.raises(pg.OperatorError, match=message):
            call()
