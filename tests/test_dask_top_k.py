"""`top_k` on Dask arrays, against NumPy's stable sort."""

import numpy as np
import pytest

import parallgo as pg
from reference import assert_same_bits
from test_order_statistics import assert_taken, stable_order
from test_search import awkward

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


@pytest.fixture(autouse=True)
def on_the_cpu():
    with pg.use("cpu"), dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("chunks", [17, 700, ((0, 3, 0, 697),)], ids=str)
def test_ties_keep_their_order_for_any_chunks(rng, chunks):
    x = awkward(rng, 700, np.dtype("f4"))
    for k in (0, 40, 700):
        values, indices = dask.compute(*pg.top_k(da.from_array(x, chunks), k))
        assert_same_bits(indices, order := stable_order(x, reverse=True)[:k])
        assert_taken(values, x, order, 0)


@pytest.mark.parametrize("axis", [0, -1, None])
def test_a_key_of_a_lazy_along_an_axis(rng, axis):
    x, row, table = rng.integers(0, 9, (20, 30)), np.arange(30), rng.integers(0, 4, 9)
    lazy = pg.lazy(lambda a, b: (a, b), da.from_array(x, (7, 11)), row)
    found = pg.top_k(lazy, 9, smallest=True, key=lambda pair: table[pair[0]], axis=axis)
    values, indices = dask.compute(*found)
    assert found[1].shape == indices.shape
    assert_same_bits(indices, order := np.argsort(table[x], axis, "stable").take(range(9), axis))
    assert_taken(values, (x, np.broadcast_to(row, x.shape)), order, axis)


def test_unknown_chunk_sizes(rng):
    x = rng.integers(0, 9, 500)
    kept = pg.copy_if(da.from_array(x, 25), lambda v: v < 5)
    assert_same_bits(pg.top_k(kept, 30)[1].compute(), stable_order(x[x < 5], reverse=True)[:30])
    too_many = pg.top_k(kept, 499)[0]
    with pytest.raises(ValueError, match="k must be from 0 to the length of x"):
        too_many.compute()


def test_what_is_refused_at_once():
    x = da.ones(9, chunks=4)
    with pytest.raises(
        ValueError, match="k must be from 0 to the length of x along the axis, 9, not 10"
    ):
        pg.top_k(x, 10)
    with pytest.raises(TypeError, match="takes no out"):
        pg.top_k(x, 1, out=(np.ones(1), np.ones(1, int)))
    with pytest.raises(TypeError, match="takes no Dask array"):
        pg.kth_value(x, 1)
