"""The transcendental functions, against the C library's in long double."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import parallgo as pg
from parallgo.frontend import elementary
from parallgo.ir import graph
from parallgo.ir.ops import Op
from reference import FLOATS, assert_same_bits, edge_values

NAMES = list(elementary.PORTABLE)
MOST_ULPS = 2

pytestmark = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def evaluate(x, backend, names=tuple(NAMES)):
    """Every function in one kernel, which keeps the compiles few."""
    ufuncs = tuple(getattr(np, name) for name in names)
    results = pg.transform(lambda v: tuple(f(v) for f in ufuncs), x, backend=backend)
    return dict(zip(names, results, strict=True))


def exact(function, x):
    wide = np.dtype(np.float64 if x.dtype.itemsize == 4 else np.longdouble)
    if np.finfo(wide).nmant < np.finfo(x.dtype).nmant + 8:
        pytest.skip("this platform has no type wider than float64")
    with np.errstate(all="ignore"):
        return function(x.astype(wide))


def assert_accurate(results, x, most_ulps=MOST_ULPS):
    info = np.finfo(x.dtype)
    for name, actual in results.items():
        expected = exact(getattr(np, name), x)
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), name)
        # Infinity counts as the number after the largest.
        end = np.ldexp(expected.dtype.type(1), info.maxexp)
        numbers = ~np.isnan(expected)
        actual, expected = (np.clip(y[numbers], -end, end) for y in (actual, expected))
        exponents = np.frexp(np.maximum(abs(expected), info.tiny))[1]
        ulps = np.ldexp(abs(actual - expected), info.nmant + 1 - exponents)
        assert ulps.max() <= most_ulps, f"{name}({x[numbers][ulps.argmax()]!r})"
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected), name)


def samples(rng, dtype, count=10_000):
    patterns = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    sizes = rng.uniform(-1, 1, 2 * count) * 2.0 ** rng.uniform(-12, 26, 2 * count)
    near_one = 1 + rng.uniform(-1, 1, count) * 2.0 ** rng.uniform(-50, 0, count)
    ordinary = np.concatenate([rng.uniform(-2, 2, 2 * count), sizes, near_one, -near_one])
    return rng.permutation(np.concatenate([patterns[~np.isnan(patterns)], ordinary.astype(dtype)]))


def with_neighbours(x, dtype, reach):
    patterns = np.array(x, dtype).view(f"i{dtype.itemsize}")
    steps = np.arange(-reach, reach + 1, dtype=patterns.dtype)
    around = (patterns[:, None] + steps).ravel().view(dtype)
    return np.concatenate([around, -around])


@cache
def nearest_to_quarter_turns(dtype):
    """At each scale, the floats that cancel the most against a multiple of pi/2."""

    def arctan_of_inverse(n):
        return sum((-1) ** k * (2**1400 // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(310))

    half_pi = Fraction(8 * arctan_of_inverse(5) - 2 * arctan_of_inverse(239), 2**1400)
    info, found = np.finfo(dtype), []
    for scale in range(-info.nmant, info.maxexp - info.nmant):
        # The denominators of a continued fraction are the best multipliers of their size.
        rest, whole = (Fraction(2) ** scale / half_pi % 1).as_integer_ratio()
        denominators = [0, 1]
        while denominators[-1] < 2 ** (info.nmant + 1):
            denominators.append(whole // rest * denominators[-1] + denominators[-2])
            rest, whole = whole % rest, rest
        found += [math.ldexp(n, scale) for n in denominators[-4:-1]]
    return np.array(found, dtype)


def test_error_over_the_whole_range(backend, dtype, rng):
    x = samples(rng, dtype)
    assert_accurate(evaluate(x, backend), x)


def test_error_where_formulas_change_or_results_leave_the_range(backend, dtype):
    info = np.finfo(dtype)
    ends = [info.maxexp, -info.minexp, info.nmant - info.minexp, info.nmant]
    powers = [end + step for end in ends for step in np.arange(-1, 4.5, 0.5)]
    joints = [0.625, 1.25, 1, 0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, 2**13, 2**22, info.tiny]
    halfway = [math.log(2) / 2, *(np.arange(1, 9) * math.pi / 4)]
    x = with_neighbours([*powers, *np.multiply(powers, math.log(2)), *joints, *halfway], dtype, 20)
    assert_accurate(evaluate(x, backend), x)


def test_error_of_angles_next_to_quarter_turns(backend, dtype):
    multiples = (np.arange(1, 6000) * math.pi / 2).astype(dtype)
    x = with_neighbours(np.concatenate([nearest_to_quarter_turns(dtype), multiples]), dtype, 1)
    assert_accurate(evaluate(x, backend), x)


def test_edge_values(backend, dtype):
    x = edge_values(dtype)
    results = evaluate(x, backend)
    assert_accurate(results, x)
    for name, actual in results.items():
        with np.errstate(over="ignore"):
            expected = exact(getattr(np, name), x).astype(dtype)
        special = ~np.isfinite(expected) | ~np.isfinite(x) | (expected == 0) | (x == 0)
        assert_same_bits(actual[special], expected[special])


def test_whole_powers_and_logarithms_are_exact(backend, dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype.type(1), n)
    assert_same_bits(evaluate(n.astype(dtype), backend)["exp2"], powers)
    assert_same_bits(evaluate(powers, backend)["log2"], n.astype(dtype))
    n = range(int(math.log10(info.max)) + 1)
    tens = np.array([float(10**k) for k in n], dtype)
    assert_same_bits(evaluate(tens, backend)["log10"], np.array(n, dtype))


def test_results_keep_their_bounds_and_symmetries(backend, dtype, rng):
    x = samples(rng, dtype)
    results, mirrored = evaluate(x, backend), evaluate(-x, backend)
    for name in ("sin", "cos", "tanh"):
        assert abs(results[name]).max() <= 1
    assert results["expm1"].min() >= -1
    assert results["cosh"].min() >= 1
    for name in ("sin", "tan", "sinh", "tanh"):
        assert_same_bits(mirrored[name], -results[name])
    for name in ("cos", "cosh"):
        assert_same_bits(mirrored[name], results[name])


def test_same_bits_on_every_backend_and_beside_any_neighbours(backend, dtype, rng):
    x = np.concatenate([samples(rng, dtype), nearest_to_quarter_turns(dtype), edge_values(dtype)])
    # Sorted, few vectors mix huge angles with ordinary ones. Unsorted, most do.
    order = np.argsort(x)
    on_cpu = evaluate(x[order], "cpu")
    for name, actual in evaluate(x, backend).items():
        assert_same_bits(actual[order], on_cpu[name])


def test_other_functions_are_the_platforms(backend, dtype, rng):
    x = rng.uniform(-1, 1, 1000).astype(dtype)
    # Four is what OpenCL allows these two.
    assert_accurate(evaluate(x, backend, ("asin", "cbrt")), x, most_ulps=4)


@pytest.mark.parametrize("name", NAMES)
def test_graph_has_nothing_that_depends_on_the_device(name, dtype):
    nodes = graph.walk([elementary.apply(name, graph.variable(dtype))])
    assert {node.dtype for node in nodes if node.dtype.kind == "f"} == {dtype}
    assert not [node for node in nodes if node.op is Op.LIBM]
    # A float that does not fit its integer is undefined, on any lane.
    assert not [node for node in nodes if node.op is Op.CAST and node.args[0].dtype.kind == "f"]


def test_hypot(backend, rng, dtype):
    info = np.finfo(dtype)
    sizes = np.ldexp(
        rng.random(50_000), rng.integers(info.minexp - info.nmant, info.maxexp, 50_000)
    )
    grids = np.meshgrid(edge_values(dtype), edge_values(dtype))
    sides = (sizes, sizes * 2.0 ** -rng.uniform(0, 30, len(sizes)))
    x, y = (np.append(grid, side).astype(dtype) for grid, side in zip(grids, sides, strict=True))
    result, expected = (
        pg.transform(np.hypot, x, y, backend=backend),
        exact(lambda v: np.hypot(v, y), x),
    )
    with np.errstate(all="ignore"):
        is_close = abs(result - expected) <= 1.5 * np.spacing(expected.astype(dtype))
        assert_same_bits(result[~is_close], expected[~is_close].astype(dtype))
    assert_same_bits(result, pg.transform(np.hypot, x, y, backend="cpu"))
