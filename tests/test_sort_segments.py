"""The sorts along an axis and `segmented_sort`, against NumPy and `sorted`."""

from collections import namedtuple
from itertools import pairwise

import numpy as np
import pytest

import parallgo as pg
from reference import REAL_TYPES, assert_same_bits, random_array
from test_search import ODD_TYPES, awkward
from test_sort import shapes_of_data, stable_order

Pair = namedtuple("Pair", "low high")


def order_in_segments(x, offsets, reverse=False):
    order = np.arange(len(x))
    for start, stop in pairwise(offsets):
        order[start:stop] = start + stable_order(x[start:stop], reverse)
    return order


def offsets_of(rng, lengths):
    return 5 + np.r_[0, rng.permutation(lengths).cumsum()]


def test_rows_of_every_length(backend, rng):
    """Around each limit of a method, with ties, and with the last tile not full."""
    for length in sorted(
        {(1 << bit) + gap for bit in range(1, 15) for gap in (-1, 0, 1)} | {40_000}
    ):
        x = random_array(rng, (2 + 5000 // length, length), "f4")
        x[:, ::3] = rng.choice(np.float32([0.0, -0.0, 1, np.nan]), x[:, ::3].shape)
        order = np.argsort(x, kind="stable")
        assert_same_bits(pg.argsort(x, backend=backend), order)


@pytest.mark.parametrize(
    "lengths",
    [
        [*range(49)] * 5,
        range(170),
        [0] * 3000 + [1, 2] * 2000,
        [480, 960, 961, 1024, 1025, 1920, 1921, 2048, 2049, 4096, 4097, 8193, 0, 1] * 3,
        [300_000, 140_000, 70_000, 9000, *range(200)],
    ],
    ids=["short", "middling", "mostly empty", "around a tile", "skewed"],
)
def test_segments_in_place_and_not(backend, rng, lengths):
    offsets = offsets_of(rng, lengths)
    keys = rng.choice(random_array(rng, 5000, "i8"), offsets[-1] + 5000)
    order = order_in_segments(keys, offsets)
    resident = pg.to_device(keys, backend)
    assert_same_bits(pg.segmented_sort(resident, offsets), keys[order])
    assert pg.segmented_sort(resident, offsets, out=resident) is resident
    assert_same_bits(resident, keys[order])


def test_segments_of_narrow_keys_with_values(quick_backend, rng):
    for longest in (2, 48, 49, 300, 3000, 30_000):
        offsets = offsets_of(rng, rng.integers(0, longest + 1, 3 + 50_000 // longest))
        keys = rng.integers(-999, 999, offsets[-1] + 3, "i4")
        both = pg.to_device((keys, np.arange(len(keys))))
        pg.segmented_sort(both, offsets, key=lambda pair: pair[0], out=both)
        assert_same_bits(both[1], order_in_segments(keys, offsets))


def test_segments_of_every_shape_of_data(quick_backend, rng):
    for length in (33, 100, 2000, 9000, 33_000):
        keys = np.array([*shapes_of_data(rng, length)])
        assert_same_bits(pg.argsort(keys), np.argsort(keys, kind="stable"))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", REAL_TYPES + ODD_TYPES, ids=str)
def test_segments_of_every_type(quick_backend, rng, dtype):
    offsets = offsets_of(rng, [*range(40), 700, 5000])
    x = awkward(rng, offsets[-1] + 9, dtype)
    expected = x[order_in_segments(x, offsets, reverse=True)]
    assert pg.segmented_sort(x, offsets, reverse=True).tobytes() == expected.tobytes()


def test_segments_against_sorted(quick_backend, rng):
    columns = Pair(rng.integers(-3, 3, 400), rng.integers(0, 3, 400) / 2)
    rows, offsets = list(zip(*(c.tolist() for c in columns), strict=True)), [3, 9, 9, 250, 390]
    for key, reverse in ((None, False), (lambda row: abs(row[0]), True)):
        expected = rows[:]
        for start, stop in pairwise(offsets):
            expected[start:stop] = sorted(rows[start:stop], key=key, reverse=reverse)
        result = pg.segmented_sort(columns, offsets, key=key, reverse=reverse)
        assert type(result) is Pair and list(zip(*result, strict=True)) == expected


def test_segments_as_users_hold_them(quick_backend, rng):
    x = random_array(rng, 60, "i8")
    expected, negated = np.sort(x.reshape(6, 10)).ravel(), pg.lazy(lambda v: ~v, ~x)
    edges = np.arange(0, 61, 5)
    for offsets in (range(0, 61, 10), edges[::2], edges[::2].astype(">u2")):
        assert_same_bits(pg.segmented_sort(negated, offsets), expected)
    assert_same_bits(pg.segmented_sort(x, [7]), x)
    assert pg.segmented_sort(x[:0], [0, 0]).shape == (0,)
    own = np.array([0, 3, 2, 1])
    assert pg.segmented_sort(own[::-1], own[:2], out=own).tolist() == [1, 2, 3, 0]


def test_out_may_overlap_the_rows(quick_backend, rng):
    keys, values = random_array(rng, (2, 300, 50), "i8")
    order, own = np.argsort(keys, kind="stable"), pg.to_device((keys, values))
    pg.sort_by_key(*own, out=own[::-1])
    assert_same_bits(own[1], np.sort(keys))
    assert_same_bits(own[0], np.take_along_axis(values, order, 1))
    for axis in (0, 1):
        own = pg.to_device(keys)
        assert_same_bits(pg.sort(own[:-1], axis=axis, out=own[1:]), np.sort(keys[:-1], axis))
        own = pg.to_device(keys)
        assert_same_bits(pg.sort(own, axis=axis, out=own), np.sort(keys, axis))
    own = pg.to_device(keys[:50])
    assert_same_bits(pg.sort(own.T, out=own), np.sort(keys[:50].T))


def test_bad_offsets_lose_nothing(backend):
    x = pg.to_device(np.arange(9000)[::-1].copy(), backend)
    for offsets, message in (
        ([0, 5000, 4999, 9000], "offsets must not decrease"),
        ([-1, 9000], "offsets must not be negative"),
        ([0, 9001], "pass the end of x"),
        ([0, 2**62, 3], "pass the end of x"),
    ):
        with pytest.raises(ValueError, match=message):
            pg.segmented_sort(x, offsets, out=x)
    assert_same_bits(x, np.arange(9000)[::-1])


def layouts(x):
    yield from (x, np.asfortranarray(x), x.transpose(1, 2, 0), x[::-1, :, ::2], x.astype(">i4"))
    yield from (np.broadcast_to(x[:, :1], x.shape), x[:1], x[:, :1], x[:0], x[:, :, :0])


def test_any_axis_of_any_layout(quick_backend, rng):
    for x in layouts(rng.integers(-9, 9, (5, 7, 34), "i4")):
        for axis in (0, 1, -1, None):
            assert_same_bits(pg.sort(x, axis=axis), np.sort(x.astype("i4"), axis))
            assert_same_bits(pg.argsort(x, axis=axis), np.argsort(x, axis, kind="stable"))
    assert pg.sort(np.ones((3, 4), "i4", order="F")).flags.f_contiguous


@pytest.mark.parametrize("axis", [0, 1, None])
def test_keys_and_values_along_an_axis(quick_backend, rng, axis):
    keys, values = rng.integers(-5, 5, (40, 9), "i4"), random_array(rng, (40, 9, 3), "f4")
    order = np.argsort(-abs(keys), axis, kind="stable")
    given = Pair(values[..., 0], values), pg.lazy(lambda v: v, keys)
    result = pg.sort_by_key(given[1], given[0], axis=axis, key=abs, reverse=True)
    assert_same_bits(result[0], np.take_along_axis(keys, order, axis))
    assert_same_bits(result[1].low, np.take_along_axis(values[..., 0], order, axis))
    for k in range(3):
        assert_same_bits(result[1].high[..., k], np.take_along_axis(values[..., k], order, axis))


@pytest.mark.parametrize("members", [2, 6])
def test_tuples_along_an_axis(quick_backend, rng, members):
    x = rng.integers(0, 2, (members, 30, 50), "i4")
    for axis in (0, 1, None):
        order = (
            np.lexsort(x[::-1].reshape(members, -1)) if axis is None else np.lexsort(x[::-1], axis)
        )
        assert_same_bits(pg.argsort(tuple(x), axis=axis), order)
        for result, member in zip(pg.sort(tuple(x), axis=axis), x, strict=True):
            assert_same_bits(result, np.take_along_axis(member, order, axis))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: pg.sort(x, axis=2, out=x), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda x: pg.sort(x, axis=(0, 1), out=x), TypeError, "axis must be one integer"),
        (lambda x: pg.argsort(x, axis=1.0, out=x), TypeError, "axis must be an integer"),
        (lambda x: pg.sort(x, axis=None, out=x), ValueError, "out has shape"),
        (lambda x: pg.sort(3, out=x), ValueError, "x must have at least one dimension"),
        (lambda x: pg.sort((x, x[0])), ValueError, "member 1 of x must match the shape"),
        (lambda x: pg.sort_by_key(x, x[0]), ValueError, "values must match the shape"),
        (lambda x: pg.sort_by_key(x[0], x, axis=1), np.exceptions.AxisError, "dimension 1"),
        (lambda x: pg.segmented_sort(x, [0, 1]), ValueError, "x must have one dimension"),
        (lambda x: pg.segmented_sort(x[0], [], out=x[0]), ValueError, "offsets is empty"),
        (lambda x: pg.segmented_sort(x[0], [0.0, 2], out=x[0]), TypeError, "offsets must be int"),
        (lambda x: pg.segmented_sort(x[0], x, out=x[0]), ValueError, "offsets must have one dim"),
        (lambda x: pg.segmented_sort(x[0], [0, 3], out=x[1]), ValueError, "offsets must not"),
        (lambda x: pg.segmented_sort(x[0], np.uint64([0, 2**63])), ValueError, "offsets must not"),
        (lambda x: pg.segmented_sort(x[0, :0], [0, 1]), ValueError, "offsets must not"),
    ],
)
def test_bad_input_leaves_out_alone(call, error, message):
    x = np.array([[4, 3], [2, 1]])
    with pytest.raises(error, match=message):
        call(x)
    assert x.tolist() == [[4, 3], [2, 1]]


def test_a_recorded_sort_follows_new_offsets(quick_backend, rng):
    keys = random_array(rng, 300_000, "i8")
    x, offsets, out = pg.to_device((keys, np.zeros(4, int), keys.copy()))
    with pg.record() as program:
        pg.segmented_sort(x, offsets, out=out)
    for edges in ([0, 9, 2000, 299_000], [5, 200_000, 200_050, 300_000]):
        offsets[:] = np.array(edges)
        program.run()
        assert_same_bits(out, keys[order_in_segments(keys, edges)])
    offsets[:] = np.array([0, 2**40, 7, -3])
    with pytest.raises(ValueError, match="offsets must not"):
        program.run()
    assert_same_bits(x, keys)


def test_a_key_cannot_fail_outside_every_segment(quick_backend):
    x = np.array([0, 2, 3, 0])
    assert pg.segmented_sort(x, [1, 3], key=lambda v: 6 // int(v)).tolist() == [0, 3, 2, 0]
    with pytest.raises(ZeroDivisionError):
        pg.segmented_sort(x, [1, 4], key=lambda v: 6 // int(v), out=x)
    assert x.tolist() == [0, 2, 3, 0]
