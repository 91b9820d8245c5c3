"""Totals by keys in any order: `group_reduce`, and `scatter` with an operator."""

import functools
import math
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pytest

import parallgo as pg
from parallgo.algorithms import fixed_point
from parallgo.dispatch.cache import PLANS
from reference import assert_same_bits, assert_same_results, edge_values, random_array

Affine = namedtuple("Affine", "scale shift")


def compose(first, then):
    return Affine(first.scale * then.scale, first.shift * then.scale + then.shift)


def groups_of(keys, *columns):
    """The distinct keys, and for each the list of its values."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    order = np.argsort(numbers, kind="stable")
    ends = np.cumsum(np.bincount(numbers))[:-1]
    return distinct, *(np.split(column[order], ends) for column in columns)


def nearest(exact, dtype):
    """A fraction, correctly rounded. Going through float64 could round twice."""
    with np.errstate(over="ignore"):
        guess = np.dtype(dtype).type(float(exact))
    around = np.nextafter(guess, np.array([-np.inf, np.inf], dtype))
    is_odd = lambda v: int(v.view(f"u{v.itemsize}")) & 1  # noqa: E731
    return min([guess, *around], key=lambda v: (abs(Fraction(float(v)) - exact), is_odd(v)))


def exact_sum(values):
    return sum(map(Fraction, values.tolist()))


def some_keys(rng, count, length, is_skewed=False):
    return (rng.zipf(1.3, length) if is_skewed else rng.permutation(length)) * 7919 % count


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("is_skewed", [False, True])
@pytest.mark.parametrize("count", [1, 100, 2500, 10_000, 70_001])
def test_any_number_of_keys(backend, rng, count, is_skewed):
    keys, x = some_keys(rng, count, 70_001, is_skewed), random_array(rng, 70_001, "f4")
    x = np.round(x * 2**20) / 2**20
    # These sums are exact in float64.
    sums, counts = np.bincount(keys, x, count).astype("f4"), np.bincount(keys, minlength=count)
    assert_same_bits(pg.scatter(x, keys, np.zeros(count, "f4"), "sum", backend=backend), sums)
    found = pg.group_reduce(keys - 5, (x, 1, x), ("sum", "sum", "max"), backend=backend)
    present, highs = np.flatnonzero(counts), np.full(count, -np.inf, "f4")
    np.maximum.at(highs, keys, x)
    assert_same_results(found, (present - 5, (sums[present], counts[present], highs[present])))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_float_sum_is_rounded_once(backend, rng, dtype):
    """Each group has a scale of its own, from the subnormals up to near overflow."""
    info, keys = np.finfo(dtype), rng.integers(0, 400, 3000)
    scales = np.linspace(info.minexp - info.nmant, info.maxexp - 5, 400).astype(int)
    x = rng.uniform(1, 2, 3000).astype(dtype) * rng.choice([-1, 1], 3000).astype(dtype)
    x = np.ldexp(x, scales[keys] - rng.integers(0, 38, 3000) * rng.integers(0, 2, 3000))
    keys, x = np.r_[keys, keys[:1500]], np.r_[x, -x[:1500]]
    distinct, groups = groups_of(keys, x)
    expected = np.array([nearest(exact_sum(group), dtype) for group in groups])
    for order in (slice(None), rng.permutation(len(x))):
        found, sums = pg.group_reduce(keys[order], x[order], backend=backend)
        assert_same_results((found, sums + 0), (distinct, expected + 0))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_digits_of_any_width_give_the_same_bits(quick_backend, monkeypatch, rng, dtype):
    """Inputs of over 2**32 elements have more digits, each narrower."""
    keys = rng.integers(0, 300, 3000)
    x = np.ldexp(random_array(rng, 3000, dtype), rng.integers(-80, 0, 3000))
    usual = pg.group_reduce(keys, x)
    for group, total in zip(groups_of(keys, x)[1], usual[1], strict=True):
        assert abs(float(total) - math.fsum(group)) <= np.finfo(dtype).eps * abs(group).sum()
    monkeypatch.setattr(fixed_point, "WIDEST_DIGIT", 23)
    PLANS.clear()
    assert_same_results(pg.group_reduce(keys, x), usual)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_long_table_gives_the_same_bits(backend, monkeypatch, rng, dtype):
    """Its bins share one scale, as long as that loses nothing."""
    keys, exact_span = rng.integers(0, 300, 900), {"f4": 38, "f8": 40}[dtype]
    cases = [rng.uniform(1, 2, 900).astype(dtype) for _ in range(4)]
    for x, largest in zip(
        cases, (0, 2.0**exact_span, 2.0 ** (exact_span + 9), np.inf), strict=True
    ):
        x[0] = largest
    usual = [pg.scatter(x, keys, np.full(301, -0.0, dtype), "sum", backend=backend) for x in cases]
    monkeypatch.setattr(fixed_point, "LONG_TABLE", 1)
    PLANS.clear()
    for x, expected in zip(cases, usual, strict=True):
        out = np.full(301, -0.0, dtype)
        assert_same_bits(pg.scatter(x, keys, out, "sum", backend=backend), expected)


def test_an_outlier_hides_no_small_values(quick_backend):
    x = np.full(2**22, 1e-12, "f4")
    x[0] = 1
    total = pg.scatter(x, np.zeros(len(x), "u1"), np.zeros(1, "f4"), "sum")
    assert total[0] == np.float32(x.sum(dtype="f8")) > 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_infinities_and_zeros_stay_in_their_groups(backend, dtype):
    edges = edge_values(dtype)
    a, b = (each.ravel() for each in np.meshgrid(edges, edges))
    keys = np.tile(np.arange(len(a)), 2)
    with np.errstate(all="ignore"):
        assert_same_bits(pg.group_reduce(keys, np.r_[a, b], backend=backend)[1], a + b)
    assert_same_bits(pg.group_reduce(range(len(edges)), edges, backend=backend)[1], edges)


CASES = [
    *((ufunc, "b I l") for ufunc in (np.add, np.bitwise_and, np.bitwise_or, np.bitwise_xor)),
    *((ufunc, "? B h l L e f d m8[s]") for ufunc in (np.minimum, np.maximum)),
    *((ufunc, "f d M8[D]") for ufunc in (np.fmin, np.fmax)),
    *((ufunc, "?") for ufunc in (np.logical_and, np.logical_or, np.logical_xor)),
    (np.multiply, "l"),
]


def with_edges(rng, length, dtype):
    if np.dtype(dtype).kind in "mM":
        return with_edges(rng, length, "l").view(dtype)
    edges = edge_values(dtype)
    # NumPy does not order the zeros.
    x = rng.permutation(np.r_[random_array(rng, length - len(edges), dtype), edges])
    return x + x.dtype.type(0)


@pytest.mark.parametrize(("ufunc", "types"), CASES, ids=lambda each: getattr(each, "__name__", ""))
def test_the_built_in_operators(quick_backend, rng, ufunc, types):
    indices = rng.integers(-300, 300, 700)
    for dtype in types.split():
        x, out = with_edges(rng, 700, dtype), with_edges(rng, 300, dtype)
        expected = out.copy()
        with np.errstate(all="ignore"):
            ufunc.at(expected, indices, x)
        assert_same_bits(pg.scatter(x, indices, out, ufunc), expected)


def test_wide_and_bitwise_words_on_every_backend(backend, rng):
    keys, x = rng.integers(0, 5000, 30_000), random_array(rng, 30_000, "l")
    x[::2] = x[1::2] ^ rng.integers(0, 2**32, 15_000)
    keys[::2] = keys[1::2]
    ufuncs = (np.add, np.minimum, np.bitwise_xor, np.bitwise_and)
    for own in (keys, keys % 50):
        distinct, groups = groups_of(own, x)
        totals = tuple(np.array([*map(ufunc.reduce, groups)]) for ufunc in ufuncs)
        found = pg.group_reduce(own, (x,) * 4, ufuncs, backend=backend)
        assert_same_results(found, (distinct, totals))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("count", [1, 50, 5000])
def test_an_operator_that_does_not_commute(backend, rng, count):
    keys = some_keys(rng, count, 5000)
    x = Affine(*(random_array(rng, 5000, "u4") | 1 for _ in range(2)))
    distinct, *groups = groups_of(keys, *x)
    with np.errstate(over="ignore"):
        totals = [functools.reduce(compose, map(Affine, *own)) for own in zip(*groups, strict=True)]
    totals = Affine(*np.array(totals).T)
    found = pg.group_reduce(keys, x, compose, backend=backend)
    assert_same_results(found, (distinct, totals))
    assert type(found[1]) is Affine
    out = Affine(*(random_array(rng, count + 1, "u4") for _ in range(2)))
    expected = np.array(out)
    expected[:, distinct] = compose(Affine(*expected[:, distinct]), totals)
    assert_same_bits(pg.scatter(x, keys, out, compose, backend=backend), expected)


KEYS = {
    "bool": lambda k: k % 2 == 0,
    "all of int8": lambda k: (k * 3).astype("i1"),
    "large unsigned": lambda k: k.astype("u8") + np.uint64(2**63 - 50),
    "sparse": lambda k: k * 0x1234567_89ABCDEF,
    "within 32 bits": lambda k: k * (2**32 // 299) - 2**40,
    "floats": lambda k: np.where(k % 9 == 0, np.nan, k / 7).astype("f4"),
    "complex": lambda k: k % 7 + 1j * (k % 5),
    "days": lambda k: np.datetime64("2026-01-01") + k,
    "NaT": lambda k: np.where(k % 2, k % 3 - (2**63 - 1), -(2**63)).view("m8[s]"),
    "big-endian": lambda k: k.astype(">i2")[::-1],
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_every_kind(quick_backend, rng, kind):
    keys, x = KEYS[kind](rng.integers(0, 300, 2000)), rng.integers(-99, 99, 2000)
    distinct, groups = groups_of(keys.astype(keys.dtype.newbyteorder("=")), x)
    assert_same_results(pg.group_reduce(keys, x), (distinct, np.array([*map(sum, groups)])))


@pytest.mark.parametrize("step", [1, 10**6, 10**12, 2**60])
def test_keys_of_several_columns(quick_backend, rng, step):
    keys = rng.integers(-3, 4, 999, "i1"), rng.random(999) < 0.5, rng.integers(-3, 4, 999) * step
    distinct, counts = np.unique(np.array(keys).T, axis=0, return_counts=True)
    expected = tuple(own.astype(key.dtype) for own, key in zip(distinct.T, keys, strict=True))
    assert_same_results(pg.group_reduce(keys, 1), (expected, counts))
    assert_same_results(pg.group_reduce(pg.lazy(lambda *k: k, *keys), 1), (expected, counts))


@pytest.mark.slow
@pytest.mark.parametrize("op", ["sum", lambda a, b: a + b], ids=["in bins", "sorted"])
def test_rows_lazies_init_finish_and_out(quick_backend, rng, op):
    keys, x = rng.integers(3, 40, 500) * 2, rng.integers(-9, 9, (500, 2, 3))
    distinct, groups = groups_of(keys, x)
    sums, counts = np.array([each.sum(0) for each in groups]), np.array([*map(len, groups)])
    doubled = pg.lazy(lambda v: 2 * v, pg.to_device(x))
    found = pg.group_reduce(keys, doubled, op, init=0.5, finish=lambda t: (t, -t))
    assert_same_results(found, (distinct, (2 * sums + 0.5, -2 * sums - 0.5)))
    both = x.copy(), keys.copy()
    found = pg.group_reduce(both[1], both, (op, "min"), out=(keys.copy(), both))
    assert_same_results(found, (distinct, (sums, distinct)))
    assert np.shares_memory(found[1][0], both[0])
    out = np.ones((80, 2, 3), "f4"), pg.zeros(80, "i4")
    expected = np.ones((80, 2, 3), "f4"), np.zeros(80, "i4")
    expected[0][distinct] += sums
    expected[1][distinct] = counts
    assert_same_results(pg.scatter((x.astype("f4"), 1), keys, out, (op, "sum")), expected)
    assert_same_bits(pg.scatter(2, [1, 1], np.zeros((2, 2), "i1"), op), np.int8([[0, 0], [4, 4]]))


def test_finish_sees_only_the_groups_that_exist(quick_backend):
    found = pg.group_reduce([9, 0, 9], (1, [1, 2, 5]), finish=lambda t: int(t[1]) // int(t[0]))
    assert found[1].tolist() == [2, 3]


def test_no_elements(quick_backend):
    assert_same_results(pg.group_reduce(np.int8([]), np.float32([])), (np.int8([]), np.float32([])))
    assert pg.group_reduce([4, 4], np.ones((2, 0)))[1].shape == (1, 0)
    assert pg.scatter([], [], np.arange(2), "sum").tolist() == [0, 1]


def test_a_few_values_into_a_long_array_take_little_scratch(backend):
    out = pg.zeros(10**7, "f4", backend=backend)
    (pool := pg.pool(backend)).release()
    pg.scatter(np.float32([1, 2, 4]), [7, -1, 7], out, "sum")
    assert pool.stats().cached < 10**6
    assert (out[7], out[-1], pg.reduce(out)) == (5, 2, 7)


def test_the_sum_is_in_the_wider_of_the_types(quick_backend):
    assert pg.scatter(np.float32([2**30, 1]), [0, 0], np.zeros(1), "sum")[0] == 2**30 + 1
    assert pg.scatter([True, True], [1, 1], np.zeros(2, "u8"), "sum").tolist() == [0, 2]
    assert pg.scatter([0, 3], [1, 2], np.array([5, 5, 0]), "any").tolist() == [5, 1, 1]


def test_integers_of_the_other_signedness_stay_integers(quick_backend):
    pixels, out = np.full((3, 3), 200, "u1"), (np.zeros((2, 3), int), np.zeros(2, "u4"))
    pg.scatter((pixels, np.ones(3, bool)), [0, 1, 1], out, "sum")
    assert (out[0].tolist(), out[1].tolist()) == ([[200] * 3, [400] * 3], [1, 2])
    pairs, out = pg.lazy(lambda v: (v, v), pixels[0]), (np.full(1, 3), np.full(1, 3))
    assert np.array(pg.scatter(pairs, [0] * 3, out, ("prod", "sum"))).tolist() == [[24e6], [603]]
    assert np.array(pg.scatter((1, 2), [0, 0], (np.ones(1), np.ones(1)), "sum")).tolist() == [
        [3],
        [5],
    ]


def test_out_may_be_the_values_or_the_indices(backend, rng):
    for op in ("sum", lambda a, b: a + b):
        x = pg.to_device(start := rng.integers(0, 3000, 3000), backend)
        pg.scatter(x, x, x, op)
        assert_same_bits(x, start + np.bincount(start, start, 3000).astype(int))


@pytest.mark.parametrize("op", ["sum", "prod"])
@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_an_index_out_of_range_writes_nothing(backend, op, bad):
    out = pg.to_device([1.0, 2.0, 3.0], backend)
    with pytest.raises(IndexError, match="indices has an index outside the 3 elements of out"):
        pg.scatter([5.0] * 3, [0, bad, 1], out, op)
    assert out.tolist() == [1, 2, 3]


def test_group_reduce_cannot_be_recorded():
    keys = pg.to_device([1, 2], "cpu")
    with pytest.raises(RuntimeError, match="cannot be recorded"), pg.record():
        pg.group_reduce(keys, keys)


def subtract(a, b):
    return a - b


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pg.group_reduce([1, 2], [1]), ValueError, "2 in keys and 1 in values"),
        (lambda: pg.group_reduce([[1]], [1]), ValueError, "keys must have one dimension"),
        (lambda: pg.group_reduce([1], [1], "mean"), ValueError, "For a mean"),
        (lambda: pg.group_reduce([1], [1], init=[1]), ValueError, "init must be one element"),
        (lambda: pg.group_reduce([1, 2] * 3, range(6), subtract), pg.OperatorError, "associative"),
        (lambda: pg.scatter(range(6), [1, 0] * 3, np.ones(2), subtract), pg.OperatorError, "assoc"),
        (lambda: pg.scatter([1, 2], [0], np.ones(2), "sum"), ValueError, "1 in indices and 2 in"),
        (lambda: pg.scatter([0.5], [0], np.ones(2, int), "sum"), TypeError, "out's int64"),
        (lambda: pg.scatter([1], [0], np.ones(0), "sum"), IndexError, "the 0 elements of out"),
        (lambda: pg.scatter([1], [0], np.ones((2, 2)), "sum"), ValueError, "out has rows of"),
        (lambda: pg.scatter(([1], [1]), [0], np.ones(2), "sum"), ValueError, "out must have one"),
        (lambda: pg.scatter([1], [0.0], np.ones(2), "sum"), TypeError, "indices must be integers"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
