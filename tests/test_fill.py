"""`fill`, `full` and `arange` at the ends of their types, against NumPy."""

import numpy as np
import pytest

import parallgo as pg
from reference import assert_same_bits


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (np.nan, ValueError),
        (np.float32("nan"), ValueError),
        ([0, np.nan], ValueError),
        (np.inf, OverflowError),
        (2.0**31, OverflowError),
        (np.array([0, -(2.0**31) - 1]), OverflowError),
        ([0, 2**31], OverflowError),
    ],
)
def test_a_number_that_an_integer_cannot_hold_is_refused(quick_backend, value, error):
    with pytest.raises(error):
        pg.fill(np.zeros(2, "i4"), value)
    with pytest.raises(error):
        pg.full(2, value, "i4")


def test_fill_converts_a_number_as_numpy_does(quick_backend):
    for dtype, value in (("i4", -2.7), ("u1", 255.9), ("u1", -0.5), ("u1", np.int64(-1))):
        expected = np.zeros(2, dtype)
        expected.fill(value)
        assert_same_bits(pg.fill(np.zeros(2, dtype), value), expected)
        assert_same_bits(pg.full(2, np.array([value] * 2), dtype), expected)
    x = np.zeros(2, "i4")
    with pytest.raises(OverflowError, match="does not fit in int32"):
        pg.fill(x, np.int64(2**40))
    assert not x.any()


def test_arange(quick_backend):
    for *bounds, dtype in (
        (0, 100, 0.001, "f2"),
        (-60000, 65000, 5000.5, "f2"),
        (0, 2**24 + 9, "f4"),
        (0, 70_000, "i1"),
        (0, 1, np.inf, "f4"),
        (2**63, 2**63 + 5, "u8"),
    ):
        assert_same_bits(pg.arange(*bounds, dtype=dtype), np.arange(*bounds, dtype=dtype))
    assert_same_bits(pg.arange(*np.int8([-100, 100, 3])), np.arange(-100, 100, 3))
