"""The fused calls, tuples as elements, ranges, and explain."""

import array

import numpy as np
import pytest

import parallgo as pg
import reference
from reference import assert_same_bits, random_array


def on_rows(function):
    """A function of tuples as an operator for the reference, whose elements are rows."""
    return lambda a, b: np.stack(function(tuple(a.T), tuple(b.T)), axis=1)


def matrix_product(m, n):
    a, b, c, d = m
    e, f, g, h = n
    return a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h


def compose(first, then):
    return first[0] * then[0], first[1] * then[0] + then[1]


def test_dot_product(backend, rng):
    for n in (1, 1000, 300_001):
        x, y = random_array(rng, (2, n), "f4")
        total = pg.transform_reduce(lambda a, b: a * b, x, y, backend=backend)
        assert_same_bits(total, reference.tree(x * y, np.add)[0])


def test_fused_calls_take_the_keywords_of_the_plain_ones(backend, rng):
    x, scale, step = random_array(rng, (30, 70), "i4"), 3, 5
    options = {"init": 7, "axis": 1, "dtype": "i2", "backend": backend}

    def f(v, k):
        return v // scale + k

    def op(a, b):
        return a + b + step

    mapped = (x // scale + np.arange(70)).astype("i2") + step
    total = pg.transform_reduce(f, x, range(70), op=op, **options)
    assert_same_bits(total, 7 + mapped.sum(1, "i2"))
    result = pg.transform_scan(f, x, range(70), op=op, reverse=True, **options)
    assert_same_bits(result, 7 + mapped[:, ::-1].cumsum(1, "i2")[:, ::-1])


def test_fused_calls_keep_no_temporary(backend):
    n, pool = 4_000_000, pg.pool(backend)
    out = pg.empty(n, "i8", backend=backend)
    pool.limit = pool.stats().in_use + out.nbytes // 100
    try:
        count = pg.transform_reduce(lambda i: i % 3 == 0, range(n), backend=backend)
        pg.transform_scan(lambda i: i % 3 == 0, range(n), out=out)
    finally:
        pool.limit = None
    assert count == np.asarray(out)[-1] == 1_333_334


def test_ranges(backend):
    for given in (range(5), range(10, -1000, -7), range(-(2**63), 2**63 - 1, 2**61), range(0)):
        assert_same_bits(pg.to_device(given, backend), np.array(list(given), "i8"))
    with pytest.raises(OverflowError, match="int64"):
        pg.reduce(range(2**63, 2**63 + 2), backend=backend)


def test_matrix_products(backend, rng):
    for n in (1, 77, 70_001):
        # Odd determinants, so that the wrapped products never die out.
        x = random_array(rng, (n, 4), "u8") & ~np.uint64(1) | np.array([1, 1, 0, 1], "u8")
        members = tuple(x.T.copy())
        expected = reference.tree_scan(x, on_rows(matrix_product))
        assert_same_bits(np.stack(pg.scan(members, matrix_product, backend=backend), 1), expected)
        assert_same_bits(pg.reduce(members, matrix_product, backend=backend), expected[-1])


def test_a_moving_average_by_affine_maps(backend, rng):
    x, keep, take = random_array(rng, 300_001, "f4"), np.float32(0.9), np.float32(0.1)
    maps = pg.transform_scan(lambda v: (keep, take * v), x, op=compose, backend=backend)
    pairs = np.stack([np.full_like(x, keep), take * x], 1)
    assert_same_bits(np.stack(maps, 1), reference.tree_scan(pairs, on_rows(compose)))
    level = 0.0
    for value, result in zip(x[:500], maps[1], strict=False):
        level = 0.9 * level + 0.1 * float(value)
        assert result == pytest.approx(level, abs=1e-4)


def test_mean_and_variance_in_one_pass(backend, rng):
    def merge(a, b):
        count, gap = a[0] + b[0], b[1] - a[1]
        return count, a[1] + gap * b[0] / count, a[2] + b[2] + gap * gap * a[0] * b[0] / count

    x = 1e6 + rng.standard_normal((7, 30_001))
    for axis in (None, 0, 1):
        count, mean, squares = pg.transform_reduce(
            lambda v: (1, v, 0.0), x, op=merge, axis=axis, backend=backend
        )
        assert count.dtype == np.int64
        np.testing.assert_allclose(mean, x.mean(axis), rtol=1e-14)
        np.testing.assert_allclose(squares / count, x.var(axis), rtol=1e-8)


def test_maximum_subarray(backend, rng):
    def join(a, b):
        total, head, tail, best = a
        return (
            total + b[0],
            max(head, total + b[1]),
            max(b[2], tail + b[0]),
            max(best, b[3], tail + b[1]),
        )

    x = rng.integers(-100, 100, 100_003, "i4")
    sums = np.concatenate([[0], x.cumsum()])
    *_, best = pg.transform_reduce(lambda v: (v, v, v, v), x, op=join, backend=backend)
    assert best == (sums[1:] - np.minimum.accumulate(sums[:-1])).max()


def test_members_of_different_sizes(backend, rng):
    def segmented(a, b):
        return a[0] | b[0], b[1] if b[0] else a[1] + b[1]

    heads, x = rng.random((40, 3001)) < 0.01, rng.integers(0, 100, (40, 3001))
    for axis in (0, 1):
        sums = x.cumsum(axis)
        expected = sums - np.maximum.accumulate(np.where(heads, sums - x, 0), axis)
        seen, result = pg.scan((heads, x), segmented, axis=axis, backend=backend)
        assert_same_bits(result, expected)
        assert_same_bits(seen, np.logical_or.accumulate(heads, axis))


def test_built_in_operators_act_on_each_member(backend, rng):
    x, y = random_array(rng, 5000, "f4"), random_array(rng, 5000, "i2")
    out = (np.empty(5000, "f8"), np.empty(5000, "i8"))
    assert pg.scan((x, y), init=(0.5, 2), out=out, backend=backend) is out
    assert_same_bits(out[0], (0.5 + reference.prefix_sum(x)).astype("f8"))
    assert_same_bits(out[1], 2 + y.cumsum())


def test_tuple_forms_must_match():
    pair = (np.ones(3), [1, 2, 3])
    assert pg.reduce((1, 2, 3)) == 6
    assert_same_bits(pg.transform(lambda p: p[0] + p[1], pair), [2.0, 3.0, 4.0])
    assert pg.reduce((array.array("i", [1, 2]), array.array("d", [3, 4]))) == (3, 7)
    with pytest.raises(TypeError, match="dtype is one type"):
        pg.scan(pair, dtype=("f4", "i4"))
    with pytest.raises(ValueError, match="init must be a tuple of 2"):
        pg.reduce(pair, init=0)
    with pytest.raises(ValueError, match="out must be a tuple of 2"):
        pg.scan(pair, out=np.empty(3))
    with pytest.raises(pg.OperatorError, match=r"must return a tuple of 2.*test_fusion.py.*line"):
        pg.reduce(pair, lambda a, b: a[0] + b[0])
    with pytest.raises(ValueError, match="do not broadcast"):
        pg.reduce((np.ones(3), np.ones(4)))


def test_explain_runs_nothing(backend):
    x, out = np.ones(100, "i4"), np.zeros(100, "i4")
    in_use = pg.pool(backend).stats().in_use
    explanation = pg.explain(pg.transform, lambda v: v ^ 0x5A5A5, x, out=out, backend=backend)
    assert explanation.device == pg.empty(0, backend=backend).device
    assert f"runs on {explanation.device.id}" in str(explanation)
    assert "0x5a5a5" in explanation.source or str(0x5A5A5) in explanation.source
    assert not out.any()
    assert pg.pool(backend).stats().in_use <= in_use


def test_explain_gives_its_reason_and_the_calls_errors(backend):
    assert "auto" in pg.explain(pg.reduce, [1, 2]).reason
    assert "arrays are there" in pg.explain(pg.scan, pg.empty(3, backend=backend)).reason
    with pg.use(backend):
        assert "parallgo.use" in pg.explain(pg.saxpy, 2, [1], [2]).reason
    with pytest.raises(ValueError, match="unknown op"):
        pg.explain(pg.reduce, [1], "median")
    with pytest.raises(TypeError, match="explain takes one of"):
        pg.explain(print, [1])
