"""The spot check of associativity, and the operators that mean more than their ufunc."""

import functools
import operator
from threading import get_ident

import dask.array as da
import numpy as np
import pytest

import parallgo as pg
from parallgo.algorithms import associativity
from reference import assert_same_bits

X = np.arange(1.0, 41) ** 0.5
KEYS, OFFSETS = np.arange(40) // 10, np.array([0, 10, 40])
CALLS = {
    "reduce": lambda op: pg.reduce(X, op),
    "scan": lambda op: pg.scan(X[:3], op, reverse=True),
    "along an axis": lambda op: pg.scan(X.reshape(4, 10), op, axis=0),
    "fused": lambda op: pg.transform_reduce(lambda v, k: v * k, X[:, None], range(1, 3), op=op),
    "resident": lambda op: pg.reduce(pg.to_device(X)[::-2], op),
    "reduce_by_key": lambda op: pg.reduce_by_key(KEYS, X, op),
    "scan_by_key": lambda op: pg.scan_by_key(KEYS, X, op),
    "segmented_reduce": lambda op: pg.segmented_reduce(X, OFFSETS, op),
    "segmented_scan": lambda op: pg.segmented_scan(X, OFFSETS, op),
    "dask reduce": lambda op: pg.reduce(da.from_array(X, chunks=3), op).compute(),
    "dask scan": lambda op: pg.scan(da.from_array(X, chunks=40), op).compute(),
    "dask in pairs": lambda op: pg.scan(da.from_array(X, chunks=2), op).compute(),
}


def smoothing(state, v):
    return 0.9 * state + 0.1 * v


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_call_refuses_a_recurrence(quick_backend, call):
    for _ in range(2):
        with pytest.raises(pg.OperatorError, match=r"not associative.*transform_scan"):
            call(smoothing)


def test_the_refusal_shows_the_three_values_and_writes_nothing(backend):
    out = np.zeros(3, int)
    shown = r"a = 3, b = 1 and c = 4, op\(op\(a, b\), c\) is 20, but op\(a, op\(b, c\)\) is 292"
    with pytest.raises(pg.OperatorError, match=shown):
        pg.scan([3, 1, 4], lambda s, v: s + v * v, out=out, backend=backend)
    assert not out.any()


def test_an_input_that_shows_nothing_does_not_pass_the_operator():
    for x in (np.ones(2), np.zeros(9), np.full(9, np.nan)):
        pg.reduce(x, operator.sub)
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.reduce(X, operator.sub)


def test_an_operator_is_checked_once(monkeypatch):
    def add(a, b):
        return a + b

    # The tasks of an earlier test's failed Dask call may still be running on other threads.
    seen, judge = [], associativity._judge
    monkeypatch.setattr(associativity, "_judge", lambda *a: seen.append(get_ident()) or judge(*a))
    pg.reduce(X, add), pg.reduce(X, add), pg.scan(X[:9], add)
    assert seen.count(get_ident()) == 1


def moments(left, right):
    (m, mean, spread), (n, other_mean, other_spread) = left, right
    gap, count = other_mean - mean, m + n
    return count, mean + gap * n / count, spread + other_spread + gap * gap * m * n / count


@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_rounding_is_never_taken_for_a_fault(rng, dtype):
    def add(a, b):
        return a + b

    for _ in range(30):
        associativity._passed.clear()
        x = (rng.standard_normal(rng.integers(3, 99)) * 10.0 ** rng.integers(-6, 4)).astype(dtype)
        x[rng.integers(len(x))] = rng.choice([np.inf, np.nan, 6e4, -x[0].real])
        x[1] = -x[0]
        assert pg.scan(x, add)[1] == 0 or not np.isfinite(x[0])


def test_valid_operators_pass(rng):
    x = (1e4 + rng.standard_normal(500)).astype(np.float32)
    count, mean, _ = pg.transform_reduce(lambda v: (np.float32(1), v, v * 0), x, op=moments)
    assert count == 500 and abs(mean - x.mean(dtype=float)) < 0.01
    # Only neighbours may be joined, in their order, and only within a run.
    links = np.zeros(1, int)

    def join(a, b):
        return a[0] + links[a[1] - b[0]], b[1]

    starts = np.arange(40) + KEYS
    _, (first, last) = pg.reduce_by_key(KEYS, (starts, starts + 1), join)
    assert (last - first).tolist() == [10] * 4
    assert pg.scan((range(1, 9), range(8)), join, reverse=True)[1].tolist() == [*range(8)]


@pytest.mark.parametrize(("op", "position"), [(min, np.argmin), (max, np.argmax)])
def test_pythons_min_and_max_compare_whole_tuples(backend, rng, op, position):
    x = (rng.integers(0, 4, 999).astype(float), rng.permutation(999))
    pairs = list(zip(*x, strict=True))
    assert pg.reduce(x, op, backend=backend) == op(pairs)
    if backend != "opencl":
        running = [functools.reduce(op, pairs[: k + 1]) for k in range(99)]
        assert list(zip(*pg.scan(x, op, backend=backend), strict=True))[:99] == running
        assert pg.reduce(x, op.__name__, backend=backend) == tuple(map(op, x))
    x[0][[500, 700]] = np.nan
    assert pg.reduce(x, op, backend=backend)[1] == x[1][[500, 700]][position(x[1][[500, 700]])]


@pytest.mark.parametrize(
    ("types", "summed"), [("i1 i1", "i8"), ("u4 u4", "u8"), ("? u1", "u8"), ("f2 f2", "f4")]
)
def test_inner_product_multiplies_in_the_type_of_its_sum(quick_backend, rng, types, summed):
    a, b = (rng.integers(0, 2**32, 64).astype(dtype.replace("f2", "i1")) for dtype in types.split())
    a, b = (x.astype(dtype) for x, dtype in zip((a, b), types.split(), strict=True))
    expected = np.dot(a.astype(summed), b.astype(summed))
    assert_same_bits(pg.inner_product(a, b), expected.astype("f2" if summed == "f4" else summed))
    assert pg.inner_product(a, b, dtype=float) == pytest.approx(a.astype(float) @ b.astype(float))


def test_products_too_large_for_float16_may_cancel():
    a, b = np.float16([300, 300, 2]), np.float16([300, -300, 2])
    assert pg.inner_product(a, b) == 4
    assert pg.inner_product(da.from_array(a, chunks=2), b).compute() == 4


def test_times_go_into_a_finer_unit_or_are_refused(backend):
    days, out = np.array(["2020-01-02", "2020-01-01"], "M8[D]"), np.zeros(2, "M8[s]")
    pg.scan(days, "min", exclusive=True, out=out, backend=backend)
    assert out.view(np.int64).tolist() == [2**63 - 1, days[0].astype("M8[s]").view(np.int64)]
    days[0], out = "2500-01-01", np.zeros(2, "M8[ns]")
    with pytest.raises(OverflowError, match="outside the range"):
        pg.copy(days, out=out, backend=backend)
    soon = np.datetime64("2021-01-01", "ns")
    assert pg.copy_if(days, lambda day: day < soon, out=out, backend=backend) == days[1:]


def test_times_in_a_function_are_converted_only_where_they_are_needed():
    days, soon = np.array(["2500-01-01", "2020-01-01"], "M8[D]"), np.datetime64("2021", "ns")
    assert pg.transform(lambda day: min(day, soon), days).tolist() == [
        soon.item(),
        days[1].astype("M8[ns]").item(),
    ]
    with pytest.raises(OverflowError, match=r"outside the range.*line"):
        pg.transform(lambda day: max(day, soon), days)
    with pytest.raises(OverflowError, match="outside the range"):
        pg.fill(np.zeros(2, "M8[ns]"), days[0])


def test_a_misplaced_argument_is_named():
    for op in ("max", np.maximum, max):
        with pytest.raises(TypeError, match="op="):
            pg.transform_reduce(abs, X, op)
    for key in (lambda a, b: a < b, operator.gt, functools.cmp_to_key(operator.sub)):
        with pytest.raises(pg.OperatorError, match=r"comparison.*reverse=True"):
            pg.sort(X, key=key)


@pytest.mark.parametrize(
    "call",
    [
        lambda op: pg.reduce([3, 4], op, init=0),
        lambda op: pg.scan(np.arange(1, 9).reshape(4, 2), op, axis=1, init=0),
        lambda op: pg.reduce_by_key([0, 0, 1, 1], [3, 4, 5, 6], op, init=0),
        lambda op: pg.segmented_reduce([3, 4, 5, 6], [0, 2, 4], op, init=0),
    ],
)
def test_init_makes_a_triple_with_two_elements(call):
    with pytest.raises(pg.OperatorError, match=r"a = 0, b = [13] and c = [24],"):
        call(lambda s, v: s + v * v)
    assert np.array_equal(call(lambda a, b: a + b), call("sum"))


def test_an_operators_own_rounding_is_no_fault(rng):
    def compound(a, b):
        return (1 + a) * (1 + b) - 1

    def turn(a, b):
        return (a + b) % 1.0

    for _ in range(20):
        associativity._passed.clear()
        returns = rng.standard_normal(100) * 1e-4
        total = pg.reduce(returns.astype("f4"), compound)
        assert total == pytest.approx(np.prod(1 + returns) - 1, abs=1e-5)
        tenths = rng.integers(0, 10, 100)
        assert round(10 * pg.reduce(tenths / 10, turn)) % 10 == tenths.sum() % 10


def test_nat_is_no_fault():
    days = np.array(["2020-01-01", "NaT", "2021-01-01", "NaT", "NaT", "NaT"], "M8[D]")
    assert_same_bits(pg.scan(days, lambda a, b: a if np.isnat(b) else b), days[[0, 0, 2, 2, 2, 2]])
    assert np.isnat(pg.reduce(days, lambda a, b: np.maximum(a, b)))
