"""The arrays that the everyday calls work on. A function names those it needs as its parameters."""

import importlib
import inspect
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.grid import Missing

# The length of a row of `m`, and the side of the square `table`.
WIDTH, SIDE = 1000, 256
MANY_BINS = 10**6

# Each takes a seeded generator and the size.
_ARRAYS: dict[str, Callable[[np.random.Generator, int], NDArray[Any]]] = {
    "x": lambda rng, n: rng.standard_normal(n, np.float32),
    "y": lambda rng, n: rng.standard_normal(n, np.float32),
    "out": lambda rng, n: np.zeros(n, np.float32),
    "positive": lambda rng, n: rng.random(n, np.float32) + 0.5,
    "ascending": lambda rng, n: np.linspace(0, 1, n, dtype=np.float32),
    # Far from any bin's edge, since the libraries round those differently.
    "samples": lambda rng, n: rng.integers(0, MANY_BINS, n).astype(np.float32) + 0.5,
    "halves": lambda rng, n: rng.standard_normal(n, np.float32).astype(np.float16),
    "doubles": lambda rng, n: rng.standard_normal(n),
    "complexes": lambda rng, n: rng.random(2 * n).view(np.complex128),
    "labels": lambda rng, n: rng.integers(0, 1000, n, np.int32),
    "longs": lambda rng, n: rng.integers(-(10**6), 10**6, n),
    "octets": lambda rng, n: rng.integers(0, 256, n, np.uint8),
    "mask": lambda rng, n: rng.integers(0, 2, n, np.bool_),
    "permutation": lambda rng, n: rng.permutation(n),
    "i": lambda rng, n: rng.integers(0, SIDE, n),
    "j": lambda rng, n: rng.integers(0, SIDE, n),
    "cells": lambda rng, n: rng.standard_normal(SIDE**2, np.float32),
    "edges": lambda rng, n: np.linspace(-4, 4, 1000, dtype=np.float32),
}


def _stacked(x: Any, *shape: int) -> Any:
    """As many items of this shape as `x` holds."""
    count = len(x) // math.prod(shape)
    if not count:
        raise Missing(f"it needs {math.prod(shape):,} elements")
    return x[: count * math.prod(shape)].reshape(count, *shape)


# Each is taken from a library's own arrays, before the timing.
_VIEWS: dict[str, Callable[..., Any]] = {
    "m": lambda x: _stacked(x, WIDTH),
    "transposed": lambda m: m.T,
    "wide_out": lambda out, m: out[: len(m) * WIDTH].reshape(WIDTH, -1),
    "left_columns": lambda m: m[:, :900],
    "row": lambda y: y[:WIDTH],
    "column": lambda y, m: y[: len(m)].reshape(-1, 1),
    "every_other": lambda x: x[::2],
    "rows_3": lambda x: _stacked(x, 3),
    "rows_16": lambda x: _stacked(x, 16),
    "rows_100": lambda x: _stacked(x, 100),
    "rows_50000": lambda x: _stacked(x, 50_000),
    "nchw": lambda x: _stacked(x, 64, 28, 28),
    "xyz": lambda y: y[:3],
    "table": lambda cells: cells.reshape(SIDE, SIDE),
    "neighbours": lambda m: (m[:-2, 1:-1], m[2:, 1:-1], m[1:-1, :-2], m[1:-1, 2:]),
    # The same memory, as one-dimensional slices.
    "flat_neighbours": lambda x: tuple(
        x[start : start + len(x) - 2 * WIDTH] for start in (0, 2 * WIDTH, WIDTH - 1, WIDTH + 1)
    ),
}


@lru_cache(maxsize=8)
def _on_host(name: str, size: int) -> NDArray[Any]:
    return _ARRAYS[name](np.random.default_rng(list(name.encode())), size)


class Inputs:
    """One library's arrays of one size. Each is uploaded when a function first names it.

    A function may also name one of `modules`, or `library` for the `Library` itself.
    """

    def __init__(
        self,
        size: int,
        upload: Callable[[NDArray[Any]], Any],
        modules: dict[str, str] | None = None,
        library: object = None,
    ) -> None:
        self._size, self._upload, self._modules = size, upload, modules or {}
        self._values = {"library": library}

    def bound(self, function: Callable[..., Any]) -> Callable[[], Any]:
        return partial(function, *map(self._value, inspect.signature(function).parameters))

    def _value(self, name: str) -> Any:
        if name in self._modules:
            try:
                return importlib.import_module(self._modules[name])
            except ImportError as error:
                raise Missing(str(error)) from None
        if name in _VIEWS:
            return self.bound(_VIEWS[name])()
        if name not in self._values:
            self._values[name] = self._upload(_on_host(name, self._size))
        return self._values[name]
