"""Merging and the set operations, against NumPy, `Counter` and a plain walk."""

import bisect
import math
import operator
from collections import Counter

import numpy as np
import pytest

import parallgo as pg
from conftest import available, spare_a_slow_compiler
from reference import assert_same_bits, random_array
from test_search import ODD_TYPES, awkward

SETS = {
    pg.set_union: operator.or_,
    pg.set_intersection: operator.and_,
    pg.set_difference: operator.sub,
    pg.set_symmetric_difference: lambda a, b: (a - b) + (b - a),
}
BOUNDS = {pg.lower_bound: bisect.bisect_left, pg.upper_bound: bisect.bisect_right}


def sorted_pairs(rng):
    """With runs that are shorter and longer than a tile and a stretch, on one side or both."""
    lengths = [(0, 0), (0, 5), (5, 0), (1, 1), (63, 1), (64, 64), (4096, 4096), (20_001, 33)]
    for in_a, in_b in [*lengths, *rng.integers(1, 30_000, (2, 2))]:
        for distinct in (1, 3, 200, 20_000):
            yield (np.sort(rng.integers(0, distinct, n, "i4")) for n in (in_a, in_b))
    low, high = np.arange(5000, dtype="i4"), np.arange(5000, 9000, dtype="i4")
    yield from ((low, high), (high, low), (low, low))


@pytest.mark.slow_on_pocl
def test_against_counter(backend, rng):
    for a, b in sorted_pairs(rng):
        assert_same_bits(pg.merge(a, b, backend=backend), np.sort(np.r_[a, b]))
        counters = Counter(a.tolist()), Counter(b.tolist())
        for call, combine in SETS.items():
            expected = np.int32(sorted(combine(*counters).elements()))
            assert_same_bits(call(a, b, backend=backend), expected)


def test_which_of_equal_elements_are_kept(quick_backend, rng):
    """The zeros are equal, but their signs show where each came from."""
    for in_a, in_b in ((9000, 5000), (5000, 9000), (3, 2)):
        a, b = (rng.choice([0.0, -0.0], n) for n in (in_a, in_b))
        assert_same_bits(pg.merge(a, b), np.r_[a, b])
        assert_same_bits(pg.set_union(a, b), np.r_[a, b[in_a:]])
        assert_same_bits(pg.set_intersection(a, b), a[:in_b])
        assert_same_bits(pg.set_difference(a, b), a[in_b:])
        assert_same_bits(pg.set_symmetric_difference(a, b), np.r_[a[in_b:], b[in_a:]])


@pytest.mark.parametrize("dtype", [*map(np.dtype, ("?", "u8", "f4")), *ODD_TYPES[::2]], ids=str)
def test_extremes_and_nans(quick_backend, rng, dtype):
    a, b = (np.sort(awkward(rng, n, dtype), kind="stable") for n in (900, 700))
    assert pg.merge(a, b).tobytes() == np.sort(np.r_[a, b], kind="stable").tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "columns"), [("cpu", 1), *(("cuda", n) for n in (1, 2, 4, 5))])
def test_long_inputs_of_every_width(rng, name, columns):
    """Enough stretches for three levels of counts, with runs of every length across their cuts."""
    backend = available(name)
    counts = rng.zipf(1.7, (2, 400_000 // columns)).clip(max=20_000) - 1
    values = np.arange(counts.shape[1])
    a, b = ((values.repeat(count),) * columns for count in counts)
    low, high = counts.min(0), counts.max(0)
    expected = (high, low, counts[0] - low, high - low, high + low)
    for call, count in zip([*SETS, pg.merge], expected, strict=True):
        assert_same_bits(call(a, b, backend=backend)[-1], values.repeat(count))


def test_an_empty_list_takes_the_other_type():
    large = np.array([2**60 + 1, 2**60 + 2])
    assert_same_bits(pg.set_difference(large, []), large)
    assert_same_bits(pg.merge([], (large, large))[1], large)


def test_nans_pair_up():
    assert_same_bits(pg.set_union([1, np.nan], [2, np.nan, np.nan]), [1, 2, np.nan, np.nan])


def test_tuples_ranges_and_mixed_types(quick_backend, rng):
    a, b = (sorted(map(tuple, rng.integers(0, 9, (n, 2)).tolist())) for n in (300, 200))
    common = pg.set_intersection(tuple(np.transpose(a)), tuple(np.transpose(b)))
    assert list(zip(*common, strict=True)) == sorted((Counter(a) & Counter(b)).elements())
    assert_same_bits(pg.merge(range(3), np.float32([0.5, 9])), np.array([0, 0.5, 1, 2, 9]))
    days, hours = np.array(["2026-01-02"], "M8[D]"), np.array(["2026-01-01T05", "NaT"], "M8[h]")
    assert pg.merge(days, hours).tobytes() == np.sort(np.r_[days, hours]).tobytes()


B = 2**62


def near_the_limits(dtype):
    """Sorted values around the places where some type starts to round, or ends."""
    whole = [sign * 2**bits + k for sign in (1, -1) for bits in (0, 24, 53, 63) for k in (-1, 0, 1)]
    whole += [2**64 - 1, 2**64]
    if np.dtype(dtype).kind in "fc":
        with np.errstate(over="ignore"):
            return np.sort(np.array([*map(float, whole), 0.7, -math.inf, math.inf], dtype))
    limits = np.iinfo(dtype)
    return np.array(sorted(n for n in whole if limits.min <= n <= limits.max), dtype)


@pytest.mark.parametrize("types", ["i8 u8", "i8 f4", "f8 u8", "c16 i8"])
def test_bounds_between_types_are_exact(backend, types):
    spare_a_slow_compiler(backend, types != "f8 u8")
    x, values = map(near_the_limits, types.split())
    exact = x.real.tolist()
    for bound, python in BOUNDS.items():
        expected = [python(exact, value) for value in values.tolist()]
        assert bound(x, values, backend=backend).tolist() == expected


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8"])
def test_bounds_of_python_numbers_are_exact(quick_backend, dtype):
    x = near_the_limits(dtype)
    values = [*near_the_limits("f8").tolist(), *near_the_limits("u8").tolist(), -0.5, 1e300]
    for value in [*values, 2**70 + 1, 10**400, -(10**400)]:
        for bound, python in BOUNDS.items():
            assert bound(x, value) == python(x.tolist(), value), value
    assert pg.lower_bound(x, math.nan) == len(x)


def test_bounds_of_lists_times_and_complex_numbers(quick_backend):
    assert pg.lower_bound(np.float32([0.1, 0.3, 0.7]), [0.7]).tolist() == [3]
    assert pg.lower_bound([1, 2**63 + 1], 2**63 + 1) == 1
    assert pg.lower_bound(np.complex64([0.7j, 0.7]), 0.7) == 2
    for z, expected in ((0.7j, 1), (0.5j, 0), (0.7 - 1j, 2)):
        assert pg.lower_bound(np.complex64([0.7j, 0.7]), z) == expected
    assert [pg.lower_bound([B, B + 1], complex(B, k)) for k in (-1, 1)] == [0, 1]
    assert pg.upper_bound(([1, 1], np.float32([0.1, 0.7])), (1, 0.1)) == 0
    ticks = np.array(["1970", "2026", "2262", "NaT"], "M8[ns]")
    days = np.array(["1500-01-01", "2026-01-01", "2500-01-01", "NaT"], "M8[D]")
    assert pg.lower_bound(ticks, days).tolist() == [0, 1, 3, 3]
    assert pg.upper_bound(days, ticks).tolist() == [1, 2, 2, 4]
    assert pg.lower_bound(ticks, days[2]) == 3
    assert pg.lower_bound([], days).tolist() == [0] * 4
    assert pg.lower_bound(days, []).tolist() == []


def test_a_list_or_an_empty_input_takes_a_type_that_holds_it():
    large = np.uint64([B + 1, B + 2, B + 3])
    assert_same_bits(pg.set_difference(large, [B + 2]), large[::2])
    assert pg.lower_bound((large, large), ([B + 2], [B + 3])).tolist() == [2]
    assert_same_bits(pg.merge(large, np.empty(0)), large)
    assert_same_bits(pg.merge([1], [2**63 + 1]), np.uint64([1, 2**63 + 1]))
    assert_same_bits(pg.merge(np.float32([1]), [0.5]), np.float32([0.5, 1]))
    assert_same_bits(pg.merge(np.float32([1]), [0.1]), np.array([0.1, 1]))
    both = np.array(["1970", "2500"], "M8[D]")
    days = both[1:]
    assert_same_bits(pg.merge(days, [np.datetime64(0, "ns")]), both)
    with pytest.raises(ValueError, match="no one type holds"):
        pg.merge(large, [0.5, B + 1])


@pytest.mark.parametrize(
    ("call", "other"),
    [(pg.set_symmetric_difference, "f8"), (pg.set_intersection, "u8"), (pg.merge, "u8")],
)
def test_sets_of_mixed_types_are_exact_or_refused(backend, rng, call, other):
    spare_a_slow_compiler(backend, True)
    outcomes = set()
    for _ in range(30):
        a = np.sort(rng.choice([1, 2, B, B + 1, 2**63 - 1], rng.integers(1, 5)))
        b = np.sort(rng.choice(np.uint64([2, 3, B, B + 1, 2**63]), 3)).astype(other)
        combine, out = SETS.get(call, operator.add), np.zeros(8)
        expected = sorted(combine(Counter(a.tolist()), Counter(b.tolist())).elements())
        outcomes.add(is_held := all(float(n) == n for n in expected))
        if is_held:
            assert call(a, b, out=out[: len(a) + 3], backend=backend).tolist() == expected
            continue
        with pytest.raises(ValueError, match="would round"):
            call(a, b, out=out[: len(a) + 3], backend=backend)
        assert not out.any()
    assert outcomes == {True, False}


def test_merging_times_is_right_or_overflows(quick_backend):
    ticks, days = np.array(["2026"], "M8[ns]"), np.array(["2026", "2500"], "M8[D]")
    assert_same_bits(pg.merge(ticks, days[:1]), ticks.repeat(2))
    assert_same_bits(pg.set_intersection(days, ticks), ticks)
    with pytest.raises(OverflowError, match=r"outside the range of datetime64\[ns\]"):
        pg.merge(ticks, days)
    months, weeks = np.array(["1970-02"], "M8[M]"), np.array([4], "M8[W]")
    assert_same_bits(pg.merge(months, weeks), np.array([28, 31], "M8[D]"))


def test_complex_numbers_with_nan_parts_have_numpys_order(quick_backend, rng):
    parts = rng.choice([-1, 2, np.inf, np.nan], (2, 200, 2))
    z, w = (np.sort(each.view(complex)[:, 0], kind="stable") for each in parts)
    assert pg.merge(z, w).tobytes() == np.sort(np.r_[z, w], kind="stable").tobytes()
    assert_same_bits(pg.lower_bound(z, w), np.searchsorted(z, w))
    assert pg.is_sorted(z)
    assert not pg.is_sorted([complex(2, np.nan), complex(1, np.nan)])


@pytest.mark.slow_on_pocl
def test_out(backend, rng):
    x = np.sort(rng.integers(0, 9000, (2, 6000), "i4")).ravel()
    own = pg.to_device(x, backend)
    assert_same_bits(pg.merge(own[:6000], own[6000:], out=own), np.sort(x))
    own = pg.to_device(x, backend)
    expected = sorted((Counter(x[:6000].tolist()) & Counter(x[6000:].tolist())).elements())
    assert_same_bits(pg.set_intersection(own[:6000], own[6000:], out=own), np.int32(expected))
    assert_same_bits(own[len(expected) :], x[len(expected) :])


@pytest.mark.slow_on_pocl
def test_unsorted_input_stays_inside_its_arrays(backend, rng):
    for in_a, in_b in ((20_000, 70), (70, 20_000), (9000, 9000)):
        a, b = (random_array(rng, n, "i4") % 3 for n in (in_a, in_b))
        lengths = (in_a + in_b, min(in_a, in_b), in_a, in_a + in_b, in_a + in_b)
        for call, longest in zip([*SETS, pg.merge], lengths, strict=True):
            room = pg.to_device(np.full(longest + 200, -1, "i4"), backend)
            result = pg.to_host(call(a, b, out=room[100:-100]))
            assert len(result) <= longest and np.isin(result, [0, 1, 2]).all()
            assert (pg.to_host(room)[np.r_[:100, -100:0]] == -1).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: pg.merge([[1]], [1], out=out), ValueError, "a must have one dimension"),
        (lambda out: pg.set_union([1], 1, out=out), ValueError, "b must have one dimension"),
        (lambda out: pg.merge(([1], [1]), [1], out=out), ValueError, "tuples of one form"),
        (lambda out: pg.merge([1], np.ones(1, "m8[s]"), out=out), TypeError, "cannot be compared"),
        (lambda out: pg.set_union([1, 2], [1], out=out), ValueError, "longest possible result: 3"),
    ],
)
def test_bad_input_leaves_out_alone(call, error, message):
    out = np.array([8, 9])
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [8, 9]
