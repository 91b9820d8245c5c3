"""Merging and the set operations, against NumPy, `Counter` and a plain walk."""

import operator
from collections import Counter

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from reference import assert_same_bits, random_array
from test_search import ODD_TYPES, awkward

SETS = {
    pg.set_union: operator.or_,
    pg.set_intersection: operator.and_,
    pg.set_difference: operator.sub,
    pg.set_symmetric_difference: lambda a, b: (a - b) + (b - a),
}


def sorted_pairs(rng):
    """With runs that are shorter and longer than a tile and a stretch, on one side or both."""
    lengths = [(0, 0), (0, 5), (5, 0), (1, 1), (63, 1), (64, 64), (4096, 4096), (20_001, 33)]
    for in_a, in_b in [*lengths, *rng.integers(1, 30_000, (2, 2))]:
        for distinct in (1, 3, 200, 20_000):
            yield (np.sort(rng.integers(0, distinct, n, "i4")) for n in (in_a, in_b))
    low, high = np.arange(5000, dtype="i4"), np.arange(5000, 9000, dtype="i4")
    yield from ((low, high), (high, low), (low, low))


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


def test_out(backend, rng):
    x = np.sort(rng.integers(0, 9000, (2, 6000), "i4")).ravel()
    own = pg.to_device(x, backend)
    assert_same_bits(pg.merge(own[:6000], own[6000:], out=own), np.sort(x))
    own = pg.to_device(x, backend)
    expected = sorted((Counter(x[:6000].tolist()) & Counter(x[6000:].tolist())).elements())
    assert_same_bits(pg.set_intersection(own[:6000], own[6000:], out=own), np.int32(expected))
    assert_same_bits(own[len(expected) :], x[len(expected) :])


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
