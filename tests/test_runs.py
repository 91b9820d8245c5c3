"""Totals by key and by offsets, against NumPy and itertools."""

import itertools

import numpy as np
import pytest

import parallgo as pg
import reference
from parallgo.algorithms import segments
from reference import assert_same_bits, random_array


def cuts(rng):
    """Offsets of runs of many lengths, which cross the edges of every tile."""
    for length, mean in (
        (1, 1),
        (40, 1),
        (5000, 3),
        (70_001, 1000),
        (600_001, 10**5),
        (9000, 10**9),
    ):
        yield np.r_[0, np.flatnonzero(rng.random(length - 1) * mean < 1) + 1, length]


def keys_for(offsets):
    return np.repeat(np.arange(len(offsets) - 1, dtype="i4") % 2, np.diff(offsets))


def sums_within(x, offsets):
    running = np.cumsum(x)
    return running - np.repeat(np.r_[0, running][offsets[:-1]], np.diff(offsets))


@pytest.mark.slow_on_pocl
def test_by_key(backend, rng):
    for offsets in cuts(rng):
        keys, x = keys_for(offsets), random_array(rng, offsets[-1], "i4")
        firsts, totals = pg.reduce_by_key(keys, x, backend=backend)
        assert_same_bits(firsts, keys[offsets[:-1]])
        assert_same_bits(totals, np.add.reduceat(x, offsets[:-1], dtype="i8"))
        assert_same_bits(pg.scan_by_key(keys, x, backend=backend), sums_within(x, offsets))
        before = pg.scan_by_key(keys, x, exclusive=True, init=5, backend=backend)
        assert_same_bits(before, sums_within(x, offsets) - x + 5)
        assert_same_bits(pg.run_length_encode(keys, backend=backend)[1], np.diff(offsets))


@pytest.mark.slow_on_pocl
def test_by_offsets(backend, rng):
    for offsets in cuts(rng):
        x = random_array(rng, offsets[-1], "i4")
        offsets = np.sort(np.r_[offsets, rng.choice(offsets, 9)])
        totals = np.diff(np.r_[0, np.cumsum(x)][offsets])
        assert_same_bits(pg.segmented_reduce(x, offsets, init=5, backend=backend), totals + 5)
        assert_same_bits(pg.segmented_scan(x, offsets, backend=backend), sums_within(x, offsets))


def test_float_totals_have_the_documented_order(backend, rng):
    def in_runs(left, right):
        joined = np.where(right[:, 1], right[:, 0], left[:, 0] + right[:, 0])
        return np.c_[joined, np.maximum(left[:, 1], right[:, 1])]

    for offsets in cuts(rng):
        x, starts = random_array(rng, offsets[-1], "f4"), np.zeros(offsets[-1], "f4")
        starts[offsets[:-1]] = 1
        expected = reference.tree_scan(np.c_[x, starts], in_runs)[:, 0]
        assert_same_bits(pg.segmented_scan(x, offsets, backend=backend), expected)
        totals = pg.reduce_by_key(keys_for(offsets), x, backend=backend)[1]
        assert_same_bits(totals, expected[offsets[1:] - 1])


@pytest.mark.slow_on_pocl
def test_a_segmented_reduce_has_the_documented_order(backend, rng):
    for offsets in [*cuts(rng), np.array([0, 16, 33, 255, 512, 768, 1025, 2**16 - 1, 2**17])]:
        x, spans = random_array(rng, offsets[-1], "f4"), [*itertools.pairwise(offsets)]
        expected = [reference.segment_sum(x, *ends) for ends in spans]
        assert_same_bits(pg.segmented_reduce(x, offsets, backend=backend), expected)
        expected = [reference.segment_total(x, *ends, np.add) for ends in spans]
        totals = pg.segmented_reduce(x, offsets, lambda a, b: a + b, backend=backend)
        assert_same_bits(totals, expected)


def test_a_segment_that_holds_the_largest_blocks(quick_backend, rng):
    x = rng.random(2**25 + 999, "f4")
    assert_same_bits(pg.segmented_reduce(x, [5, len(x)]), [reference.segment_sum(x, 5, len(x))])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_float_sums_err_within_the_bound(quick_backend, dtype):
    """Equal terms round one way, and a plain loop loses every term of half an eps after a 1."""
    eps, unit = np.finfo(dtype).eps, 1 + 1j if dtype == "c8" else 1
    lengths = np.array([1, 2, 3, 15, 16, 17, 18, 33, 255, 510, 511, 4097, 131_070] * 3)
    offsets = np.r_[0, lengths.cumsum()]
    keys, counts = keys_for(offsets), sums_within(np.ones(offsets[-1], int), offsets)
    for first, rest in np.float32([(0.1, 0.1), (1, eps / 2)]):
        x = np.where(counts == 1, first, rest).astype(dtype) * unit
        exact = (float(first) + (counts - 1) * float(rest)) * unit
        bound = 2 * np.log2(counts) * eps * abs(exact)
        for sums in (pg.scan_by_key(keys, x), pg.segmented_scan(x, offsets)):
            assert (abs(sums - exact) <= bound).all()
        last = offsets[1:] - 1
        for sums in (pg.reduce_by_key(keys, x)[1], pg.segmented_reduce(x, offsets)):
            assert (abs(sums - exact[last]) <= bound[last]).all()


def test_long_sums_keep_infinities_zeros_and_integers(quick_backend):
    x = np.float32([[1] * 39 + [np.inf], [-0.0] * 40, [1e37] * 40, [np.nan] + [1] * 39]).ravel()
    counts, sums = pg.segmented_reduce((range(160), x), range(0, 161, 40))
    assert_same_bits(sums, np.float32([np.inf, -0.0, np.inf, np.nan]))
    assert_same_bits(counts, np.arange(160).reshape(4, 40).sum(1))


def test_offsets_that_change_after_their_check_stay_inside_x(monkeypatch):
    """`x` is shorter than a block, since the totals of blocks would not have been computed."""
    x, offsets, passes = np.ones(250, "f4"), np.arange(7) * 30, segments._refuse_faults

    def pass_and_change(*args):
        passes(*args)
        offsets[1:6] = -(2**40), 5, 2**40, 2**63 - 1, -1

    monkeypatch.setattr(segments, "_refuse_faults", pass_and_change)
    sums = pg.segmented_reduce(x, offsets, backend="cpu")
    assert offsets[1] < 0 and ((sums >= 0) & (sums <= 250)).all()


@pytest.mark.slow_on_pocl
def test_an_operator_keeps_its_order_and_never_sees_two_runs(backend, rng):
    """Joining two stretches looks up their gap, which is out of range unless they touch."""
    no_gap = np.zeros(1, int)

    def join(left, right):
        return left[0] + no_gap[2 * (right[0] - left[1])], right[1]

    offsets = list(cuts(rng))[2]
    keys = keys_for(offsets)
    starts = np.arange(offsets[-1]) + 10 * np.repeat(offsets[:-1], np.diff(offsets))
    _, (first, last) = pg.reduce_by_key(keys, (starts, starts + 1), join, backend=backend)
    assert_same_bits(first, starts[offsets[:-1]])
    assert_same_bits(last, starts[offsets[1:] - 1] + 1)
    offsets = list(cuts(rng))[4]
    starts = np.arange(offsets[-1]) + 10 * np.repeat(offsets[:-1], np.diff(offsets))
    _, last = pg.segmented_reduce((starts, starts + 1), offsets[1:-1], join, backend=backend)
    assert_same_bits(last, starts[offsets[2:-1] - 1] + 1)


def test_small_random_cases_against_groupby(quick_backend, rng):
    for _ in range(30):
        length = int(rng.integers(0, 40))
        keys, x = rng.integers(0, 2, (2, length)), rng.integers(-9, 9, length)
        groups = itertools.groupby(zip(zip(*keys, strict=True), x, strict=True), lambda p: p[0])
        runs = [[value for _, value in group] for _, group in groups]
        offsets = np.cumsum([0, *map(len, runs)])
        assert pg.reduce_by_key(tuple(keys), x, "max")[1].tolist() == [max(run) for run in runs]
        before = [v for run in runs for v in itertools.accumulate(run[:-1], max, initial=-2)]
        options = {"exclusive": True, "init": -2}
        assert pg.scan_by_key(tuple(keys), x, "max", **options).tolist() == before
        assert pg.segmented_scan(x, offsets, "max", **options).tolist() == before


def test_keys_and_types():
    keys = np.array([np.nan, np.nan, -0.0, 0.0, 1.0])
    values, counts = pg.run_length_encode(keys)
    assert_same_bits(values, np.array([np.nan, -0.0, 1.0]))
    assert_same_bits(counts, np.int64([2, 2, 1]))
    days = np.array(["NaT", "NaT", "2026-01-01"], "M8[D]")
    assert pg.reduce_by_key(days, range(1, 4), "prod")[1].tolist() == [2, 3]
    assert_same_bits(pg.scan_by_key([1, 1], np.int8([100, 100]), dtype="i1"), np.int8([100, -56]))
    assert pg.scan_by_key([1, 1, 2], [1, 2, 3], init=np.array(0.5)).tolist() == [1.5, 3.5, 3.5]


def test_empty_input_and_partial_cover(backend):
    with pg.use(backend):
        assert [len(a) for a in pg.run_length_encode([])] == [0, 0]
        assert pg.scan_by_key([], [], exclusive=True).shape == (0,)
        none, some = np.int32([]), np.int32([1, 2, 3, 4])
        assert pg.segmented_reduce(none, [0, 0, 0], init=5).tolist() == [5, 5]
        assert pg.segmented_reduce(some, [4], init=5).shape == (0,)
        assert pg.segmented_reduce(some, [1, 3], init=5).tolist() == [10]
        assert pg.segmented_scan(some, [1, 3]).tolist() == [1, 2, 5, 4]


def test_out_may_be_an_input(backend, rng):
    offsets = list(cuts(rng))[2]
    keys, x = keys_for(offsets), random_array(rng, offsets[-1], "i4")
    own = pg.to_device((keys, x), backend)
    firsts, totals = pg.reduce_by_key(*own, out=own)
    assert_same_bits(firsts, keys[offsets[:-1]])
    assert_same_bits(totals, np.add.reduceat(x, offsets[:-1], dtype="i4"))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([0, 3, 2], "not decrease"), ([0, 2, 4], "pass the end"), ([-1, 0, 1], "negative")],
)
def test_bad_offsets_write_nothing(backend, offsets, message):
    out = pg.full(3, 9, backend=backend)
    for call, room in ((pg.segmented_scan, out), (pg.segmented_reduce, out[:2])):
        with pytest.raises(ValueError, match=f"offsets must.*{message}"):
            call(np.int32([1, 2, 3]), offsets, out=room, init=5 if len(room) == 2 else None)
    assert pg.to_host(out).tolist() == [9, 9, 9]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pg.reduce_by_key([1, 2], [1]), ValueError, "2 in keys and 1 in values"),
        (lambda: pg.scan_by_key([[1]], [1]), ValueError, "keys must have one dimension"),
        (lambda: pg.scan_by_key([1], [1], init=[1]), ValueError, "init must be one element"),
        (lambda: pg.scan_by_key([1], [1], lambda a, b: a, exclusive=True), ValueError, "init"),
        (lambda: pg.segmented_reduce([1], []), ValueError, "offsets is empty"),
        (lambda: pg.segmented_reduce([1], [0.0, 1.0]), TypeError, "offsets must be integers"),
        (lambda: pg.segmented_reduce([1], [0, 0, 1], "min"), ValueError, "empty segment"),
        (lambda: pg.segmented_scan([1], np.uint64([0, 2**63])), ValueError, "pass the end"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.slow_on_pocl
def test_elements_in_no_result_are_never_combined(backend):
    table = np.arange(4)

    def op(a, b):
        return table[a] + table[b] - table[b]

    with pg.use(backend):
        assert pg.segmented_reduce([99, 99, 1, 2, 99, 99], [2, 4], op, init=3).tolist() == [3]
        before = pg.scan_by_key([1, 1, 2, 2], [1, 99, 1, 2], op, exclusive=True, init=3)
        assert before.tolist() == [3] * 4


def test_a_number_among_the_values_counts_for_each_key(quick_backend, rng):
    keys, values = np.sort(rng.integers(0, 50, 999)), rng.integers(0, 9, 999)
    _, (counts, sums) = pg.reduce_by_key(keys, (1, values))
    assert_same_bits(counts, np.unique(keys, return_counts=True)[1])
    assert sums.tolist() == np.bincount(keys, values)[np.unique(keys)].tolist()
    ranks, _ = pg.scan_by_key(keys, (1, values), exclusive=True)
    assert_same_bits(ranks, np.arange(999) - np.searchsorted(keys, keys))
