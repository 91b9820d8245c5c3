"""A histogram's edges: their checks, and the numbers from which a device computes equal bins."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parallgo.algorithms.transfer import to_host
from parallgo.base import dtypes
from parallgo.base.dtypes import FLOAT32, FLOAT64, DType

MOST_BINS = 2**30


class EqualBins(NamedTuple):
    """Edge `k` is `k * step + start` cast to `dtype`, as in `np.linspace`. The last is `stop`."""

    dtype: DType
    # start, step and stop; then an estimator's origin, scale and error.
    numbers: tuple[Any, ...]


class EqualAxis(NamedTuple):
    """What a plan depends on, of equal bins whose edges a device computes."""

    bins: int
    dtype: DType


def checked_count(bins: Any, dtype: DType) -> int:
    if isinstance(bins, str):
        raise TypeError(
            f"bins must be an integer, or the edges; for an estimator, pass "
            f"np.histogram_bin_edges(x, {bins!r})"
        )
    if not hasattr(bins, "__index__") or dtypes.is_time(dtype):
        wanted = "the edges, for times" if dtypes.is_time(dtype) else "an integer, or the edges"
        raise TypeError(f"bins must be {wanted}; it is {bins!r}")
    if not 0 < bins < MOST_BINS:
        raise ValueError(f"bins must be positive, and below {MOST_BINS}; it is {bins}")
    return int(bins)


def checked_range(ends: Any) -> tuple[Any, Any]:
    try:
        first, last = ends
        is_valid = math.isfinite(first) and math.isfinite(last) and first <= last
    except (OverflowError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"range must be two finite numbers, the lower first; it is {ends!r}")
    return _plain(first), _plain(last)


def _plain(number: Any) -> Any:
    """Converts to a number that NumPy has a type for."""
    if hasattr(number, "dtype"):
        return number if isinstance(number, np.generic) else to_host(number)[()]
    return number if isinstance(number, int) and -(2**63) <= number < 2**63 else float(number)


def finite_ends(least: Any, greatest: Any) -> tuple[Any, Any]:
    if not (math.isfinite(least) and math.isfinite(greatest)):
        raise ValueError("x holds NaN or infinity, and so has no finite range; give range")
    return least, greatest


def check_edges(edges: Any, dtype: DType) -> None:
    """All but their order, which the device checks."""
    if edges.ndim != 1 or not 2 <= len(edges) <= MOST_BINS:
        raise ValueError(f"bins has shape {edges.shape}, but needs a row of 2 to {MOST_BINS} edges")
    if edges.dtype.kind not in (dtype.kind if dtypes.is_time(dtype) else "biuf"):
        raise TypeError(f"bins is {edges.dtype}, which cannot be the edges for x's {dtype}")


@lru_cache(maxsize=64, typed=True)
def equal_bins(dtype: DType, bins: int, first: Any, last: Any, _sign: float) -> EqualBins | None:
    """None if rounding could make edges coincide. `_sign` tells the zeros apart in the cache."""
    stored, computed = np.result_type(first, last, dtype, 0.0), np.result_type(first, last, 0.0)
    is_mixed = computed != FLOAT64 and type(first) is not type(last)
    if is_mixed or not {stored, computed} <= {FLOAT32, FLOAT64}:
        return None
    # Within these bounds, nothing below overflows or underflows.
    limit = 2.0 ** (60 if FLOAT32 in (stored, computed) else 500)
    size = max(abs(float(first)), abs(float(last)))
    if not (size < limit and float(last) - float(first) > bins / limit):
        return None
    start, stop = computed.type(first), computed.type(last)
    step = (stop - start) / computed.type(bins)

    def error_in(kind: DType, roundings: int) -> float:
        """The worst error, in bin widths: `roundings` of a distance, and one of an edge."""
        distance = roundings * bins * float(np.finfo(kind).eps)
        return (distance + float(np.spacing(kind.type(size))) / float(step)) / 2

    if (of_edges := error_in(computed, 3) + error_in(stored, 0)) > 0.45:
        return None
    # Integers often lie on the edges. If nothing is rounded, that leaves no doubt.
    is_dyadic = math.frexp(step)[0] == 0.5 and start.is_integer() and start + bins * step == stop
    is_exact = (
        dtype.kind in "iu" and computed == FLOAT64 and is_dyadic and size < 2**52 * min(step, 1)
    )
    error = 0 if is_exact else 1.1 * (of_edges + error_in(stored, 4))
    estimator = start, 1 / float(step), error
    return EqualBins(stored, (start, step, stop, *map(stored.type, estimator)))


def laid_out(dtype: DType, bins: int, first: Any, last: Any) -> NDArray[Any]:
    """The edges of equal bins, from NumPy."""
    try:
        with np.errstate(all="raise", under="ignore"):
            edges = np.histogram_bin_edges(np.empty(0, dtype), bins, (first, last))
    except (FloatingPointError, ValueError):
        edges = None
    # NumPy 2.1 lets edges coincide.
    if edges is None or (edges[:-1] >= edges[1:]).any():
        raise ValueError(
            f"the range from {first} to {last} is too wide, or too narrow, for {bins} bins of "
            f"{dtype} data"
        )
    return edges


def origin_and_scale(outer_edges: NDArray[Any], bins: int, dtype: DType) -> tuple[Any, Any]:
    """Of the line from the first edge to the last. Either may be infinite or NaN."""
    try:
        compared = outer_edges.astype(np.result_type(outer_edges.dtype, dtype))
    except OverflowError:
        # Times that the finer unit cannot hold. Every bin is then found by a search.
        compared = np.full(2, np.nan, FLOAT32)
    with np.errstate(all="ignore"):
        first, last = compared.astype(FLOAT64 if compared.dtype == FLOAT64 else FLOAT32)
        return first, bins / (last - first)
