"""`shuffle` moves every row once, in the same order everywhere, and is uniform over its seeds."""

import math
from collections import Counter, namedtuple

import numpy as np
import pytest
from scipy import stats

import parallgo as pg
from parallgo.lowering import linking
from parallgo.planning.call import Call
from reference import assert_same_bits, random_array
from test_random import UNLIKELY
from test_streaming import limited

Pair = namedtuple("Pair", "a b")
SEEDS = {"consecutive": lambda k: k, "high bits": lambda k: k << 44}


def permutation(n, seed):
    """The Feistel network and its cycle walking, in NumPy."""
    width = 2 ** max((n - 1).bit_length() // 2, 3)
    sizes = width, max(math.ceil(n / width), 8)
    keys = [*map(int, pg.random.bits(seed, n, int.from_bytes(b"shuffle")))]
    at, walking = np.arange(n, dtype="u8"), np.ones(n, bool)
    while walking.any():
        sides = [at[walking] % width, at[walking] // width]
        for k in range(16):
            key = (keys[k % 4] + (k & ~1) * 0x9E3779B9) % 2**32
            mixed = (sides[1 - k % 2] ^ key) * 0x85EBCA6B % 2**32
            mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35 % 2**32
            sides[k % 2] = (sides[k % 2] + (mixed * sizes[k % 2] >> 32)) % sizes[k % 2]
        at[walking] = sides[1] * width + sides[0]
        walking = at >= n
    return at.astype(int)


def sample(n, count, seeds):
    x, orders = np.arange(n), np.empty((count, n), int)
    for k, order in enumerate(orders):
        pg.shuffle(x, SEEDS[seeds](k), out=order, backend="cpu")
    return orders


def assert_even(values, count):
    counts = np.bincount(values.ravel(), minlength=count)
    assert len(counts) == count and stats.chisquare(counts).pvalue > UNLIKELY


def test_every_backend_has_the_same_permutation(backend, rng):
    for n in (0, 1, 2, 3, 63, 64, 65, 127, 128, 129, 1000, 4096, 4097, 70_001):
        x, seed = random_array(rng, n, "f4"), int(rng.integers(-(2**63), 2**63))
        order = permutation(n, seed)
        assert sorted(order) == [*range(n)]
        assert_same_bits(pg.shuffle(x, seed, backend=backend), x[order])


@pytest.mark.slow_on_pocl
def test_rows_tuples_and_lazies(backend, rng):
    x, rows, order = random_array(rng, 700, "c8"), rng.random((700, 3, 2)), permutation(700, 5)
    with pg.use(backend):
        assert_same_bits(pg.shuffle(range(700), 5), order)
        assert_same_bits(pg.shuffle(rows, 5), rows[order])
        assert_same_bits(pg.shuffle(rows[:, :0], 5), rows[:, :0])
        assert_same_bits(pg.shuffle(rows[:0], 5), rows[:0])
        assert_same_bits(pg.shuffle(rows.astype(">f8")[::-1, 1], 5), rows[::-1, 1][order])
        assert_same_bits(pg.shuffle(pg.lazy(lambda v: v * 2, rows), 5), rows[order] * 2)
        for other in (rows, rows[:, 0, 0]):
            pair = pg.shuffle(Pair(x, other), 5)
            assert_same_bits(pair.a, x[order])
            assert_same_bits(pair.b, other[order])


@pytest.mark.parametrize("shape", [(5000,), (5000, 3)])
def test_out_may_overlap(backend, rng, shape):
    x = random_array(rng, shape, "f4")
    for array in (x.copy(), pg.to_device(x, backend)):
        assert pg.shuffle(array, 1, out=array, backend=backend) is array
        assert_same_bits(array, once := x[permutation(5000, 1)])
        pg.shuffle(array[1:], 2, out=array[:-1], backend=backend)
        assert_same_bits(array[:-1], once[1:][permutation(4999, 2)])


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("shape", [(400_000,), (40_000, 10)])
def test_the_result_may_be_streamed(backend, rng, shape):
    x = rng.random(shape)
    expected = pg.shuffle(x, 1, backend="cpu")
    with limited(backend, x.nbytes * 3 // 2):
        assert_same_bits(pg.shuffle(x, 1, backend=backend), expected)


@pytest.mark.slow_on_pocl
def test_the_seed_may_be_on_the_device(backend):
    seed = pg.to_device(np.array(-3, "i4"), backend)
    assert_same_bits(pg.shuffle(range(99), seed), permutation(99, 2**64 - 3))


@pytest.mark.slow_on_pocl
def test_a_recorded_program_can_step_its_seed(backend):
    seed, x = pg.to_device((np.array(5), np.zeros((99, 2))), backend)
    with pg.record() as program:
        x += pg.transform(lambda i: pg.random.normal(seed, i), range(99))[:, None]
        pg.shuffle(x, seed, out=x)
        seed += 1
    program.run(times=3)
    expected = np.zeros(99)
    for k in (5, 6, 7):
        expected = (expected + pg.random.normal(k, np.arange(99)))[permutation(99, k)]
    assert_same_bits(x, np.c_[expected, expected])


def test_a_new_seed_or_length_plans_and_compiles_nothing(quick_backend, monkeypatch):
    for n in (900, 901):
        pg.shuffle(np.ones(n), 0)
    before = linking.compiled.cache_info().misses
    for n in (1, 50, 10**5):
        pg.shuffle(np.ones(n), 0)
    assert linking.compiled.cache_info().misses == before
    monkeypatch.setattr(Call, "__init__", None)
    for n, seed in enumerate((1, -1, 2**64 - 1, np.int8(3), np.uint64(9), np.array(4)), 901):
        assert_same_bits(pg.shuffle(np.arange(n) * 1.0, seed), permutation(n, seed) * 1.0)


def test_mistakes():
    for seed in (1.0, None, "1", [1], pg.to_device([1], "cpu"), pg.to_device(np.array(1.0), "cpu")):
        with pytest.raises(TypeError, match="seed must be"):
            pg.shuffle([1, 2], seed)
    with pytest.raises(OverflowError, match="seed must fit in 64 bits"):
        pg.shuffle([1, 2], 2**64)
    with pytest.raises(ValueError, match="x must have at least one dimension"):
        pg.shuffle(3, 1)
    with pytest.raises(ValueError, match="lengths must be equal"):
        pg.shuffle((np.ones(2), np.ones(3)), 1)
    with pytest.raises(ValueError, match="out"):
        pg.shuffle([1, 2], 1, out=np.empty(3, int))


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("n", range(2, 7))
def test_all_permutations_are_equally_likely(n, seeds):
    counts = Counter(map(bytes, sample(n, 8000, seeds)))
    assert len(counts) >= math.factorial(n) - 1
    missing = [0] * (math.factorial(n) - len(counts))
    assert stats.chisquare([*counts.values(), *missing]).pvalue > UNLIKELY


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize(("n", "count"), [(10, 8000), (64, 4000), (100, 4000), (1000, 2000)])
def test_longer_permutations_look_uniform(n, count, seeds):
    orders = sample(n, count, seeds)
    # Each cycle has one least element, which pointer doubling finds.
    least, ahead = orders, orders
    for _ in range(n.bit_length()):
        least = np.minimum(least, np.take_along_axis(least, ahead, 1))
        ahead = np.take_along_axis(ahead, ahead, 1)
    cycles = (least == np.arange(n)).sum(1)
    assert_even(cycles % 2, 2)
    assert stats.ttest_1samp(cycles, sum(1 / np.arange(1, n + 1))).pvalue > UNLIKELY
    # The fixed points, and the places where one seed agrees with the next, are Poisson.
    for same in (orders == np.arange(n), orders[1:] == orders[:-1]):
        counts = np.bincount(same.sum(1).clip(max=4))
        chances = np.r_[stats.poisson.pmf(range(4), 1), stats.poisson.sf(3, 1)]
        assert stats.chisquare(counts, chances * len(same)).pvalue > UNLIKELY
    for position in (0, n // 2, n - 1):
        assert_even(orders[:, position], n)
    # Pairs that share a row or a column of the grid end up at any distance.
    for gap in (gap for gap in (1, 2, 8, 32) if gap < n):
        pairs = orders[:, : n // 2 : 2 * gap], orders[:, gap:][:, : n // 2 : 2 * gap]
        assert_even((pairs[0] - pairs[1]) % n - 1, n - 1)
