"""The search calls, against NumPy and plain Python."""

import numpy as np
import pytest

import parallgo as pg
from parallgo.algorithms import early_exit
from reference import REAL_TYPES, assert_same_bits, edge_values, random_array

LENGTHS = [1, 2, 17, 1000, 4097, 70_001, 600_001]
ODD_TYPES = [np.dtype(name) for name in ("f2", "c8", "c16", "M8[s]", "m8[ms]")]


def awkward(rng, shape, dtype, nans=True):
    """Few distinct values, among them the extremes, both zeros and perhaps NaN."""
    if dtype.kind in "mM":
        pool = np.array([-(2**63) + 1, -5, 0, 7, 2**63 - 1] + [-(2**63)] * nans).view(dtype)
    elif dtype.kind == "c":
        pool = np.array([0, -0.0, 1, 1 + 1j, 1 - 1j, -np.inf] + [complex(1, np.nan)] * nans, dtype)
    else:
        pool = edge_values(dtype)
        pool = pool if nans else pool[pool == pool]
    return rng.choice(pool, shape)


def check_extremes(x, backend, axis=None):
    assert_same_bits(pg.argmin(x, axis=axis, backend=backend), np.argmin(x, axis))
    assert_same_bits(pg.argmax(x, axis=axis, backend=backend), np.argmax(x, axis))
    least, greatest = pg.minmax(x, axis=axis, backend=backend)
    np.testing.assert_array_equal(least, np.min(x, axis), strict=True)
    np.testing.assert_array_equal(greatest, np.max(x, axis), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.slow_on_pocl
def test_extremes(backend, rng, dtype):
    for length in LENGTHS:
        check_extremes(random_array(rng, length, dtype), backend)
        for nans in (False, True):
            check_extremes(awkward(rng, length, np.dtype(dtype), nans), backend)


@pytest.mark.parametrize("dtype", REAL_TYPES + ODD_TYPES, ids=str)
def test_extremes_of_every_type(quick_backend, rng, dtype):
    for length in (2, 5, 300, 70_001):
        for nans in (False, True):
            check_extremes(awkward(rng, length, dtype, nans), None)


def test_extremes_along_axes(backend, rng):
    x = rng.integers(0, 50, (7, 300, 40)).astype("f4")
    for axis in (0, 1, -1):
        assert_same_bits(pg.argmax(x, axis=axis, backend=backend), x.argmax(axis))
    assert_same_bits(pg.argmax(x.T, axis=1, backend=backend), x.T.argmax(1))
    assert pg.argmax(x.T, backend=backend) == x.T.argmax()


def test_extremes_of_zeros_tuples_and_ranges():
    zeros = np.array([0.0, -0.0, 0.0])
    assert pg.argmin(zeros) == pg.argmax(-zeros) == 0
    assert np.signbit(pg.minmax(zeros)).tolist() == [True, False]
    pairs = ([2, 1, 1, 2, 1], [0.5, 9.0, 3.0, 0.5, 3.0])
    assert (pg.argmin(pairs), pg.argmax(pairs)) == (2, 0)
    assert pg.minmax(pairs) == ((1, 0.5), (2, 9.0))
    assert pg.argmin(range(10, 0, -1)) == 9
    out = (np.empty(2), np.empty(2))
    assert pg.minmax([[1, 5], [3, 2]], axis=0, out=out) is out
    assert [each.tolist() for each in out] == [[1, 2], [3, 5]]


def test_an_index_past_32_bits():
    # Its pages are never written, so it takes no memory.
    x = np.zeros(2**32 + 9, "i1")
    x[-4] = 1
    assert pg.argmax(x) == pg.find_if(x, bool) == 2**32 + 5
    assert pg.count_if(x, lambda v: v == 0) == 2**32 + 8


def test_finding_and_counting(backend, rng):
    for length in LENGTHS:
        x = rng.permutation(length).astype("i4")
        resident = pg.to_device(x, backend)
        for limit in (0, 1, min(length, 5), length):

            def is_low(v, limit=limit):
                return v < limit

            hits = np.flatnonzero(x < limit)
            assert pg.find_if(resident, is_low) == (hits[0] if limit else None)
            assert_same_bits(pg.count_if(resident, is_low), np.int64(limit))
            found = [f(resident, is_low) for f in (pg.any_of, pg.none_of, pg.all_of)]
            assert found == [limit > 0, limit == 0, limit == length]


def test_a_hit_at_each_edge_of_a_stretch(backend, monkeypatch):
    monkeypatch.setattr(early_exit, "FIRST_BATCH", 4)
    x = np.arange(3 * 1001).reshape(3, 1001).T
    for at in (0, 3, 4, 31, 32, 255, 256, 3002):
        wanted = x.flat[at]
        assert pg.find_if(x, lambda v, wanted=wanted: v == wanted, backend=backend) == at


def test_a_search_stops_early(backend):
    # All of it would take hours.
    assert (
        pg.find_if(range(2**50), lambda i: i % 1_000_003 == 1_000_002, backend=backend) == 1_000_002
    )
    assert pg.mismatch(range(2**50), range(0, 2**51, 2), backend=backend) == 1


def test_a_lookup_fails_only_up_to_the_first_hit(backend):
    table = np.array([0, 0, 1])

    def follows(i):
        for _ in range(i % 2 + 1):
            seen = table[i]
        return seen

    for pred in (lambda i: table[i], follows):
        assert pg.find_if([0, 1, 2, 99], pred, backend=backend) == 2
        with pytest.raises(IndexError):
            pg.find_if([0, 99, 2, 1], pred, backend=backend)
    table = table[:0]
    with pytest.raises(IndexError):
        pg.any_of([0], lambda i: table[i], backend=backend)


def test_equal_mismatch_and_is_sorted(backend, rng):
    for length in LENGTHS:
        a = np.sort(random_array(rng, length, "f4"))
        b, at = a.copy(), int(rng.integers(length))
        assert pg.equal(a, b, backend=backend) is True
        assert pg.mismatch(a, b, backend=backend) is None
        assert pg.is_sorted(a, backend=backend) is True
        b[at] = np.nan
        assert pg.mismatch(a, b, backend=backend) == pg.mismatch(b, b, backend=backend) == at
        assert pg.is_sorted(b, backend=backend) is (at == length - 1)


def test_comparisons_of_shapes_types_and_tuples():
    assert not pg.equal([1, 1], [1]) and not pg.equal([[1, 2]], [1, 2]) and pg.equal([], [])
    assert pg.equal([0.0, 1.0], np.int8([-0, 1])) and pg.equal([0.0], [-0.0])
    assert not pg.equal(np.uint64([2**63]), np.int64([-(2**63)]))
    assert (pg.mismatch([1, 2, 3], [1, 2]), pg.mismatch([1], [2, 1])) == (2, 0)
    assert pg.mismatch([[0, 0], [0, 4]], 0) == 3
    assert pg.mismatch(([1, 2], [3, 4]), ([1, 2], [3, 5])) == 1
    assert pg.is_sorted([0.0, -0.0, 0.0, np.inf, np.nan, np.nan])
    assert pg.is_sorted(([1, 1, 2], [5, 6, 0])) and not pg.is_sorted(([1, 1], [6, 5]))
    assert pg.is_sorted(np.array(["2020", "2021", "NaT"], "M8[Y]"))
    rising = np.arange(12).reshape(3, 4)
    assert pg.is_sorted(np.asfortranarray(rising)) and not pg.is_sorted(rising.T)
    assert pg.is_sorted(range(9)) and not pg.is_sorted(range(9, 0, -1))


def test_inner_product(backend, rng):
    a, b = rng.integers(-99, 99, (2, 5000))
    assert_same_bits(pg.inner_product(a, b, backend=backend), a @ b)


def test_empty_input(backend):
    with pg.use(backend):
        assert pg.find_if([], bool) is pg.mismatch([], []) is None
        assert [f([], bool) for f in (pg.all_of, pg.any_of, pg.none_of)] == [True, False, True]
        assert pg.count_if([], bool) == 0 and pg.is_sorted([]) and pg.is_sorted([4])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pg.argmin([]), ValueError, "x is empty"),
        (lambda: pg.minmax(np.ones((0, 3)), axis=0), ValueError, "x is empty"),
        (lambda: pg.argmax([[1]], axis=(0, 1)), TypeError, "one axis"),
        (lambda: pg.find_if(bool, [1]), TypeError, "pred must be a function"),
        (lambda: pg.count_if([1], lambda v: (v, v)), pg.OperatorError, "one truth value"),
        (lambda: pg.mismatch(np.ones((2, 3)), np.ones((3, 2))), ValueError, "shapes"),
        (lambda: pg.equal(([1], [2]), [1]), ValueError, "tuples of one form"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def countdown(n):
    """It never ends for a negative number."""
    turns = 0
    while n != 0:
        n, turns = n - 1 if n > 0 else n, turns + 1
    return turns


def test_a_loop_that_never_ends_past_the_hit_holds_nothing_up(backend):
    assert pg.find_if([6, 27, 0], lambda n: collatz_steps(n) > 100, backend=backend) == 1
    x = np.full(3000, -1)
    x[:2000] = 5
    for slow, hit in ((1999, 1999), (0, 1999), (7, 100), (1500, 3)):
        y = x.copy()
        y[slow], y[hit] = 300_000, 299_999
        assert pg.find_if(y, lambda n: countdown(n) == 299_999, backend=backend) == hit


def test_long_loops_in_a_search_of_several_stretches(quick_backend, monkeypatch, rng):
    monkeypatch.setattr(early_exit, "FIRST_BATCH", 16)
    monkeypatch.setattr(early_exit, "FIRST_ITERATIONS", 2)
    x = rng.integers(0, 1000, 1500)
    for wanted in (x[0], x[16], x[777], x[-1], 1000):
        expected = next((k for k, v in enumerate(x) if v == wanted), None)
        endless = np.where(np.arange(1500) > (1500 if expected is None else expected), -1, x)
        assert pg.find_if(endless, lambda n, wanted=wanted: countdown(n) == wanted) == expected


def is_hypotenuse(n):
    count = 0
    for a in range(1, n):
        for b in range(1, a):
            count += a * a + b * b == n * n
    return count > 0


def test_nested_loops_run_on_few_elements_past_the_hit(backend):
    """Over the whole of the first stretch, they would take 10^11 turns."""
    assert pg.find_if(np.arange(2**18), is_hypotenuse, backend=backend) == 5
    x = np.append(np.full(2**18 - 1, 4), 5)
    assert pg.find_if(x, is_hypotenuse, backend=backend) == 2**18 - 1


def test_slow_elements_here_and_there_cost_few_launches(monkeypatch):
    narrowings, narrow = [], early_exit._Progress.narrow
    monkeypatch.setattr(early_exit._Progress, "narrow", lambda *a: narrowings.append(narrow(*a)))
    x = np.where(np.arange(10**5) % 1000, 3, 2000)
    assert pg.find_if(x, lambda n: countdown(n) < 0, backend="cpu") is None
    assert len(narrowings) == 1
