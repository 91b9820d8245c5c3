"""Branches, loops, tuples and calls mean what they mean in Python."""

import functools
import math
import operator

import numpy as np
import pytest

import parallgo as pg
from language_checks import check, every_pair, expressions, within
from reference import assert_same_bits, tree, tree_scan

LIMIT = 40
COEFFICIENTS = (0.5, -1.25, 3.0)
KNOTS = np.array([[0.0, 1.0], [2.5, 4.0], [7.0, -2.0], [30.0, 9.0]])


def collatz_steps(n):
    steps = 0
    while n > 1:
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
    return steps


def least_factor(n):
    for divisor in range(2, n):
        if divisor * divisor > n:
            break
        if n % divisor == 0:
            return divisor
    else:
        return -1
    return n


def escape_time(n):
    z, c = 0j, n / 40 + 0.3j
    for i in range(LIMIT):  # noqa: B007
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            break
    return i, z


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def coprime_pairs(n):
    count = 0
    for i in range(1, n):
        for j in range(i, 0, -2):
            a, b = i, j
            while b:
                a, b = b, a % b
            if a != 1:
                continue
            count += 1
            if count == 50:
                return -i
    return count


def bisect(n):
    low, high = 0, len(KNOTS)
    while low < high:
        middle = (low + high) // 2
        if KNOTS[middle, 0] <= n:
            low = middle + 1
        else:
            high = middle
    return low


def first_knot_past(n):
    for row in KNOTS:
        if row[0] > n:
            return row[1]
    return math.nan


def state_in_a_tuple(n):
    state = (0, (1.0, n))
    while True:
        if (left := state[1][1]) <= 0:
            return state
        state = (state[0] + 1, (state[1][0] * 1.5, left - 3))


def set_only_by_the_loop(n):
    n = abs(n) + 1
    while n:
        digit = n % 10
        n //= 10
    return digit


def while_else(n):
    while n < 20 or n % 7:
        n += 3
        if n == 18:
            break
    else:
        n = -n
    return n


def loop_that_never_repeats(n):
    while True:
        for i in range(n):
            n -= i + 2
            break
        if n < 5:
            return n


def series_of_halves(n):
    total = 0.0
    for k in range(n):
        total += 2**-k
    return total


def generators(n):
    above = sum(1 for knot, _ in KNOTS if knot > n)
    triangle = sum(i * j for i in range(n) for j in range(i) if (i + j) % 3)
    return above, triangle, all(n % d for d in range(2, n)), math.prod(2 for _ in range(n))


def test_loops(backend):
    functions = [collatz_steps, least_factor, escape_time, fibonacci, coprime_pairs, bisect]
    functions += [first_knot_past, state_in_a_tuple, set_only_by_the_loop, while_else]
    functions += [loop_that_never_repeats, series_of_halves, generators]
    check({f.__name__: f for f in functions}, np.arange(-30, 61), backend=backend, per_kernel=7)


def newton(x):
    guess = 1.0
    for _ in range(LIMIT):
        guess = (guess + x / guess) / 2
    return guess


def horner(x):
    total = 0
    for c in reversed(COEFFICIENTS):
        total = total * x + c
    return total


def weighted(x):
    total = 0
    for k, (c, (left, right)) in enumerate(zip(COEFFICIENTS, KNOTS[1:], strict=True), 1):
        total += k * c * x + left - right
    return total


def taylor(x):
    total = term = 1
    for k in range(1, 8):
        term *= x * (1 / k)
        total += term
    return total


def graded(x):
    if x < -1:
        grade = 0.1
    elif -1 <= x < 0 or x == 2:
        grade = 0.2
    elif not (x > 1 and x != 3):
        return x
    else:
        grade = 0.7
    match int(x):
        case 0 | 4:
            grade *= 3
        case -2:
            grade = 1.1
    return grade * x


def clamp(x, low=-1, *, high=1.5):
    return low if x < low else high if x > high else x


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


def scaler(factor):
    return lambda x: x * factor


def inner_functions(x):
    offset = x + 1

    def shifted(y, by=2):
        return y * offset + by

    first = shifted(x)
    offset = x - 1
    return first, shifted(x, by=x), scaler(x)(3)


def unpacking(x):
    first, *middle, last = x, x + 1, (x * 2, x * 3), x * 4
    (a, b), pair = middle[1], (first, last)
    a, b = b, a
    return *pair[::-1], a - b, (pair + (a,))[-1], len(middle), (x,) * 2  # noqa: RUF005


def test_floats_keep_their_type_through_the_language(backend):
    functions = [newton, horner, weighted, taylor, graded, inner_functions, unpacking]
    functions = {f.__name__: f for f in functions} | expressions(
        "x",
        *("clamp(x)", "clamp(x, high=x * x)", "clamp(high=0.25, x=x)", "clamp(*(x, 0))"),
        *("wrapped(x, high=2)", "bounded(x)", "functools.partial(clamp, x, high=3)(0.5)"),
        *("sum(c * x for c in COEFFICIENTS)", "tuple(x * k for k in range(3))"),
        *("max(x, 0)", "min((x, 1 - x, 2))", "max(x, x - 1, key=abs)", "max((x, 1), (-x, 2))"),
        *("any(x > c for c in COEFFICIENTS)", "all(map(bool, (x, x - 1)))", "x or 7"),
        *("(x, 1) < (1 - x, 2)", "x in (1, 2.5)", "x not in {0, -1}", "int(x) in range(-3, 4, 2)"),
        *("functools.reduce(operator.sub, (x, 1, x * x))", "operator.iadd(x, 1)", "second((1, x))"),
        *("x if nothing is None else 0", "COEFFICIENTS[int(x) % 3] * x", "type(x)(0.1)"),
        *("x * np.finfo(x.dtype).eps", "x.astype(np.int8) + np.iinfo(np.int8).max"),
        clamp=clamp,
        wrapped=logged(clamp),
        bounded=functools.partial(clamp, low=0.5, high=2),
        second=operator.itemgetter(1),
        functools=functools,
        nothing=None,
        COEFFICIENTS=COEFFICIENTS,
    )
    check(functions, np.arange(-20, 21, dtype=np.float32) / 4, backend=backend, per_kernel=20)


def test_a_variable_with_several_types_has_their_result_type(backend):
    def mixed(small, real):
        chosen = small if real > 0 else real
        grown = small
        while grown < 100:
            grown = grown * np.int16(3) + 1
        return chosen, grown, 1 if real > 0 else 2.5

    small, real = every_pair(np.arange(0, 99, 7, dtype=np.int8), np.array([-1.5, 2], np.float32))
    results = pg.transform(mixed, small, real, backend=backend)
    assert [result.dtype for result in results] == [np.float32, np.int16, np.float64]
    for result, column in zip(results, zip(*map(mixed, small, real), strict=True), strict=True):
        assert result.tolist() == list(column)


def euclid(a, b):
    while b:
        a, b = b, a % b
    return a


@pytest.mark.slow_on_pocl
def test_an_operator_may_loop(backend, rng):
    x = 35 * rng.integers(1, 50, 3000) * np.where(np.arange(3000) < 2000, 6, 1)
    assert pg.reduce(x, euclid, backend=backend) == np.gcd.reduce(x)
    assert_same_bits(pg.scan(x, euclid, backend=backend), np.gcd.accumulate(x))


def matrix_product(p, q):
    return tuple(sum(p[i + k] * q[2 * k + j] for k in (0, 1)) for i in (0, 2) for j in (0, 1))


def moments(left, right):
    (m, mean, spread), (n, other_mean, other_spread) = left, right
    gap, count = other_mean - mean, m + n
    return count, mean + gap * n / count, spread + other_spread + gap * gap * m * n / count


def best_run(left, right):
    (total, head, tail, best), (other_total, other_head, other_tail, other_best) = left, right
    return (
        total + other_total,
        max(head, total + other_head),
        max(other_tail, tail + other_total),
        max(best, other_best, tail + other_head),
    )


def on_rows(function):
    def apply(left, right):
        pairs = zip(left, right, strict=True)
        return np.array([function(tuple(a), tuple(b)) for a, b in pairs], left.dtype).reshape(
            left.shape
        )

    return apply


@pytest.mark.parametrize(("function", "members"), [(matrix_product, 4), (moments, 3)])
@pytest.mark.slow_on_pocl
def test_scans_of_tuples(backend, rng, function, members):
    rows = rng.uniform(0.1, 0.9, (300, members)).astype(np.float32)
    result = pg.scan(tuple(rows.T.copy()), function, backend=backend)
    assert_same_bits(np.stack(result, axis=1), tree_scan(rows, on_rows(function)))


def test_maximum_subarray(backend, rng):
    x = rng.integers(-100, 100, 999)
    sums = np.concatenate([[0], np.cumsum(x)])
    result = pg.reduce((x, x, x, x), best_run, backend=backend)
    assert result[3] == np.max(sums[1:] - np.minimum.accumulate(sums[:-1]))
    assert list(result) == tree(np.stack([x] * 4, axis=1), on_rows(best_run))[0].tolist()


def test_series_whose_integers_outgrow_int64(backend):
    sources = [
        "sum(x**k / math.factorial(k) for k in range(LIMIT))",
        "sum(math.comb(100, k) * x**k * 0.25 ** (100 - k) for k in range(101))",
        "sum(x / (2**k - 1) + x / -(1 << k) ** 2 for k in range(1, 2 * LIMIT))",
        "sum(x * 2 ** (1 - k) + x * (10**k if k > 3 else 1) for k in range(-3, 25))",
    ]
    functions = expressions("x", *sources, LIMIT=LIMIT)
    check(functions, np.array([0.25, 0.75, 7.5]), backend=backend, agree=within(16))


def test_a_factorial_of_an_element_is_a_python_integer():
    counts = np.arange(30)
    poisson = expressions("k", "np.float32(3) ** np.float32(k) / math.factorial(k)")
    check(poisson, counts, backend="cpu", agree=within(8))
    assert pg.transform(lambda k: math.perm(k, 2), counts).dtype == np.int64


def test_a_power_that_fits_int64_stays_exact():
    functions = expressions("x", "sum(x * (3**k + 1 - 3**k) for k in range(39))")
    check(functions, np.ones(1, np.float32), backend="cpu")


def integral(function, end):
    total = 0
    for i in range(20):
        total += function(end * i / 20)
    return total * end / 20


def scaled(a, b, scale=1, shift=0, then=None):
    total = (a + b) * scale + shift
    return then(total) if then else total


def with_decorators(x):
    def times(count):
        return lambda function: lambda v: count * function(v)

    @times(2)
    @times(x)
    def shifted(v, by=(lambda: 1)()):  # noqa: B008
        return v + by

    return shifted(x) + (lambda: 3)()


def test_everyday_calls():
    sources = [
        "integral(lambda u: integral(lambda v: u * v, x), x)",
        "scaled(*(x, 1), scale=2), scaled(*(x, 1), shift=x, scale=3)",
        "scaled(x, x, then=abs), scaled(x, x, then=lambda v: v * v)",
        "max(x, -float('inf')), float('nan') if x < 0 else x, x * np.float32('1e3')",
        "with_decorators(x)",
        "max((x, 1), (-x, 2), key=operator.itemgetter(0))",
    ]
    functions = expressions("x", *sources, **globals())
    check(functions, np.array([-2.5, 0, 7], np.float32), backend="cpu")


def test_min_and_max_of_generators_of_any_length():
    sources = [
        "min(abs(x - row[0]) for row in KNOTS), max(-x - k for k in range(LIMIT))",
        "min((abs(x - row[0]), k) for k, row in enumerate(KNOTS))",
        "max((k for k in range(LIMIT) if k % 3), key=lambda k: -abs(k - x))",
        "max(v for v in (x, -x, x - 9) if v <= 0)",
        "min(range(LIMIT), key=lambda k: abs(k - x)), sum(range(int(x))), any(range(int(x)))",
        "sum(KNOTS[int(x) % 4]), max(KNOTS[2][1:]), max(enumerate(KNOTS[1]))",
    ]
    functions = expressions("x", *sources, **globals())
    check(functions, np.array([-2.5, 1.25, 6, 99]), backend="cpu")
