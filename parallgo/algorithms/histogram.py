"""`histogram`. NumPy lays out the edges, and a bincount counts the elements between them."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import ResultPair
from parallgo.algorithms.bounds import bisect
from parallgo.algorithms.extremes import minmax
from parallgo.algorithms.transfer import to_host
from parallgo.auto.explanation import Question
from parallgo.base import dtypes, float_mode
from parallgo.base.dtypes import FLOAT32, FLOAT64, INT64, DType
from parallgo.device import inputs, ownership
from parallgo.device.array import Array
from parallgo.device.registry import BackendName
from parallgo.dispatch import labels
from parallgo.dispatch.run import on_dask, run
from parallgo.frontend.elements import as_params
from parallgo.frontend.values import cast, strong
from parallgo.ir.graph import INDEX, Node, greatest, least, select
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import Bincount
from parallgo.lowering.expression import Source
from parallgo.lowering.linking import Task
from parallgo.lowering.spec import KernelSpec, copy_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

MOST_BINS, MOST_REMEMBERED_BINS = 2**30, 2**10
_BIN = np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class _EqualBins:
    # The edges, the two ends and the estimator.
    operands: list[Any]


def histogram(
    x: Any, bins: Any = 10, *, range: Any = None, out: Any = None, backend: BackendName = None
) -> ResultPair:
    """`(counts, edges)`, as NumPy's. `bins` is the edges, or how many equal bins `range` has.

    Examples:
        >>> pg.histogram([0.5, 1.0, 2.0, np.nan], 2, range=(0, 2))
        (array([1, 2]), array([0., 1., 2.]))
    """
    if float_mode.is_unusual():
        with float_mode.default():
            return histogram(x, bins, range=range, out=out, backend=backend)
    if x is None or inputs.is_zipped(x):
        raise TypeError(f"x must be one array, not {'None' if x is None else 'a tuple of them'}")
    if inputs.is_lazy(x) or inputs.holds_lazy(bins) or inputs.holds_lazy(range):
        return on_dask("histogram").histogram_graph(x, bins, range, out, backend)
    given = x
    if not ownership.native_backend(x):
        x = inputs.adopted(x)
        x = np.asarray(x) if np.isscalar(x) else x
    # Another library's device array is passed as it is, so that the call hands it back.
    operand, dtype = given if type(x) is Array else x, dtypes.checked(getattr(x, "dtype", INT64))
    if dtype.kind == "c":
        raise TypeError(f"x is {dtype}, which has no bins; take its real part or its abs")
    if inputs.is_zipped(bins):
        raise TypeError("bins must be an integer, or one array of edges; it is a tuple of arrays")
    if type(bins) is int or not np.ndim(bins):
        equal = _equal_bins(x, dtype, bins, range, backend)
        # A given range is likely to come again, so it gets a plan that keeps its edges.
        if range is not None and bins <= MOST_REMEMBERED_BINS:
            return run(_histogram, (equal,), [out, operand], backend)
        return run(_histogram, (None,), [out, operand, *equal.operands], backend)
    labels.require_same_zoning(given, bins)
    edges = _checked_edges(to_host(bins), dtype)
    # Edges that are on a device make the call run there, as any input does.
    table = bins if ownership.owner_of(bins) or type(bins) is Array else edges
    numbers = [*edges[[0, -1]], *_estimator(edges, dtype)]
    return run(_histogram, (None,), [out, operand, table, *numbers], backend)


def _checked_edges(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if edges.ndim != 1 or not 2 <= len(edges) <= MOST_BINS:
        raise ValueError(f"bins has shape {edges.shape}, but needs a row of 2 to {MOST_BINS} edges")
    if edges.dtype.kind not in (dtype.kind if dtypes.is_time(dtype) else "biuf"):
        raise TypeError(f"bins is {edges.dtype}, which cannot be the edges for x's {dtype}")
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError("the edges in bins must not decrease, or be NaN")
    return edges


def _equal_bins(x: Any, dtype: DType, bins: Any, ends: Any, backend: BackendName) -> _EqualBins:
    if not hasattr(bins, "__index__") or dtypes.is_time(dtype):
        wanted = "the edges, for times" if dtypes.is_time(dtype) else "an integer, or the edges"
        raise TypeError(f"bins must be {wanted}; it is {bins!r}")
    if not 0 < bins < MOST_BINS:
        raise ValueError(f"bins must be positive, and below {MOST_BINS}; it is {bins}")
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    if ends is not None:
        ends = _checked_range(ends)
    elif isinstance(backend, Question) or not (x.size if hasattr(x, "size") else len(x)):
        ends = 0, 1
    else:
        ends = finite_ends(*map(dtype.type, minmax(x, backend=backend)))
    lay_out = _laid_out if bins <= MOST_REMEMBERED_BINS else _laid_out.__wrapped__
    return lay_out(dtype, int(bins), *ends, math.copysign(1, ends[1]))


def finite_ends(least: Any, greatest: Any) -> tuple[Any, Any]:
    if not np.isfinite((least, greatest)).all():
        raise ValueError("x holds NaN or infinity, and so has no finite range; give range")
    return least, greatest


@lru_cache(maxsize=64, typed=True)
def _laid_out(dtype: DType, bins: int, first: Any, last: Any, _sign_of_a_zero: float) -> _EqualBins:
    """Cached, since NumPy takes as long to lay out edges as a GPU does to count 10^8 elements."""
    ends = first, last
    try:
        with np.errstate(all="raise", under="ignore"):
            edges = np.histogram_bin_edges(np.empty(0, dtype), bins, ends)
    except (FloatingPointError, ValueError):
        edges = None
    # NumPy 2.1 lets edges coincide.
    if edges is None or (edges[:-1] >= edges[1:]).any():
        raise ValueError(
            f"the range from {first} to {last} is too wide, or too narrow, for {bins} bins of "
            f"{dtype} data"
        )
    outer = ends if first < last else edges[[0, -1]]
    return _EqualBins([edges, *outer, *_estimator(edges, dtype)])


def _checked_range(ends: Any) -> tuple[Any, Any]:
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
        return to_host(number)[()]
    return number if isinstance(number, int) and -(2**63) <= number < 2**63 else float(number)


def _estimator(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """An element's bin is `(x - origin) * scale`, to within the `error` that holds at the edges."""
    compared = edges.astype(np.result_type(edges.dtype, dtype))
    floats, bins = FLOAT64 if compared.dtype == FLOAT64 else FLOAT32, len(edges) - 1
    with np.errstate(all="ignore"):
        shifted = compared.astype(floats) - (origin := compared[0].astype(floats))
        scale = floats.type(bins) / shifted[-1]
        error = abs(shifted * scale - np.arange(bins + 1.0)).max() + 4 * bins * np.finfo(floats).eps
        return np.array([origin, scale, error], floats)


@algorithm(Streaming.ALWAYS)
def _histogram(call: Call, x: Source, *given: Source, fixed: _EqualBins | None) -> None:
    edges, *numbers = [*map(call.constant, fixed.operands)] if fixed else given
    (view,), bins = call.views(x), call.shape(edges)[0] - 1
    counts, copy = call.results.declare_each((bins, bins + 1), (INT64, edges.dtype))
    require_range(counts, view.size, "a count")
    spec, extent = _binning(x, edges, *numbers), Extent(1, view.size, 1, bins)
    if not view.size:
        call.launch(copy_spec(call.number(0)), flat(bins), [], [counts])
    elif call.schedule.runs_in_chunks(Task(spec, extent, (view,), (counts,))):
        so_far = call.temporary((bins,), INT64)
        call.launch(copy_spec(call.number(0)), flat(bins), [], call.views(so_far))
        added = spec.results_for([spec.primitive.params()[0] + so_far.node(INDEX)])
        call.launch(replace(spec, results=added), extent, [view], call.views(so_far))
        call.launch(copy_spec(so_far), flat(bins), call.views(so_far), [counts])
    else:
        call.launch(spec, extent, [view], [counts])
    call.launch(copy_spec(edges), flat(bins + 1), call.views(edges), [copy])


def _binning(
    x: Source, edges: Source, first: Source, last: Source, *estimator: Source
) -> KernelSpec:
    """The edges are looked up only where the estimate's error leaves a doubt."""
    element, dtype = x.element(), np.result_type(x.type, edges.type)
    origin, scale, error = (number.node() for number in estimator)
    value, bins = cast(element, dtype), edges.table.length() - 1
    is_inside = ordering.holds(np.greater_equal, element, first.element())
    is_inside &= ordering.holds(np.less_equal, element, last.element())
    estimate, highest = (value.node.cast(origin.dtype) - origin) * scale, (bins - 1).cast(_BIN)
    # Infinite edges make the estimate NaN, for which these bounds take in every bin.
    low = least(greatest(estimate - error, 0), MOST_BINS).cast(_BIN)
    high = greatest(least(estimate + error, MOST_BINS), 0).cast(_BIN)

    def is_past(index: Node) -> Node:
        return ordering.holds(np.less_equal, edges.at(index.cast(INT64) + 1), element)

    found = bisect(least(low, highest), select(is_inside, least(high, highest), 0), is_past)
    chosen = select(is_inside, found, highest + 1).cast(INT64)
    return KernelSpec(Bincount((chosen,)), as_params(strong(chosen)))
