"""Compares compiled functions with the same functions called on NumPy scalars."""

import cmath
import itertools
import math
import operator
import warnings

import numpy as np
import pytest

import parallgo as pg
from reference import edge_values

ALL_FLOATS = [np.dtype(code) for code in "efd"]
COMPLEX = [np.dtype(code) for code in "FD"]
# Every result is one argument of a kernel, or several if it is complex.
RESULTS_PER_KERNEL = 48


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind != "c":
        return edge_values(dtype)
    info = np.finfo(dtype)
    parts = [0, -0.0, info.smallest_subnormal, 0.1, 1, -1, -2.5, info.max, np.inf, -np.inf, np.nan]
    return np.array([complex(a, b) for a in parts for b in parts], dtype)


def every_pair(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))


def outcomes(function, *arrays):
    """The function's result for each element, or the exception that it raises for that value."""
    results = []
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for args in zip(*arrays, strict=True):
            try:
                results.append(function(*args))
            except (ArithmeticError, IndexError, UnboundLocalError, ValueError) as error:
                results.append(error)
    return results


def on_scalars(function, *arrays):
    """The function's result for each element, or None where it raises for that value."""
    return [None if isinstance(r, Exception) else r for r in outcomes(function, *arrays)]


def accepts(function, *dtypes):
    try:
        return on_scalars(function, *(np.ones(1, dtype) for dtype in dtypes)) != [None]
    except TypeError:
        return False


def flat(result):
    return [x for item in result for x in flat(item)] if isinstance(result, tuple) else [result]


def compiled(functions, *arrays, backend, per_kernel=RESULTS_PER_KERNEL):
    """The result of each function, from as few kernels as will hold them."""
    results = []
    for start in range(0, len(functions), per_kernel):
        some = tuple(functions[start : start + per_kernel])
        results += pg.transform(_all_of(some), *arrays, backend=backend)
    return results


def _all_of(functions):
    return lambda *args: tuple(function(*args) for function in functions)


def same_bits(actual, expected):
    """For each element; any NaN stands for any other."""
    if actual.dtype.kind == "c":
        return same_bits(actual.real, expected.real) & same_bits(actual.imag, expected.imag)
    if actual.dtype.kind != "f":
        return actual == expected
    alike = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    return alike | (np.isnan(actual) & np.isnan(expected))


def same_value(actual, expected):
    return same_bits(actual, expected) | (actual == expected)


def within(ulps):
    def close(actual, expected):
        info = np.finfo(expected.dtype)
        wide = np.result_type(expected.dtype, np.float64)
        with np.errstate(all="ignore"):
            allowed = ulps * np.maximum(abs(expected.astype(wide) * info.eps), info.tiny * info.eps)
            near = abs(actual.astype(wide) - expected) <= allowed
        return same_bits(actual, expected) | (near & np.isfinite(expected))

    return close


def differences(actual, scalars, arrays, agree=same_bits):
    """Where `actual` departs from the scalars' results, whose common type it must have."""
    kept = [k for k, result in enumerate(scalars) if result is not None]
    assert kept, "the function raises for every element"
    columns = list(zip(*(flat(scalars[k]) for k in kept), strict=True))
    found = []
    for member, column in zip(flat(actual), columns, strict=True):
        dtype = np.result_type(*{type(v): v for v in (_stand_in(v) for v in column)}.values())
        if member.dtype != dtype:
            found.append(f"the type is {member.dtype}, not {dtype}")
            continue
        with np.errstate(all="ignore"):
            expected = np.array([np.asarray(value).astype(dtype) for value in column])
        wrong = np.flatnonzero(~agree(member[kept], expected))
        found += [
            f"{[a[kept[k]] for a in arrays]} gives {member[kept[k]]!r}, not {expected[k]!r}"
            for k in itertools.islice(wrong, 3)
        ]
    return found


def _stand_in(value):
    return value[()] if isinstance(value, np.ndarray | np.generic) else type(value)()


def check(functions, *arrays, backend, agree=same_bits, references=None, **packing):
    """`functions` maps names to functions, and `references` some of the names to others."""
    if callable(functions):
        functions = {functions.__name__: functions}
    references = {name: (references or {}).get(name, f) for name, f in functions.items()}
    expected = {name: on_scalars(function, *arrays) for name, function in references.items()}
    # For a float result, infinity or NaN stands in. Any other is refused, and so stands apart.
    raising = [name for name, scalars in expected.items() if _must_raise(scalars)]
    others = {name: function for name, function in functions.items() if name not in raising}
    results = compiled(list(others.values()), *arrays, backend=backend, **packing)
    found = {
        name: differences(actual, expected[name], arrays, agree)
        for name, actual in zip(others, results, strict=True)
    }
    for name in raising:
        returns = np.array([result is not None for result in expected[name]])
        some = [array[returns] for array in arrays]
        actual = pg.transform(functions[name], *some, backend=backend)
        found[name] = differences(actual, on_scalars(references[name], *some), some, agree)
        first = [array[~returns][:1] for array in arrays]
        with pytest.raises(type(*outcomes(references[name], *first))):
            pg.transform(functions[name], *first, backend=backend)
    report = [f"{name}: {line}" for name, lines in found.items() for line in lines]
    assert not report, "\n".join(report)


def _must_raise(scalars):
    members = [member for result in scalars if result is not None for member in flat(result)]
    are_whole = all(isinstance(member, int | np.integer) for member in members)
    return are_whole and any(result is None for result in scalars)


def expressions(parameters, *sources, **names):
    """A lambda for each source text, by that text."""
    scope = {"np": np, "math": math, "cmath": cmath, "operator": operator, **names}
    return {source: eval(f"lambda {parameters}: ({source})", scope) for source in sources}
