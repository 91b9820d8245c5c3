"""The sorts along an axis and `segmented_sort`, against NumPy and `sorted`."""

from collections import namedtuple

import numpy as np
import pytest

import parallgo as pg
from reference import assert_same_bits, random_array

Pair = namedtuple("Pair", "low high")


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
    ],
)
def test_bad_input_leaves_out_alone(call, error, message):
    x = np.array([[4, 3], [2, 1]])
    with pytest.raises(error, match=message):
        call(x)
    assert x.tolist() == [[4, 3], [2, 1]]
