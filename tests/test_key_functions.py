"""`key` and `reverse` on the calls for sorted input, against `heapq`, `bisect` and `itertools`."""

import bisect
import heapq
import math
from collections import Counter, namedtuple
from itertools import groupby, pairwise

import numpy as np
import pytest

import parallgo as pg
from conftest import spare_a_slow_compiler
from reference import assert_same_bits
from test_merge import BOUNDS, SETS, B, near_the_limits
from test_search import awkward

Record = namedtuple("Record", "time price")
RANKS = np.random.default_rng(5).permutation(300) // 2
# Whether each call keeps: those of `a` with no partner, those of `b` with none, those with one.
KEPT = dict(zip(SETS, [(1, 1, 1), (0, 0, 1), (1, 0, 0), (1, 1, 0)], strict=True))


def first(v):
    return v[0]


def rank(key, reverse):
    """What Python can compare in place of a key: NaN is last, and equals itself."""
    if isinstance(key, tuple):
        return tuple(rank(member, reverse) for member in key)
    if isinstance(key, complex):
        real, imag = rank((key.real, key.imag), reverse)
        return real[0], imag[0], real[1], imag[1]
    return (True, 0) if key != key else (False, -key if reverse else key)


def listed(x):
    """Python's numbers. Times are their counts, and NaT is NaN."""
    if isinstance(x, tuple):
        return list(zip(*map(listed, x), strict=True))
    if (x := pg.to_host(x)).dtype.kind in "mM":
        return [math.nan if n == -(2**63) else n for n in x.view("i8").tolist()]
    return x.tolist()


def ordered(x, order):
    at = sorted(range(len(items := listed(x))), key=lambda k: order(items[k]))
    return tuple(column[at] for column in x) if isinstance(x, tuple) else x[at]


def set_operation(kept, a, b, order):
    def chosen(own, other, if_alone, if_paired):
        partners = Counter(map(order, other))
        for item in own:
            partners[order(item)] -= 1
            if if_paired if partners[order(item)] >= 0 else if_alone:
                yield item

    return [*heapq.merge(chosen(a, b, kept[0], kept[2]), chosen(b, a, kept[1], False), key=order)]


def check(a, b, key, reverse, backend=None, calls=(pg.merge, *SETS, *BOUNDS, pg.is_sorted)):
    """Sorts both in Python, and compares these calls. Results have the same text if NaNs agree."""

    def order(item):
        return rank(key(item) if key else item, reverse)

    options = {"key": key, "reverse": reverse, "backend": backend}
    unsorted, a, b = b, ordered(a, order), ordered(b, order)
    left, right, values = listed(a), listed(b), listed(unsorted)
    for call in calls:
        if call is pg.is_sorted:
            rises = all(order(x) <= order(y) for x, y in pairwise(values))
            assert call(a, **options) and call(unsorted, **options) == rises
        elif call in BOUNDS:
            ranks = [*map(order, left)]
            expected = [BOUNDS[call](ranks, order(value)) for value in values]
            assert call(a, unsorted, **options).tolist() == expected
        else:
            merged = [*heapq.merge(left, right, key=order)]
            expected = set_operation(KEPT[call], left, right, order) if call in SETS else merged
            found = listed(call(a, b, **options))
            assert found == expected or repr(found) == repr(expected), call.__name__


def records(rng, length, distinct, types="i4 f4"):
    """Keys with ties, and values that tell the elements apart."""
    key_type, *others = types.split()
    values = (rng.integers(0, 2**24, length).astype(dtype) for dtype in others)
    return rng.integers(0, distinct, length).astype(key_type), *values


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("reverse", [False, True])
def test_by_key(backend, rng, reverse):
    spare_a_slow_compiler(backend, reverse)
    calls = (pg.merge, *[*SETS][reverse::2], [*BOUNDS][reverse], pg.is_sorted)
    for in_a, in_b, distinct in [(1, 1, 1), (9000, 5000, 3), (64, 9000, 200), (8000, 7000, 9000)]:
        a, b = records(rng, in_a, distinct), records(rng, in_b, distinct)
        check(a, b, first, reverse, backend, calls)


@pytest.mark.parametrize(
    ("key", "types"),
    [
        (lambda v: RANKS[v[0]], "i4 f4"),
        (lambda v: (v[0] & 3, -(v[0] >> 6)), "i4 i8 f8 f8 f8"),
    ],
    ids=["a table", "a tuple of a wide element"],
)
def test_kinds_of_keys(quick_backend, rng, key, types):
    a, b = (records(rng, length, 300, types) for length in (5000, 3000))
    check(a, b, key, True, calls=(pg.merge, pg.set_difference, pg.upper_bound, pg.is_sorted))


@pytest.mark.parametrize("dtype", ["u8", "f4", "c8", "M8[s]"])
def test_reversed_sorts_are_valid_input(quick_backend, rng, dtype):
    a, b = (awkward(rng, length, np.dtype(dtype)) for length in (300, 200))
    if dtype == "c8":
        a, b = rng.choice(np.float32([-1, 2, np.nan]), (2, 300, 2)).view(dtype)[..., 0]
    calls = (pg.merge, pg.lower_bound, pg.is_sorted)
    check(a, b, None, True, calls=calls + (pg.set_union,) * (dtype == "f4"))
    assert pg.is_sorted(pg.sort(a, reverse=True), reverse=True)


@pytest.mark.parametrize("types", ["i8 u8", "f4 i8"])
@pytest.mark.slow
def test_keys_of_different_types_compare_exactly(quick_backend, types):
    """The keys are not in the result, so no type has to hold them all."""
    own, other = map(near_the_limits, types.split())
    check(own, other, None, True, calls=BOUNDS)
    a, b = (np.arange(len(x), dtype="i4") for x in (own, other))
    check((own, a), (other, b), first, True, calls=[pg.lower_bound])
    small = ((x[abs(x) < 2**40], k[abs(x) < 2**40]) for x, k in ((own, a), (other, b)))
    check(*small, first, True, calls=[pg.merge, pg.set_intersection])


def test_a_key_that_only_picks_is_compared_exactly(quick_backend):
    large = np.int64([B, B + 1, B + 2]), np.uint64([B + 1, B + 2])
    assert pg.set_difference(*large, key=lambda v: v).tolist() == [B]
    with pytest.raises(ValueError, match="would round"):
        pg.merge(*large, key=lambda v: v)


@pytest.mark.parametrize("dtype", ["f4", "i1"])
def test_python_numbers_in_a_reversed_input(quick_backend, dtype):
    x = near_the_limits(dtype)[::-1]
    ranks = [rank(each, True) for each in x.tolist()]
    for value in [*near_the_limits("f8").tolist(), -0.5, 2**70, math.nan]:
        for bound, python in BOUNDS.items():
            assert bound(x, value, reverse=True) == python(ranks, rank(value, True)), value


def test_a_python_number_gets_the_key_of_an_equal_element(quick_backend, rng):
    x = np.sort(rng.random(50, np.float32))
    found = [pg.lower_bound(x, value, key=lambda v: v * 0.1) for value in x.tolist()]
    assert found == [*range(50)]
    assert pg.lower_bound(np.uint8([0, 255, 3, 1]), 3, key=lambda v: -v) == 2
    assert pg.lower_bound(np.float32([0.1, 0.3, 0.7]), 0.7, key=abs) == 3
    pairs = np.int32([1, 2, 2, 5]), np.float32([9, 8, 7, 6])
    assert [bound(pairs, (2, 0.1), key=first) for bound in BOUNDS] == [1, 3]
    assert pg.lower_bound(pairs, ([2, 6],), key=first).tolist() == [1, 4]


def test_named_tuples_lazies_and_views(quick_backend, rng):
    times = np.sort(rng.integers(0, 99, (2, 500)))
    a = pg.lazy(lambda t, k: Record(t, 0.5 * k), times[0], range(500))
    b = Record(times[1].astype(">i8"), np.arange(1000.0)[::-2])
    left, right = [(t, 0.5 * k) for k, t in enumerate(times[0])], [*zip(*b, strict=True)]
    merged = pg.merge(a, b, key=lambda v: v.time)
    assert type(merged) is Record and listed(merged) == [*heapq.merge(left, right, key=first)]
    assert_same_bits(
        pg.upper_bound(a, b, key=lambda v: v.time), times[0].searchsorted(b[0], "right")
    )
    assert listed(pg.unique(a, key=first)) == [next(run) for _, run in groupby(left, first)]
    assert pg.is_sorted(a, key=lambda v: -v.time, reverse=True)


def test_empty_inputs(quick_backend):
    x, none = np.int32([-3, 2, 1]), np.int32([])
    options = {"key": lambda v: RANKS[0] + abs(v), "reverse": True}
    for a, b in ((x, []), ([], x), (none, none)):
        assert_same_bits(pg.merge(a, b, **options), x[: len(a) + len(b)])
    assert pg.lower_bound([], x, **options).tolist() == [0, 0, 0]
    assert pg.is_sorted(none, **options) and not len(pg.unique(none, key=abs))


def test_unique(backend, rng):
    for length, distinct in ((1, 1), (5000, 1), (70_001, 2)):
        x = records(rng, length, distinct, "f4 i4")
        x[0][rng.random(length) < 0.3] = np.nan
        runs = groupby(listed(x), lambda v: rank(v[0], False))
        assert repr(listed(pg.unique(x, key=first, backend=backend))) == repr(
            [next(r) for _, r in runs]
        )


def test_streamed(quick_backend, rng, monkeypatch):
    monkeypatch.setattr("parallgo.transfer.staging.MOST_UNCUT_BYTES", 1 << 16)
    x = ordered(rng.integers(0, 300, 20_000), RANKS.__getitem__).repeat(40)
    swapped, keys = x.astype(">i8"), RANKS[x]

    def key(v):
        return RANKS[v]

    assert_same_bits(pg.unique(swapped, key=key), x[np.r_[True, keys[1:] != keys[:-1]]])
    assert_same_bits(pg.lower_bound(x[::999], swapped, key=key), keys[::999].searchsorted(keys))
    assert pg.is_sorted(swapped, key=key)
    swapped[-1] = swapped[0]
    assert not pg.is_sorted(swapped, key=key)


def test_out_may_be_the_input(quick_backend, rng):
    a, b = (ordered(records(rng, 6000, 900), first) for _ in "ab")
    own = tuple(pg.to_device(np.r_[pair]) for pair in zip(a, b, strict=True))
    pg.merge(*(tuple(x[k : k + 6000] for x in own) for k in (0, 6000)), key=first, out=own)
    merged = [*heapq.merge(listed(a), listed(b), key=first)]
    assert listed(own) == merged
    firsts = [next(run) for _, run in groupby(merged, first)]
    assert listed(pg.unique(own, key=first, out=own)) == firsts


def test_values_are_elements_and_not_keys():
    with pytest.raises(ValueError, match="key is applied to both"):
        pg.lower_bound(([1, 2], [5, 6]), 1, key=first)


def test_none_is_no_input():
    with pytest.raises(TypeError, match="x must be an array"):
        pg.is_sorted(None, key=abs)


def test_a_key_that_fails(quick_backend):
    table, out = np.arange(5), np.full(5, -1)

    def key(v):
        return table[v]

    for call in (pg.merge, pg.set_intersection):
        with pytest.raises(IndexError):
            call([0, 1, 9], [1, 2], key=key, out=out)
        assert (out == -1).all()
    for call in (pg.unique, pg.is_sorted, lambda x, key: pg.lower_bound([1], x, key=key)):
        with pytest.raises(IndexError):
            call([0, 1, 9], key=key)
    # As in Python, what is never looked at cannot fail.
    assert not pg.is_sorted([1, 0, 9], key=key)
    assert pg.lower_bound([0, 1, 2, 3, 9], [1], key=key) == bisect.bisect_left(range(4), 1)


def test_is_sorted_ends_before_an_endless_key(quick_backend):
    def halvings(v):
        count = 0
        while v != 1:
            v, count = v >> 1, count + 1
        return count

    assert not pg.is_sorted([2, 8, 4, 0], key=halvings)


@pytest.mark.parametrize("call", [pg.merge, *SETS, *BOUNDS, pg.is_sorted, pg.unique])
def test_a_key_must_be_a_function_of_one_element(call):
    inputs = [[1, 2]] * (1 if call in (pg.is_sorted, pg.unique) else 2)
    with pytest.raises(TypeError, match="key must be a function of one element, not int"):
        call(*inputs, key=0)
    with pytest.raises(pg.OperatorError, match="key is a comparison"):
        call(*inputs, key=lambda a, b: a < b)


def test_a_key_gives_equal_elements_of_two_types_equal_keys(quick_backend):
    small, negated = np.uint8([3, 2, 1]), lambda v: -v
    assert pg.set_intersection(small, np.array([3, 1]), key=negated).tolist() == [3, 1]
    assert pg.merge(small, np.array([4, 2]), key=negated).tolist() == [4, 3, 2, 2, 1]
    assert pg.lower_bound(small, [2, 300], key=negated).tolist() == [1, 0]
    assert pg.lower_bound(small, 300, key=negated) == 0
    x = np.float32([0.1, 0.3, 0.7])
    assert pg.set_intersection(x, x.astype("f8"), key=lambda v: v * v).tolist() == x.tolist()
    with pytest.raises(ValueError, match="would round"):
        pg.lower_bound(np.array([2**62 + 1]), np.array([0.5]), key=abs)
