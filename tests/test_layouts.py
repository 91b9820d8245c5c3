"""Views, short rows and transposed arrays give the bits of a dense copy, by their own loops."""

from contextlib import suppress

import numpy as np
import pytest

import parallgo as pg
import reference
from parallgo.lowering import linking
from reference import assert_same_bits, random_array


def random_view(rng, shape, dtype, broadcasts=True):
    """With random steps, gaps and order of the axes in memory."""
    steps = rng.choice([1, 1, 1, 2, 3, -1], len(shape))
    order = rng.permutation(len(shape)) if rng.random() < 0.3 else np.arange(len(shape))
    own = [1 if broadcasts and rng.random() < 0.25 else n for n in shape]
    room = [n * abs(step) + rng.integers(3) for n, step in zip(own, steps, strict=True)]
    whole = random_array(rng, int(np.prod(room)), dtype).reshape([room[k] for k in order])
    view = whole.transpose(np.argsort(order))[*(slice(None, None, step) for step in steps)]
    view = view[*map(slice, own)]
    return np.broadcast_to(view, shape) if broadcasts else view


def random_shape(rng):
    return (int(rng.integers(2, 40)), int(rng.choice([2, 3, 7, 8, 9, 31, 64, 100, 257, 900])))


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_any_views_are_read_and_written(dtype, quick_backend, rng):
    for _ in range(60):
        shape = random_shape(rng)
        a, b = random_view(rng, shape, dtype), random_view(rng, shape, dtype)
        out = random_view(rng, shape, dtype, broadcasts=False)
        expected = (whole := out.base).copy()
        offset = out.ctypes.data - whole.ctypes.data
        np.ndarray(shape, dtype, expected, offset, out.strides)[...] = a - b
        pg.transform(np.subtract, a, b, out=out)
        assert_same_bits(whole, expected)


@pytest.mark.slow_on_pocl
def test_views_are_read_on_every_backend(backend, rng):
    for _ in range(40):
        whole = random_array(rng, 40 * 2000, "f4").reshape(40, 2000)
        (rows, length), step = random_shape(rng), int(rng.choice([0, 1, 1, 2, -1]))
        x = whole[:rows, 5:6] if step == 0 else whole[:rows, ::step][:, :length]
        x = np.broadcast_to(x, (rows, length))
        resident = pg.to_device(whole)[:rows, ::step][:, :length] if step else x
        assert_same_bits(pg.transform(np.negative, resident), -x)
        assert_same_bits(pg.reduce(resident), reference.prefix_sum(x.ravel())[-1])


def test_sums_of_views_keep_the_order(quick_backend, rng):
    for _ in range(40):
        x = random_view(rng, (int(rng.integers(2, 9)), *random_shape(rng)), "f4")
        assert_same_bits(pg.reduce(x), reference.prefix_sum(x.ravel())[-1])
        lines = x.transpose(1, 0, 2).reshape(x.shape[1], -1)
        expected = [reference.prefix_sum(line)[-1] for line in lines]
        assert_same_bits(pg.reduce(x, axis=(0, 2)), np.array(expected))


@pytest.mark.parametrize("length", [256, 200, 204, 202, 201])
def test_a_transposed_array_keeps_the_order(length, backend, rng):
    m = random_array(rng, length * 333, "f4").reshape(length, 333)
    for x in (m.T, m.T[::-1], m.reshape(length, 9, 37).T):
        assert_same_bits(pg.reduce(x, init=1), 1 + reference.prefix_sum(x.ravel())[-1])
    assert_same_bits(pg.reduce(pg.to_device(m.T), "max"), m.max())
    assert pg.count_if(m.T, lambda v: v > 0) == np.count_nonzero(m > 0)
    assert pg.argmin(m.T) == m.T.argmin()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_a_transposed_matrix_of_any_shape_keeps_the_order(dtype, backend, rng):
    for rows in (33, 47, 513, 1002, 1004, 1015, 8200):
        m = random_array(rng, rows * (2**18 // rows + int(rng.integers(1, 40))), dtype)
        x = m.reshape(rows, -1).T[:: rng.choice([1, -1])]
        assert_same_bits(pg.reduce(x, init=1), 1 + reference.prefix_sum(x.ravel())[-1])
    x = rng.integers(0, 2**30, (601, 603)).T
    assert pg.reduce(x, lambda a, b: b) == x[-1, -1] and pg.reduce(x, lambda a, b: a + b) == x.sum()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1000, 1024])
def test_a_transposed_array_needs_no_room(rows, rng):
    m, pool = random_array(rng, rows * 4100, "f4").reshape(rows, 4100), pg.pool("cpu")
    expected, limit = reference.prefix_sum(m.T.ravel())[-1], pool.limit
    try:
        for pool.limit in (1 << 16, 150_000, 300_000, 1 << 24):
            assert_same_bits(pg.reduce(m.T, backend="cpu"), expected)
        # The pool fills after the call was planned.
        held = []
        with suppress(MemoryError):
            while True:
                held.append(pg.empty(1 << 14, "u1", backend="cpu"))
        assert_same_bits(pg.reduce(m.T, backend="cpu"), expected)
    finally:
        pool.limit = limit


def test_a_short_row_meets_only_its_own_init(quick_backend):
    table, x = np.arange(10), np.array([[0, 0], [0, 0], [4, 4]])
    totals = pg.reduce(x, lambda a, b: table[a + b], axis=1, init=np.array([9, 1, 1]))
    assert totals.tolist() == [9, 1, 9]


def test_rows_of_every_short_length(quick_backend, rng):
    for length in (*range(1, 36), 100, 128, 255, 256, 257):
        x = random_array(rng, length * int(rng.integers(2, 700)), "f4").reshape(-1, length)
        expected = np.array([reference.prefix_sum(row) for row in x[-20:]])
        assert_same_bits(pg.scan(x, axis=1)[-20:], expected)
        assert_same_bits(pg.reduce(x, axis=1), pg.scan(x, axis=1)[:, -1])
        assert_same_bits(pg.argmax(x, axis=1), x.argmax(1))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "u4", "f4", "i8", "u8", "f8"])
def test_the_first_extreme_is_found_wherever_it_lies(dtype, rng):
    for length in map(int, 2 ** rng.uniform(6, 19, 25)):
        x = rng.integers(0, 2, length).astype(dtype)
        spots = rng.choice([0, length - 1, *rng.integers(0, length, 4)], rng.integers(4))
        x[spots] = rng.choice(random_array(rng, 2, dtype), len(spots))
        if x.dtype.kind == "f":
            x[rng.integers(0, length, 2)] = rng.choice([np.nan, -0.0, np.inf, -np.inf, 0.5], 2)
        assert pg.argmin(x, backend="cpu") == x.argmin()
        assert pg.argmax(x, backend="cpu") == x.argmax()
        assert pg.count_if(x, lambda v: v > 0, backend="cpu") == np.count_nonzero(x > 0)


def nearly_counting(rng, length, most):
    """Indices that count up or stay, with some jumps; the negative ones count from the end."""
    steps = np.full(length, rng.choice([0, 1, 1, 1, 2]))
    indices = (rng.integers(-most, most) + steps.cumsum() + most) % (2 * most) - most
    strays = rng.integers(0, length, rng.integers(3))
    indices[strays] = rng.integers(-most, most, len(strays))
    return indices


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_lookups_that_mostly_walk_along_an_array(dtype, rng):
    m, v = random_array(rng, 50 * 400, "f4").reshape(50, 400), random_array(rng, 50, "f4")

    def f(i, j):
        return m[i, j] - m[i // 2, j if j != 7 else 0] * v[i]

    for _ in range(60):
        i, j = (nearly_counting(rng, int(rng.integers(1, n * 2)), n).astype(dtype) for n in m.shape)
        expected = m[i[:, None], j] - m[i[:, None] // 2, np.where(j != 7, j, 0)] * v[i[:, None]]
        assert_same_bits(pg.transform(f, i[:, None], j, backend="cpu"), expected)
        j[rng.integers(len(j))] = rng.choice([400, -401])
        with pytest.raises(IndexError):
            pg.transform(f, i[:, None], j, backend="cpu")


def test_lookups_at_the_indices_of_a_range(rng):
    def f(k):
        i, j = divmod(k, width)
        return m[i, j] - m[i - 1, j - 1]

    for _ in range(30):
        m = random_array(rng, 30 * (width := int(rng.integers(1, 300))), "i4").reshape(30, width)
        indices = range(int(rng.integers(-20 * width, 0)), m.size, int(rng.choice([1, 1, 1, 2])))
        i, j = np.divmod(np.array(indices), width)
        assert_same_bits(pg.transform(f, indices, backend="cpu"), m[i, j] - m[i - 1, j - 1])
        with pytest.raises(IndexError):
            pg.transform(f, range(m.size + 1), backend="cpu")


def test_lookups_under_tests_of_their_index(rng):
    def f(i):
        left = x[i - 1] if i > a and i != b else 0
        right = x[i + 2] if i <= c or (i == a) != (b < c) else 1
        return x[i] - left * 2 - right * 3

    x = rng.integers(-99, 99, 502)
    for _ in range(100):
        a, b, c = map(int, rng.integers(0, 500, 3))
        indices = range(int(rng.integers(-400, 400)), 500)
        assert pg.transform(f, indices, backend="cpu").tolist() == [*map(f, indices)]


@pytest.mark.parametrize(("dtype", "width"), [("f4", 3), ("f8", 7), ("?", 8), ("f2", 2), ("c8", 5)])
def test_the_columns_of_a_narrow_array_as_a_tuple(quick_backend, rng, dtype, width):
    m = random_array(rng, (5003, width), dtype)
    columns = tuple(pg.to_device(m).T)[-2:]
    for result, expected in zip(pg.copy(columns), m.T[-2:], strict=True):
        assert_same_bits(result, expected)
    assert pg.reduce(columns) == tuple(pg.reduce(column.copy()) for column in m.T[-2:])


def test_lookups_compile_again_once_an_equal_kernel_has_been_dropped(rng):
    m, i = random_array(rng, (40, 50), "f4"), np.arange(40)[:, None]
    for lookup in (lambda r, c: m[r, c], lambda row, column: m[row, column]):
        linking.compiled.cache_clear()
        assert_same_bits(pg.transform(lookup, i, range(50), backend="cpu"), m)
