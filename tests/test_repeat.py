"""`repeat`, against NumPy's."""

from collections import namedtuple

import numpy as np
import pytest

import parallgo as pg
from parallgo.lowering import linking
from reference import assert_same_bits, assert_same_results, random_array

Point = namedtuple("Point", "x y")


def kinds_of_counts(rng, length):
    skewed = (rng.random(length) < 0.01).astype(int)
    skewed[length // 2 :][:1] = 300_001
    uneven = [rng.integers(0, most, length) for most in (1, 2, 3, 9, 70)]
    return [0, 1, 2, 3, 37, np.ones(length, int), skewed, skewed.clip(0, 7), *uneven]


def test_it_is_numpys(backend, rng):
    x = random_array(rng, 20_001, "f4")
    for counts in kinds_of_counts(rng, len(x)):
        assert_same_bits(pg.repeat(x, counts, backend=backend), np.repeat(x, counts))


@pytest.mark.parametrize("length", [0, 1, 2])
def test_the_shortest_inputs(quick_backend, rng, length):
    x = random_array(rng, length, "f4")
    for counts in kinds_of_counts(rng, length):
        assert_same_bits(pg.repeat(x, counts), np.repeat(x, counts))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("row", [(0,), (3,), (2, 19)])
def test_rows_move_whole(backend, rng, row):
    x = random_array(rng, (1001, *row), "i2")
    for counts in (3, rng.integers(0, 4, 1001)):
        assert_same_bits(pg.repeat(x, counts, backend=backend), np.repeat(x, counts, axis=0))


@pytest.mark.parametrize("is_even", [True, False])
def test_values_of_every_kind(quick_backend, rng, is_even):
    x, m = random_array(rng, 300, "c8"), random_array(rng, (4, 300), "u1").T
    counts = 2 if is_even else rng.integers(0, 4, 300)

    def expected(values):
        return np.repeat(values, counts, axis=0)

    found = pg.repeat(Point(range(300), (x.astype(">c8")[::-1], 7)), counts)
    assert_same_results(found.y, (expected(x[::-1]), expected(np.full(300, 7))))
    assert_same_bits(found.x, expected(np.arange(300)))
    assert_same_results(pg.repeat((m, x), counts), (expected(m), expected(x)))
    assert_same_bits(pg.repeat(pg.lazy(lambda v: v > 99, m), counts), expected(m > 99))
    assert_same_bits(pg.to_host(pg.repeat(pg.to_device(m), counts)), expected(m))


@pytest.mark.slow
def test_counts_of_every_kind(quick_backend, rng):
    x, counts = random_array(rng, 300, "f4"), rng.integers(0, 256, 300)
    lazy = pg.lazy(lambda n: n % 3, counts)
    for each in (counts.astype("u1"), counts.astype("u8")[::-1], counts > 99, range(300), lazy):
        assert_same_bits(pg.repeat(x, each), np.repeat(x, np.asarray(each).astype(int)))
    for two in (np.uint8(2), np.array(2), [2], pg.to_device(np.array(2))):
        assert_same_bits(pg.repeat(x, two), np.repeat(x, 2))
    assert pg.repeat(1.5, 2).tolist() == pg.repeat(np.array(1.5), [1, 0, 1]).tolist() == [1.5, 1.5]
    assert pg.repeat([], []).shape == (0,)


@pytest.mark.slow_on_pocl
def test_an_element_with_no_count_is_not_read(backend):
    table, indices = np.arange(3), np.array([9, 9, 1, 9, 2, 9])
    values = pg.lazy(lambda i: table[i], indices)
    assert pg.repeat(values, [0, 0, 2, 0, 1, 0], backend=backend).tolist() == [1, 1, 2]
    assert pg.repeat(values, [0, 0, 0, 0, 1, 0], backend=backend).tolist() == [2]
    with pytest.raises(IndexError):
        pg.repeat(values, [0, 0, 2, 0, 1, 1], backend=backend)


def test_out_may_have_spare_room_and_overlap_the_inputs(quick_backend, rng):
    x = rng.integers(0, 3, 9000)
    for place in (np.array, pg.to_device):
        out = place(np.r_[x, np.full(18_000, -1)])
        found, expected = pg.repeat(out[:9000], out[:9000], out=out), np.repeat(x, x)
        assert_same_bits(found, expected)
        assert_same_bits(out, np.r_[expected, np.full(27_000 - len(expected), -1)])
        assert pg.repeat(out[:9000], 3, out=out) is out
        assert_same_bits(out, np.repeat(expected[:9000], 3))


def test_out_is_cast_and_may_be_strided(quick_backend):
    days, out = np.array([3, 2**62, 4, 2**62], "M8[D]"), np.zeros(12, "M8[s]")[::-2]
    assert_same_bits(pg.repeat(days, [2, 0, 3, 0], out=out), days[[0, 0, 2, 2, 2]].astype("M8[s]"))
    with pytest.raises(OverflowError):
        pg.repeat(days, [2, 0, 3, 1], out=out)


def test_new_counts_compile_nothing(quick_backend, rng):
    x = random_array(rng, 500, "f4")
    pg.repeat(x, 2), pg.repeat(x, np.full(500, 2))
    before = linking.compiled.cache_info().misses
    for counts in (3, 50, rng.integers(0, 9, 500)):
        assert_same_bits(pg.repeat(x, counts), np.repeat(x, counts))
    assert linking.compiled.cache_info().misses == before


@pytest.mark.slow_on_pocl
def test_bad_counts_are_named(backend):
    x, out = np.arange(4.0), np.zeros(9)
    for counts in (-1, [-1], [1, 2, -1, 3], [2**62, -(2**62), 1, 1]):
        with pytest.raises(ValueError, match="counts must not be negative"):
            pg.repeat(x, counts, out=out, backend=backend)
    for counts in (2**57, 2**70, [2**62] * 4, np.array([2**64 - 1, 2, 0, 0], "u8")):
        with pytest.raises(ValueError, match="counts asks for more"):
            pg.repeat(x, counts, backend=backend)
    with pytest.raises(MemoryError):
        pg.repeat(x, [2**50, 0, 0, 1], backend=backend)
    with pytest.raises(ValueError, match="2 in counts and 4 in values"):
        pg.repeat(x, [1, 2], out=out, backend=backend)
    with pytest.raises(ValueError, match="counts must have one dimension"):
        pg.repeat(x, [[1, 2], [3, 4]], backend=backend)
    for counts in (2.0, np.timedelta64(2, "s"), x, (x, x)):
        with pytest.raises(TypeError, match="counts must be integers"):
            pg.repeat(x, counts, backend=backend)
    for counts in (2, [1, 2, 3, 4]):
        with pytest.raises(ValueError, match="out has shape"):
            pg.repeat(x, counts, out=out, backend=backend)
    assert not out.any()
