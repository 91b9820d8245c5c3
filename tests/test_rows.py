"""Values with trailing axes give the bits of each column alone."""

from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
from order_probes import subtract
from parallgo.lowering import linking
from reference import assert_same_bits, assert_same_results, random_array

LENGTH = 3001


def scattered(x, indices):
    def zeros(x):
        return np.zeros((LENGTH, *x.shape[1:]), x.dtype)

    return pg.scatter(x, indices, tuple(map(zeros, x)) if type(x) is tuple else zeros(x))


CALLS = {
    "gather": lambda x, d: pg.gather(x, d.indices),
    "copy_if": lambda x, d: pg.copy_if(x, lambda i: i > 5, stencil=d.indices),
    "reduce_by_key": lambda x, d: pg.reduce_by_key(d.keys, x, init=d.init)[1],
    "segmented_reduce": lambda x, d: pg.segmented_reduce(x, d.offsets),
    "scatter": lambda x, d: scattered(x, d.indices),
    "ascending scatter": lambda x, d: scattered(x, range(LENGTH)),
    "sort_by_key": lambda x, d: pg.sort_by_key(d.indices, x, key=abs)[1],
    "scan_by_key": lambda x, d: pg.scan_by_key(d.keys, x, exclusive=True),
    "segmented_scan": lambda x, d: pg.segmented_scan(x, d.offsets),
}


@pytest.fixture
def data(rng):
    return SimpleNamespace(
        indices=rng.integers(-LENGTH, LENGTH, LENGTH),
        keys=np.cumsum(rng.random(LENGTH) < 0.1),
        offsets=np.r_[2, 2, np.sort(rng.integers(2, 900, 60)), LENGTH - 3],
        init=None,
    )


def by_columns(call, x):
    columns = [pg.to_host(call(np.array(column))) for column in x.reshape(len(x), -1).T]
    return np.stack(columns, axis=1).reshape(-1, *x.shape[1:])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow_on_pocl
def test_rows_give_the_bits_of_each_column(backend, rng, data, name):
    for width in (3, 37):
        x = random_array(rng, (LENGTH, width), "f4")
        with pg.use("cpu"):
            expected = by_columns(lambda column: CALLS[name](column, data), x)
        with pg.use(backend):
            assert_same_bits(CALLS[name](x, data), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_members_align_on_their_first_axis(quick_backend, rng, data, name):
    """One is flat, one is strided with two trailing axes, and one is lazy and broadcast."""
    flat, cube = random_array(rng, LENGTH, "i2"), random_array(rng, (3, 4, LENGTH), "f8").T[:, ::2]
    outer = pg.lazy(lambda a, b: a * b, flat[:, None], range(5))
    expected = tuple(
        by_columns(lambda column: CALLS[name](column, data), np.asarray(x))
        for x in (flat, cube, outer)
    )
    assert_same_results(CALLS[name]((flat, pg.to_device(cube), outer), data), expected)


@pytest.mark.parametrize("name", CALLS)
def test_no_rows_and_empty_rows(name, data):
    assert CALLS[name](np.ones((LENGTH, 0)), data).shape[1:] == (0,)
    if "scatter" not in name:
        none = np.zeros(0, int)
        nothing = SimpleNamespace(indices=none, keys=none, offsets=[0], init=None)
        assert CALLS[name](np.ones((0, 3)), nothing).shape == (0, 3)


def test_an_operator_and_finish_act_on_each_column(quick_backend, rng, data):
    x, start = random_array(rng, (LENGTH, 3), "f4"), np.float32(2)
    calls = [
        lambda x: pg.reduce_by_key(data.keys, (1, x), finish=lambda t: t[1] / t[0])[1],
        lambda x: pg.segmented_reduce(x, data.offsets, subtract, init=start),
        lambda x: pg.segmented_scan(x, data.offsets, subtract, init=start, exclusive=True),
    ]
    for call in calls:
        assert_same_bits(call(x), by_columns(call, x))


@pytest.mark.parametrize("dtype", ["u1", "f2", "c8"])
def test_rows_of_every_length_move_whole(quick_backend, rng, dtype):
    for width in (*range(1, 10), 15, 16, 17, 33, 64, 65, 40_000):
        x, indices = random_array(rng, (7, width + 1), dtype)[:, 1:], rng.integers(-7, 7, 99)
        assert_same_bits(pg.gather(x, indices), x[indices])
    with pytest.raises(IndexError, match="outside the 0 rows"):
        pg.gather(x[:0], [0])


def test_indices_have_any_shape(quick_backend, rng):
    x = random_array(rng, (9, 2), "c16")
    for indices in (rng.integers(-9, 9, (4, 1, 5)), np.int8(-2), 3, np.zeros((2, 0), int)):
        assert_same_bits(pg.gather(x, indices), x[indices])
        assert_same_bits(pg.gather(x[:, 0], indices), x[:, 0][indices])


def test_out_may_be_the_rows_themselves(quick_backend, rng, data):
    x, kept = random_array(rng, (LENGTH, 3), "f4"), data.indices > 5
    for move in (pg.to_device, np.array):
        a = move(x)
        assert_same_bits(pg.copy_if(a, bool, stencil=kept, out=a), x[kept])
        assert_same_bits(a[kept.sum() :], x[kept.sum() :])
        a = move(x)
        assert_same_bits(pg.gather(a, data.indices, out=a), x[data.indices])
        a, expected = move(x), pg.reduce_by_key(data.keys, x)
        assert_same_results(pg.reduce_by_key(data.keys, a, out=(move(data.keys), a)), expected)


def test_a_number_is_scattered_to_whole_rows():
    assert pg.scatter(7, [2, 0], np.zeros((3, 2), int)).tolist() == [[7, 7], [0, 0], [7, 7]]
    assert pg.scatter(1, [1], np.zeros(2, bool)).tolist() == [False, True]
    with pytest.raises(OverflowError):
        pg.scatter(300, [0], np.zeros(1, "i1"))


def test_members_with_different_rows_take_their_own_init():
    init = pg.lazy(lambda v: (v, -v), 5)
    rows, flat = pg.segmented_reduce((np.ones((3, 2), int), range(3)), [0, 3], init=init)
    assert (rows.tolist(), flat.tolist()) == ([[8, 8]], [-2])


@pytest.mark.parametrize("name", CALLS)
def test_a_new_width_compiles_nothing(quick_backend, data, name):
    CALLS[name](np.ones((LENGTH, 3), "f4"), data)
    compiled = linking.compiled.cache_info().misses
    for width in (2, 16, 130):
        CALLS[name](np.ones((LENGTH, width), "f4"), data)
    assert linking.compiled.cache_info().misses == compiled


def test_bad_rows_are_refused_by_name():
    x, three = np.ones((4, 2)), [0, 1, 2]
    cases = {
        "3 in stencil and 4 in x": lambda: pg.copy_if(x, bool, stencil=three),
        "3 in keys and 4 in values": lambda: pg.sort_by_key(three, x),
        "3 in keys and 4 in member 1 of values": lambda: pg.reduce_by_key(three, (1, x)),
        "3 in indices and 4 in values": lambda: pg.scatter(x, three, x.copy()),
        "4 in member 0 of x and 2 in member 1 of x": lambda: pg.gather((x, x[0]), [0]),
        "values has rows of shape": lambda: pg.scatter(x[:3, :1], three, x.copy()),
        "give a stencil": lambda: pg.copy_if(x, bool),
        "stencil must have one dimension": lambda: pg.copy_if(x, bool, stencil=x),
        "needs rows of shape": lambda: pg.copy_if(x, bool, stencil=x[:, 0], out=np.ones(8)),
        "x has members of the shapes": lambda: pg.segmented_reduce((x, x[:, 0]), three, max),
        "x must have at least one dimension": lambda: pg.gather(5, [0]),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()
    for rows in (x, x[:, :0]):
        with pytest.raises(IndexError, match="outside the 4 rows of x"):
            pg.gather(rows, [4])
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.scan_by_key(np.zeros(20), np.arange(60.0).reshape(20, 3), lambda a, b: a + 5 * b)
