"""reduce and scan follow the documented orders, bit for bit, at every length."""

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import spare_a_slow_compiler
from order_probes import reflect, subtract
from reference import FLOATS, REAL_TYPES, assert_same_bits, edge_values, random_array

# Every vector, block, tile and chunk is a power of two, and so is every level of their trees.
LENGTHS = sorted({2**power + step for power in range(21) for step in (-1, 0, 1)} - {0})
FEW_LENGTHS = [1, 2, 33, 1000, 16385, 300_001]


def lengths(rng):
    return LENGTHS + list(rng.integers(1, 400_000, 8))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_sum_is_the_balanced_tree(backend, rng, dtype):
    whole = random_array(rng, LENGTHS[-1], dtype)
    resident = pg.to_device(whole, backend)
    for n in lengths(rng):
        assert_same_bits(pg.reduce(resident[:n]), reference.tree(whole[:n], np.add)[0])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_prefix_sum(backend, rng, dtype):
    whole = random_array(rng, LENGTHS[-1], dtype)
    resident, expected = pg.to_device(whole, backend), reference.prefix_sum(whole)
    for n in lengths(rng):
        assert_same_bits(pg.scan(resident[:n]), expected[:n])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_own_operator(backend, rng, dtype):
    whole = random_array(rng, LENGTHS[-1], dtype)
    resident, expected = pg.to_device(whole, backend), reference.tree_scan(whole, subtract)
    for n in lengths(rng):
        assert_same_bits(pg.reduce(resident[:n], subtract), reference.tree(whole[:n], subtract)[0])
        assert_same_bits(pg.scan(resident[:n], subtract), expected[:n])


def test_every_level_of_a_long_array(backend, rng):
    """Past 32 * 32 tiles of a scan and 512 of a reduce, and stored past a CPU's cache."""
    x = random_array(rng, 2**24 + 2**20 + 12345, "f4")
    resident, expected = pg.to_device(x, backend), reference.prefix_sum(x)
    for _ in range(3):
        assert_same_bits(pg.reduce(resident), expected[-1])
        assert np.array_equal(pg.scan(resident), expected)
    assert np.array_equal(pg.scan(resident, exclusive=True)[1:], expected[:-1])
    integers = x.view("i4")
    assert np.array_equal(
        pg.scan(integers, dtype="i4", backend=backend), integers.cumsum(dtype="i4")
    )


def test_each_prefix_is_the_sum_up_to_there(backend, rng):
    x = pg.to_device(random_array(rng, 100_000, "f4"), backend)
    prefixes = np.asarray(pg.scan(x))
    for i in rng.integers(0, len(x), 30):
        assert_same_bits(prefixes[i], pg.reduce(x[: i + 1]))


def test_prefix_sums_of_positive_numbers_never_decrease(backend, rng):
    x = np.abs(random_array(rng, 500_000, "f4"))
    prefixes = pg.scan(x, backend=backend)
    assert (np.diff(prefixes) >= 0).all()
    np.testing.assert_allclose(prefixes, np.cumsum(x, dtype="f8"), rtol=1e-6)


@pytest.mark.parametrize("dtype", [t for t in REAL_TYPES if t.kind != "f"], ids=str)
@pytest.mark.slow_on_pocl
def test_integer_sums_widen_and_wrap(backend, rng, dtype):
    spare_a_slow_compiler(backend, dtype in ("i2", "u1", "u4", "u8"))
    for n in FEW_LENGTHS:
        x = random_array(rng, n, dtype)
        assert_same_bits(pg.reduce(x, backend=backend), x.sum())
        assert_same_bits(pg.scan(x, backend=backend), x.cumsum())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(backend, rng, dtype):
    subnormals = np.finfo(dtype).smallest_subnormal * rng.integers(-9, 10, 5000).astype(dtype)
    cases = [np.full(n, -0.0, dtype) for n in (1, 2, 37, 20_000)]
    cases += [subnormals, *(rng.choice(edge_values(dtype), n) for n in (2, 3, 5, 9, 17, 40))]
    for x in cases:
        with np.errstate(all="ignore"):
            expected = reference.prefix_sum(x)
        assert_same_bits(pg.reduce(x, backend=backend), expected[-1])
        assert_same_bits(pg.scan(x, backend=backend), expected)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_init_stands_outside_the_tree(backend, rng, exclusive, reverse):
    for n in [*FEW_LENGTHS, 65536, 65537]:
        x, init = random_array(rng, n, "f4"), np.float32(0.3)
        expected = init - reference.tree_scan(x[::-1] if reverse else x, subtract)
        expected = np.concatenate([[init], expected[:-1]]) if exclusive else expected
        result = pg.scan(
            x, subtract, init=0.3, exclusive=exclusive, reverse=reverse, backend=backend
        )
        assert_same_bits(result, expected[::-1] if reverse else expected)


def test_reduce_with_init(backend, rng):
    for n in FEW_LENGTHS:
        x = random_array(rng, n, "f4")
        expected = np.float32(0.3) - reference.tree(x, subtract)[0]
        assert_same_bits(pg.reduce(x, subtract, init=0.3, backend=backend), expected)


def test_an_identity_is_written_and_never_combined(backend):
    result = pg.scan(np.full(3, -0.0, "f4"), exclusive=True, backend=backend)
    assert_same_bits(result, np.array([0.0, -0.0, -0.0], "f4"))


def test_an_operator_that_does_not_commute(backend, rng):
    x = random_array(rng, 200_003, "f4")
    x[1:][rng.random(len(x) - 1) < 0.999] = np.nan
    last_seen = np.maximum.accumulate(np.where(np.isnan(x), 0, np.arange(len(x))))

    def forward_fill(earlier, later):
        return earlier if later != later else later

    assert_same_bits(pg.scan(x, forward_fill, backend=backend), x[last_seen])
    assert_same_bits(pg.reduce(x, forward_fill, backend=backend), x[last_seen[-1]])


@pytest.mark.slow_on_pocl
def test_a_reduction_past_four_billion_elements(backend):
    n = 2**32 + 12345
    assert pg.reduce(range(n), dtype="u8", backend=backend) == n * (n - 1) // 2


def test_arrays_past_four_billion_elements(backend):
    if pg.empty(0, backend=backend).device.kind != "gpu":
        pytest.skip("needs 4 GiB, which a test does not take from the host")
    n = 2**32 + 12345
    x = pg.full(n, 1, "u1", backend=backend)
    assert pg.reduce(x) == n
    pg.scan(x, dtype="u1", out=x)
    assert_same_bits(x[-20_000:], np.arange(n - 19_999, n + 1).astype("u1"))
    del x
    pg.pool(backend).release()


@pytest.mark.slow_on_pocl
def test_an_operator_sees_only_neighbours_and_their_combinations(backend):
    """An element is a span of positions. Any other pair fails its lookup, or loops for ever."""
    only_zero = np.zeros(1, "i4")

    def join(left, right):
        gap = right[0] - left[1]
        gap += only_zero[abs(gap)]
        while gap:
            gap = gap * 2 | 1
        return left[0] + gap, right[1]

    for shape, axis in [((5,), 0), ((70_001,), 0), ((9, 5), 1), ((9, 1000), 1), ((301, 3), 0)]:
        starts = np.indices(shape, "i4")[axis]
        first, last = pg.scan((starts, starts + 1), join, axis=axis, backend=backend)
        assert not first.any()
        assert_same_bits(last, starts + 1)
        first, last = pg.reduce((starts, starts + 1), join, axis=axis, backend=backend)
        assert not first.any()
        assert (last == shape[axis]).all()
    with pytest.raises(IndexError):
        pg.reduce((np.array([0, 2], "i4"), np.array([1, 3], "i4")), join, backend=backend)


@pytest.mark.slow_on_pocl
def test_a_loop_in_an_operator_keeps_its_operands_in_order(backend, rng):
    for shape, axis in [((2,), 0), ((1000,), 0), ((300_001,), 0), ((9, 5), 1), ((301, 3), 0)]:
        x, init = random_array(rng, shape, "f4"), np.float32(0.3)
        lines = np.moveaxis(x, axis, 0)
        total = pg.reduce(x, reflect, init=init, axis=axis, backend=backend)
        assert_same_bits(total, reflect(init, reference.tree(lines, reflect)[0]))
        scanned = np.moveaxis(pg.scan(x, reflect, axis=axis, backend=backend), axis, 0)
        assert_same_bits(scanned, reference.tree_scan(lines, reflect))
