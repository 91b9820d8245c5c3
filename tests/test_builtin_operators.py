"""The built-in operators, and the types that reduce and scan work in."""

import operator

import numpy as np
import pytest

import parallgo as pg
import reference
from reference import assert_same_bits, random_array


@pytest.mark.parametrize(
    ("op", "ufunc", "dtype"),
    [
        ("min", np.minimum, "i2"),
        ("max", np.maximum, "u8"),
        ("max", np.maximum, "f4"),
        ("min", np.minimum, "f8"),
        ("prod", np.multiply, "i1"),
        (np.bitwise_xor, np.bitwise_xor, "u4"),
    ],
)
@pytest.mark.slow_on_pocl
def test_exact_operators(backend, rng, op, ufunc, dtype):
    for n in (1, 77, 300_001):
        x = random_array(rng, n, dtype)
        x = x | 1 if op == "prod" else x
        assert_same_bits(pg.reduce(x, op, backend=backend), ufunc.reduce(x))
        assert_same_bits(pg.scan(x, op, backend=backend), ufunc.accumulate(x))


def test_float_products_follow_the_tree(backend, rng):
    x = 1 + random_array(rng, 70_001, "f4") / 1000
    assert_same_bits(pg.reduce(x, "prod", backend=backend), reference.tree(x, np.multiply)[0])
    assert_same_bits(pg.scan(x, "prod", backend=backend), reference.tree_scan(x, np.multiply))


def test_any_and_all_take_the_truth_of_numbers(backend):
    x = np.zeros(70_001, "f4")
    assert_same_bits(pg.reduce(x, "any", backend=backend), np.False_)
    x[-1] = np.nan
    assert_same_bits(pg.reduce(x, "any", backend=backend), np.True_)
    assert_same_bits(pg.scan(x[::-1].copy(), "all", backend=backend), np.arange(len(x)) == 0)


def test_any_nonzero_byte_is_true(backend):
    assert pg.reduce(np.array([2, 255, 0, 4] * 50, "u1").view(bool), backend=backend) == 150


def test_min_and_max_propagate_nan_and_order_the_zeros(backend):
    for zeros in ([0.0, -0.0], [-0.0, 0.0], [0.0] * 999 + [-0.0] + [0.0] * 70):
        assert_same_bits(pg.reduce(np.array(zeros, "f8"), "min", backend=backend), -0.0)
        assert_same_bits(pg.reduce(np.array(zeros, "f4"), "max", backend=backend), np.float32(0))
        assert_same_bits(pg.reduce(np.array([*zeros, np.nan]), np.fmin, backend=backend), -0.0)
    x = np.array([1, np.inf, np.nan, 3], "f4")
    assert_same_bits(
        pg.scan(x, "max", backend=backend), np.array([1, np.inf, np.nan, np.nan], "f4")
    )


def test_times_are_compared_with_nat_as_nan(backend):
    days = np.array(["2024-03-01", "2023-01-05", "NaT", "2025-01-01"], "M8[D]")
    assert_same_bits(pg.scan(days, "min", backend=backend), np.minimum.accumulate(days))
    assert_same_bits(pg.reduce(days, np.fmax, backend=backend), days[-1])
    with pytest.raises(TypeError):
        pg.reduce(days, backend=backend)


def test_other_spellings_mean_the_built_in():
    x = np.array([100, 100, -3], "i1")
    for op in (np.add, operator.add, sum):
        assert_same_bits(pg.reduce(x, op), np.int64(197))
    assert np.isnan(pg.reduce([1, np.nan], max))
    assert pg.reduce([1, np.nan], lambda a, b: max(a, b)) == 1


@pytest.mark.parametrize(
    ("dtype", "options", "expected"),
    [
        ("i1", {"op": "max"}, np.int8(100)),
        ("i1", {"op": "max", "init": 0}, np.int8(100)),
        ("i1", {"op": lambda a, b: a + b}, np.int8(-56)),
        ("i1", {"dtype": "i1"}, np.int8(-56)),
        ("u1", {"init": 0}, np.uint64(200)),
        ("i4", {"init": 0.5}, np.float64(200.5)),
        ("f4", {"init": 0.5}, np.float32(200.5)),
        ("f4", {"init": np.float64(0.5)}, np.float64(200.5)),
        ("f4", {"dtype": "i2", "init": 1}, np.int16(201)),
        ("i2", {"op": lambda a, b: a / b}, np.float64(1)),
    ],
)
def test_the_working_type(dtype, options, expected):
    assert_same_bits(pg.reduce(np.array([100, 100], dtype), **options), expected)
    assert_same_bits(pg.scan(np.array([100, 100], dtype), **options)[-1], expected)


@pytest.mark.parametrize(
    ("op", "dtype", "first"),
    [("prod", "f4", 1), ("min", "f4", np.inf), ("max", "i2", -32768), ("all", "?", True)],
)
def test_an_exclusive_scan_starts_with_the_identity(op, dtype, first):
    result = pg.scan(np.zeros(2, dtype), op, exclusive=True)
    assert_same_bits(result, np.array([first, 0], dtype))


def test_empty_input(backend):
    x = np.empty(0, "f4")
    assert_same_bits(pg.reduce(x, backend=backend), np.float32(0))
    assert_same_bits(pg.reduce(x, "all", backend=backend), np.True_)
    assert_same_bits(pg.reduce(x, lambda a, b: a + b, init=7, backend=backend), np.float32(7))
    assert_same_bits(pg.scan(x, exclusive=True, backend=backend), x)
    assert_same_bits(pg.saxpy(2, x, x, backend=backend), x)
    for op in ("min", lambda a, b: a + b):
        with pytest.raises(ValueError, match="empty"):
            pg.reduce(x, op, backend=backend)


def test_bad_operators():
    x = np.ones(3, "i1")
    with pytest.raises(ValueError, match="unknown op 'mean'; use one of sum, prod"):
        pg.reduce(x, "mean")
    with pytest.raises(pg.OperatorError, match="not an associative"):
        pg.reduce(x, np.subtract)
    with pytest.raises(TypeError, match="not int"):
        pg.scan(x, 0)
    with pytest.raises(ValueError, match="needs init"):
        pg.scan(x, lambda a, b: a + b, exclusive=True)
    with pytest.raises(OverflowError, match="300"):
        pg.reduce(x, "max", init=300)
    with pytest.raises(ValueError, match="init has shape"):
        pg.reduce(x, init=[1, 2])
