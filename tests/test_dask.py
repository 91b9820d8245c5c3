"""Calls on Dask arrays give the bits of one machine, however the arrays are cut."""

import collections
import itertools
import math
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

import parallgo as pg
import reference
from conftest import available
from order_probes import mix
from parallgo.base import trees
from reference import assert_same_bits, random_array


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(params=["NumPy", "CuPy"])
def cut(request, rng):
    """Cuts an array at random places, some of which coincide and so leave empty blocks."""

    def cut(x, most=12):
        ends = (np.sort(rng.integers(0, n + 1, rng.integers(1, most))) for n in x.shape)
        chunks = [np.diff([0, *e, n]).tolist() for e, n in zip(ends, x.shape, strict=True)]
        return da.from_array(convert(x), tuple(map(tuple, chunks)), name=False)

    convert = np.asarray
    if request.param == "CuPy":
        available("cuda")
        convert = pytest.importorskip("cupy").asarray
    cut.convert = convert
    return cut


def check(lazy, expected):
    assert trees.form(lazy) == trees.form(expected)
    arrays = trees.leaves(lazy)
    pairs = zip(arrays, dask.compute(*arrays), trees.leaves(expected), strict=True)
    for array, result, wanted in pairs:
        assert isinstance(array, da.Array) and array.dtype == result.dtype
        assert array.shape == result.shape or np.isnan(array.shape).any()
        assert not array.ndim or type(array._meta) is type(result)
        assert_same_bits(pg.to_host(result), wanted)


def unsized(x):
    return pg.copy_if(x, lambda v: v == v)


def test_sums_keep_their_order(cut, rng):
    for length in (1, 2, 17, 1000, 4096, 70_001):
        x = random_array(rng, length, "f4")
        for lazy in (cut(x, 40), unsized(cut(x))):
            check(pg.reduce(lazy), reference.tree(x, np.add)[0])
            check(pg.scan(lazy), reference.prefix_sum(x))


def test_own_operators_keep_their_order(cut, rng):
    for length in (1, 3, 64, 5001):
        x = random_array(rng, length, "f4")
        check(pg.reduce(cut(x, 90), mix), reference.tree(x, mix)[0])
        check(pg.scan(cut(x, 90), mix), reference.tree_scan(x, mix))


@pytest.mark.slow
@pytest.mark.parametrize("op", ["sum", mix, "max"], ids=["sum", "own", "exact"])
def test_exclusive_and_reversed_scans(cut, rng, op):
    scan = {"sum": reference.prefix_sum, "max": np.maximum.accumulate}.get(op)
    scan, join = scan or (lambda x: reference.tree_scan(x, mix)), {"sum": np.add, mix: mix}.get(op)
    init = np.float32(0.3)
    for length, step in itertools.product((1, 2, 64, 777), (1, -1)):
        x = random_array(rng, length, "f4")
        expected = np.append(init, (join or np.maximum)(init, scan(x[::step])))[:-1][::step]
        for lazy in (cut(x), unsized(cut(x)), da.from_array(cut.convert(x), 16)):
            check(pg.scan(lazy, op, exclusive=True, reverse=step < 0, init=init), expected)


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1])
def test_along_an_axis(cut, rng, axis):
    x, init = random_array(rng, (37, 21), "f4"), random_array(rng, (21, 37)[axis], "f4")
    lines, lazy = np.moveaxis(x, axis, 0), cut(x, 4)
    check(pg.reduce(lazy, axis=axis, init=cut(init)), init + reference.tree(lines, np.add)[0])
    check(pg.scan(lazy, axis=axis), np.moveaxis(reference.prefix_sum(lines), 0, axis))
    folds = np.concatenate([init[None], mix(init, reference.tree_scan(lines, mix))[:-1]])
    check(pg.scan(lazy, mix, axis=axis, init=init, exclusive=True), np.moveaxis(folds, 0, axis))
    check(pg.argmax(lazy, axis=axis), x.argmax(axis))


def test_several_axes_run_in_c_order(cut, rng):
    x, y = random_array(rng, (5, 7, 6), "f4"), random_array(rng, (7, 1), "f4")
    lazy, products = cut(x, 4), (x * y).ravel()
    check(pg.inner_product(lazy, y), reference.tree(products, np.add)[0])
    check(pg.scan(lazy), reference.prefix_sum(x.ravel()))
    lines = x.transpose(0, 2, 1).reshape(30, 7)
    check(pg.reduce(lazy, axis=(0, 2)), reference.tree(lines, np.add)[0])
    check(pg.minmax(lazy, axis=(0, 2)), (lines.min(0), lines.max(0)))
    ties = rng.integers(0, 3, x.shape).astype("i1") + (np.arange(5) > 1)[:, None, None]
    check(pg.argmax(cut(ties, 4)), ties.argmax())


def test_float16_totals_travel_in_float32(cut, rng):
    x = random_array(rng, 3001, "f2")
    check(pg.scan(cut(x)), reference.prefix_sum(x.astype("f4")).astype("f2"))


def test_a_sum_of_negative_zeros(cut):
    x = np.full(50, -0.0, "f4")
    check(pg.scan(cut(x)), x)


def test_tuples_ranges_and_captured_arrays(cut, rng):
    x, weights = rng.integers(0, 50, 999), rng.integers(1, 9, 50)

    def latest_heavy(a, b):
        return b if weights[b[1]] > 4 else a

    heavy = np.maximum.accumulate(np.where(weights[x] > 4, np.arange(999), 0))
    check(pg.scan((range(5, 2003, 2), cut(x)), latest_heavy), (5 + 2 * heavy, x[heavy]))


def test_the_other_calls(cut, rng):
    x, y = random_array(rng, (2, 2003), "f4")
    lazy = cut(x)
    check(pg.saxpy(2.5, lazy, cut(y)), 2.5 * x + y)
    check(pg.transform(lambda a, b: (a * b, a < b), lazy, y), (x * y, x < y))
    check(pg.transform(lambda v, top: v / top, lazy, pg.reduce(lazy, "max")), x / x.max())
    check(pg.copy_if(lazy, lambda v: v > 0, stencil=cut(y)), x[y > 0])
    check(pg.scan(np.float32(3), init=lazy[0]), x[:1] + 3)
    check(pg.scan(da.from_array(x, 700), init=lazy[0]), x[0] + reference.prefix_sum(x))
    check(pg.count_if(lazy, lambda v: v > 0), np.int64((x > 0).sum()))
    check(pg.minmax(lazy), (x.min(), x.max()))
    x[[700, 1500]] = np.nan
    check((pg.argmin(cut(x)), pg.argmin(unsized(cut(x)))), (np.int64(700), x[x == x].argmin()))


def test_histograms(cut, rng):
    x = random_array(rng, (50, 41), "f4")
    check(pg.histogram(lazy := cut(x, 7), 7), np.histogram(x, 7))
    check(pg.histogram(lazy, 7, range=pg.minmax(lazy)), np.histogram(x, 7))
    check(pg.histogram(lazy, 5, range=iter((0, 2))), np.histogram(x, 5, (0, 2)))
    check(pg.histogram(lazy, 7, density=True), np.histogram(x, 7, density=True))
    check(pg.histogram(lazy, [-1, 0, 0.5, 9]), np.histogram(x, [-1, 0, 0.5, 9]))
    x[3, 4] = np.inf
    with pytest.raises(ValueError, match="no finite range"):
        dask.compute(pg.histogram(cut(x)))


def test_no_elements(cut, rng):
    x = np.empty(0, "f4")
    for lazy in (cut(x), unsized(cut(np.full(9, np.nan, "f4")))):
        check((pg.reduce(lazy), pg.scan(lazy)), (np.float32(0), x))
        check(pg.histogram(lazy, 2), np.histogram(x, 2))
        with pytest.raises(ValueError, match="empty"):
            pg.reduce(lazy, "min").compute()


@pytest.mark.slow
def test_blocks_that_stream_through_a_device(backend, rng):
    x, pool = random_array(rng, 300_001, "f4").astype(">f4"), pg.pool(backend)
    lazy, native = da.from_array(x, ((131_072, 168_929),)), x.astype("f4")
    pool.limit = pool.stats().in_use + (2 << 20)
    try:
        check(pg.scan(lazy, mix, backend=backend), reference.tree_scan(native, mix))
    finally:
        pool.limit = None


def test_captured_values_are_read_when_the_graph_is_built():
    x, table, results = da.arange(10, chunks=3), np.arange(10), []
    for factor in (2, 2.0, -0.0, 0.0):
        results.append((pg.transform(lambda i: table[i] * factor, x), table * factor))  # noqa: B023
    table[:] = 0
    check(*map(tuple, zip(*results, strict=True)))


def test_the_same_call_has_the_same_name():
    x = da.ones(10, chunks=3)
    assert pg.scan(x, mix).name == pg.scan(x, mix).name != pg.scan(x, mix, reverse=True).name
    assert pg.saxpy(2, x, x).name == pg.saxpy(2, x, da.ones(10, chunks=3)).name
    before = pg.scan(kept := unsized(x)).name
    assert pg.scan(kept.compute_chunk_sizes()).name != before


def test_rows_of_unknown_number(cut, rng):
    x, init = random_array(rng, (50, 3), "f4"), random_array(rng, 3, "f4")
    lazy = da.from_array(cut.convert(x), (7, 3))
    lazy, x = lazy[lazy[:, 0] > 0], x[x[:, 0] > 0]
    check(pg.scan(lazy), reference.prefix_sum(x.ravel()))
    check(pg.reduce(lazy, axis=0, init=init), init + reference.tree(x, np.add)[0])
    check(pg.argmin(lazy), x.argmin())


def never_computed(size=10, dtype="f4"):
    return da.zeros(size, chunks=3).map_blocks(lambda _: 1 / 0, meta=np.empty(0, dtype))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: pg.scan(x, lambda a, b: [a, b]), pg.OperatorError, "list"),
        (lambda x: pg.transform(lambda v: v + x[0], range(3)), pg.OperatorError, "as an input"),
        (lambda _: pg.saxpy(300, never_computed(dtype="i1"), 1), OverflowError, "300"),
        (lambda x: pg.scan(x, max, exclusive=True, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: pg.saxpy(1, x, np.ones(4)), ValueError, r"\(10,\), \(4,\)"),
        (lambda x: pg.saxpy(1, unsized(x), np.ones(4)), ValueError, "compute_chunk_sizes"),
        (
            lambda x: pg.reduce(da.ones((10, 4), chunks=(3, 2))[x > 0]),
            ValueError,
            "compute_chunk_sizes",
        ),
        (lambda x: pg.reduce(da.ma.masked_less(x, 0)), TypeError, "masked"),
        (lambda _: pg.reduce(never_computed(dtype="U1")), TypeError, "strings"),
        (lambda x: pg.reduce(x, backend="gpu"), ValueError, "unknown backend"),
        (lambda x: pg.scan(x, out=np.ones(10)), TypeError, "store"),
        (lambda x: pg.scan(np.ones(10), out=x), TypeError, "out cannot be"),
        (lambda x: pg.reduce([x, x]), TypeError, "compute"),
        (lambda x: pg.explain(pg.scan, x), TypeError, "one block"),
        (lambda x: pg.histogram([1], range=(0, x.max())), TypeError, "compute"),
        (lambda x: pg.histogram(x, [0, x.max()]), TypeError, "compute"),
        (lambda x: pg.histogram(x, range=(np.nan, x.max())), ValueError, "one is nan"),
        (lambda x: pg.histogram(x, range=(0, dask.delayed(1))), ValueError, "one is Delayed"),
        (lambda x: pg.reduce((x.min(), x.max())), TypeError, "compute"),
        (lambda x: pg.reduce(collections.deque([x])), TypeError, "compute"),
        (lambda x: pg.reduce(x[:, None][x > 0], axis=1, init=[1, 2]), ValueError, "chunk_sizes"),
        (lambda x: pg.reduce(x[:, None][x > 0], axis=1, init=[1] * 3), ValueError, "chunk_sizes"),
        (lambda x: pg.histogram(x, 0), ValueError, "positive"),
        (lambda x: pg.find_if(x, abs), TypeError, "compute"),
        (pg.sort, TypeError, "compute"),
        (pg.to_device, TypeError, "compute"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_come_when_the_graph_is_built(call, error, cause):
    with pytest.raises(error, match=cause):
        call(never_computed())


def test_blocks_that_are_not_as_declared():
    x = da.arange(6.0, chunks=3)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        pg.saxpy(1, x[x % 3 == 0], x[x >= 0]).compute()
    with pytest.raises(ValueError, match=r"length 3, but it has 2.*compute_chunk_sizes"):
        pg.scan(x.map_blocks(lambda block: block[1:])).compute()
    with pytest.raises(TypeError, match=r"says that it is float32.*block of float64"):
        pg.reduce(x.map_blocks(lambda block: block, meta=np.empty(0, "f4"))).compute()


def test_the_backend_is_the_one_in_use_when_the_graph_is_built():
    lazy = pg.reduce(da.ones(9, chunks=2), backend="opencl:99")
    with pytest.raises(pg.BackendUnavailableError):
        lazy.compute()
    with pg.use(available("opencl")):
        lazy = pg.copy(da.ones(9, chunks=5))
    before = pg.pool("opencl").stats()
    assert lazy.compute().sum() == 9
    after = pg.pool("opencl").stats()
    assert after.hits + after.misses > before.hits + before.misses


def test_a_scan_moves_only_a_few_totals(rng):
    x, moved = da.from_array(random_array(rng, 10**6, "f4"), 33_333), []

    def note(key, result, *_):
        if "-totals-" in key[0] or "-merge-" in key[0]:
            moved.append((len(result), len(pickle.dumps(result))))

    lazy = pg.scan(x)
    with Callback(posttask=note):
        lazy.compute(optimize_graph=False)
    counts, sizes = zip(*moved, strict=True)
    assert len(moved) > 30 and max(counts) <= 2 * math.log2(10**6) and max(sizes) < 4096
    for key, needs in lazy.dask.get_all_dependencies().items():
        blocks = [each for each in needs if each[0] in (x.name, lazy.name)]
        assert len(blocks) <= 1 and (key[0] != lazy.name or blocks == [(x.name, key[1])])


@pytest.mark.parametrize("call", [pg.reduce, pg.scan])
def test_the_graph_is_linear_and_shallow(call):
    needs = call(da.ones(10_000 * 7, chunks=7)).dask.get_all_dependencies()
    assert len(needs) < 3.5 * 10_000 and sum(map(len, needs.values())) < 10 * 10_000
    depths = {}
    for key in dask.core.toposort(needs, dependencies=needs):
        depths[key] = 1 + max((depths[each] for each in needs[key]), default=0)
    assert max(depths.values()) <= 12


def test_the_first_of_equal_extremes_wins_in_transposed_blocks():
    m = np.ones((80, 40))
    m[0, 39] = m[39, 0] = 0
    assert pg.argmin(da.from_array(m, 40).T).compute() == m.T.argmin()


@pytest.mark.slow
def test_lazy_inputs_finish_keepdims_and_rows(cut, rng):
    x, m = random_array(rng, 300, "f4"), random_array(rng, (300, 5), "f4")
    Pair = collections.namedtuple("Pair", "total most")
    calls = [
        lambda x, m: pg.scan(Pair(x, x), ("sum", "max"), finish=lambda t: t.total - t.most),
        lambda x, m: pg.scan((x, x), ("sum", "prod"), exclusive=True),
        lambda x, m: pg.reduce(pg.lazy(lambda a, b: a * b, m, x[:, None])[5:], finish=abs),
        lambda x, m: pg.reduce(pg.lazy(lambda v: Pair(v, v), m), axis=0, keepdims=True),
        lambda x, m: pg.argmin(pg.lazy(abs, pg.lazy(np.sin, m)), keepdims=True),
        lambda x, m: pg.histogram(pg.lazy(abs, x), 4),
        lambda x, m: pg.copy_if(m, lambda v: v > 0, stencil=pg.lazy(np.sin, x)),
        lambda x, m: pg.remove_if((x, pg.lazy(abs, m)), lambda v: v > 0, stencil=x),
    ]
    for call in calls:
        check(call(cut(x), cut(m)), call(x, m))
    assert np.isnan(pg.lazy(abs, unsized(cut(x))).shape).all()
