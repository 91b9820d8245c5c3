"""Prints the worst error found in each transcendental function, in ulp, as a Markdown table.

python examples/measure_accuracy.py [backend ...]
"""

import ctypes
import ctypes.util
import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import parallgo as pg

Floats: TypeAlias = NDArray[Any]

SAMPLES_PER_KIND = 40_000
BINARY = ["atan2", "hypot", "pow"]
# With their names in C.
NOT_IN_NUMPY = {"erf": "erf", "erfc": "erfc", "gamma": "tgamma", "lgamma": "lgamma"}
NAMES = ["exp", "exp2", "expm1", "sinh", "cosh", "tanh", "log", "log2", "log10", "log1p"]
NAMES += ["sin", "cos", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh", "cbrt"]
NAMES += [*BINARY, *NOT_IN_NUMPY]


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds a plain c_longdouble result to a Python float, but not a subclass."""


def samples(rng: np.random.Generator, dtype: np.dtype[Any]) -> Floats:
    def spread(low: float, high: float) -> Floats:
        return np.copysign(2.0 ** rng.uniform(low, high, count), rng.uniform(-1, 1, count))

    count, info = SAMPLES_PER_KIND, np.finfo(dtype)
    kinds = [
        spread(info.minexp - info.nmant, info.maxexp - 0.001),
        spread(-12, 4),
        spread(0, 11),
        spread(11, 26),
        rng.uniform(-1, 1, count),
        rng.uniform(-2, 2, count),
        1 + spread(-info.nmant, 0),
        np.round(spread(0, 24)) * np.pi / 2,
    ]
    return rng.permutation(np.concatenate(kinds)).astype(dtype)


def exact(name: str, x: Floats, y: Floats) -> Floats:
    """The C library's result in long double."""
    if name in NOT_IN_NUMPY:
        function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), NOT_IN_NUMPY[name] + "l")
        function.argtypes, function.restype = [ctypes.c_longdouble], LongDouble
        return np.frombuffer(b"".join(map(function, x.tolist())), np.longdouble)
    args = (x, y) if name in BINARY else (x,)
    return np.asarray(getattr(np, name)(*args, dtype=np.longdouble))


def computed(names: list[str], x: Floats, y: Floats, backend: str) -> dict[str, Floats]:
    """The functions share one kernel, since compiling takes longer than running."""

    def of_two(name: str) -> Any:
        function = getattr(math, name)
        return function if name in BINARY else lambda a, _: function(a)

    each = tuple(map(of_two, names))

    def functions(a: Any, b: Any) -> tuple[Any, ...]:
        return tuple(function(a, b) for function in each)

    results = pg.transform(functions, x, y, backend=backend)
    return dict(zip(names, results, strict=True))


def worst_error(actual: Floats, expected: Floats) -> float:
    """Infinity counts as the number after the largest, and a wrong NaN as an infinite error."""
    if (np.isnan(actual) != np.isnan(expected)).any():
        return np.inf
    info, numbers = np.finfo(actual.dtype), ~np.isnan(expected)
    end = np.ldexp(np.longdouble(1), info.maxexp)
    actual, expected = (np.clip(values[numbers], -end, end) for values in (actual, expected))
    exponents = np.frexp(np.maximum(abs(expected), info.tiny))[1]
    return float(np.ldexp(abs(actual - expected), info.nmant + 1 - exponents).max())


def main(backends: list[str]) -> None:
    if np.finfo(np.longdouble).nmant < 63:
        sys.exit("The reference needs a long double wider than float64; this platform has none.")
    rng = np.random.default_rng(0)
    header = ["function"]
    rows = {name: [f"`{name}`"] for name in NAMES}
    for dtype in map(np.dtype, ("float32", "float64")):
        x, y = samples(rng, dtype), samples(rng, dtype)
        header += [f"{dtype} {backend}" for backend in backends]
        results = [computed(NAMES, x, y, backend) for backend in backends]
        for name in NAMES:
            expected = exact(name, x, y)
            rows[name] += [f"{worst_error(found[name], expected):.2f}" for found in results]
    for row in (header, ["---"] + ["---:"] * (len(header) - 1), *rows.values()):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(sys.argv[1:] or pg.backends())
