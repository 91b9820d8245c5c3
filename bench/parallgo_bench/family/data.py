"""The seeded inputs of a given size, by their names in `grid.OTHER_ALGORITHMS`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = tuple[NDArray[Any], ...]


def _whole(low: int, high: int, size: int, seed: int = 0) -> NDArray[np.int32]:
    return np.random.default_rng(seed).integers(low, high, size, np.int32)


def _values(size: int) -> NDArray[np.float32]:
    """Half are positive, and their sums are exact in any order."""
    return (2 * _whole(-4, 4, size) + 1).astype(np.float32)


def _keys(size: int, seed: int = 1) -> NDArray[np.int32]:
    return _whole(-(2**31), 2**31, size, seed)


def _fractions(size: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).random(size, np.float32)


def _offsets(length: int | None, size: int) -> NDArray[np.int64]:
    """With no length, that of a run is k with a chance that falls as k squared."""
    if length:
        return np.r_[0:size:length, size]  # type: ignore[no-any-return]
    ends = np.random.default_rng(0).zipf(2, size // 2).clip(max=size // 100).cumsum()
    return np.r_[0, ends[ends < size], size]  # type: ignore[no-any-return]


def _runs(length: int | None, size: int) -> Arrays:
    counts = np.diff(_offsets(length, size))
    return np.arange(len(counts), dtype=np.int32).repeat(counts), _values(size)


def _segments(length: int | None, size: int) -> Arrays:
    return _values(size), _offsets(length, size)


_LENGTHS = {"1": 1, "10": 10, "10^4": 10**4, "power-law length": None}

DATA: dict[str, Callable[[int], Arrays]] = {
    "float32": lambda size: (_fractions(size),),
    "whole numbers": lambda size: (_values(size),),
    "half kept": lambda size: (_values(size),),
    "half repeated": lambda size: (_whole(0, 2, size),),
    **{f"runs of {name}": partial(_runs, length) for name, length in _LENGTHS.items()},
    **{f"segments of {name}": partial(_segments, length) for name, length in _LENGTHS.items()},
    "int32": lambda size: (_keys(size),),
    "sorted": lambda size: (np.sort(_keys(size)),),
    "reversed": lambda size: (np.sort(_keys(size))[::-1].copy(),),
    "all equal": lambda size: (np.full(size, 7, np.int32),),
    "int32 and float32": lambda size: (_keys(size), _values(size)),
    "random halves": lambda size: tuple(np.sort(_keys(size // 2, seed)) for seed in (1, 2)),
    "half in common": lambda size: tuple(
        _whole(1, 4, size // 2, seed).cumsum(dtype=np.int32) for seed in (1, 2)
    ),
    "flat": lambda size: (_fractions(size),),
    "one bin": lambda size: (np.full(size, 0.3, np.float32),),
}
