"""Each line of a reduce or a scan along an axis has the bits that it would have alone."""

import math

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import spare_a_slow_compiler
from order_probes import subtract
from reference import assert_same_bits, random_array

# Either side of what fits in a pack, a thread's run, a group, a tile, a panel and a part.
SHAPES = [
    *[(301, length) for length in (1, 2, 10, 15, 16, 17, 33, 100, 257)],
    *[(5, length) for length in (1023, 1025, 4096, 4097, 16385, 70001)],
    (40001, 10),
    (9, 7, 11),
    (3, 1030, 32),
    (2, 300, 1040),
]


def along(function, x, axis):
    """`function` takes the lines as its first axis."""
    return np.moveaxis(function(np.moveaxis(x, axis, 0).copy()), 0, axis)


def reduced(x, op, axis):
    return along(lambda lines: reference.tree(lines, op), x, axis).squeeze(axis)


def each_axis(rng, dtype):
    for shape in SHAPES:
        x = random_array(rng, shape, dtype)
        yield from ((x, axis) for axis in range(x.ndim))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sum(backend, rng, dtype):
    for x, axis in each_axis(rng, dtype):
        assert_same_bits(pg.reduce(x, axis=axis, backend=backend), reduced(x, np.add, axis))


def test_prefix_sum(backend, rng):
    for x, axis in each_axis(rng, "f4"):
        expected = along(reference.prefix_sum, x, axis)
        assert_same_bits(pg.scan(x, axis=axis, backend=backend), expected)


@pytest.mark.slow_on_pocl
def test_own_operator(backend, rng):
    for x, axis in each_axis(rng, "f4"):
        total = pg.reduce(x, subtract, axis=axis, backend=backend)
        assert_same_bits(total, reduced(x, subtract, axis))
        expected = along(lambda lines: reference.tree_scan(lines, subtract), x, axis)
        assert_same_bits(pg.scan(x, subtract, axis=axis, backend=backend), expected)


@pytest.mark.slow_on_pocl
def test_small_integers_widen(backend, rng):
    for x, axis in each_axis(rng, "i1"):
        assert_same_bits(pg.reduce(x, axis=axis, backend=backend), x.sum(axis))
        assert_same_bits(pg.scan(x, axis=axis, backend=backend), x.cumsum(axis))


@pytest.mark.slow_on_pocl
def test_bools(backend, rng):
    x = rng.random((70, 90)) < 0.02
    for axis in (0, -1):
        assert_same_bits(pg.reduce(x, "any", axis=axis, backend=backend), x.any(axis))
    assert_same_bits(pg.scan(x, "any", axis=0, backend=backend), np.logical_or.accumulate(x, 0))


@pytest.mark.parametrize(
    "view",
    [np.asfortranarray, lambda x: x.transpose(1, 2, 0), lambda x: x[::2, ::-1, 1:]],
    ids=["fortran", "transposed", "strided"],
)
def test_any_layout(backend, rng, view):
    x = view(random_array(rng, (14, 37, 21), "f4"))
    for axis in (0, 1, -1):
        assert_same_bits(pg.reduce(x, axis=axis, backend=backend), reduced(x, np.add, axis))
        expected = along(reference.prefix_sum, x, axis)
        assert_same_bits(pg.scan(x, axis=axis, backend=backend), expected)


def test_a_transposed_device_array_is_not_copied(backend, rng):
    x = pg.to_device(random_array(rng, (1000, 1000), "f4"), backend)[::-1, ::-1]
    pool = pg.pool(backend)
    pool.release()
    pool.limit = pool.stats().in_use + x.nbytes // 50
    try:
        totals = [np.asarray(pg.reduce(x, axis=axis)) for axis in (0, 1)]
    finally:
        pool.limit = None
    for axis, total in enumerate(totals):
        assert_same_bits(total, reduced(np.asarray(x), np.add, axis))


@pytest.mark.parametrize("axes", [(), (0, 1), (1, 2), (2, 0), (-1, 0, 1)], ids=str)
def test_several_axes_run_in_c_order(backend, rng, axes):
    x = random_array(rng, (6, 50, 13), "f4")
    ordered = sorted(axis % 3 for axis in axes)
    front = np.moveaxis(x, ordered, range(len(axes)))
    lines = front.reshape(math.prod(x.shape[axis] for axis in axes), *front.shape[len(axes) :])
    total = pg.reduce(x, axis=axes, backend=backend)
    assert_same_bits(total, reference.tree(lines, np.add)[0])
    assert np.isscalar(total) == (len(axes) == 3)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.slow_on_pocl
def test_init_for_each_line(backend, rng, exclusive, reverse):
    spare_a_slow_compiler(backend, exclusive != reverse)
    for shape, axis in [((7, 40), 0), ((7, 40), 1), ((3, 5, 20), 2), ((3, 5, 20), 1), ((4, 1), 1)]:
        x = random_array(rng, shape, "f4")
        init = random_array(rng, shape[:axis] + shape[axis + 1 :], "f4")

        def expected(lines, init=init):
            results = init + reference.prefix_sum(lines[::-1] if reverse else lines)
            results = np.concatenate([[init], results[:-1]]) if exclusive else results
            return results[::-1] if reverse else results

        options = {"axis": axis, "init": init, "exclusive": exclusive, "reverse": reverse}
        wanted = along(expected, x, axis)
        assert_same_bits(pg.scan(x, **options, backend=backend), wanted)
        in_place = pg.to_device(x, backend)
        assert_same_bits(pg.scan(in_place, **options, out=in_place), wanted)


def test_init_broadcasts_to_the_reduced_shape(backend, rng):
    x, init = random_array(rng, (4, 30, 5), "f4"), random_array(rng, 5, "f4")
    total = pg.reduce(x, axis=1, init=init, backend=backend)
    assert_same_bits(total, init + reduced(x, np.add, 1))
    with pytest.raises(ValueError, match=r"init has shape \(4,\).*\(4, 5\)"):
        pg.reduce(x, axis=1, init=np.ones(4), backend=backend)


def test_out_in_another_order(backend, rng):
    x = random_array(rng, (33, 20), "f4")
    out = np.empty(x.shape, "f4", order="F")
    assert pg.scan(x, axis=1, exclusive=True, out=out, backend=backend) is out
    assert_same_bits(out[:, 1:], along(reference.prefix_sum, x, 1)[:, :-1])
    assert_same_bits(out[:, 0], np.zeros(33, "f4"))


def test_empty_axes(backend):
    x = np.empty((0, 3), "f4")
    assert_same_bits(pg.reduce(x, axis=0, backend=backend), np.zeros(3, "f4"))
    assert_same_bits(pg.reduce(x, "max", axis=0, init=2, backend=backend), np.full(3, 2, "f4"))
    assert pg.reduce(x, "max", axis=1, backend=backend).shape == (0,)
    assert pg.scan(x, axis=0, exclusive=True, backend=backend).shape == (0, 3)
    with pytest.raises(ValueError, match="empty"):
        pg.reduce(x, "max", axis=0, backend=backend)


def test_bad_axes():
    x = np.ones((2, 3))
    assert pg.reduce(x, axis=np.int64(1)).shape == (2,)
    with pytest.raises(np.exceptions.AxisError):
        pg.reduce(x, axis=2)
    with pytest.raises(ValueError, match="repeated axis"):
        pg.reduce(x, axis=(1, -1))
    for axis in (1.0, True, "1", [1]):
        with pytest.raises(TypeError, match="axis must be an integer"):
            pg.reduce(x, axis=axis)
    with pytest.raises(TypeError, match="one axis"):
        pg.scan(x, axis=(0, 1))


def test_an_exclusive_scan_never_looks_up_a_last_element():
    table = np.arange(3)
    result = pg.transform_scan(lambda i: table[i], [[1, 2, 9], [2, 2, 9]], axis=1, exclusive=True)
    assert result.tolist() == [[0, 1, 3], [0, 2, 4]]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_of_a_power_of_two(quick_backend, rng, dtype):
    for rows, length in [(2, 64), (515, 128), (131, 256), (67, 512), (35, 1024), (3, 2048)]:
        x = random_array(rng, rows * length + 1, dtype)
        for rows_of_x in (x[:-1].reshape(rows, -1), pg.to_device(x)[1:].reshape(rows, -1)):
            expected = reference.tree(pg.to_host(rows_of_x).T, np.subtract)[0]
            assert_same_bits(pg.reduce(rows_of_x, subtract, axis=1), expected)
