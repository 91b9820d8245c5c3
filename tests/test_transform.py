"""transform and saxpy: elements, broadcasting and result types."""

import math

import numpy as np
import pytest

import parallgo as pg
from reference import FLOATS, assert_same_bits, edge_values, random_array

LENGTHS = sorted({2**power + step for power in range(0, 19, 2) for step in (-1, 0, 1)})


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i4", "u8"])
def test_saxpy_is_numpys(backend, rng, dtype):
    x, y = random_array(rng, (2, LENGTHS[-1] + 3), dtype)
    a = 0.1 if x.dtype.kind == "f" else 3
    dx, dy = pg.to_device(x, backend), pg.to_device(y, backend)
    for n in LENGTHS:
        assert_same_bits(pg.saxpy(a, dx[:n], dy[:n]), a * x[:n] + y[:n])
        assert_same_bits(pg.saxpy(a, dx[1 : n + 1], dy[3 : n + 3]), a * x[1 : n + 1] + y[3 : n + 3])


def test_a_large_result_at_any_alignment(backend, rng):
    x, y = random_array(rng, (2, 2**22 + 77), "f4")
    for skew in (0, 3):
        out = pg.zeros(len(x) + 4, "f4", backend=backend)
        pg.saxpy(0.1, x, y, out=out[skew : skew + len(x)])
        assert np.array_equal(out, np.pad(0.1 * x + y, (skew, 4 - skew)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_arithmetic_is_exactly_rounded(backend, rng, dtype):
    values = np.concatenate([edge_values(dtype), random_array(rng, 200, dtype)])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    results = pg.transform(lambda a, b: (a * b + a, a / b, math.sqrt(a)), x, y, backend=backend)
    with np.errstate(all="ignore"):
        for result, expected in zip(results, (x * y + x, x / y, np.sqrt(x)), strict=True):
            assert_same_bits(result, expected)


def test_branches_variables_and_captured_numbers(backend, rng):
    x = random_array(rng, 1000, "f4")
    for limit in (0.5, 2.0):

        def soften(v, limit=limit):
            size = abs(v)
            if size > limit:
                size = limit + math.sqrt(size - limit)
            return min(size, 3) if v > 0 else max(-size, -1)

        expected = np.where(abs(x) > limit, limit + np.sqrt(np.maximum(abs(x) - limit, 0)), abs(x))
        expected = np.where(x > 0, np.minimum(expected, 3), np.maximum(-expected, -1))
        assert_same_bits(pg.transform(soften, x, backend=backend), expected)


def test_shapes_and_scalars_broadcast(backend, rng):
    column, row = random_array(rng, (37, 1), "f4"), random_array(rng, 53, "i2")
    assert_same_bits(pg.saxpy(np.float32(2), column, row, backend=backend), 2 * column + row)
    out = np.empty((2, 37, 53), "f4")
    pg.saxpy(row, column, 1, out=out, backend=backend)
    assert_same_bits(out, np.broadcast_to(row * column + 1, out.shape))
    with pytest.raises(ValueError, match=r"\(53,\), \(37,\) do not broadcast"):
        pg.saxpy(1, row, column[:, 0], backend=backend)


def test_result_types():
    small = np.array([100], "i1")
    assert_same_bits(pg.saxpy(2, small, small), np.array([44], "i1"))
    assert_same_bits(pg.saxpy(0.5, small, small), np.array([150.0]))
    assert_same_bits(pg.transform(lambda v: v / 8, small, dtype="u1"), np.array([12], "u1"))
    assert_same_bits(pg.transform(lambda v: 1 if v else 2, small), np.array([1]))
    assert type(pg.saxpy(2, 3, 4)) is np.int64
    assert pg.saxpy(np.float64(2), np.ones(1, "f4"), 1).dtype == np.float64


def test_a_result_keeps_its_inputs_memory_order(backend, rng):
    x = np.asfortranarray(random_array(rng, (5, 7), "f4"))
    result = pg.saxpy(0.1, x, x, backend=backend)
    assert result.flags.f_contiguous
    assert_same_bits(result, 0.1 * x + x)


def test_bad_arguments():
    with pytest.raises(TypeError, match="f must be a function"):
        pg.transform(np.ones(3), abs)
    with pytest.raises(TypeError, match="at least one input"):
        pg.transform(abs)
    with pytest.raises(TypeError, match="None"):
        pg.saxpy(None, np.ones(3), 1)
