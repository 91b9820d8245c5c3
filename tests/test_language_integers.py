"""Python's integers never wrap, and where Python or NumPy raises, the call raises the same."""

import math

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from language_checks import check, edges, every_pair, expressions, outcomes, within

MASK_32, MASK_64, MODULUS_64, PRIME = 2**32 - 1, 2**64 - 1, 2**64, 2**61 - 1
TABLE = np.array([3, 1, 4, 1, 5])
TURNS, ZERO, NEWLINE, SEPARATORS = 300, 0, "\n", b",\n"
NAN = math.nan


def can_fail(function, *arrays):
    """Whether its kernel has a check, for which the call would wait."""
    return "cttz" in pg.explain(pg.transform, function, *arrays, backend="cpu").source


def exponential(x):
    total, factorial = 1.0, 1
    for k in range(1, 30):
        factorial *= k
        total += x**k / factorial
    return total


def test_an_integer_keeps_its_size_on_the_way_into_a_float(backend):
    sources = ["exponential(x)", "x / 10 ** math.floor(math.log10(x))", "x - math.floor(x * 1e30)"]
    sources += ["math.log(int(x + 2) ** 90)", "math.comb(200, int(x * 9)) / 2**100"]
    functions = expressions("x", *sources, exponential=exponential)
    check(functions, np.array([0.05, 5.0, 0.7]), backend=backend, agree=within(16))


def splitmix(v):
    z = (int(v) + 0x9E3779B97F4A7C15) & MASK_64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % MODULUS_64
    z = (z ^ z >> 27) * 0x94D049BB133111EB & 0xFFFFFFFFFFFFFFFF
    return z ^ z >> 31


def fnv(v):
    state = 0xCBF29CE484222325
    for k in range(int(v) % 7):
        state = ((state ^ k) * 0x100000001B3) & MASK_64
    return state % PRIME


def unmasked_generator(v):
    state = int(v)
    for _ in range(20):
        state = state * 214013 + 2531011
    return state >> 16 & 0x7FFF, state & MASK_32, state % 2**40, -state % 256, ~state & 255


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.slow_on_pocl
def test_low_bits_and_the_whole_of_uint64_are_had(backend, dtype):
    sources = ["fnv(v)", "unmasked_generator(v)", "int(v) % 10", "int(v) // -7", "int(v) >> 3"]
    sources += ["int(v) ** 5 & 1023", "(int(v) << 70 | 5) % 8", "math.isqrt(abs(int(v)))"]
    sources += ["math.gcd(int(v), 6**9)", "pow(int(v), 3, PRIME)", "int(v).bit_length()"]
    sources += ["int(v) < 2**64", "int(v) == 2**63", "int(v) in range(-(2**63), 2**63 - 1, 3)"]
    x = np.append(edges(dtype), np.array([2**63 + 5, 12345], "u8").astype(dtype))
    check(expressions("v", *sources, **globals()), x, backend=backend)
    assert pg.transform(splitmix, x, backend=backend).tolist() == [*map(splitmix, x)]


def test_a_float_past_int64_is_masked_and_clamped(backend):
    sources = [
        "int(x) & MASK_32",
        "math.floor(x) % 2**20",
        "max(-5, min(round(x), 9))",
        "not int(x)",
    ]
    x = np.array([1e30, -1e30, 2.0**63, -(2.0**63), 2.0**64 + 2**12, -(2.0**70) - 2**18, -2.5])
    check(expressions("x", *sources, **globals()), x, backend=backend)


def mixed_total(v):
    total = 0
    for _ in range(TURNS):
        total += v if v > 100 else 1
    return total


def test_an_integer_keeps_its_value_beside_a_narrow_branch(backend):
    sources = ["int(mixed_total(v))", "mixed_total(v) / 2", "mixed_total(v) == 300"]
    sources += ["int(v if v > 9 else -1000)", "float(max(v, 200) + 100)", "(min(v, 9) * 99) // 4.0"]
    check(expressions("v", *sources, **globals()), np.uint8([1, 101, 255]), backend=backend)
    # NumPy's own wrap.
    check(mixed_total, np.uint8([101, 255]), backend=backend)
    with pytest.raises(OverflowError, match="does not fit in uint8"):
        pg.transform(mixed_total, np.uint8([101, 1]), backend=backend)


def test_a_count_beside_a_float16_does_not_stall():
    def total(v):
        result = 0
        for _ in range(3000):
            result += v if v > 100 else 1
        return result

    assert pg.transform(total, np.float16([1])).tolist() == [3000]


def test_types_stay():
    def function(a, b, x):
        wide = (int(a) * b, round(x) + 1, math.gcd(a, b), x - math.floor(x), 10 ** -int(-x))
        return *wide, a if x > 0 else 0, max(a, 1) + 2, len(TABLE) * a, np.int64(a) * 2**62

    a, x = np.uint8([200, 3]), np.float32([1.5, 0])
    results = pg.transform(function, a, a, x)
    assert " ".join(r.dtype.str[1:] for r in results) == "i8 i8 i8 f8 i8 u1 u1 u1 i8"
    assert results[0].tolist() == [40000, 9]


def test_pythons_bools_add_up():
    sources = [
        "(int(x) > 0) + (int(x) > 1)",
        "(math.sqrt(x) > 1) + (float(x) > 1)",
        "-(int(x) < 2)",
    ]
    check(expressions("x", *sources), np.array([0.0, 1, 2]), backend="cpu")


def last_square(n):
    for i in range(5, n):
        square = i * i
    return square


def product_below(n):
    product = 1
    for k in range(1, n):
        product *= k
    return product


def unused(v):
    _ = TABLE[v]
    return 0


def used_twice(v):
    pairs = zip(TABLE, TABLE, strict=True)
    first = sum(a for a, _ in pairs) if v else 0
    return first + sum(b for _, b in pairs)


# Each function, a value that it takes, and one for which Python or NumPy raises.
RAISING = {
    "2**v": (3, -2),
    "np.power(v, v - 1)": (3, 0),
    "7 // int(v)": (3, 0),
    "divmod(int(v), v.item() - 1)": (3, 1),
    "v if v else 5 % ZERO": (3, 0),
    "v if v else 1 // 0": (3, 0),
    "1 << int(v)": (3, -1),
    "8 >> int(v)": (70, -1),
    "int(v)": (2.5, NAN),
    "round(v)": (2.5, math.inf),
    "v if v else math.floor(NAN)": (1, 0),
    "1 // int(v / v)": (1.0, 0.0),
    "np.uint8(v) + 300 if v else 0": (0, 1),
    "np.uint8(int(v))": (255, 256),
    "np.int8(v.item())": (-128.5, 128.0),
    "np.uint8(0) + len(range(v))": (255, 256),
    "math.factorial(v)": (20, -1),
    "math.comb(5, v)": (9, -1),
    "math.perm(v, 2)": (1, -1),
    "math.isqrt(v)": (99, -4),
    "pow(3, 2, int(v))": (-7, 0),
    "pow(int(v), -3, 20)": (7, 4),
    "len(range(0, 9, v))": (-2, 0),
    "len(TABLE[::ZERO]) if v else 0": (0, 1),
    "min(k + 5 for k in range(v))": (2, 0),
    "math.isclose(1, 2, abs_tol=v)": (1.0, -1.0),
    "last_square(v)": (7, 3),
    "unused(v)": (4, 5),
    "(TABLE[v], 1 // (int(v) - 9))": (4, 9),
}


@pytest.mark.parametrize(("source", "values"), RAISING.items(), ids=range(len(RAISING)))
def test_the_call_raises_what_python_does(quick_backend, source, values):
    (function,) = expressions("v", source, **globals()).values()
    good, bad = (np.array([value]) for value in values)
    assert np.array_equal(np.ravel(pg.transform(function, good)), np.ravel(function(*good)))
    with pytest.raises(type(*outcomes(function, bad)), match=r"line \d+"):
        pg.transform(function, bad)


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        ("product_below(v)", 21, 22),
        ("int(v) * int(v) % 10", 3037000499, 3037000500),
        ("int(v) * -3", 2**63 // 3, 2**63 // 3 + 1),
        ("int(v) - 1", 1 - 2**63, -(2**63)),
        ("abs(int(v)) + int(v) // -1", -5, -(2**63)),
        ("2 ** int(v)", 62, 63),
        ("round(10 ** int(v) * 123) + 0.5", 1, -1),
        ("1.0 * int(10 ** int(v) * 25)", 1, -1),
        ("np.uint64(int(v) * 4)", 2**62 - 1, 2**62),
        ("np.uint64(int(v) * 9)", 2**60, 2**62),
        ("2 ** int(v) < 5", 99, -1),
        ("2 ** int(v) % 2", 99, -1),
        ("math.comb(v, v // 2)", 66, 68),
        ("math.comb(v, v // 2) % 2", 66, 68),
        ("math.lcm(v, v + 1)", 2**31, 2**32),
        ("math.factorial(v) / math.factorial(v - 2)", 10, 200),
        ("1.0 * (3 ** int(v) + 1 - 3 ** int(v))", 39, 50),
        ("(int(v) * 2**40 >> 30) & 2**40 - 1", 5, 2**30),
    ],
)
def test_a_value_that_cannot_be_had_is_an_overflow(quick_backend, source, good, bad):
    (function,) = expressions("v", source, **globals()).values()
    assert pg.transform(function, [good]).tolist() == [function(np.int64(good))]
    with pytest.raises(OverflowError, match=r"Python integer.*line \d+"):
        pg.transform(function, [good, bad])


def test_an_overflow_names_the_line_that_made_it(backend):
    line = product_below.__code__.co_firstlineno + 3
    with pytest.raises(OverflowError, match=f"computed in product_below.*line {line}"):
        pg.transform(product_below, [5] * 99 + [30], backend=backend)


@pytest.mark.slow_on_pocl
def test_every_call_reports_its_functions_failure(backend):
    x = np.array([4, 2, 0, 1])
    with pytest.raises(ZeroDivisionError):
        pg.transform_reduce(lambda v: 8 // int(v), x, backend=backend)
    with pytest.raises(OverflowError):
        pg.scan(x + 2**40, lambda a, b: int(a) * int(b), backend=backend)
    with pytest.raises(ZeroDivisionError):
        pg.find_if(x, lambda v: 8 // int(v) == 8, backend=backend)
    assert pg.find_if(x, lambda v: 8 // int(v) == 4, backend=backend) == 1


def test_an_iterator_that_python_would_find_empty_is_refused():
    assert pg.transform(used_twice, [0]).tolist() == [14]
    with pytest.raises(pg.OperatorError, match="used twice"):
        pg.transform(used_twice, [0, 1])


def counters(v):
    steps = total = 0
    while v > 1:
        v, steps = v // 2, steps + 1
        for i in range(TURNS):
            total += 1000 if i % 3 else -1
    for k in range(v, 99, 7):
        total += int(np.uint8(v) > k)
    return 2 * steps + 1, total


def modular(v):
    state = 1
    for i in range(100):
        state = (state * 48271 + i * TURNS + int(v)) % 2147483647
    return state, i


def middle_reached(v):
    low, high = 0, TURNS
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if middle * 7 < v else (low, middle)
    return low


def test_what_cannot_fail_has_no_check():
    sources = ["counters(v)", "modular(v)", "splitmix(v)", "unmasked_generator(v)", "int(v) * v"]
    sources += ["v ** (v & 3)", "(4, 8, 9)[v % 3]", "max(v, TURNS) + 1", "v + TURNS // (ZERO + 1)"]
    sources += ["sum(v * k for k in range(TURNS))", "v / math.factorial(v & 63)", "v if v else 0"]
    sources += ["middle_reached(v)"]
    x = np.int32([0, 5, 77])
    functions = expressions("v", *sources, **globals())
    assert [source for source, function in functions.items() if can_fail(function, x)] == []
    assert can_fail(lambda v: 2**v, x)
    check({"counters": counters, "modular": modular}, x, backend="cpu")


def test_a_captured_divisor_is_checked_on_the_host():
    def function(v):
        return v + 10 // divisor

    divisor = 0
    with pytest.raises(ZeroDivisionError, match="line"):
        pg.transform(function, [1])
    divisor = 5
    assert pg.transform(function, [1]).tolist() == [3]


def test_a_captured_integer_of_any_size_keeps_its_value():
    for factor in (3, -3, 2**31, 2**32, 2**40, -(2**40), 2**63, 2**64, 2**64 + 7, -(3**90)):
        sources = ("int(v) * factor % 1024", "int(v) * factor / 7", "int(v) < factor")
        functions = expressions("v", *sources, factor=factor)
        check(functions, np.array([-9, 0, 2**40]), backend="cpu", agree=np.isclose)


def test_round_with_digits_is_pythons(backend, rng):
    sources = [f"round(float(x), {digits})" for digits in (2, 0, -1, 15)]
    sources += ["round(int(x * 200) * 10**12 + 5, -1)", "round(int(x * 1000), -2)"]
    x = np.concatenate([np.arange(-999, 999) / 200, rng.standard_normal(500) * 999])
    check(expressions("x", *sources), x, backend=backend)


def test_any_and_all_stop_where_pythons_do(backend):
    sources = ["any(TABLE[k] == v for k in range(9))", "all(TABLE[k] != v for k in range(99))"]
    sources += [
        "v in (TABLE[k] for k in range(2**62))",
        "any(map(lambda k: TABLE[k] > 0, (v - 1, 9)))",
    ]
    check(expressions("v", *sources, **globals()), np.array([3, 4, 5]), backend=backend)


def test_characters():
    sources = ["c == ord('\\n')", "c in b',\\n'", "c == ord(NEWLINE)", "c not in SEPARATORS"]
    functions = expressions("c", *sources, "b'xy'[c & 1] - ord(b'a')", **globals())
    check(functions, np.frombuffer(b"a,b\nc", np.uint8), backend="cpu")
    assert pg.count_if(b"a,b\nc", functions["c in b',\\n'"]) == 2


def test_a_captured_series_is_an_array_and_a_timestamp_a_time():
    prices, start = pd.Series([2.5, 4.0]), pd.Timestamp("2024-01-01 01:00", tz="Europe/Paris")
    assert pg.transform(lambda i: prices[i] * len(prices), [1, 0]).tolist() == [8, 5]
    times = np.array(["2023-12-31T23:59", "2024-01-01T00:00"], "M8[s]")
    assert pg.transform(lambda t: t >= start, times).tolist() == [False, True]
    prices = prices[::-1]
    with pytest.raises(pg.OperatorError, match="labels"):
        pg.transform(lambda i: prices[i], [1, 0])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
@pytest.mark.slow_on_pocl
def test_the_most_negative_integer_wraps_as_in_numpy(backend, dtype):
    forms = [
        "{} % q",
        "{} // q",
        "{} < q",
        "{} >> 1",
        "np.int64({})",
        "np.float32({})",
        "max({}, q)",
    ]
    wrapped = ["abs(p)", "(-p)", "(0 - p)", "(p * -1)", "(p // -1)", "(p - 1)", "np.gcd(p, p)"]
    sources = [form.format(each) for form in forms for each in wrapped]
    low = np.iinfo(dtype).min
    pairs = every_pair(np.array([low, low + 1, -1, -low - 1], dtype), np.array([7, -7, low], dtype))
    check(expressions("p, q", *sources), *pairs, backend=backend, per_kernel=64)
    # Alone, since a compiler rewrites a value that has one use more freely.
    if pg.empty(0, backend=backend).device.kind == "gpu":
        check(expressions("p, q", *sources[:21]), *pairs, backend=backend, per_kernel=1)


def bits_set(v):
    count, bit = 0, 1
    for _ in range(64):
        count, bit = count + bool(v & bit), bit * 2
    return count


def test_an_integer_past_int64_meets_a_uint64(backend):
    sources = ["bits_set(v)", "np.uint64(int(v) // 3 * 2 + 1)", "v | 1 << int(v) % 99 // 2 + 15"]
    x = np.uint64([0, 2**63 + 5, 2**64 - 1, 96])
    check(expressions("v", *sources, **globals()), x, backend=backend)


def test_an_integer_that_comes_back_into_int64_enters_a_float_exactly():
    sources = ["(int(v) * 2 - 2**62 - 2**62) / 1", "float(int(v) * 3 - int(v) * 2 - int(v))"]
    check(expressions("v", *sources), np.array([2**62 + 5, 7]), backend="cpu")


def test_the_sign_of_a_huge_product_decides_a_comparison(quick_backend):
    sources = ["min(2 ** (int(v) % 99), 1000)", "int(v) * int(v) > 100", "int(v) * -(2**40) < 5"]
    sources += ["max((-3) ** (int(v) % 99), 0) == 0", "int(v) << 70 >= 1", "not int(v) * 2**62"]
    check(expressions("v", *sources), np.array([0, 3, 70, 71, 2**62, -(2**63)]), backend=None)


def test_a_ufunc_does_not_narrow_pythons_integers():
    sources = ["int(np.square(max(v, 20)))", "int(np.add(v if v > 9 else 200, 100))"]
    check(expressions("v", *sources), np.uint8([1, 200]), backend="cpu")
    with pytest.raises(OverflowError, match="uint8"):
        pg.transform(lambda v: np.multiply(max(v, 20), 20), np.uint8([1]))
