"""`pg.random`, against Philox's published answers, a plain transcription, and SciPy's tests."""

import doctest
import math
from functools import partial

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import parallgo as pg
from conftest import available
from parallgo.base.dtypes import UINT32
from parallgo.device import registry
from parallgo.frontend.numerics import random_numbers
from parallgo.ir.evaluation import evaluator
from parallgo.ir.graph import params
from parallgo.lowering import linking
from parallgo.random import bits, normal, uniform
from processes import output_of
from reference import assert_same_bits
from test_float_mode import MODES, mode
from test_float_mode import pytestmark as sets_the_mode

FLOATS = [np.float32, np.float64]
# The lines "philox4x32 10" of Random123's tests/kat_vectors: the counter, the key and the result.
KNOWN_ANSWERS = """
00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8
ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd
243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1
"""
# No seeded test's p-value is below this.
UNLIKELY = 1e-4


def philox(seed, i, stream):
    """In Python's integers."""
    k1, k0 = divmod(seed % 2**64, 2**32)
    (c1, c0), (c3, c2) = divmod(i % 2**64, 2**32), divmod(stream % 2**64, 2**32)
    for _ in range(10):
        hi0, lo0 = divmod(0xD2511F53 * c0, 2**32)
        hi1, lo1 = divmod(0xCD9E8D57 * c2, 2**32)
        c0, c1, c2, c3 = hi1 ^ c1 ^ k0, lo1, hi0 ^ c3 ^ k1, lo0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def box_muller(a, b, c, d):
    u, half_turns = ((a << 32 | b) + 0.5) / 2**64, (((c ^ 2**31) << 32 | d) - 2**63 + 0.5) / 2**64
    return math.sqrt(-2 * math.log(u)) * math.sin(math.pi * half_turns)


def everything(seed, i, stream):
    narrow = uniform(seed, i, stream, np.float32), normal(seed, i, stream, dtype=np.float32)
    return (*bits(seed, i, stream), uniform(seed, i, stream), normal(seed, i, stream), *narrow)


def assert_as_in_python(f, *inputs, backend=None):
    expected = [f(*row) for row in zip(*inputs, strict=True)]
    assert_same_bits(pg.transform(f, *inputs, backend=backend), np.array(expected))


def test_the_published_answers(backend):
    words = np.array([int(word, 16) for word in KNOWN_ANSWERS.split()], "<u4").reshape(3, 10)
    i, stream, seed = words[:, :6].copy().view("<u8").T
    assert_same_bits(np.c_[pg.transform(bits, seed, i, stream, backend=backend)], words[:, 6:])
    for *arguments, expected in zip(seed, i, stream, words[:, 6:], strict=True):
        assert bits(*arguments) == philox(*map(int, arguments)) == tuple(expected)


def test_every_backend_has_the_bits_of_plain_python(backend, rng):
    inputs = rng.integers(0, 2**64, 50_000, "u8"), np.arange(-9, 49_991), np.int8([[-3], [4]])
    results = pg.transform(everything, *inputs, backend=backend)
    for result, expected in zip(results, everything(*inputs), strict=True):
        assert_same_bits(result, expected)
    for k in range(20):
        scalars = everything(int(inputs[0][k]), inputs[1][k], np.array(-3))
        assert [(type(x), x) for x in scalars] == [(x.dtype.type, x[0, k]) for x in results]


def test_the_draws_are_the_documented_functions_of_the_block(rng):
    inputs = rng.integers(-(2**63), 2**63, (3, 2000))
    blocks = [philox(*row) for row in inputs.T.tolist()]
    *words, wide, wide_normal, narrow, narrow_normal = everything(*inputs)
    assert_same_bits(np.c_[*words], np.array(blocks, "u4"))
    assert wide.tolist() == [((a << 32 | b) >> 11) / 2**53 for a, b, _, _ in blocks]
    assert narrow.tolist() == [(a >> 8) / 2**24 for a, _, _, _ in blocks]
    expected = [box_muller(*block) for block in blocks]
    np.testing.assert_allclose(wide_normal, expected, rtol=1e-15, atol=1e-14)
    np.testing.assert_allclose(narrow_normal, expected, rtol=5e-7, atol=2e-6)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_extreme_blocks(dtype):
    edges = [0, 1, 2**8, 2**31 - 1, 2**31, 2**32 - 2**8, 2**32 - 1]
    words = [each.ravel().astype("u4") for each in np.meshgrid(*[edges] * 4)]
    block, dtype = params([UINT32] * 4), np.dtype(dtype)
    draws = random_numbers.uniform(block, dtype), random_numbers.normal(block, dtype)
    u, z = evaluator(draws)(*words)
    assert (u.min(), u.max()) == (0, np.nextafter(dtype.type(1), dtype.type(0)))
    assert np.isfinite(z).all() and -z.min() == z.max() == pytest.approx(9.49, abs=0.01)
    expected = np.array([box_muller(*row) for row in np.c_[*words].tolist()])
    is_tail = words[0] <= 2**31
    np.testing.assert_allclose(z[is_tail], expected[is_tail], 4 * np.finfo(dtype).eps, 1e-18)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("counted", range(3), ids=["seed", "i", "stream"])
def test_the_distributions(dtype, counted):
    arguments = [5, 5, 5]
    arguments[counted] = np.arange(100_000)
    for draw, name in ((uniform, "uniform"), (normal, "norm")):
        x = draw(*arguments, dtype).astype(float)
        assert stats.kstest(x, name).pvalue > UNLIKELY
        assert stats.pearsonr(x[1:], x[:-1]).pvalue > UNLIKELY
    assert stats.normaltest(x).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_tails(quick_backend, dtype):
    n, edges = 2**25, np.r_[-np.inf, np.linspace(-4.75, 4.75, 39), np.inf]
    counts, _ = pg.histogram(pg.lazy(lambda i: normal(11, i, dtype=dtype), range(n)), edges)
    assert counts.sum() == n
    assert stats.chisquare(counts, n * np.diff(stats.norm.cdf(edges))).pvalue > UNLIKELY


@pytest.mark.slow_on_pocl
def test_in_helpers_loops_and_branches(backend):
    seed, step = 2**64 - 5, partial(pg.random.normal, dtype=np.float32)

    def accepted(i):
        tries = 0
        while (u := pg.random.uniform(seed, i, stream=tries)) > 0.3:
            tries += 1
        return u

    def walk(i):
        total = np.float32(0)
        for k in range(i % 7):
            total += step(seed + 1, int(i) * 100 + k) if k % 2 else -1
        return total + accepted(i)

    assert_as_in_python(walk, np.arange(60), backend=backend)


def test_float32_needs_no_double(monkeypatch):
    monkeypatch.setattr(registry.for_new_arrays(available("opencl")), "has_float64", False)
    seed = 2**63 + 1

    def draw(i):
        return normal(seed + 1, i, dtype=np.float32) + uniform(seed, int(i) * 3, 1, np.float32)

    assert_as_in_python(draw, np.arange(9), backend="opencl")
    with pytest.raises(TypeError, match="no float64"):
        pg.transform(lambda i: np.float32(normal(seed, i)), range(9), backend="opencl")


@sets_the_mode
def test_plain_python_ignores_the_floating_point_mode():
    with mode(MODES["up"]):
        drawn = normal(1, np.arange(99))
    assert_same_bits(drawn, normal(1, np.arange(99)))


def test_on_dask():
    def draw(i):
        return pg.random.normal(3, i) + uniform(3, i, 1)

    result = pg.transform(draw, da.arange(50, chunks=17))
    assert_same_bits(result.compute(scheduler="sync"), draw(np.arange(50)))


def test_any_seed_of_64_bits_shares_one_kernel(quick_backend):
    def filled(seed):
        return pg.transform(lambda i: uniform(seed, i), range(9))

    filled(1)
    before = linking.compiled.cache_info().misses
    for seed in (0, 2**30, 2**32, 2**63 - 1, -1, -(2**63)):
        assert_same_bits(filled(seed), uniform(seed % 2**64, np.arange(9)))
    assert linking.compiled.cache_info().misses == before
    for seed in (2**63, 2**64 - 1, np.int16(-2), np.uint64(2**63), True):
        assert_same_bits(filled(seed), uniform(int(seed), np.arange(9)))


def test_python_integers_keep_their_value(quick_backend):
    assert_as_in_python(lambda v: uniform(1, int(v) * 3), np.array([-5, 2**62, 2**61]))
    assert_as_in_python(lambda v: uniform(1, v if v else 300), np.uint8([0, 9]))
    assert_as_in_python(lambda v: uniform(2**64 - 1 if v else -2, 0), [0, 1])
    assert_as_in_python(lambda v: uniform(2**64, 0) if v else 0.5, [0, 0])
    assert_as_in_python(lambda v: uniform(1, int(v) ** 9 & 2**64 - 1), [10**6])
    for large in (2**62, -(2**62)):
        with pytest.raises(OverflowError, match="outgrew 64 bits"):
            pg.transform(lambda v: uniform(1, int(v) * 4), [1, large])


@pytest.mark.parametrize("name", ["seed", "i", "stream"])
@pytest.mark.parametrize(
    "bad", [1.0, np.float32(1), 1j, None, 2**64, -(2**63) - 1, 10**400], ids=type
)
def test_bad_integers(name, bad):
    seed, i, stream = ({"seed": 1, "i": 2, "stream": 3} | {name: bad}).values()
    error = OverflowError if type(bad) is int else TypeError
    for draw in (bits, uniform, normal):
        with pytest.raises(error, match=f"^{name} must"):
            draw(seed, i, stream)
    with pytest.raises(error, match=f"^{name} must|the {name} of a random draw"):
        pg.transform(lambda _: normal(seed, i, stream), [0])


def test_other_mistakes():
    for dtype in (np.float16, int, complex):
        with pytest.raises(TypeError, match="dtype must be float32 or float64"):
            uniform(1, 2, dtype=dtype)
        with pytest.raises(pg.OperatorError, match="dtype must be float32 or float64"):
            pg.transform(partial(normal, 1, dtype=dtype), [0])
    with pytest.raises(pg.OperatorError, match=r"uniform cannot be called .* 'i'"):
        pg.transform(lambda i: uniform(i), [0])
    with pytest.raises(TypeError, match="i must be integers, not float64"):
        uniform(1, np.ones(3))
    for array in (range(3), [1], pg.to_device([1], "cpu"), np.ma.array([1])):
        with pytest.raises(TypeError, match=r"pg\.transform"):
            uniform(1, array)
    assert_same_bits(normal(1, np.zeros((0, 3), ">i2")), np.zeros((0, 3)))


@pytest.mark.parametrize("name", pg.random.__all__)
def test_docstring_examples(name):
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner(verbose=False)
    (test,) = finder.find(getattr(pg.random, name), globs={"np": np, "pg": pg})
    assert runner.run(test) == (0, 1)


def test_the_module_can_be_imported_first():
    program = "from parallgo.random import normal; print(normal(7, 5), pg.random.normal is normal)"
    assert output_of(program) == f"{normal(7, 5)} True"
