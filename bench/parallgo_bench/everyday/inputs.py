"""The arrays that the everyday calls work on. A function names those it needs as its parameters."""

import importlib
import inspect
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.grid import Missing

# The length of a row of `m`, and the side of the square `table`.
WIDTH, SIDE = 1000, 256
MANY_BINS = 10**6
# The columns of a sparse matrix.
UNKNOWNS = 10**5
KEY_COUNTS = (100, 10**4, 10**6)
# Odd, so that its products with distinct keys stay distinct in 64 bits.
SPREADER = 0x9E3779B97F4A7C15


@lru_cache(maxsize=10)
def _on_host(name: str, size: int) -> NDArray[Any]:
    return _ARRAYS[name](np.random.default_rng(list(name.encode())), size)


def _offsets(lengths: NDArray[Any], size: int) -> NDArray[np.int32]:
    """Of rows of these lengths, as many as have `size` elements."""
    ends = np.cumsum(lengths)
    return np.asarray(np.r_[0, ends[ends < size], size], np.int32)


def _even_keys(count: int, rng: np.random.Generator, size: int) -> NDArray[np.int32]:
    return rng.integers(0, count, size, np.int32)


def _skewed_keys(count: int, rng: np.random.Generator, size: int) -> NDArray[np.int32]:
    """By Zipf's law: a key is about as frequent as 1 over its rank."""
    ranks = np.exp(rng.random(size) * math.log(count + 1)).astype(np.int32)
    return np.asarray(np.minimum(ranks, count) - 1)


def _row_offsets(length: int, _: object, size: int) -> NDArray[np.int32]:
    return np.arange(0, size + 1, length, dtype=np.int32)


SPREADS = {"even": _even_keys, "skewed": _skewed_keys}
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
    "runs": lambda rng, n: np.arange(n, dtype=np.int32) // 10,
    "vector": lambda rng, n: rng.standard_normal(UNKNOWNS, np.float32),
    "columns": lambda rng, n: rng.integers(0, UNKNOWNS, n, np.int32),
    "offsets_5": lambda rng, n: _offsets(np.full(n // 5, 5), n),
    "offsets_100": lambda rng, n: _offsets(np.full(n // 100, 100), n),
    "offsets_power_law": lambda rng, n: _offsets(np.minimum(rng.zipf(2, n // 2), n // 100 + 1), n),
    **{f"order_{k}": partial(lambda k, rng, n: rng.permutation(n // k), k) for k in (3, 16, 128)},
    "edges": lambda rng, n: np.linspace(-4, 4, 1000, dtype=np.float32),
    "small": lambda rng, n: rng.integers(-15, 16, n, np.int32),
    "positions": lambda rng, n: np.arange(n, dtype=np.int32),
    **{f"{name}_{k}": partial(keys, k) for name, keys in SPREADS.items() for k in KEY_COUNTS},
    "sparse_keys": lambda rng, n: (
        _on_host(f"even_{10**6}", n).astype(np.uint64) * np.uint64(SPREADER)
    ).view(np.int64),
    **{f"row_offsets_{k}": partial(_row_offsets, k) for k in (8, 100, 1024, 10**5)},
    # Each sums to about the size.
    "even_counts": lambda rng, n: rng.integers(0, 9, n // 4, np.int32),
    "power_law_counts": lambda rng, n: np.diff(_on_host("offsets_power_law", n)),
}


def _stacked(x: Any, *shape: int) -> Any:
    """As many items of this shape as `x` holds."""
    count = len(x) // math.prod(shape)
    if not count:
        raise Missing(f"it needs {math.prod(shape):,} elements")
    return x[: count * math.prod(shape)].reshape(count, *shape)


def _csr(sparse: Any, data: Any, columns: Any, offsets: Any) -> Any:
    return sparse.csr_matrix((data, columns, offsets), shape=(len(offsets) - 1, UNKNOWNS))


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
    "rows_8": lambda x: _stacked(x, 8),
    "rows_16": lambda x: _stacked(x, 16),
    "rows_100": lambda x: _stacked(x, 100),
    "rows_128": lambda x: _stacked(x, 128),
    "rows_1024": lambda x: _stacked(x, 1024),
    "rows_50000": lambda x: _stacked(x, 50_000),
    "rows_100000": lambda x: _stacked(x, 10**5),
    "flat_rows": lambda rows: rows.reshape(-1),
    "long_keys": lambda keys: keys.long(),
    "counted": lambda x, counts: x[: len(counts)],
    "generator": lambda: np.random.default_rng(1),
    "cub_sort": lambda library, x, offsets, out: library.segmented_sort(
        x.buffer, offsets.buffer, out.buffer
    ),
    "nchw": lambda x: _stacked(x, 64, 28, 28),
    "coordinates": lambda rows_3: tuple(rows_3.T),
    "thirds": lambda rows_3: tuple(rows_3.reshape(3, -1)),
    "doubled": lambda x: pg.lazy(lambda v: 2 * v, x),
    "csr_5": lambda sparse, x, columns, offsets_5: _csr(sparse, x, columns, offsets_5),
    "csr_100": lambda sparse, x, columns, offsets_100: _csr(sparse, x, columns, offsets_100),
    "csr_power_law": lambda sparse, x, columns, offsets_power_law: _csr(
        sparse, x, columns, offsets_power_law
    ),
    "xyz": lambda y: y[:3],
    "table": lambda cells: cells.reshape(SIDE, SIDE),
    "neighbours": lambda m: (m[:-2, 1:-1], m[2:, 1:-1], m[1:-1, :-2], m[1:-1, 2:]),
    # The same memory, as one-dimensional slices.
    "flat_neighbours": lambda x: tuple(
        x[start : start + len(x) - 2 * WIDTH] for start in (0, 2 * WIDTH, WIDTH - 1, WIDTH + 1)
    ),
}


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

    def bound(
        self, function: Callable[..., Any], aliases: dict[str, str] | None = None
    ) -> Callable[[], Any]:
        names = inspect.signature(function).parameters
        return partial(function, *(self._value(name, aliases or {}) for name in names))

    def _value(self, name: str, aliases: dict[str, str]) -> Any:
        name = aliases.get(name, name)
        if name in self._modules:
            try:
                return importlib.import_module(self._modules[name])
            except ImportError as error:
                raise Missing(str(error)) from None
        if name in _VIEWS:
            return self.bound(_VIEWS[name], aliases)()
        if name not in self._values:
            self._values[name] = self._upload(_on_host(name, self._size))
        return self._values[name]
