"""Checks for results that cannot be compared with a peer's, element by element.

Each names the host's arrays that it needs, and gives a test of a result's members.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.everyday.inputs import SPREADER

Test: TypeAlias = Callable[..., bool]

# Relative to a result's largest magnitude, and more for float16. The libraries' sums round apart.
TOLERANCE = 1e-3
# A random statistic may be this many standard errors from its expected value.
MOST_ERRORS = 6
WINDOWS_CHECKED = 256
# The first eight moments. The test of each of the first four needs the one of twice its order.
UNIFORM = tuple(1 / (order + 1) for order in range(1, 9))
NORMAL = (0, 1, 0, 3, 0, 15, 0, 105)


def is_close(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether two arrays are equal, or for floats close."""
    if a.dtype.kind in "biu" or a.shape != b.shape:
        return np.array_equal(a, b)
    tolerance = max(TOLERANCE, math.sqrt(np.finfo(a.dtype).eps))
    return np.allclose(a, b, rtol=0, atol=tolerance * float(abs(a).max(initial=0)))


def groups(keys: NDArray[Any], x: NDArray[Any]) -> Test:
    """The groups may come in any order."""
    present = np.flatnonzero(np.bincount(keys))
    sums = np.bincount(keys, x)[present]

    def test(found: NDArray[Any], totals: NDArray[Any]) -> bool:
        order = np.argsort(found)
        return np.array_equal(found[order], present) and is_close(totals[order], sums)

    return test


def sparse_groups(keys: NDArray[Any], x: NDArray[Any]) -> Test:
    test, inverse = groups(keys, x), np.uint64(pow(SPREADER, -1, 2**64))
    return lambda found, totals: test((found.view(np.uint64) * inverse).view(np.int64), totals)


def largest(k: int, x: NDArray[Any]) -> Test:
    """NumPy gives them in any order, and without their indices."""
    expected = np.sort(np.partition(x, -k)[-k:])
    return lambda values, *indices: (
        np.array_equal(np.sort(values), expected)
        and all(np.array_equal(x[each], values) for each in indices)
    )


def sorted_segments(x: NDArray[Any], offsets: NDArray[Any]) -> Test:
    """Values fall only between segments, and each segment keeps the sum of its bits."""

    def checksums(values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values.view(np.uint32), offsets[:-1], dtype=np.uint32)

    def test(found: NDArray[Any]) -> bool:
        falls = found[1:] < found[:-1]
        falls[offsets[1:-1] - 1] = False
        return not falls.any() and np.array_equal(checksums(found), checksums(x))

    return test


def windows(op: str, width: int, x: NDArray[Any]) -> Test:
    count = len(x) - width + 1
    starts = np.linspace(0, count - 1, WINDOWS_CHECKED).astype(int)
    expected = np.array([getattr(x[start : start + width], op)() for start in starts])
    return lambda found: len(found) == count and is_close(expected, found[starts])


def draws(moments: tuple[float, ...]) -> Test:
    """The first four moments, and that neighbours are not correlated."""

    def test(found: NDArray[Any]) -> bool:
        power = found
        for order in range(1, 5):
            mean = moments[order - 1]
            if not _has_mean(power, mean, moments[2 * order - 1] - mean**2):
                return False
            power = power * found
        centred = found - moments[0]
        return _has_mean(centred[1:] * centred[:-1], 0, (moments[1] - moments[0] ** 2) ** 2)

    return test


def shuffled(positions: NDArray[Any]) -> Test:
    """A permutation, whose values are correlated neither with their places nor their neighbours."""

    def test(found: NDArray[Any]) -> bool:
        if not np.array_equal(np.sort(found), positions):
            return False
        own, place = (each.astype(np.float32) / len(each) - 0.5 for each in (found, positions))
        return all(_has_mean(each, 0, 1 / 144) for each in (own * place, own[1:] * own[:-1]))

    return test


def _has_mean(values: NDArray[Any], mean: float, variance: float) -> bool:
    return bool(abs(values.mean() - mean) < MOST_ERRORS * math.sqrt(variance / len(values)))
