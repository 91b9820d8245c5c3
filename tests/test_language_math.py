"""The `math` module, the numeric built-ins, and NumPy's functions that are not ufuncs."""

import cmath
import math
import sys

import numpy as np
import pytest

import parallgo as pg
from language_checks import check, edges, every_pair, expressions, same_value, within
from parallgo.frontend import library
from reference import assert_same_bits, random_array

EXACT_OF_ONE = "sqrt fabs degrees radians isnan isinf isfinite modf frexp ulp"
EXACT_OF_TWO = "fmod copysign nextafter remainder isclose"
INEXACT_OF_ONE = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh "
    "atanh cbrt erf erfc gamma"
)


def calls(names, arguments):
    return [f"math.{name}({arguments})" for name in names.split()]


def pairs(rng, dtype):
    both = zip(
        every_pair(edges(dtype), edges(dtype)), random_array(rng, (2, 300), dtype), strict=True
    )
    return [np.concatenate(side) for side in both]


def test_every_function_of_math_is_known():
    for name, function in vars(math).items():
        if callable(function) and not name.startswith("_"):
            with pytest.raises(pg.OperatorError, match="cannot be called with"):
                library.call(function, [], {"unknown": None})


def test_exact_functions_are_pythons(backend, rng):
    sources = calls(EXACT_OF_ONE, "a") + calls(EXACT_OF_TWO, "a, b")
    sources += [f"math.ldexp(a, {n})" for n in (3, -1030, -1074, 2000, -(2**40))]
    sources += ["math.isclose(a, b, rel_tol=0.5)", "math.isclose(a, b, abs_tol=1)"]
    sources += ["math.prod((a, b), start=3)", "a.is_integer()", "float(a)", "complex(a, b)"]
    if sys.version_info >= (3, 15):
        sources += calls("signbit isnormal issubnormal", "abs(a) - 1e-308")
        sources += calls("fmax fmin", "a, b + 1e-300")
    sources += ["math.fsum((a, 1e16, b, -1e16, 2**-53, a * 1e-20))", "a * math.tau + math.e"]
    check(expressions("a, b", *sources), *pairs(rng, "f8"), backend=backend)


def test_exact_sums_and_products(backend, rng):
    sources = ["math.fsum((a, b, c, -a))", "math.fsum((1.0, 2**-53, c * 1e-40))"]
    sources += ["math.sumprod((a, b, -a * b), (b, c, 1))"] * (sys.version_info >= (3, 12))
    sources += ["math.fma(a, b, c)", "math.fma(a, b, -a * b)"] * (sys.version_info >= (3, 13))
    sources += ["sum((float(a), 1e16, float(b), -1e16))", "sum((0.1, 0.2, 0.3, a, b))"]
    sources += ["sum(float(a) / k for k in range(1, 99))", "sum(a / k for k in range(1, 99))"]
    check(expressions("a, b, c", *sources), *random_array(rng, (3, 2000), "f8"), backend=backend)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="math.fma is new in Python 3.13")
def test_fma_rounds_once_at_the_ends_of_the_range(backend):
    a, b, c = np.array([[1.5e308, 2, -1.6e308], [3e-162, 1.7e-162, 5e-324]]).T.copy()
    check(expressions("a, b, c", "math.fma(a, b, c)"), a, b, c, backend=backend)


@pytest.mark.slow_on_pocl
def test_transcendental_functions(backend, rng):
    sources = calls(INEXACT_OF_ONE, "a") + calls("atan2 hypot pow log", "a, b")
    sources += ["math.hypot(a, b, 3)", "math.dist((a, 1), (2, b))", "math.lgamma(abs(a) + 3)"]
    check(expressions("a, b", *sources), *pairs(rng, "f8"), backend=backend, agree=within(32))


def test_math_computes_in_its_arguments_type(backend):
    def function(half, single, whole):
        return (
            (math.sqrt(half), math.ulp(half), math.sqrt(single), math.sqrt(whole)),
            (math.copysign(2, single), math.fmod(half, single), math.ldexp(single, whole)),
            (math.floor(half), round(single), int(whole), float(single), math.frexp(half)[1]),
        )

    x = np.array([2.5, 3.5, 7])
    half, single, whole = x.astype("f2"), x.astype("f4"), x.astype("i1")
    expected = (
        (np.sqrt(half), np.spacing(half), np.sqrt(single), np.sqrt(whole.astype("f8"))),
        (np.full(3, 2, "f4"), np.zeros(3, "f4"), np.ldexp(single, whole)),
        ([2, 3, 7], [2, 4, 7], [2, 3, 7], x, [2, 2, 3]),
    )
    results = pg.transform(function, half, single, whole, backend=backend)
    for result, wanted in zip(sum(results, ()), sum(expected, ()), strict=True):
        assert_same_bits(result, wanted)


@pytest.mark.parametrize("source", ["on the device", "captured"])
@pytest.mark.slow_on_pocl
def test_math_gives_nan_or_infinity_where_python_raises(backend, source):
    def faults(x):
        zero = captured if on_device is None else x
        one = zero + 1
        return (
            *(math.sqrt(-one), math.log(zero), math.log(-one), math.exp(1000 * one)),
            *(math.acos(2 * one), math.atanh(one), math.pow(zero, -1), math.fmod(one, zero)),
            *(math.gamma(zero), math.gamma(-one), math.gamma(200 * one), math.lgamma(zero)),
            *(math.sin(one / zero), math.ldexp(-one, 5000), math.remainder(one, zero)),
            *((-one) ** 0.5, -one // zero, one % zero),
        )

    on_device, captured = source != "captured" or None, 0.0
    nan, inf = math.nan, math.inf
    expected = [nan, -inf, nan, inf, nan, inf, inf, nan, inf, nan, inf, inf, nan, -inf, nan]
    result = pg.transform(faults, [0.0], backend=backend)
    assert_same_bits(np.concatenate(result), [*expected, nan, -inf, nan])


def test_rounding_to_integers(backend, rng):
    x = np.concatenate([np.arange(-12, 13) / 4, random_array(rng, 99, "f8") * 1e9, [2.0**52 + 1]])
    sources = [*calls("floor ceil trunc", "x"), "int(x)", "round(x)", "round(np.int32(x / 1e7))"]
    check(expressions("x", *sources), x, backend=backend)


@pytest.mark.slow_on_pocl
def test_integer_functions(backend):
    sources = calls("gcd lcm comb", "a, b") + calls("isqrt", "a * a * 2**50 + b")
    sources += ["math.gcd(a)", "math.lcm(a, b, 4)", "math.factorial(a % 21)", "math.perm(a, b % 9)"]
    sources += ["math.isqrt(b * b)", "int(a).bit_length()", "a.bit_count()", "pow(a, b % 5)"]
    sources += ["round(a * 25, -2)", "divmod(a, 7)", "a + math.comb(count, 2) * math.factorial(3)"]
    sources += ["pow(int(a), int(abs(b)) * 10**15, 2**63 - 25)", "pow(int(a), 5, int(b))"]
    numbers = np.array([-6, -1, 0, 1, 2, 3, 12, 20, 33, 64, 66])
    check(expressions("a, b", *sources, count=9), *every_pair(numbers, numbers), backend=backend)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
@pytest.mark.slow_on_pocl
def test_numpy_functions(backend, rng, dtype):
    sources = ["np.where(a > b, a, 7)", "np.where(a, b, 0.5)", "np.clip(a, 1, 100)"]
    sources += ["np.clip(a, -5, 300)", "np.clip(a, b, None)", "np.clip(a, max=b)", "a.clip(0.5, 2)"]
    sources += ["np.round(a)", "round(a, 2)", "np.round(a, digits)", "np.real(a)", "np.imag(a)"]
    sources += ["np.nan_to_num(a)", "np.nan_to_num(a, nan=3, posinf=4)", "np.isposinf(a)"]
    sources += ["np.isneginf(a)", "np.isclose(a, b, 0.5)", "np.isclose(a, b, equal_nan=True)"]
    functions = expressions("a, b", *sources, digits=1)
    check(functions, *pairs(rng, dtype), backend=backend, agree=same_value)


def test_cmath(backend, rng):
    names = ["sqrt", "exp", "log", "sin", "atanh", "phase", "isnan"]
    sources = [*(f"cmath.{name}(z)" for name in names), "np.angle(z)", "z * cmath.exp(1j * angle)"]
    functions = expressions("z", *sources, angle=cmath.pi / 3)
    predicate = {"cmath.isnan(z)": functions.pop("cmath.isnan(z)")}
    z = random_array(rng, 100, "c16") / 4
    check(functions, z, backend=backend, agree=within(16))
    check(predicate, edges("c16"), backend=backend)
