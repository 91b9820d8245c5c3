"""`top_k` and `kth_value`, against NumPy's stable sort."""

from collections import namedtuple

import numpy as np
import pytest

import parallgo as pg
from parallgo.algorithms import order_statistics
from parallgo.lowering import linking
from parallgo_cpu.radix_select_steps import JITTER, SAMPLES
from reference import assert_same_bits, random_array
from test_search import awkward

Pair = namedtuple("Pair", "score name")


def stable_order(x, axis=-1, reverse=False):
    """Every NaN is last, and equal to any other. A tuple is in lexicographic order."""
    ranks = []
    for member in x if isinstance(x, tuple) else (x,):
        rank = np.unique(member, return_inverse=True)[1].reshape(member.shape)
        ranks.append(np.where(member == member, -rank if reverse else rank, member.size))
    return np.lexsort(ranks[::-1], axis)


def assert_taken(found, x, indices, axis):
    if isinstance(x, tuple):
        assert type(found) is type(x)
        for pair in zip(found, x, strict=True):
            assert_taken(*pair, indices, axis)
        return
    found, expected = np.asarray(found), np.take_along_axis(x, indices, axis)
    assert found.shape == expected.shape
    assert found.tobytes() == expected.astype(found.dtype, casting="equiv").tobytes()


def check_top(x, counts, keys=None, given=None, smallest=False, axis=-1, **options):
    order = stable_order(x if keys is None else keys, axis, not smallest)
    given = x if given is None else given
    for k in counts:
        values, indices = pg.top_k(given, k, smallest=smallest, axis=axis, **options)
        assert_same_bits(indices, first := order.take(range(k), axis))
        assert_taken(values, x, first, axis)


def check_kth(x, ranks, keys=None, given=None, axis=-1, **options):
    order = stable_order(x if keys is None else keys, axis)
    found = pg.kth_value(x if given is None else given, ranks, axis=axis, **options)
    assert_taken(found, x, order.take(ranks, axis), axis)


def shapes_of_data(rng, shape):
    spread = random_array(rng, shape, "f4")
    yield from (spread, np.sort(spread), -np.sort(spread), awkward(rng, shape, spread.dtype))
    # Equal keys with unequal bits, so that each tie can be told from its neighbours.
    yield rng.choice(np.array([0.0, -0.0], "f4"), shape)
    yield (rng.integers(1, 2**22, shape, "u4") | 0x7FC00000).view("f4")
    yield (1 + rng.integers(0, 300, shape) * 2.0**-23).astype("f4")


@pytest.mark.parametrize("length", [1, 9, 3001, 140_003])
@pytest.mark.slow_on_pocl
def test_top_k_of_every_shape_of_data(backend, rng, length):
    for x in shapes_of_data(rng, length):
        check_top(x, {min(k, length) for k in (0, 1, 20, 700, length // 9)}, backend=backend)


def test_kth_value_of_every_shape_of_data(backend, rng):
    for length in (9, 3001, 140_003):
        for x in shapes_of_data(rng, length):
            check_kth(x, [0, -1, length // 2, *rng.integers(-length, length, 2)], backend=backend)


@pytest.mark.parametrize("shape", [(700, 5), (90, 33), (20, 256), (9, 1001), (2, 140_001)])
@pytest.mark.slow_on_pocl
def test_rows(backend, rng, shape):
    for x in shapes_of_data(rng, shape):
        check_top(x, (1, 5, shape[1] // 8), backend=backend)
        check_kth(x, [shape[1] // 3, -1], backend=backend)


@pytest.mark.slow_on_pocl
def test_a_line_in_many_parts(backend, rng):
    x = rng.standard_normal(2**22 + 5, "f4")
    ranks = [0, 1234567, -100]
    assert_same_bits(pg.kth_value(x, ranks, backend=backend), np.sort(x)[ranks])
    # A GPU sorts all that the pruning leaves for this k.
    indices = pg.top_k(x := x.round(1), 1100, backend=backend)[1]
    assert_same_bits(indices, np.argsort(-x, kind="stable")[:1100])


@pytest.mark.parametrize("shape", [(2**18,), (40, 2**17)])
def test_a_sample_that_misleads_the_cpu(rng, shape):
    x, k = rng.standard_normal(shape, "f4"), np.arange(SAMPLES)
    step = shape[-1] // SAMPLES
    for outlier in (-9, 9):
        x[..., k * step + k * JITTER % step] = outlier
        assert_same_bits(pg.kth_value(x, 99_999, backend="cpu"), np.sort(x)[..., 99_999])


@pytest.mark.slow_on_pocl
def test_counts_in_several_batches(backend, rng, monkeypatch):
    """As in a line of over 2**31 elements."""
    monkeypatch.setattr("parallgo_gpu.radix_select.LOG_BATCH", 16)
    monkeypatch.setattr("parallgo_cpu.radix_select.LONGEST_PART", 2**12)
    monkeypatch.setattr(linking, "compiled", lambda runtime, kernel: runtime.compile(kernel))
    check_kth(awkward(rng, 140_003, np.dtype("f4")), [9, 70_000, -9], backend=backend)


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f8", "c8", "c16", "M8[s]"])
@pytest.mark.slow
def test_every_kind_and_width_of_key(quick_backend, rng, dtype):
    x = awkward(rng, 140_000, dtype := np.dtype(dtype))
    if dtype.kind not in "mM":
        x[::2] = random_array(rng, 70_000, dtype)
    check_top(x, [30], smallest=dtype.kind in "uf")
    check_kth(x, [3, 50_000, 70_000, -1])
    assert_same_bits(pg.kth_value(x, 3), np.sort(x, kind="stable")[3])


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_of_any_layout(quick_backend, rng, axis):
    x = rng.integers(0, 500, np.roll((300, 4, 6), axis), "i2")
    for view in (np.asfortranarray(x), x[::-1, :, ::2], x.astype(">i2")):
        check_top(view, (2, 9), axis=axis)
        check_kth(view, [-7, 5], axis=axis)
        assert_same_bits(
            pg.kth_value(view, 5, axis=axis), np.sort(view, axis).take(5, axis).astype("i2")
        )


@pytest.mark.slow
def test_no_axis_makes_one_line(quick_backend, rng):
    x = rng.integers(0, 500, (30, 50, 7), "i2").transpose(1, 0, 2)
    values, indices = pg.top_k(x, 9, axis=None)
    assert_same_bits(indices, stable_order(x.ravel(), reverse=True)[:9])
    assert_same_bits(values, x.ravel()[indices])
    assert pg.kth_value(x, 4000, axis=None) == np.sort(x, None)[4000]


@pytest.mark.slow
def test_tuples_whose_keys_take_several_words(quick_backend, rng):
    shape = (3, 50_000)
    first, second = rng.integers(-1, 2, (2, *shape))
    x = Pair(first.astype("i1"), second), awkward(rng, shape, np.dtype("f4"))
    check_top(x, [3], keys=(*x[0], x[1]))
    check_kth(x, [77, 30_000], keys=(*x[0], x[1]))
    short = tuple(member[:, :40] for member in (second, first))
    check_kth(short, [17, 30])


@pytest.mark.slow_on_pocl
def test_a_key_of_a_lazy_on_a_device(backend, rng):
    x, weights = rng.integers(0, 50, 5000), rng.integers(0, 9, 50).astype("u1")
    lazy = pg.lazy(lambda v, i: (v, i * 2), pg.to_device(x, backend), range(5000))
    stored, keys = (x, np.arange(5000) * 2), (weights[x], x > 9)

    def key(pair):
        return weights[pair[0]], pair[0] > 9

    check_top(stored, [20], keys, lazy, smallest=True, key=key)
    check_kth(stored, [2222], keys, lazy, key=key)
    assert type(pg.top_k(lazy, 20, smallest=True, key=key)[1]) is pg.Array


def test_many_ranks_with_room_to_sort_and_without(quick_backend, rng, monkeypatch):
    x = awkward(rng, (3, 2000), np.dtype("f4"))
    ranks = rng.integers(-2000, 2000, order_statistics.MOST_SELECTED + 1)
    check_kth(x, ranks)
    monkeypatch.setattr("parallgo.planning.call.Call.has_room_for", lambda *_: False)
    check_kth(x[:, 1:], ranks // 2)
    check_kth(x[0], range(0, 2000, 50))


def test_nothing_to_find(quick_backend):
    assert [each.shape for each in pg.top_k(np.empty((0, 5)), 2)] == [(0, 2)] * 2
    assert [each.shape for each in pg.top_k(np.empty((3, 0)), 0)] == [(3, 0)] * 2
    assert pg.kth_value(np.empty((0, 5)), 1).shape == pg.kth_value([], []).shape == (0,)


def test_out_may_overlap_the_input(quick_backend, rng):
    x = random_array(rng, 5000, "f4")
    order, own, indices = stable_order(x, reverse=True), pg.to_device(x), pg.empty(40, "i4")
    out = (own[:20], indices[::2])
    assert pg.top_k(own, 20, out=out) is out
    assert_same_bits(own, np.r_[x[order[:20]], x[20:]])
    assert_same_bits(indices[::2], order[:20].astype("i4"))
    expected = np.sort(x)[[5, 9, 2500]]
    assert_same_bits(pg.kth_value(x, (5, 9, 2500), out=x[:3]), expected)


def test_a_key_that_fails_writes_nothing(quick_backend):
    x, table, out = np.arange(5000), np.arange(4999), np.full(2, 7)
    with pytest.raises(IndexError, match="out of its range"):
        pg.kth_value(x, [1, 2], key=lambda v: table[v], out=out)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("call", "k", "error"),
    [(pg.top_k, k, ValueError) for k in (-1, 4, 2**70)]
    + [(pg.top_k, k, TypeError) for k in (1.0, True, None, [1])]
    + [(pg.kth_value, k, IndexError) for k in (3, -4, 2**70, [0, 3], [0] * 99 + [-4])]
    + [(pg.kth_value, k, TypeError) for k in (1.0, True, None, "1", [0.5], [[1]], np.ones(2))],
)
def test_a_bad_k_is_named(call, k, error):
    call([3, 1, 4], 1, backend="cpu")
    with pytest.raises(error, match=r"^k (is|must)"):
        call([3, 1, 4], k, backend="cpu")


def test_other_bad_arguments():
    with pytest.raises(IndexError, match="k is 0"):
        pg.kth_value([], 0)
    with pytest.raises(OverflowError, match="an index of up to 299"):
        pg.top_k(np.ones(300), 1, out=(np.ones(1), np.ones(1, "i1")))
    for call in (pg.top_k, pg.kth_value):
        with pytest.raises(ValueError, match="x must have at least one dimension"):
            call(3, 0)
        with pytest.raises(np.exceptions.AxisError):
            call([3], 0, axis=1)
        with pytest.raises(TypeError, match="axis must be"):
            call([3], 0, axis=(0,))
        with pytest.raises(ValueError, match="lengths must be equal"):
            call(([3], [1, 2]), 0)


@pytest.mark.slow_on_pocl
def test_the_scratch_is_a_tenth_of_the_input(backend, rng):
    pool = pg.pool(backend)
    for x in (rng.random(2**22, "f4"), np.ones(2**22, "f4")):
        resident, limit = pg.to_device(x, backend), pool.limit
        pool.limit = pool.stats().in_use + x.nbytes // 10
        try:
            assert pg.kth_value(resident, 2**20) == np.partition(x, 2**20)[2**20]
            assert_same_bits(pg.top_k(resident, 2500)[0], np.sort(x)[:-2501:-1])
        finally:
            pool.limit = limit


def test_a_new_k_or_length_compiles_nothing(quick_backend, rng):
    def run(length, k):
        check_top(x := random_array(rng, length, "f4"), [k])
        check_kth(x, [k])

    run(70_000, 50)
    before = linking.compiled.cache_info().misses
    run(71_111, 61)
    assert linking.compiled.cache_info().misses == before


def test_a_recorded_program_sees_new_data(quick_backend, rng):
    x, many = pg.empty(140_003, "f4"), range(0, 140_003, 5000)
    with pg.record() as program:
        (values, indices), median = pg.top_k(x, 20), pg.kth_value(x, 70_001)
        several = pg.kth_value(x, many)
    for _ in range(2):
        x[...] = new = random_array(rng, len(x), "f4")
        program.run()
        assert_same_bits(indices, order := stable_order(new, reverse=True)[:20])
        assert_same_bits(values, new[order])
        assert_same_bits(median, np.sort(new)[70_001])
        assert_same_bits(several, np.sort(new)[many])
