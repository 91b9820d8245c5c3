"""Every operator and ufunc, on the edge values of every type, against NumPy's scalars."""

import operator

import numpy as np
import pytest

import parallgo as pg
from conftest import spare_a_slow_compiler
from language_checks import (
    ALL_FLOATS,
    COMPLEX,
    accepts,
    check,
    compiled,
    edges,
    every_pair,
    expressions,
    same_value,
    within,
)
from processes import output_of
from reference import INTEGERS, assert_same_bits, prefix_sum, random_array, tree

REAL = [np.dtype(bool), *INTEGERS, *ALL_FLOATS]
UFUNCS = {
    ufunc.__name__: ufunc
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and ufunc.signature is None
}
INEXACT = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "cbrt", "hypot"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "power", "float_power"),
}
SYMBOLS = [*"+-*/%&|^<>", "//", "<<", ">>", "<=", ">=", "==", "!="]


def of_two(ufunc):
    return ufunc if ufunc.nin == 2 else lambda a, _: ufunc(a)


def usable(functions, *dtypes):
    return {name: f for name, f in functions.items() if accepts(f, *dtypes)}


def ufuncs(names, dtype):
    return usable({name: of_two(UFUNCS[name]) for name in sorted(names)}, dtype, dtype)


def ordering_zeros(ufunc, sign):
    """NumPy's choice between 0.0 and -0.0 depends on the machine."""

    def reference(a, b):
        result = ufunc(a, b)
        if a == b and result.dtype.kind == "f":
            return a if np.signbit(a) == (sign < 0) else b
        return result

    return reference


CHOSEN = {
    **{u.__name__: ordering_zeros(u, -1) for u in (np.minimum, np.fmin)},
    **{u.__name__: ordering_zeros(u, 1) for u in (np.maximum, np.fmax)},
    # Between the zeros of float16, older versions of NumPy stay where C moves.
    "nextafter": lambda a, b: b if a == b and a.dtype.kind == "f" else np.nextafter(a, b),
    "reciprocal": lambda a, _: np.reciprocal(a) if a or a.dtype.kind == "f" else np.square(a),
}


@pytest.mark.parametrize("dtype", REAL, ids=str)
@pytest.mark.slow_on_pocl
def test_exact_ufuncs(backend, rng, dtype):
    spare_a_slow_compiler(backend, dtype in ("i2", "u1", "u4", "i8"))
    names = UFUNCS.keys() - INEXACT | ({"power"} if dtype.kind != "f" else set())
    pairs = zip(
        every_pair(edges(dtype), edges(dtype)), random_array(rng, (2, 200), dtype), strict=True
    )
    functions = ufuncs(names, dtype)
    check(functions, *map(np.concatenate, pairs), backend=backend, references=CHOSEN, per_kernel=64)


@pytest.mark.parametrize("dtype", ALL_FLOATS, ids=str)
@pytest.mark.slow_on_pocl
def test_transcendental_ufuncs(backend, dtype):
    functions = ufuncs(INEXACT, dtype)
    assert len(functions) == len(INEXACT)
    # The ufunc takes a square root for 0.5, and so differs from `**` on -0.0 and -inf.
    references = {"power": operator.pow}
    pairs = every_pair(edges(dtype), edges(dtype))
    check(functions, *pairs, backend=backend, agree=within(16), references=references)


MIXED = ["i1 u1", "i8 u8", "u8 i2", "u4 f4", "? i2", "i1 f2", "f2 f4", "f8 i8", "f4 c8", "c8 f8"]


@pytest.mark.parametrize("types", MIXED)
@pytest.mark.slow_on_pocl
def test_operators_on_mixed_types(backend, types):
    types = types.split()
    functions = usable(expressions("a, b", *(f"a {s} b" for s in SYMBOLS), "divmod(a, b)"), *types)
    if "c8" in types:
        # Between two types, NumPy multiplies by its ufunc, which fuses.
        functions = {text: f for text, f in functions.items() if not set("<>*") & set(text)}
    check(functions, *every_pair(*map(edges, types)), backend=backend)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4"])
@pytest.mark.slow_on_pocl
def test_python_numbers_are_weak(backend, dtype):
    sources = [
        *("x + 1", "3 - x", "x * 0.1", "x / 3", "7 // x", "x // 4", "x % 8", "x % 2.5", "x + True"),
        *("x * 1j", "x < 2.5", "x == 300", "x > -1", "x < 2**62", "x << 3", "1 << x", "x ** 2"),
        *("x * (1 - alpha)", "x / math.sqrt(2)", "x * math.pi", "x + count // 2", "x < huge"),
        *("x * (0.1 if x > 1 else alpha)", "x * 10 ** -count", "x * 1e300", "-x", "~x", "+x"),
        *("abs(x)", "not x", "bool(x) + bool(x)", "x * np.float32(alpha)", "x * np.float64(2)"),
        *("np.where(x > 1, x, 5)", "np.where(x, 1, 2.5)", "np.add(alpha, 1) * x", "x.real"),
        *("x.imag", "x.conjugate() * 1", "x * (1 + 2j) ** 2", "x * 2 ** -3"),
    ]
    functions = expressions("x", *sources, alpha=0.3, count=3, huge=2**63 - 1)
    check(usable(functions, dtype), edges(dtype), backend=backend)


@pytest.mark.parametrize("dtype", ["i2", "u8", "f2", "f8", "c8"])
def test_casts(backend, dtype):
    def cast(target):
        def reference(x):
            x = x.real if target.kind not in "bc" else x
            if x.dtype.kind == "f" and target.kind in "iu":
                limits = np.iinfo(target)
                return target.type(0 if x != x else int(min(max(float(x), limits.min), limits.max)))
            return x.astype(target)

        return lambda x, to=target.type: to(x), reference

    casts = {str(target): cast(target) for target in (*REAL, *COMPLEX)}
    functions, references = ({name: pair[k] for name, pair in casts.items()} for k in (0, 1))
    check(functions, edges(dtype), backend=backend, references=references)


def test_every_float16_is_read_and_written_unchanged(backend):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    same, wide, bits = pg.transform(
        lambda v: (v, np.float32(v), v.view(np.uint16)), x, backend=backend
    )
    assert_same_bits(same.view(np.uint16), x.view(np.uint16))
    assert_same_bits(bits, x.view(np.uint16))
    assert_same_bits(wide, x.astype(np.float32))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_to_float16_beside_every_tie(backend, dtype):
    halves = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype), 65536)
    ties = ((halves[1:] + halves[:-1]) / 2).astype(dtype)
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), -ties])
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    assert_same_bits(pg.transform(np.float16, x, backend=backend), expected)


def test_a_sort_keeps_the_payloads_of_float16_nans(backend, rng):
    words = rng.permutation(1 << 16).astype(np.uint16)
    result = pg.sort(words.view(np.float16), backend=backend)
    assert_same_bits(result.view(np.uint16), words[words.view(np.float16).argsort(stable=True)])


def test_float16_on_a_processor_that_cannot_convert_it():
    program = """
    from parallgo_cpu import operations

    operations.HAS_HALF_CONVERSIONS = False
    words = np.arange(1 << 16, dtype=np.uint16)
    x, steps = words.view(np.float16), np.array([[0], [0xFFF], [0x1000], [0x1001]], np.uint32)
    with np.errstate(all="ignore"), pg.use("cpu"):
        assert "half" not in pg.explain(pg.transform, np.sqrt, x).source
        assert (pg.transform(lambda v: v, x).view(np.uint16) == words).all()
        wide = pg.transform(np.float32, x)
        np.testing.assert_array_equal(wide, x.astype(np.float32))
        for scale in (1, 0.25, 1.5):
            near = (wide.view(np.uint32) + steps).view(np.float32) * scale
            np.testing.assert_array_equal(pg.transform(np.float16, near), near.astype(np.float16))
    print("same")
    """
    assert output_of(program) == "same"


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
@pytest.mark.slow_on_pocl
def test_complex_arithmetic(backend, rng, dtype):
    spare_a_slow_compiler(backend, dtype == "c16")
    sources = ["a + b", "a - b", "a * b", "a / b", "a == b", "a != b", "-a", "a.conjugate()"]
    sources += ["a.real", "a.imag", "not a", "a * 2.5", "1 / a", "a ** 2", "a ** 3", "a ** -5"]
    sources += ["np.rint(a)", "np.isnan(a)", "np.isinf(a)", "np.isfinite(a)", "a ** n"]
    sources += ["np.less(a, b)", "np.greater_equal(a, b)", "np.reciprocal(a)", "a ** 0"]
    pairs = zip(
        every_pair(edges(dtype), edges(dtype)), random_array(rng, (2, 200), dtype), strict=True
    )
    check(expressions("a, b", *sources, n=6), *map(np.concatenate, pairs), backend=backend)


def test_complex_extremes(backend):
    functions = ufuncs(["minimum", "maximum", "fmin", "fmax"], "c8")
    check(functions, *every_pair(edges("c8"), edges("c8")), backend=backend, agree=same_value)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
@pytest.mark.slow_on_pocl
def test_complex_functions(backend, rng, dtype):
    spare_a_slow_compiler(backend, dtype == "c16")
    names = INEXACT - {"float_power"} | {"sqrt", "absolute", "sign", "square"}
    on_axes = [complex(a, b) for a in (0.5, -0.5, 3, -3) for b in (0.0, -0.0)]
    on_axes += [complex(z.imag, z.real) for z in on_axes]
    a = np.concatenate([random_array(rng, 300, dtype) / 4, np.array(on_axes, dtype)])
    b = (random_array(rng, len(a), dtype) / 16).astype(dtype)
    # These two cancel near 0 in NumPy too.
    references = {
        "log1p": lambda z, _: np.log(dtype.type(complex(1 + z.real, z.imag))),
        "expm1": lambda z, _: dtype.type(np.expm1(np.clongdouble(z))),
    }
    functions = ufuncs(names, dtype)
    check(functions, a, b, backend=backend, agree=within(24), references=references, per_kernel=12)


def test_complex_roots_and_logarithms_at_the_edges(backend):
    functions = ufuncs(["sqrt", "log", "absolute"], "c8")
    z = edges("c8")
    z = z[~np.isnan(z)]
    check(functions, z, z, backend=backend, agree=within(4))


@pytest.mark.parametrize("dtype", ["f2", "c8", "c16"])
@pytest.mark.slow_on_pocl
def test_sums_and_products(backend, rng, dtype):
    x = random_array(rng, 1000, dtype)
    wide = x.astype(np.result_type(dtype, np.float32))
    assert_same_bits(pg.reduce(x, backend=backend), tree(wide, np.add)[0].astype(dtype))
    assert_same_bits(pg.scan(x, backend=backend), prefix_sum(wide).astype(dtype))
    own = pg.reduce(x[:11], lambda a, b: a * b, backend=backend)
    assert_same_bits(own, tree(x[:11], lambda a, b: np.array(list(map(operator.mul, a, b))))[0])


@pytest.mark.parametrize("dtype", ["f2", "c8"])
def test_scalars_and_strided_arrays_of_the_narrow_types(backend, rng, dtype):
    x, y = random_array(rng, (2, 200), dtype)
    a, out = x[7], np.zeros(300, np.result_type(dtype, np.float64))
    pg.saxpy(a, x[::-2], y[:100], out=out[::3], backend=backend)
    expected = [a * first + second for first, second in zip(x[::-2], y, strict=False)]
    assert_same_bits(out[::3], np.array(expected, out.dtype))


def test_times_are_compared_and_moved(backend):
    days = np.array(["2020-01-01", "NaT", "2031-05-06"], "M8[D]")
    limit = np.datetime64("2025-01-01T12")
    functions = expressions("t", "t < limit", "np.isnat(t)", "np.fmin(t, limit)", limit=limit)
    less, missing, least = compiled(list(functions.values()), days, backend=backend)
    assert (less.tolist(), missing.tolist()) == ([True, False, False], [False, True, False])
    assert_same_bits(least, np.fmin(days, limit))


@pytest.mark.slow_on_pocl
def test_associative_ufuncs_as_operators(backend, rng):
    whole, real = 6 * rng.integers(-9, 10, 300), rng.standard_normal(300)
    whole[whole == 0] = 6
    whole[0] = 48
    assert pg.reduce(whole, np.gcd, backend=backend) == np.gcd.reduce(whole)
    assert_same_bits(pg.scan(whole, np.lcm, backend=backend), np.lcm.accumulate(whole))
    for ufunc in (np.logaddexp, np.logaddexp2, np.hypot):
        found = pg.reduce(real, ufunc, backend=backend)
        np.testing.assert_allclose(found, ufunc.reduce(real), rtol=1e-13)
    z = random_array(rng, 300, "c8")
    assert_same_bits(pg.scan(z, "max", backend=backend), np.maximum.accumulate(z))


def test_a_counter_is_compared_with_a_written_integer_of_any_size():
    def f(x):
        i = 0
        while i < 10**20 and -(10**20) < i < x:
            i += 1
        return i

    check(f, np.array([0, 5]), backend="cpu")
