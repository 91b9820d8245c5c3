"""What a function takes from outside itself: numbers, arrays, objects and other functions."""

import dataclasses
import functools
import math
import subprocess
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import parallgo as pg
from language_checks import check, expressions
from parallgo.frontend.capture import capture
from parallgo.frontend.elements import members
from parallgo.frontend.tracer import trace
from parallgo.ir.graph import walk
from parallgo.lowering import linking
from parallgo.lowering.expression import Source, as_captured, weak_element_of
from reference import assert_same_bits

X = np.arange(-4, 5, dtype=np.float32)
GAIN = 2.0


def kernels_assembled():
    return linking.compiled.cache_info().misses


class Line:
    def __init__(self, slope):
        self.slope = slope
        self.settings = SimpleNamespace(offset=1, label="never read")

    def scaled(self, x):
        return self.slope * x

    def __call__(self, x):
        return self.scaled(x) + self.settings.offset


class Bounds(NamedTuple):
    low: float
    high: float


@dataclasses.dataclass
class Options:
    weight: float
    name: str = "never read"


def weighed(x, options):
    return x * options.weight


def test_new_captured_values_compile_nothing(backend, monkeypatch):
    def made(value):
        line, bounds, options = Line(value), Bounds(-value, value), Options(value)
        table, wide = np.full(int(value) + 1, value, np.float32), np.float64(value)

        def function(x, default=value, *, keyword=value, bound):
            low, high = bounds
            return (
                (x * GAIN, x * value, x + default, x - keyword, x / bound, x * (1 - value) ** 3),
                (line(x), line.scaled(x), weighed(x, options), x * bounds.high + low * high),
                (table[-1] / len(table), x * np.float32(wide), x * (value * 1j)),
            )

        return functools.partial(function, bound=value)

    check({"first": made(0.1)}, X, backend=backend)
    pg.transform(made(1.5), X, backend=backend)
    before = kernels_assembled()
    for value in (0.1, 3.25, 7.0):
        monkeypatch.setattr(sys.modules[__name__], "GAIN", value + 1)
        check({"later": made(value)}, X, backend=backend)
    assert kernels_assembled() == before


def test_methods_and_callable_objects_are_functions(backend):
    line = Line(3)
    assert_same_bits(pg.transform(line, X, backend=backend), 3 * X + 1)
    line.slope = 4
    assert_same_bits(pg.transform(line, X, backend=backend), 4 * X + 1)
    assert_same_bits(pg.transform(line.scaled, X, backend=backend), 4 * X)


def test_a_new_captured_function_or_type_is_noticed(backend):
    def through(function, number):
        return pg.transform(lambda x: function(x) * number, X.astype("i1"), backend=backend)

    first, second = (lambda x: x + 1), (lambda x: x - 1)
    assert_same_bits(through(first, 2), (X.astype("i1") + 1) * 2)
    assert_same_bits(through(second, 2), (X.astype("i1") - 1) * 2)
    assert_same_bits(through(second, 2.0), (X.astype("i1") - 1) * 2.0)


def test_an_integer_that_does_not_fit_is_refused_before_any_work(backend):
    x, out = np.arange(5, dtype=np.uint8), np.zeros(5, np.uint8)

    def add(n):
        return pg.transform(lambda v: v + n, x, out=out, backend=backend)

    for n in (256, -1, 2**64, 10**5000):
        with pytest.raises(OverflowError, match="does not fit in uint8"):
            add(n)
    assert not out.any()
    assert add(255).tolist() == [255, 0, 1, 2, 3]
    with pytest.raises(OverflowError, match=r"300 does not fit in uint8 \(in <lambda>.*line"):
        pg.transform(lambda v: v + 300, x, backend=backend)
    with pytest.raises(OverflowError, match="bits"):
        pg.transform(lambda v: v + 10**10**n, x, backend=backend)


def test_integers_beyond_the_type_can_be_compared(backend):
    sources = ["min(x, 300)", "max(x, -1)", "x < big", "x == big", "-big <= x", "x != -1"]
    check(expressions("x", *sources, big=2**70), np.array([0, 9, 255], np.uint8), backend=backend)


def test_a_negative_power_of_captured_integers_is_a_float(backend):
    power = -2
    assert_same_bits(pg.transform(lambda x: x * 10**power, X, backend=backend), X * 10**power)
    with pytest.raises(pg.OperatorError, match="write the base as a float"):
        pg.transform(lambda x: x * 10**power, [1, 2], backend=backend)


def test_lookups(backend, rng):
    names = {
        "row": rng.random(7).astype(np.float16),
        "grid": rng.integers(0, 7, (7, 9), np.uint8)[::-1, ::2],
        "waves": np.asfortranarray(np.exp(1j * rng.random((7, 2)))).astype(">c8"),
        "flags": rng.random(7) < 0.5,
        "scalar": np.array(2.5, np.float32),
        "steps": range(3, 40, 5),
        "pairs": ((1, 0.5), (2, 0.25), (3, 0.125)),
        "records": (Bounds(1, 2), Options(3)),
    }
    sources = ["row[i]", "grid[i, i % 5]", "grid[i][-1]", "row[grid[i, 0]]", "waves[i, 1]"]
    sources += ["flags[i]", "row[i + 6] if i < 1 else row[0]", "i > 6 and flags[i + 99]"]
    sources += ["len(grid) + grid.shape[1] * grid.size + grid.ndim", "row[::-2][i % 4]"]
    sources += [
        "row.dtype.type(i)",
        "scalar * row[0]",
        "steps[i]",
        "pairs[i % 3]",
        "(4, 8)[i // 9]",
    ]
    sources += ["records[0].high * records[1].weight + records[0][0] * i"]
    check(expressions("i", *sources, **names), np.arange(-7, 7), backend=backend)


def test_a_captured_array_is_read_at_each_call_and_may_be_on_the_device(backend):
    table = np.arange(5.0)

    def lookup(indices, **options):
        return pg.transform(lambda i: table[i], indices, **options)

    for _ in range(2):
        table += 10
        assert_same_bits(lookup([4, -5], backend=backend), table[[4, -5]])
    expected = table[::-1].copy()
    assert_same_bits(lookup(np.arange(5)[::-1].copy(), out=table, backend=backend), expected)
    table = pg.to_device(table, backend=backend)
    result = lookup([1, 2])
    assert result.backend == backend
    assert_same_bits(pg.to_host(result), expected[1:3])


def test_an_index_out_of_range(backend):
    def lookup(table, indices):
        return pg.transform(lambda i: table[i], indices, backend=backend)

    for table, indices in [
        (np.ones(3), [0, 3]),
        (np.ones(3), [-4] * 99),
        (np.ones(0), [0]),
        (np.ones(3), np.array([2**64 - 1], np.uint64)),
        ((1, 2, 3), [0, 3]),
        ((1,), [1]),
    ]:
        with pytest.raises(IndexError):
            lookup(table, indices)
    assert lookup(np.ones(3), [2, -3]).tolist() == [1, 1]


def test_an_index_is_only_checked_where_it_is_reached(backend):
    table = np.array([3, 1, 4, 1, 5])

    def at(i):
        return table[i]

    def until_five(i):
        if i > 4:
            return -1
        while at(i) != 5:
            i += 1
        return i

    assert pg.transform(until_five, np.arange(40) % 8, backend=backend).tolist() == [
        4 if i % 8 < 5 else -1 for i in range(40)
    ]
    table[4] = 0
    with pytest.raises(IndexError):
        pg.transform(until_five, [7, 2], backend=backend)


def test_a_failed_lookup_ends_the_loops_that_depend_on_it(backend):
    table = np.array([0, 0, 1])

    def nested(i):
        while True:
            for _ in range(i):
                found = table[i]
            if found:
                return i
            i += 1

    def afterwards(i):
        step, total = table[i], 0
        while total < 5:
            total += step
        return total

    for function in (nested, afterwards):
        assert pg.transform(function, [2], backend=backend).tolist() == [function(2)]
        with pytest.raises(IndexError):
            pg.transform(function, [2, 3], backend=backend)


def test_float32_work_needs_no_double():
    rate, count, wide, table = 0.1, 30, np.float64(0.3), np.ones(4, np.float32)

    def function(x, half, z):
        total = 0.0
        for i in range(count):
            total += x / (i + 1) * (1 - rate) + x / (2**i + math.comb(count, i))
        level = 0.1 if x < 0 else 0.2 if x < 1 else rate
        return (
            (total, x * level**2 / math.sqrt(2), x * math.isnan(x) * 0.5, (not x) * 0.5 * x),
            (x * np.float32(wide), table[int(x)] * (1 / len(table)), x * (0.5, rate)[round(x)]),
            (half * 0.1, math.exp(half), math.log(x, 10), round(x, 2), math.isclose(x, rate)),
            (z / (1 + 2j), abs(z), np.exp(z), np.logaddexp(x, 1), np.degrees(x), x**rate),
        )

    def source(position, value):
        if isinstance(value, np.ndarray | np.generic):
            return Source(position, value.dtype, value.ndim or None)
        return Source(position, type(value))

    operands = [np.ones(1, code) for code in "feF"]
    signature = capture(function, operands)
    sources = tuple(source(*pair) for pair in enumerate(operands))
    result = trace(signature, as_captured(sources[3:]), weak_element_of(sources[:3]))
    assert not [node.op for node in walk(members(result)) if node.dtype == np.float64]


def test_names_do_not_matter(backend):
    double, __kernel, größe = 2, 3, 5

    def function(int, goto=7):
        bool, 名前 = int * double, __kernel
        return bool + 名前 if bool > größe else goto

    assert pg.transform(function, [1, 4], backend=backend).tolist() == [7, 11]


PROGRAM = """\
import parallgo as pg
def count(n):
    while n > 9: n //= 2
    return n

print([pg.transform(f, [40]).item() for f in (lambda x: x + 1, lambda x: x - 1, count)])
"""


@pytest.mark.parametrize("way", ["-c", "-i"])
def test_functions_without_a_source_file(way):
    command = [sys.executable, way, *[PROGRAM] * (way == "-c")]
    done = subprocess.run(command, input=PROGRAM, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[41, 39, 5]", done.stderr


@pytest.mark.parametrize("lookup", [dict.__getitem__, dict.get])
def test_a_dict_whose_keys_are_attributes(lookup):
    settings = type("Settings", (dict,), {"__getattr__": lookup})(gain=3)
    assert_same_bits(pg.transform(lambda x: settings.gain * x, X), 3 * X)


@pytest.mark.parametrize("start", ["2021", "2021-03"])
def test_days_are_compared_with_a_captured_month_or_year(start):
    days = np.array(["2020-12-31", "2021-01-01", "2021-02-28", "2021-03-01", "NaT"], "M8[D]")
    start = np.datetime64(start)
    assert list(pg.transform(lambda day: day >= start, days)) == list(days >= start)
