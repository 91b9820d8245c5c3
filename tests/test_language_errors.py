"""What cannot be compiled is refused with its construct, its place and what to write instead."""

import functools
import math
import random
import re
import statistics
import sys
import textwrap

import numba
import numpy as np
import pytest

import parallgo as pg

# The body of `f(x)`, in which "# here" marks the line to be named, and what the message must say.
REFUSED = {
    "y = [x, x]  # here\nreturn y[0]": "list.*use a tuple",
    "return sum([x, 1])  # here": "list.*use a tuple",
    "return [v for v in (x, x)][0]  # here": "list.*tuple",
    "return numbers[0] * x  # here": "list.*NumPy array",
    "y = {1: x}  # here\nreturn x": "dict.*use",
    "return helper(*{1: x, 2: x})  # here": "dict.*use",
    "y = {}  # here\nreturn x": "dict.*use",
    "return mapping[x]  # here": "dict.*use",
    "return len({x, 1})  # here": "set.*use a tuple",
    "y = 'text'  # here\nreturn x": "string.*use a number",
    "return x if mode == 'a' else 0  # here": "string.*use a number",
    "return f'{x}'  # here": "string",
    "return 'text'  # here": "string",
    "return float('text')  # here": "string",
    "return min(v for v in ())  # here": "at least one item",
    "return f(x - 1) if x else x  # here": r"recursion \(of f\).*loop",
    "print(x)  # here\nreturn x": "call of print.*use",
    "return np.random.rand() * x  # here": "random numbers.*as an input",
    "return random.gauss(0, 1) * x  # here": "random numbers.*as an input",
    "return random.random() * x  # here": "random numbers.*as an input",
    "return rng.normal() * x  # here": "random numbers.*as an input",
    "return ord('ab')  # here": "one character",
    "return np.float32(1j)  # here": "Python complex",
    "g = (v for v in (x, x))\ny = sum(g)\nreturn sum(g)  # here": "used twice",
    "z = zip(table, table)\nwhile x > 0:\n    for a, b in z: x -= a  # here\nreturn x": "twice",
    "return np.sum(table) * x  # here": "call of sum.*outside",
    "return sum(table) * x  # here": "captured array.*for loop",
    "return table.sum() * x  # here": "attribute sum.*outside",
    "return table * x  # here": "captured array.*index it",
    "return table[x]  # here": r"float32.*index.*int\(\)",
    "return table[x > 0]  # here": "bool cannot index",
    "return table[0, 1]  # here": "2 indices",
    "return table[int(x):][0]  # here": "slice.*loop",
    "table[0] = x  # here\nreturn x": "assigning to an item",
    "return (x, x)[2]  # here": "index 2 is out of range",
    "return x[0]  # here": "number.*cannot be indexed",
    "return (x, (x, x))[int(x)]  # here": "one form",
    "a, b, c = x, x  # here\nreturn a": "tuple of 2.*3 names",
    "return math.sin(x, x)  # here": "sin cannot be called",
    "return np.sin(x, x, x)  # here": "sin takes 1 argument",
    "return np.add(x, x, dtype=float)  # here": "keyword dtype",
    "return math.sine(x)  # here": "attribute sine of the module math",
    "return math.sin(x * 1j)  # here": "complex64.*real",
    "return helper(x)  # here": r"helper\(a, b\) cannot be called with 1 argument",
    "return helper(x, 1, c=2)  # here": "helper.*keyword",
    "return missing * x  # here": "missing is not defined",
    "return (x + 1)(2)  # here": "cannot be called",
    "return x << 1  # here": "left_shift.*float32",
    "return x @ x  # here": "matmul",
    "return x is x  # here": "use ==",
    "return np.longdouble(x)  # here": "long double",
    "return pow(x, 2, 5)  # here": r"modulus.*int\(\)",
    "return  # here": "returns nothing",
    "if x > 0:  # here\n    return x": "returns nothing",
    "if x > 0:\n    y = x\nreturn y  # here": "y may be unset",
    "for i in range(int(x)):\n    y += x  # here\nreturn y": "before the loop",
    "if x > 0:\n    return x, x\nreturn x  # here": "tuple of 2.*one form",
    "g = math.sin if x else math.cos  # here\nreturn g(x)": "function.*only numbers",
    "y = None\nwhile x:\n    y = x\n    x -= 1\nreturn y  # here": "None",
    "return x, None  # here": "None cannot be returned",
    "return ()  # here": "empty tuple",
    "return range(3)  # here": "range.*cannot be returned",
    "for i in range(x):  # here\n    x += i\nreturn x": r"range.*int\(\)",
    "for i in x:  # here\n    pass\nreturn x": "cannot be iterated",
    "return tuple(i for i in range(int(x)))  # here": "generator.*for loop",
    "while True: x += 1  # here": "never ends",
    "if x < 0:\n    raise ValueError('negative')  # here\nreturn x": "raise.*marker",
    "assert x > 0, 'negative'  # here\nreturn x": "assert.*marker",
    "try:  # here\n    return 1 / x\nexcept ZeroDivisionError:\n    return 0": "try.*with if",
    "y = x\nwith np.errstate():  # here\n    return y": "with",
    "import os  # here\nreturn x": "import outside",
    "global g\ng = x  # here\nreturn x": "global variable",
    "x.real = 1  # here\nreturn x": "assigning to an attribute",
}


def defined(source, **names):
    scope = {"np": np, "math": math, **names}
    exec(compile(source, "users_file.py", "exec"), scope)
    return scope["f"]


@pytest.mark.parametrize(("body", "message"), REFUSED.items())
def test_refused(body, message):
    source = "def f(x):\n" + textwrap.indent(body, "    ")
    line = source[: source.index("# here")].count("\n") + 1
    captured = {"numbers": [1], "mapping": {}, "mode": "a", "table": np.ones(3)}
    captured |= {"random": random, "rng": np.random.default_rng(0)}
    function = defined(source, helper=defined("def helper(a, b): return a\nf = helper"), **captured)
    out = np.zeros(2)
    with pytest.raises(pg.OperatorError) as error:
        pg.transform(function, np.ones(2, np.float32), out=out)
    assert re.search(message, str(error.value))
    assert f'f, "users_file.py", line {line})' in str(error.value)
    assert not out.any()


def test_an_error_in_a_helper_names_its_caller_too():
    source = "def helper(x):\n    return [x]\ndef f(x):\n    y = x\n    return helper(y)"
    places = r'in helper, "users_file.py", line 2; called from f, "users_file.py", line 5'
    with pytest.raises(pg.OperatorError, match=places):
        pg.transform(defined(source), [1])


def test_equal_code_from_two_files_is_told_apart():
    for name in ("first.py", "second.py"):
        with pytest.raises(pg.OperatorError, match=name):
            pg.transform(eval(compile("lambda x: [x]", name, "eval")), [1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(x, y): return x", r"f\(x, y\) cannot be called with 1 argument.*line 1"),
        ("def f(x): yield x", "generator.*line 1"),
        ("async def f(x): return x", "async.*line 1"),
        ("def g(x): return f(x)\ndef f(x): return g(x)", "recursion.*in g.*line 1"),
    ],
)
def test_refused_functions(source, message):
    with pytest.raises(pg.OperatorError, match=message):
        pg.transform(defined(source), [1])


@pytest.mark.parametrize("function", [str, print, statistics.mean, np.vectorize(abs), np.matmul])
def test_other_callables_are_refused(function):
    with pytest.raises(pg.OperatorError):
        pg.transform(function, [1.0])


def test_what_is_never_reached_is_not_refused():
    function = defined("def f(x, log=None):\n    if log is not None: print('x', x)\n    return x")
    assert pg.transform(function, [3]).tolist() == [3]


def chain(depth, body):
    lines = [f"def f{k + 1}(x): return {body.replace('g', f'f{k}')}" for k in range(depth)]
    return "\n".join(["def f0(x): return x + 1", *lines, f"f = f{depth}"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (chain(40, "g(x)"), "nested more than 32 deep"),
        (chain(2000, "g(x)"), "nested more than 64 deep"),
        (chain(30, "g(g(x))"), "too large"),
        ("def f(x):\n" + "    x = x + 1\n" * 30_000 + "    return x", "too large"),
        ("def f(x):\n" + "    x = x // 3.0\n" * 3000 + "    return x", "too large"),
        ("def f(x):\n" + "    x = math.sin(x)\n" * 3000 + "    return x", "machine operations"),
        ("def f(x):\n" + "    while x > 1: x /= 2\n" * 201 + "    return x", "200 loops"),
        ("t = tuple(range(257))\ndef f(x): return t[0]", "over 256.*NumPy array"),
        ("t = ((1,) * 256,) * 256\ndef f(x): return t[0][0]", "more than 2048 values"),
        ("def f(x):\n    t = (x, x)\n" + "    t = (t, t)\n" * 60 + "    return t", "tuple.*over"),
        ("def f(x):\n    t = (x, x)\n" + "    t += t\n" * 60 + "    return x", "tuple.*over"),
        ("def f(x):\n" + "    x = (x,)\n" * 2000 + "    return x", "tuple.*over"),
    ],
    ids=range(12),
)
def test_limits(source, message):
    with pytest.raises(pg.OperatorError, match=message):
        pg.transform(defined(source), [1.0])


def test_values_nested_too_deeply(request):
    # The time grows with the square of the depth.
    request.addfinalizer(functools.partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(250)
    source = "def f(i):\n    rest = table\n" + "    rest = rest[1:]\n" * 300 + "    return rest[i]"
    with pytest.raises(pg.OperatorError, match=r"nested too deeply.*line"):
        pg.transform(defined(source, table=np.arange(2000)), [1])


def test_large_functions_within_the_limits():
    ladder = "".join(f"    if x < {k}: return {k / 8} * x\n" for k in range(300))
    function = defined(f"def f(x):\n{ladder}    return -x")
    x = np.arange(-1, 302, dtype=np.float32)
    assert pg.transform(function, x).tolist() == [function(v) for v in x]
    host_only = "def f(x):\n    a = rate\n" + "    a = a * a + 0.125\n" * 1500 + "    return a * x"
    function = defined(host_only, rate=0.5)
    assert pg.transform(function, x).tolist() == [function(v) for v in x]
    assert pg.transform(defined(chain(25, "g(x)")), [1]).tolist() == [2]


@pytest.mark.parametrize(
    ("decorator", "plain"),
    [(numba.njit, "py_func"), (np.vectorize, "pyfunc"), (functools.cache, "__wrapped__")],
)
def test_a_wrapped_helper_is_refused_with_the_way_to_its_function(decorator, plain):
    helper = decorator(lambda x: 2 * x)
    with pytest.raises(pg.OperatorError, match=f"decorator.*{plain}.*test_language_errors"):
        pg.transform(lambda x: helper(x), [1])
    helper = getattr(helper, plain)
    assert pg.transform(lambda x: helper(x), [1]) == 2


def test_many_branches_with_lookups_are_within_the_limits():
    branches = "".join(f"    if x == {k}: return pair[0] + {k}\n" for k in range(600))
    function = defined(f"def f(x):\n{branches}    return x", pair=(1, 2))
    assert list(pg.transform(function, [0, 599, 700])) == [1, 600, 700]
