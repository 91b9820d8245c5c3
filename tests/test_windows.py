"""`window_reduce`, against NumPy's sliding windows and a specification of its grouping."""

import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import parallgo as pg
import reference
from parallgo.lowering import linking
from reference import assert_same_bits, assert_same_results, random_array

NARROW_AND_WIDE = (3, 40)
Pair = namedtuple("Pair", "low high")


def windows(x, width, axis=-1):
    return sliding_window_view(x, width, axis)


def grouped_sums(x, width):
    """The grouping of docs/numbers.md, along the first axis."""
    count, block = len(x) - width + 1, width - 1
    if width <= 12:
        return reference.tree(np.moveaxis(windows(x, width, 0), -1, 0), np.add)[0]
    starts = range(0, count, block)
    suffixes = [reference.prefix_sum(x[k : k + block][::-1])[::-1] for k in starts]
    prefixes = [reference.prefix_sum(x[k + block : k + 2 * block]) for k in starts]
    return np.concatenate(suffixes)[:count] + np.concatenate(prefixes)


def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


@pytest.mark.parametrize(
    "widths",
    [(5, 8), (13, 18, 33, 100, 300, 4098, 20_001)]
    + [pytest.param(w, marks=pytest.mark.slow_on_pocl) for w in [(1, 2, 3, 4, 9, 11, 12)]],
)
def test_float_sums_have_the_specified_bits(backend, rng, widths):
    x = random_array(rng, 70_001, "f4")
    for width in widths:
        assert_same_bits(pg.window_reduce(x, width, backend=backend), grouped_sums(x, width))


def test_any_width_fits_any_length(quick_backend, rng):
    x = random_array(rng, 3000, "i4")
    pairs = [(w, w + extra) for w in (1, 2, 12, 13, 14) for extra in (0, 1, w - 2, w - 1, w, 99)]
    pairs += [(w, int(rng.integers(w, 3000))) for w in range(1, 300)]
    for width, length in pairs:
        if length >= width:
            expected = windows(x[:length], width).sum(-1)
            assert_same_bits(pg.window_reduce(x[:length], width), expected)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("width", [2, 7, 17, 23, 77, 1500])
def test_operands_keep_their_order(backend, rng, width):
    a, b = random_array(rng, 4000, "u4") | 1, random_array(rng, 4000, "u4")
    expected = a[: 4001 - width], b[: 4001 - width]
    for k in range(1, width):
        expected = compose(expected, (a[k:][: 4001 - width], b[k:][: 4001 - width]))
    assert_same_results(pg.window_reduce((a, b), width, compose, backend=backend), expected)


@pytest.mark.parametrize("width", NARROW_AND_WIDE)
def test_an_element_affects_only_its_own_windows(quick_backend, rng, width):
    clean = random_array(rng, 2000, "f4")
    x = clean.copy()
    x[[0, 400, 800, 1200, 1999]] = np.nan, np.inf, 1e30, -np.inf, np.nan
    sums, is_clean = pg.window_reduce(x, width), windows(x == clean, width).all(-1)
    assert_same_bits(sums[is_clean], pg.window_reduce(clean, width)[is_clean])
    assert_same_bits(sums[~is_clean], windows(x, width).sum(-1)[~is_clean])
    assert_same_bits(pg.window_reduce(x, width, "max"), windows(x, width).max(-1))
    assert np.signbit(pg.window_reduce(np.full(99, -0.0, "f4"), width)).all()


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("dtype", "op"), [("f4", "min"), ("f4", "max"), ("f8", "min")])
def test_min_and_max_treat_nan_and_zeros_as_reduce_does(backend, rng, dtype, op):
    edges = np.r_[reference.edge_values(dtype), -np.full(1, np.nan, dtype)]
    x = np.repeat(rng.choice(edges, 3000), rng.integers(1, 20, 3000))[: 28 * 900]
    expected = pg.reduce(windows(x, 29).copy(), op, axis=1, backend="cpu")
    assert_same_bits(pg.window_reduce(x, 29, op, backend=backend), expected)


@pytest.mark.parametrize("width", [12, 13, 1000, 100_000])
def test_a_float_sum_keeps_its_bound(quick_backend, width):
    x = np.full(3 * width, 2.0**-24, "f4")
    x[::width] = 1
    exact = 1 + (width - 1) * 2.0**-24
    error = abs(pg.window_reduce(x, width).astype("f8") - exact).max()
    assert error <= 2 * math.log2(width) * np.finfo("f4").eps * exact


@pytest.mark.slow
@pytest.mark.parametrize("width", NARROW_AND_WIDE)
def test_each_line_has_its_own_bits_in_any_layout(backend, rng, width):
    x = random_array(rng, (45, 83, 41), "f4")
    for axis, view in [(0, x), (-1, x), (1, x.T[::-2])]:
        expected = np.moveaxis(grouped_sums(np.moveaxis(view, axis, 0), width), 0, axis)
        assert_same_bits(pg.window_reduce(view, width, axis=axis, backend=backend), expected)


@pytest.mark.parametrize("width", NARROW_AND_WIDE)
def test_inputs_of_every_kind(quick_backend, rng, width):
    x = random_array(rng, 500, "f4")
    expected = grouped_sums(x, width)
    assert_same_bits(pg.window_reduce(x.astype(">f4"), np.int8(width)), expected)
    assert_same_bits(pg.to_host(pg.window_reduce(pg.to_device(x), width)), expected)
    assert_same_bits(pg.window_reduce(pg.lazy(abs, x), width), grouped_sums(abs(x), width))
    costly = pg.lazy(lambda v, w: np.exp(v / w), x[:, None], np.float32([50, 99]))
    assert_same_bits(pg.window_reduce(costly, width, axis=0), grouped_sums(pg.copy(costly), width))
    found = pg.window_reduce(Pair(range(500), 2), width)
    assert_same_bits(found.low, windows(np.arange(500), width).sum(-1))
    assert_same_bits(found.high, np.full(501 - width, 2 * width))
    assert pg.window_reduce(np.ones((0, 50), "f4"), width).shape == (0, 51 - width)


@pytest.mark.slow
@pytest.mark.parametrize("width", NARROW_AND_WIDE)
def test_types_are_those_of_reduce(quick_backend, rng, width):
    x = rng.integers(0, 9, 200)
    for dtype, op in [
        ("?", "sum"),
        ("u1", "min"),
        ("f2", "sum"),
        ("f2", "max"),
        ("c8", "sum"),
        ("M8[s]", "max"),
    ]:
        expected = pg.reduce(windows(x.astype(dtype), width).copy(), op, axis=1)
        assert_same_bits(pg.window_reduce(x.astype(dtype), width, op), expected)
    assert_same_bits(pg.window_reduce(x, width, dtype="i1"), windows(x, width).sum(-1, "i1"))
    wide = tuple(x + k for k in range(20))
    assert_same_results(
        pg.window_reduce(wide, width), tuple(windows(v, width).sum(-1) for v in wide)
    )


@pytest.mark.parametrize("width", NARROW_AND_WIDE)
@pytest.mark.slow
def test_each_member_has_the_bits_that_it_would_alone(quick_backend, rng, width):
    x = random_array(rng, 500, "f4")
    for ops in [("sum", "max"), ("sum", "prod")]:
        alone = [pg.window_reduce(x, width, op) for op in ops]
        found = pg.window_reduce((x, x), width, ops, finish=lambda t: Pair(t[1], t[0]))
        assert_same_results(found, Pair(*alone[::-1]))


@pytest.mark.slow
def test_a_rolling_argmin_takes_the_first_of_ties(quick_backend, rng):
    x = rng.integers(0, 30, 700)
    found = pg.window_reduce((x, range(700)), 25, min, finish=lambda best: best[1])
    assert_same_bits(found, windows(x, 25).argmin(-1) + np.arange(676))


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(1,), (2, 3, 9), (13, 20, 75, 301)])
def test_functions_see_only_what_a_window_holds(backend, widths):
    """The operator fails on spans that are not adjacent or too long, and `finish` on short ones."""
    starts, table = np.arange(2000, dtype="i4").reshape(2, -1), np.zeros(1, "i4")
    for width in map(np.int32, widths):

        def join(a, b, width=width):
            return a[0], b[1] + table[abs(a[1] - b[0]) + (b[1] - a[0] > width)]

        def finish(span, width=width):
            return span[0] + table[abs(span[1] - span[0] - width)]

        found = pg.window_reduce((starts, starts + 1), width, join, finish=finish, backend=backend)
        assert_same_bits(found, starts[:, : 1001 - width])


@pytest.mark.parametrize("width", NARROW_AND_WIDE)
@pytest.mark.slow
def test_a_failure_in_a_window_is_raised(quick_backend, width):
    x, table = np.zeros(200, int), np.zeros(1, int)
    x[-1] = 1
    with pytest.raises(IndexError):
        pg.window_reduce(pg.lazy(lambda v: table[v], x), width)
    with pytest.raises(IndexError):
        pg.window_reduce(x, width, finish=lambda total: table[total])


@pytest.mark.parametrize("width", NARROW_AND_WIDE)
def test_out_may_overlap_the_input(backend, rng, width):
    x = random_array(rng, 30_000, "f4")
    for start in (0, 1, width - 1):
        own = pg.to_device(x, backend=backend)
        out = own[start:][: 30_001 - width]
        assert pg.window_reduce(own, width, out=out) is out
        assert_same_bits(pg.to_host(out), grouped_sums(x, width))


def test_a_new_width_compiles_nothing(quick_backend):
    x = np.ones(5000, "f4")
    for width in (5, 100, 101):
        pg.window_reduce(x, width)
    before = linking.compiled.cache_info().misses
    for width in (6, 7, 8, 120, 333):
        assert (pg.window_reduce(x, width) == width).all()
    assert linking.compiled.cache_info().misses == before


def test_bad_arguments_are_named():
    x, out = np.arange(5.0), np.zeros(5)
    for width in (0, -1, 6, 2**70):
        with pytest.raises(ValueError, match="width must be from 1 to the length of x"):
            pg.window_reduce(x, width, out=out)
    for width in (2.0, True, None, [2]):
        with pytest.raises(TypeError, match="width must be an integer"):
            pg.window_reduce(x, width)
    for axis in (None, (0,), 0.0):
        with pytest.raises(TypeError, match="axis"):
            pg.window_reduce(x, 2, axis=axis)
    with pytest.raises(np.exceptions.AxisError):
        pg.window_reduce(x, 2, axis=1)
    with pytest.raises(ValueError, match="x must have at least one dimension"):
        pg.window_reduce(3.0, 1)
    with pytest.raises(ValueError, match="width"):
        pg.window_reduce([], 1)
    with pytest.raises(ValueError, match="out has shape"):
        pg.window_reduce(x, 2, out=out)
    with pytest.raises(pg.OperatorError, match="not associative"):
        pg.window_reduce(x, 3, lambda a, b: a + b * b, out=out[:3])
    assert not out.any()


def test_a_scans_finish_sees_no_total_past_the_end():
    table = np.arange(21)
    assert_same_bits(pg.scan(np.ones(20, int), finish=lambda total: table[total]), table[1:])


def test_a_broadcast_range_finds_its_lookups(rng):
    """The cpu reads such lookups by stretches, which must end with each row."""
    table = random_array(rng, 300, "f4")
    for length in (31, 32, 33, 250):
        rows = np.arange(50)[:, None]
        found = pg.transform(lambda i, j: table[i + j], rows, range(length), backend="cpu")
        assert_same_bits(found, table[rows + np.arange(length)])
