"""The transcendental functions, against the C library's in long double."""

import ctypes
import ctypes.util
import decimal
import math
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest

import parallgo as pg
from parallgo.frontend import elementary
from parallgo.frontend.elementary import fitting
from parallgo.ir import graph
from parallgo.ir.ops import Op
from reference import FLOATS, assert_same_bits, edge_values

NAMES = list(elementary.OF_ONE)
# The functions that NumPy lacks, with their names in C.
SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "tgamma", "lgamma": "lgamma"}
MOST_ULPS = dict.fromkeys([*NAMES, "atan2"], 2) | {"erf": 3, "erfc": 4, "lgamma": 4, "pow": 1.5}

pytestmark = pytest.mark.parametrize("dtype", FLOATS, ids=str)


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds a plain c_longdouble result to a Python float, but not a subclass."""


def evaluate(x, backend):
    """Every function in one kernel, which keeps the compiles few."""
    functions = tuple(getattr(math, name) for name in NAMES)
    results = pg.transform(lambda v: tuple(f(v) for f in functions), x, backend=backend)
    return dict(zip(NAMES, results, strict=True))


def in_c(name, x):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), SPECIAL[name] + "l")
    function.argtypes, function.restype = [ctypes.c_longdouble], LongDouble
    return np.frombuffer(b"".join(map(function, x.astype(float).tolist())), np.longdouble)


def reference(name):
    return partial(in_c, name) if name in SPECIAL else getattr(np, name)


def exact(function, x, *others):
    wide = np.dtype(np.float64 if x.dtype.itemsize == 4 else np.longdouble)
    if np.finfo(wide).nmant < np.finfo(x.dtype).nmant + 8:
        pytest.skip("this platform has no type wider than float64")
    with np.errstate(all="ignore"):
        return function(*(each.astype(wide) for each in (x, *others)))


def assert_accurate(results, x, *others):
    info = np.finfo(x.dtype)
    for name, actual in results.items():
        expected = exact(reference(name), x, *others)
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), name)
        # Infinity counts as the number after the largest.
        end = np.ldexp(expected.dtype.type(1), info.maxexp)
        numbers = ~np.isnan(expected)
        actual, expected = (np.clip(y[numbers], -end, end) for y in (actual, expected))
        exponents = np.frexp(np.maximum(abs(expected), info.tiny))[1]
        ulps = np.ldexp(abs(actual - expected), info.nmant + 1 - exponents)
        assert ulps.max() <= MOST_ULPS[name], f"{name}({x[numbers][ulps.argmax()]!r})"
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected), name)


def assert_special_values(results, x, *others):
    for name, actual in results.items():
        with np.errstate(over="ignore"):
            expected = exact(reference(name), x, *others).astype(x.dtype)
        special = ~np.isfinite(expected) | ~np.isfinite(x) | (expected == 0) | (x == 0)
        assert_same_bits(actual[special], expected[special])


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


@pytest.mark.slow_on_pocl
def test_error_over_the_whole_range(backend, dtype, rng):
    x = samples(rng, dtype)
    assert_accurate(evaluate(x, backend), x)


def test_error_where_formulas_change_or_results_leave_the_range(backend, dtype):
    info = np.finfo(dtype)
    ends = [info.maxexp, -info.minexp, info.nmant - info.minexp, info.nmant]
    powers = [end + step for end in ends for step in np.arange(-1, 4.5, 0.5)]
    joints = [0.625, 1.25, 1, 0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, 2**13, 2**22, info.tiny]
    joints += [
        0.5,
        0.75,
        1.125,
        2,
        2.25,
        4,
        6,
        10.05,
        27.2,
        35.04,
        171.62,
        4 / info.eps,
        info.eps / 16,
    ]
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
    assert_special_values(results, x)


def test_error_of_lgamma_next_to_its_zeros_and_poles(backend, dtype):
    poles = -np.arange(2.0, 22)
    # Bisection, between each pole and a point where lgamma is negative.
    above, below = np.append(poles, poles - 1), np.tile(poles - 0.6, 2)
    for _ in range(60):
        middle = (above + below) / 2
        is_above = in_c("lgamma", middle) > 0
        above, below = np.where(is_above, middle, above), np.where(is_above, below, middle)
    x = np.append(with_neighbours(below, dtype, 30), np.linspace(-22, 3, 9999, dtype=dtype))
    assert_accurate(evaluate(x, backend), x)


def test_whole_cube_roots_and_factorials_are_exact(backend, dtype):
    n = np.arange(1, 2 ** (np.finfo(dtype).nmant // 3))[-2000:]
    for scale in (1, -(2.0**-40), 2.0**20):
        roots = (n * scale).astype(dtype)
        assert_same_bits(evaluate(roots * roots * roots, backend)["cbrt"], roots)
    n = range(1, 15 if dtype == "f4" else 24)
    factorials = np.array([float(math.factorial(k - 1)) for k in n], dtype)
    assert_same_bits(evaluate(np.array(n, dtype), backend)["gamma"], factorials)


def of_two(x, y, backend):
    results = pg.transform(lambda a, b: (a**b, np.arctan2(a, b)), x, y, backend=backend)
    return dict(zip(("pow", "atan2"), results, strict=True))


def test_power_and_atan2(backend, dtype, rng):
    x = samples(rng, dtype)
    y = rng.permutation(x)
    # These exponents spread the powers over the whole range, and a little beyond it.
    with np.errstate(all="ignore"):
        wide = (rng.uniform(-1.2, 1.05, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))).astype(
            dtype
        )
    x, y = np.concatenate([x, abs(x), x]), np.concatenate([y, wide, wide.round()])
    results = of_two(x, y, backend)
    assert_accurate(results, x, y)
    for name, on_cpu in of_two(x, y, "cpu").items():
        assert_same_bits(results[name], on_cpu)


def test_power_and_atan2_of_edge_values(backend, dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    results = of_two(x, y, backend)
    assert_accurate(results, x, y)
    assert_special_values(results, x, y)


def test_a_power_that_a_float_can_hold_is_exact(backend, dtype):
    info = np.finfo(dtype)
    cases = [(2, n, 2.0**n) for n in range(info.minexp - info.nmant, info.maxexp)]
    for base in [*range(-99, 0), *range(3, 3000)]:
        for n in range(1, 40):
            power = base**n
            if abs(power) // (power & -power) < 2 << info.nmant and abs(power) < 2**120:
                cases += [(base, n, power), (base / 4, n, power / 4**n)]
                cases += [(base**2, n / 2, abs(power)), (base**4, n / 4, abs(power))][
                    : 1 + (abs(base) < 64)
                ]
    x, y, expected = np.array(cases, float).T.astype(dtype)
    assert_same_bits(of_two(x, y, backend)["pow"], expected)


def test_powers_with_constant_exponents(backend, dtype, rng):
    def powers(v):
        return v**0, v**1, v**3, v**4, v**7, v**64, v**65, v**-1, v**-2, v**0.5, v**1.5

    x = np.append(samples(rng, dtype, 2000), edge_values(dtype))
    exponents = (0, 1, 3, 4, 7, 64, 65, -1, -2, 0.5, 1.5)
    for exponent, actual in zip(exponents, pg.transform(powers, x, backend=backend), strict=True):
        assert_accurate({"pow": actual}, x, np.full_like(x, exponent))


def test_powers_of_ten_equal_their_literals(backend, dtype):
    exponents = np.arange(-18, 23, dtype=dtype)
    expected = np.array([float(f"1e{k:.0f}") for k in exponents], dtype)
    assert_same_bits(of_two(np.full_like(exponents, 10), exponents, backend)["pow"], expected)


def test_a_whole_power_overflows_only_where_it_should(quick_backend, dtype):
    for n, power in ((3, lambda v: v**3), (13, lambda v: v**13), (48, lambda v: v**48)):
        root = dtype.type(float(np.finfo(dtype).max) ** (1 / n))
        x = root + np.spacing(root) * np.arange(-300, 300, dtype=dtype)
        limit = Fraction(2) ** int(np.finfo(dtype).maxexp) * (
            1 - Fraction(float(np.finfo(dtype).eps)) / 4
        )
        assert np.isinf(pg.transform(power, x)).tolist() == [
            Fraction(float(v)) ** n >= limit for v in x
        ]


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
    for name in ("sin", "cos", "tanh", "erf"):
        assert abs(results[name]).max() <= 1
    assert results["expm1"].min() >= -1
    assert results["cosh"].min() >= 1
    for name in ("sin", "tan", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "cbrt", "erf"):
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


@pytest.mark.parametrize("name", [*NAMES, *elementary.OF_TWO])
def test_graph_has_nothing_that_depends_on_the_device(name, dtype):
    args = [graph.variable(dtype) for _ in range(1 if name in NAMES else 2)]
    nodes = graph.walk([elementary.apply(name, *args)])
    assert {node.dtype for node in nodes if node.dtype.kind == "f"} == {dtype}
    # A float that does not fit its integer is undefined, on any lane.
    assert not [node for node in nodes if node.op is Op.CAST and node.args[0].dtype.kind == "f"]


def test_coefficients_do_not_depend_on_the_callers_decimal_context(dtype):
    def constants():
        fitting.coefficients.cache_clear()
        nodes = graph.walk([elementary.apply("erfc", graph.variable(dtype))])
        return [node.literal for node in nodes if node.op is Op.CONST]

    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        coarse = constants()
    assert coarse == constants()


def test_logaddexp_has_the_bits_of_its_formula(quick_backend, dtype, rng):
    def both(a, b):
        return np.logaddexp(a, b), max(b, a) + np.log1p(np.exp(-abs(a - b)))

    joint = with_neighbours([math.log(2**0.5 - 1)], dtype, 50)
    x = np.concatenate([samples(rng, dtype), edge_values(dtype), joint])
    x = x[x != 0]
    assert_same_bits(*pg.transform(both, x, np.zeros_like(x)))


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
