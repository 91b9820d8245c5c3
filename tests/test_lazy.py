"""A lazy input gives the bits of its stored copy, in every algorithm."""

import operator
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from conftest import available
from order_probes import subtract
from reference import assert_same_bits, assert_same_results, random_array

LENGTH = 70_001


def is_positive(v):
    return v > 0


# `d` has floats `x`, sorted `keys`, `pairs` of both, `indices` and `offsets`.
CALLS = {
    "reduce": lambda d: pg.reduce(d.x),
    "gather": lambda d: pg.gather(d.x, d.indices),
    "segmented_reduce": lambda d: pg.segmented_reduce(d.x, d.offsets),
    "unique": lambda d: pg.unique(d.keys),
    "copy": lambda d: pg.copy(d.pairs),
    "fill": lambda d: pg.fill((np.empty(LENGTH), np.empty(LENGTH, "f2")), d.pairs),
    "transform": lambda d: pg.transform(lambda p, v: p[0] * v - p[1], d.pairs, d.x),
    "saxpy": lambda d: pg.saxpy(0.1, d.x, d.x),
    "inner_product": lambda d: pg.inner_product(d.x, d.keys),
    "scan": lambda d: pg.scan(d.x, subtract, reverse=True, exclusive=True, init=d.x[3]),
    "argmax": lambda d: pg.argmax(d.pairs),
    "minmax": lambda d: pg.minmax(d.x),
    "count_if": lambda d: pg.count_if(d.x, is_positive),
    "find_if": lambda d: pg.find_if(d.keys, lambda k: k > 900),
    "mismatch": lambda d: pg.mismatch(d.keys[1:], d.keys[:-1]),
    "is_sorted": lambda d: (pg.is_sorted(d.keys), pg.is_sorted(d.keys[::-1])),
    "adjacent_difference": lambda d: pg.adjacent_difference(d.x),
    "copy_if": lambda d: pg.copy_if(d.pairs, is_positive, stencil=d.x),
    "partition": lambda d: pg.partition(d.x, is_positive),
    "scatter": lambda d: pg.scatter(d.x, d.indices, np.zeros(LENGTH, "f4")),
    "sort": lambda d: (pg.sort(d.pairs), pg.sort(d.x, key=abs)),
    "argsort": lambda d: (pg.argsort(d.x), pg.argsort(d.x, key=abs)),
    "sort_by_key": lambda d: pg.sort_by_key(d.x, d.pairs),
    "reduce_by_key": lambda d: pg.reduce_by_key(d.keys, d.x, lambda a, b: max(a, b)),
    "scan_by_key": lambda d: pg.scan_by_key(d.keys, d.x, exclusive=True),
    "run_length_encode": lambda d: pg.run_length_encode(d.pairs),
    "segmented_scan": lambda d: pg.segmented_scan(d.x, d.offsets, lambda a, b: min(b, a)),
    "bounds": lambda d: (pg.lower_bound(d.keys, d.x), pg.upper_bound(d.keys, [5, 7])),
    "merge": lambda d: pg.merge(d.keys, d.keys[::3]),
    "set_difference": lambda d: pg.set_difference(d.keys, [3, 3, 8]),
    "histogram": lambda d: (pg.histogram(d.x, 7), pg.histogram(d.x, d.offsets)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_every_algorithm_gives_the_bits_of_the_stored_array(backend, rng, name):
    """The inputs have a number, a broadcast array, a range, a lookup and a tuple among them."""
    x, scale = random_array(rng, LENGTH, "f4"), np.float32([0.3])
    table = rng.integers(-LENGTH, LENGTH, LENGTH)
    ends = np.sort(rng.integers(0, LENGTH // 2, 40))
    stored = SimpleNamespace(
        x=2 * x * scale, keys=np.arange(LENGTH) // 70, indices=table[::-1], offsets=2 * ends
    )
    lazy = SimpleNamespace(
        x=pg.lazy(lambda two, v, s: two * v * s, 2, x, scale),
        keys=pg.lazy(lambda i: i // 70, range(LENGTH)),
        indices=pg.lazy(lambda i: table[~i], range(LENGTH)),
        offsets=pg.lazy(operator.add, ends, ends),
    )
    stored.pairs = stored.keys, stored.x
    lazy.pairs = pg.lazy(lambda k, v: (k, v), lazy.keys, lazy.x)
    with pg.use(backend):
        assert_same_results(CALLS[name](lazy), CALLS[name](stored))


def test_it_is_where_its_arrays_are(backend, rng):
    m, row = random_array(rng, (33, 50), "f4"), random_array(rng, 50, "f4")
    v = pg.lazy(operator.sub, pg.to_device(m, backend), row)
    assert (v.shape, v.dtype, v.ndim, v.size, len(v)) == ((33, 50), "f4", 2, 1650, 33)
    assert pg.copy(v).backend == pg.to_device(v).backend == backend
    assert_same_bits(v, m - row)
    on_host = pg.lazy(operator.sub, m, row)
    assert pg.to_device(on_host, backend).backend == backend
    assert_same_bits(pg.to_device(on_host, backend), m - row)


def test_slices_are_numpys(quick_backend, rng):
    m, column = random_array(rng, (5, 6, 7), "i4"), random_array(rng, (6, 1), "i4")
    v = pg.lazy(lambda a, b, c, k: a + b * c + k, pg.to_device(m), column, range(7), 3)
    whole, counting = m + column * np.arange(7) + 3, pg.lazy(abs, range(9))
    choices = [1, -2, slice(None), slice(1, 4), slice(None, None, -2), slice(3, 1)]
    for _ in range(40):
        index = [choices[k] for k in rng.integers(0, 6, rng.integers(4))]
        for extra in (None, ...)[rng.integers(3) :]:
            index.insert(rng.integers(len(index) + 1), extra)
        assert v[tuple(index)].shape == whole[tuple(index)].shape
        if rng.random() < 0.3:
            assert_same_bits(v[tuple(index)], whole[tuple(index)])
    for index in (4, np.s_[::-3], np.s_[:, None], None, np.s_[2, None]):
        assert_same_bits(counting[index], np.arange(9)[index])
    for bad in (9, (0, 0), [1], 1.0, True):
        with pytest.raises(IndexError):
            counting[bad]


@pytest.mark.parametrize("kind", ["bytes", "Series", "tensor", "Dask", "PyOpenCL"])
def test_slices_of_other_libraries_arrays(kind):
    x = np.arange(6, dtype="u1")
    if kind == "PyOpenCL":
        available("opencl")
        cl, arrays = map(pytest.importorskip, ("pyopencl", "pyopencl.array"))
        given = arrays.to_device(cl.CommandQueue(cl.create_some_context(False)), x)
    elif kind == "Dask":
        given = pytest.importorskip("dask.array").from_array(x, 4)
    elif kind == "tensor":
        given = pytest.importorskip("torch").from_numpy(x)
    else:
        given = bytes(x) if kind == "bytes" else pd.Series(x)
    v = pg.lazy(operator.pos, given)
    for index in (2, *np.s_[1:, 5:1, 1:5:-1, -9::-1, 9::-1, 4:0:-3], np.s_[2:, None]):
        sliced = pg.copy(v[index][...])
        assert_same_bits(sliced.compute() if kind == "Dask" else pg.to_host(sliced), x[index])


def test_a_slice_keeps_its_labels_and_stays_a_view():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 1.5, 2.5]})
    rows, column = pg.lazy(abs, frame)[1:], pg.lazy(abs, frame["a"])
    frame.iloc[1, 0] = 99
    assert np.asarray(rows)[0, 0] == 99
    assert pg.inner_product(column[1:], pd.Series([0, 1], [1, 2])) == 3
    with pytest.raises(ValueError, match="labels"):
        pg.inner_product(column[1:], pd.Series([0, 1]))


def test_its_result_has_the_type_that_it_would_be_stored_in():
    x = np.uint8([200, 100])
    v = pg.lazy(lambda a: 300 if a > 150 else 1, x)
    assert_same_bits(pg.transform(operator.mul, v, x), np.int64([60000, 100]))
    assert_same_bits(pg.copy(v, out=np.empty(2, "i1")), np.int8([44, 1]))
    halves = pg.lazy(lambda a: a / 3, np.float16([1, 7]))
    assert_same_bits(pg.transform(np.float32, halves), np.float32(np.float16([1, 7]) / 3))


def test_it_fixes_numbers_and_lists_but_reads_arrays_at_each_use():
    x, items, table, cell, scale = np.arange(3), [1, 1, 1], np.ones(3, int), np.array(0), 2
    v = pg.lazy(lambda a, b: scale * a + b + table[a] + cell, x, items)
    scale, items[0], x[2], table[:], cell[()] = 100, 100, 0, 10, 1000
    assert np.asarray(v).tolist() == [1011, 1013, 1011]


def test_deep_and_shared_nesting():
    x = np.arange(5.0)
    v, expected = pg.lazy(operator.pos, x), x
    for _ in range(60):
        v, expected = pg.lazy(lambda a, b: a * 0.75 - b / 2, v, v), expected * 0.75 - expected / 2
    assert_same_bits(v, expected)
    v = pg.lazy(abs, np.arange(99.0))
    with pytest.raises(ValueError, match="at most 256 inputs"):
        for _ in range(40):
            v = pg.lazy(operator.add, v[1:], v[:-1])


@pytest.mark.slow_on_pocl
def test_only_the_elements_that_are_read_can_raise(backend):
    table = np.arange(2000)
    v = pg.lazy(lambda j: table[j], np.r_[9999, np.arange(1, 1000), np.full(1000, 9999)])
    with pg.use(backend):
        assert pg.gather(v, [5, 7]).tolist() == [5, 7]
        assert pg.segmented_reduce(v, [1, 1, 30, 1000]).tolist() == [0, 435, 499065]
        assert pg.find_if(v[1:], lambda a: a == 999) == 998
        assert pg.lower_bound(v[:1000], [3, 900, 999]).tolist() == [3, 900, 999]
        kept = pg.copy_if(v, lambda i: 0 < i < 3, stencil=range(2000))
        assert kept.tolist() == [1, 2]
        with pytest.raises(IndexError, match="captured array"):
            pg.gather(v, [5, 0])


@pytest.mark.parametrize("name", ["scatter", "segmented_reduce", "merge", "second", "sort"])
def test_an_element_that_is_read_raises_its_own_error(quick_backend, name):
    bad = pg.lazy(lambda a: -7 // int(a), [1, 0, 2])
    calls = {
        "scatter": lambda: pg.scatter([1, 2, 3], bad, np.zeros(2, int)),
        "segmented_reduce": lambda: pg.segmented_reduce([1, 2], bad),
        "merge": lambda: pg.merge(bad, [1]),
        "second": lambda: pg.transform(lambda t: t[1], pg.lazy(lambda a: (0, a), bad)),
        "sort": lambda: pg.sort(bad),
    }
    with pytest.raises(ZeroDivisionError):
        calls[name]()


@pytest.mark.slow_on_pocl
def test_reading_out_gives_the_result_of_a_copy(backend, rng):
    x = random_array(rng, LENGTH, "i4")
    a = pg.to_device(x, backend)
    pg.copy(pg.lazy(lambda v, i: v + a[~i], a, range(LENGTH)), out=a)
    assert_same_bits(a, x + x[::-1])
    a = pg.to_device(x, backend)
    pg.copy(pg.lazy(operator.sub, a, a[:1]), out=a)
    assert_same_bits(a, x - x[0])


def test_a_single_pass_takes_no_scratch_that_grows(quick_backend):
    x = pg.zeros(1 << 22, np.float32)
    v, pool = pg.lazy(lambda a: a + 1, x), pg.pool()
    pool.limit = pool.stats().in_use + x.nbytes // 8
    try:
        assert pg.reduce(v) == pg.count_if(v, is_positive) == 1 << 22
        assert np.asarray(pg.segmented_reduce(v, [0, 5, 1 << 22]))[0] == 5
        assert np.asarray(pg.gather(v, [7])) == np.asarray(pg.histogram(v, 1)[0]) >> 22 == 1
    finally:
        pool.limit = None


def test_bad_input_fails_at_lazy_itself():
    x = np.arange(3)
    with pytest.raises(pg.OperatorError, match="print"):
        pg.lazy(lambda a: print(a), x)
    with pytest.raises(ValueError, match="do not broadcast"):
        pg.lazy(operator.add, pg.lazy(abs, x), np.arange(4))
    with pytest.raises(ValueError, match="labels"):
        pg.lazy(operator.add, pg.lazy(abs, pd.Series(x)), pd.Series(x, index=x[::-1]))
    with pytest.raises(TypeError, match="f must be a function"):
        pg.lazy(x, abs)
    with pytest.raises(TypeError, match="None"):
        pg.lazy(abs, None)


def test_it_is_never_out_and_has_no_operators():
    v = pg.lazy(abs, x := np.arange(3))
    for out in (v, (x.copy(), v)):
        with pytest.raises(TypeError, match="out cannot be a Lazy"):
            pg.transform(lambda a: (a, a), x, out=out)
    with pytest.raises(TypeError, match="x cannot be a Lazy"):
        pg.fill(v, 1)
    for function in (operator.add, operator.eq, operator.ne, operator.lt, np.add):
        for pair in ((v, 1), (1, v), (x, v), (v, x), (v, v)):
            with pytest.raises(TypeError):
                function(*pair)
    with pytest.raises(TypeError, match="no operators"):
        bool(v)
    with pytest.raises(pg.OperatorError, match="cannot capture a Lazy"):
        pg.transform(lambda i: v[i], x)
    with pytest.raises(TypeError, match="has tuples"):
        np.asarray(pg.lazy(lambda a: (a, a), x))


def test_an_operator_is_checked_within_lazy_keys_and_offsets():
    x = np.arange(40.0) ** 2
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.reduce_by_key(pg.lazy(lambda i: i // 20, range(40)), x, lambda a, b: a + 2 * b)
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.segmented_reduce(x, pg.lazy(lambda i: 20 * i, range(3)), lambda a, b: a + 3 * b)
