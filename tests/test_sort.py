"""The sorts and `scatter`, against NumPy and `sorted`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.lowering import linking
from reference import REAL_TYPES, assert_same_bits, random_array
from test_search import LENGTHS, ODD_TYPES, awkward


def stable_order(x, reverse=False):
    """Every NaN is last, and equal to any other."""
    numbers = np.flatnonzero(x == x)
    ranks = np.unique(x[numbers], return_inverse=True)[1]
    order = np.argsort(-ranks if reverse else ranks, kind="stable")
    return np.r_[numbers[order], np.flatnonzero(x != x)]


def test_sort_keeps_equal_elements_in_order(backend, rng):
    for length in [0, *LENGTHS]:
        for x in (random_array(rng, length, "f4"), awkward(rng, length, np.dtype("f4"))):
            assert pg.sort(x, backend=backend).tobytes() == x[stable_order(x)].tobytes()
            assert_same_bits(pg.argsort(x, reverse=True, backend=backend), stable_order(x, True))


def shapes_of_data(rng, length):
    spread = random_array(rng, length, "i8")
    yield from (spread, np.sort(spread), np.sort(spread)[::-1].copy(), np.full(length, 7))
    yield np.arange(length, 0, -1)
    # In order but for one pair; and descending, but not strictly.
    yield from (np.r_[np.sort(spread)[1:], 0], np.arange(length, 0, -1) // 2)
    yield rng.integers(-2, 2, length)
    yield rng.integers(0, 2**21, length)
    # The bits of floats, whose highest digit is skewed.
    yield from (rng.normal(size=length).view("i8"), rng.lognormal(0, 9, length).view("i8"))
    yield spread >> rng.integers(0, 64, length)
    # Tight clusters tie in their high digits, and one outlier puts all the rest in one piece.
    for clusters in (3, 300, length // 3):
        yield rng.choice(spread[:clusters], length) ^ rng.integers(0, 1000, length)
    yield np.r_[np.iinfo("i8").min, spread[1:] >> 30]


@pytest.mark.parametrize("length", [33, 50, 3000, 100_000, 700_001])
def test_every_shape_of_data(backend, rng, length):
    for keys in shapes_of_data(rng, length):
        order, values = np.argsort(keys, kind="stable"), random_array(rng, length, "i2")
        result = pg.sort_by_key(keys, values, backend=backend)
        assert_same_bits(result[0], keys[order])
        assert_same_bits(result[1], values[order])


@pytest.mark.parametrize("dtype", REAL_TYPES + ODD_TYPES, ids=str)
def test_every_type(quick_backend, rng, dtype):
    x = awkward(rng, 3000, dtype)
    if dtype.kind not in "mM":
        x[::2] = random_array(rng, 1500, dtype)
    for reverse in (False, True):
        assert pg.sort(x, reverse=reverse).tobytes() == x[stable_order(x, reverse)].tobytes()
    assert pg.is_sorted(pg.sort(x))


def test_complex_numbers_with_nan_parts(quick_backend, rng):
    z = rng.choice([-np.inf, -1, 2, np.inf, np.nan], (300, 2)).view(complex)[:, 0].astype("c8")
    assert_same_bits(pg.argsort(z), np.argsort(z, kind="stable"))
    assert_same_bits(pg.argsort(z, reverse=True), np.argsort(-z, kind="stable"))


def test_a_sort_too_long_for_onesweep(monkeypatch, rng):
    available("cuda")
    monkeypatch.setattr("parallgo_gpu.sort.COUNT_BITS", 16)
    keys = random_array(rng, 200_003, "u4")
    assert_same_bits(pg.argsort(keys, backend="cuda"), np.argsort(keys, kind="stable"))


def test_narrow_keys_with_wide_values(backend, rng):
    keys, values = random_array(rng, 70_001, "u1"), random_array(rng, 70_001, "c16")
    moved = pg.sort_by_key(keys, values, backend=backend)[1]
    assert_same_bits(moved, values[np.argsort(keys, kind="stable")])


def test_tuples_and_functions_against_sorted(quick_backend, rng):
    weights = rng.permutation(5)
    for length in rng.integers(0, 200, 8):
        columns = rng.integers(0, 5, length), rng.integers(0, 3, length) / 2
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        for key in (None, lambda row: weights[row[0]], lambda row: (row[1] > 0, -row[0])):
            for reverse in (False, True):
                result = pg.sort(columns, key=key, reverse=reverse)
                assert list(zip(*result, strict=True)) == sorted(rows, key=key, reverse=reverse)


def test_many_keys_compile_as_few_kernels_as_a_few(quick_backend, rng):
    columns = tuple(rng.choice([0, 0, 0, 0, 1], 3000).astype(t) for t in ("i4", "f8") * 20)
    pg.sort(columns[:6])
    order, before = np.lexsort(columns[::-1]), linking.compiled.cache_info().misses
    for result, column in zip(pg.sort(columns), columns, strict=True):
        assert_same_bits(result, column[order])
    assert linking.compiled.cache_info().misses == before
    assert_same_bits(pg.argsort(columns, reverse=True), np.lexsort([-c for c in columns[::-1]]))
    assert_same_bits(pg.argsort(columns[:5], key=lambda v: v[::-1]), np.lexsort(columns[:5]))


@pytest.mark.slow_on_pocl
def test_many_keys_of_odd_kinds_into_each_other(backend, rng):
    a, b, c, d = (rng.integers(0, 3, 999).astype("c16") * 1j for _ in range(4))
    order, own = np.lexsort((d, c, b, a[::-1])), pg.to_device((a, b, c, d), backend)
    places = pg.empty(999, "i8", backend=backend)
    pg.sort((own[0][::-1], *own[1:], range(999)), out=(*own[::-1], places))
    assert_same_bits(places, order)
    for result, column in zip(own[::-1], (a[::-1], b, c, d), strict=True):
        assert_same_bits(result, column[order])


def test_key_functions(backend, rng):
    x = random_array(rng, 5000, "f4")
    order = np.argsort(abs(x), kind="stable")
    assert_same_bits(pg.argsort(x, key=abs, backend=backend), order)
    keys, (places, same) = pg.sort_by_key(x, (range(5000), x), key=abs)
    for result, expected in ((keys, x[order]), (places, order), (same, x[order])):
        assert_same_bits(result, expected)


def test_arrays_as_users_hold_them(quick_backend, rng):
    x = random_array(rng, 2000, "f8")
    for held in (x[::-1], x[::3], x.astype(">f8"), x.tolist(), np.broadcast_to(x[0], 9)):
        assert_same_bits(pg.sort(held), np.sort(np.asarray(held, "f8")))
    assert pg.sort(range(3, 0, -1)).tolist() == [1, 2, 3]
    for out in (np.zeros(4000)[::2], np.zeros(2000, "f4"), np.zeros(2000, ">f8")):
        assert pg.sort(x, out=out) is out
        np.testing.assert_array_equal(out, np.sort(x).astype(out.dtype))
    assert pg.argsort([3.0, 1.0], out=np.zeros(2, "i4")).tolist() == [1, 0]


@pytest.mark.parametrize("length", [1000, 300_000])
def test_out_may_overlap_the_inputs(backend, rng, length):
    keys, values = random_array(rng, (2, length + 7), "i8")
    order = np.argsort(keys[:-7], kind="stable")
    own = pg.to_device((keys, values), backend)
    pg.sort_by_key(own[0][:-7], own[1][:-7], out=(own[1][7:], own[0][7:]))
    assert_same_bits(own[1][7:], keys[order])
    assert_same_bits(own[0][7:], values[order])
    for step in (1, -1):
        own = pg.to_device(np.sort(keys)[::step].copy(), backend)
        assert_same_bits(pg.sort(own[:-7], out=own[7:]), np.sort(np.sort(keys)[::step][:-7]))
    own = pg.to_device(keys, backend)
    assert_same_bits(pg.sort(own[::-1], out=own), np.sort(keys))
    own = pg.to_device(keys, backend)
    assert_same_bits(pg.argsort(own, out=own), np.argsort(keys, kind="stable"))


@pytest.mark.slow_on_pocl
def test_the_scratch_is_little_more_than_the_arrays(backend, rng):
    keys, values = pg.to_device(tuple(random_array(rng, (2, 10**6), "i4")), backend)
    pool = pg.pool(backend)
    for call, nbytes in (
        (lambda: pg.sort(keys, out=keys), keys.nbytes),
        (lambda: pg.sort_by_key(keys, values, out=(keys, values)), 2 * keys.nbytes),
    ):
        pool.limit = pool.stats().in_use + int(1.1 * nbytes)
        try:
            call()
        finally:
            pool.limit = None
        assert pg.is_sorted(keys)


def test_threads_sort_at_once(backend, rng):
    rows = random_array(rng, (8, 200_000), "f4")
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda row: pg.sort(row, backend=backend), rows))
    assert_same_bits(results, np.sort(rows))


@pytest.mark.slow_on_pocl
def test_scatter(backend, rng):
    for count, length in ((0, 3), (1, 1), (500, 70_001), (200_001, 1000), (99_999, 50_000)):
        values, indices = random_array(rng, count, "f4"), rng.integers(-length, length, count)
        old = random_array(rng, length, "f4")
        expected = old.copy()
        for index, value in zip(indices.tolist(), values, strict=True):
            expected[index] = value
        for out in (pg.to_device(old, backend), old.copy()):
            assert pg.scatter(values, indices, out, backend=backend) is out
            assert_same_bits(out, expected)


def test_scatter_at_indices_that_ascend_or_nearly(backend, rng):
    ascending = np.flatnonzero(rng.random(150_000) < 0.5)
    values = random_array(rng, len(ascending), "f4")
    from_the_end = np.r_[ascending[:40_000] - 150_000, ascending[: len(ascending) - 40_000]]
    for indices in (ascending, np.r_[ascending[:-1], ascending[-2]], from_the_end):
        expected, out = np.zeros((2, 150_000), "f4")
        for index, value in zip(indices.tolist(), values, strict=True):
            expected[index] = value
        assert_same_bits(pg.scatter(values, indices, out, backend=backend), expected)


def test_scatter_of_other_kinds():
    pair = np.zeros(6, ">i4")[::2], np.zeros(3, "c16")
    pg.scatter((range(1, 3), [1j, 2j]), np.uint8([2, 0]), pair)
    assert [a.tolist() for a in pair] == [[2, 0, 1], [2j, 0, 1j]]
    assert pg.scatter([True, False], [2, 0], np.ones(3, bool)).tolist() == [False, True, True]
    seconds = pg.scatter(np.array([1], "m8[m]"), [1], np.zeros(2, "m8[s]"))
    assert seconds.astype(int).tolist() == [0, 60]
    own = np.array([2, 0, 1])
    assert pg.scatter(own, own, own).tolist() == [0, 1, 2]
    assert pg.scatter([], [], own).tolist() == [0, 1, 2]


def test_a_bad_index_scatters_nothing(backend):
    out = pg.full(3, 9, "f4", backend=backend)
    for bad in (3, -4, 2**32):
        with pytest.raises(IndexError, match="indices has an index outside the 3 elements of out"):
            pg.scatter(np.float32([1, 2]), [0, bad], out)
        with pytest.raises(IndexError):
            pg.scatter(np.float32([1, 2]), [bad, 0], out)
    assert pg.to_host(out).tolist() == [9, 9, 9]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: pg.sort([[2, 1]], out=out), ValueError, "out has shape"),
        (lambda out: pg.sort([3, 2, 1], out=out), ValueError, "out has shape"),
        (lambda out: pg.sort([2, 1], key="abs", out=out), TypeError, "key must be a function"),
        (lambda out: pg.sort(["b", "a"], out=out), TypeError, "strings"),
        (lambda out: pg.sort_by_key([1, 2], [1]), ValueError, "2 in keys and 1 in values"),
        (lambda out: pg.sort_by_key([2, 1], [1, 2], out=out), ValueError, "a tuple of 2"),
        (lambda out: pg.sort_by_key([2, 1], [1, 2], out=(out, out)), ValueError, "overlap each"),
        (lambda out: pg.scatter([1, 2], [0], out), ValueError, "1 in indices and 2 in values"),
        (lambda out: pg.scatter([1], [0.0], out), TypeError, "indices must be integers"),
        (lambda out: pg.scatter([0.5], [0], out), TypeError, "same_kind"),
        (lambda out: pg.scatter([1], np.uint64([2**64 - 1]), out), IndexError, "indices"),
        (lambda out: pg.scatter([1], [0], out[:0]), IndexError, "the 0 elements of out"),
        (lambda out: pg.scatter([1], [0], out[None]), ValueError, "out has rows of"),
        (lambda out: pg.scatter([1], [0], [0]), TypeError, "out must be an array"),
        (lambda out: pg.scatter([1], [0], None), TypeError, "out must be an array"),
    ],
)
def test_bad_input_leaves_out_alone(call, error, message):
    out = np.array([8, 9])
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [8, 9]
