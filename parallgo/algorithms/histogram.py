"""`histogram`. A bincount counts the elements between the edges.

Arithmetic estimates each element's bin, and the edges are searched only where the estimate's error
leaves a doubt. The edges of equal bins are computed where they are needed, so none is uploaded.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import ResultPair
from parallgo.algorithms.bins import (
    MOST_BINS,
    check_edges,
    checked_range,
    equal_bins,
    finite_ends,
    laid_out,
    origin_and_scale,
)
from parallgo.algorithms.bounds import bisect
from parallgo.algorithms.extremes import minmax
from parallgo.algorithms.transfer import to_host
from parallgo.algorithms.transform import copy
from parallgo.auto.explanation import Question
from parallgo.base import dtypes, float_mode, trees
from parallgo.base.dtypes import FLOAT64, INT64, DType
from parallgo.device import inputs, ownership
from parallgo.device.array import Array
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch import labels
from parallgo.dispatch.run import on_dask, run
from parallgo.frontend import times
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elements import as_params
from parallgo.frontend.values import Number, Strong, cast, stored, strong
from parallgo.ir.graph import INDEX, Node, greatest, least, select
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Bincount, Reduce
from parallgo.lowering.expression import Mapped, Source, element_of
from parallgo.lowering.linking import Task
from parallgo.lowering.spec import KernelSpec, copy_spec, fold_spec, map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.lazy import Lazy
from parallgo.planning.outs import require_range
from parallgo.planning.plan import Address, Apply, Value

_BIN = np.dtype(np.int32)


class _Estimator(NamedTuple):
    """A number's bin is `(number - origin) * scale`, once the number is cast to `dtype`."""

    dtype: DType
    origin: Source
    scale: Source

    def __call__(self, number: Number) -> Node:
        own = stored(number)
        if dtypes.is_time(self.dtype) and own.dtype != self.dtype:
            value, _ = times.saturated(own.node, own.dtype, self.dtype)
        else:
            value = cast(number, self.dtype).node
        return (value.cast(self.origin.dtype) - self.origin.node()) * self.scale.node()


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
    bins = copy(bins) if type(bins) is Lazy else bins
    if type(x) is Lazy and (x._description.is_on_dask or not x.ndim):
        x = copy(x)
    if x is None or inputs.is_zipped(x) or (type(x) is Lazy and isinstance(x.dtype, tuple)):
        raise TypeError(f"x must be one array, not {'None' if x is None else 'a tuple of them'}")
    if inputs.is_dask(x) or inputs.holds_dask(bins) or inputs.holds_dask(range):
        return on_dask("histogram").histogram_graph(x, bins, range, out, backend)
    given = x
    if not (type(x) is Lazy or ownership.native_backend(x)):
        x = inputs.adopted(x)
        x = np.asarray(x) if np.isscalar(x) else x
    # Another library's device array is passed as it is, so that the call hands it back.
    operand, dtype = given if type(x) is Array else x, dtypes.checked(getattr(x, "dtype", INT64))
    if dtype.kind == "c":
        raise TypeError(f"x is {dtype}, which has no bins; take its real part or its abs")
    if inputs.is_zipped(bins):
        raise TypeError("bins must be an integer, or one array of edges; it is a tuple of arrays")
    if type(bins) is int or not np.ndim(bins):
        dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        bins = _checked_count(bins, dtype)
        ends = _range_of(x, dtype, backend) if range is None else checked_range(range)
        if equal := equal_bins(dtype, bins, *ends, math.copysign(1, ends[1])):
            operands = [out, operand, *ends, *equal.numbers]
            return run(_equal_histogram, (bins, equal.dtype), operands, backend)
        table = edges = laid_out(dtype, bins, *ends)
        outer = edges[::bins]
        ends = ends if ends[0] < ends[1] else tuple(outer)
    else:
        labels.require_same_zoning(given, bins)
        check_edges(edges := _as_array(bins), dtype)
        # Edges that are on a device make the call run there, as any input does.
        table = bins if ownership.owner_of(bins) else edges
        ends = tuple(outer := to_host(edges[:: len(edges) - 1]))
    line = origin_and_scale(outer, len(edges) - 1, dtype)
    return run(_histogram, (), [out, operand, table, *ends, *line], backend)


def _number(x: Source | Mapped) -> Strong:
    return trees.leaves(element_of(x))[0]


def _as_array(edges: Any) -> Any:
    adopted = inputs.adopted(edges)
    return adopted if type(adopted) is Array else np.asarray(adopted)


def _checked_count(bins: Any, dtype: DType) -> int:
    if not hasattr(bins, "__index__") or dtypes.is_time(dtype):
        wanted = "the edges, for times" if dtypes.is_time(dtype) else "an integer, or the edges"
        raise TypeError(f"bins must be {wanted}; it is {bins!r}")
    if not 0 < bins < MOST_BINS:
        raise ValueError(f"bins must be positive, and below {MOST_BINS}; it is {bins}")
    return int(bins)


def _range_of(x: Any, dtype: DType, backend: BackendName) -> tuple[Any, Any]:
    if isinstance(backend, Question) or not (x.size if hasattr(x, "size") else len(x)):
        return 0, 1
    return finite_ends(*map(dtype.type, minmax(x, backend=backend)))


@algorithm(Streaming.ALWAYS)
def _equal_histogram(
    call: Call,
    x: Source | Mapped,
    first: Source,
    last: Source,
    *numbers: Source,
    bins: int,
    dtype: DType,
) -> None:
    """`numbers` are those of `EqualBins`."""
    start, step, stop, origin, scale, error = numbers
    counts, edges = call.results.declare_each([(bins,), (bins + 1,)], (INT64, dtype))
    count, indices = call.number(bins).node(), call.indices(bins + 1)

    def computed(index: Node) -> Strong:
        edge = index.cast(_BIN).cast(step.dtype) * step.node() + start.node()
        return strong(select(index.eq(count), stop.node(), edge).cast(dtype))

    edge_at: Callable[[Node], Strong] = computed
    if step.dtype == FLOAT64 and not call.runtime.has_float64:
        table = call.temporary((bins + 1,), dtype)
        on_host = Apply(laid_out, dtype, bins, Value(first.position), Value(last.position))
        call.builder.run(call.runtime.upload, Address(table.position), on_host)
        edge_at = table.at
    estimate = _Estimator(dtype, origin, scale)(_number(x))
    _count(call, x, _binning(x, first, last, estimate, error.node(), count, edge_at), counts)
    call.launch(map_spec(edge_at(indices.node())), flat(bins + 1), call.views(indices), [edges])


@algorithm(Streaming.ALWAYS)
def _histogram(
    call: Call,
    x: Source | Mapped,
    edges: Source,
    first: Source,
    last: Source,
    origin: Source,
    scale: Source,
) -> None:
    bins = call.shape(edges)[0] - 1
    counts, copied = call.results.declare_each([(bins,), (bins + 1,)], (INT64, edges.dtype))
    estimator = _Estimator(np.result_type(_number(x).dtype, edges.type), origin, scale)
    error, count = _measured_error(call, edges, estimator), edges.table.length() - 1
    spec = _binning(x, first, last, estimator(_number(x)), error, count, edges.at)
    _count(call, x, spec, counts)
    call.launch(copy_spec(edges), flat(bins + 1), call.views(edges), [copied])


def _measured_error(call: Call, edges: Source, estimator: _Estimator) -> Node:
    """The estimate's largest error at an edge. The same reduce checks the order of the edges."""
    (length,) = call.shape(edges)
    indices, floats = call.indices(length), estimator.origin.dtype
    index = indices.node()
    edge, before = edges.at(index), edges.at(greatest(index - 1, 0))
    # The bits of a magnitude have its order, with NaN last, and are never all ones.
    error = bits((estimator(edge) - index.cast(floats)).apply(Op.ABS))
    error = select(ordering.holds(np.less_equal, before, edge), error, ~error.like(0))
    largest = call.reduced(fold_spec(Reduce, error, greatest), length, call.views(indices))
    call.builder.run(_require_order, largest, np.iinfo(error.dtype).max)
    rounding = edges.table.length().cast(floats) * (2 * float(np.finfo(floats).eps))
    return Source(largest.position, error.dtype).node().bitcast(floats) + rounding


def _require_order(largest_error: int, all_ones: int) -> None:
    if largest_error == all_ones:
        raise ValueError("the edges in bins must not decrease, or be NaN")


def _count(call: Call, x: Source | Mapped, spec: KernelSpec, counts: View) -> None:
    reads, bins = call.views(x), counts.size
    require_range(counts, size := reads[0].size, "a count")
    extent = Extent(1, size, 1, bins)
    if not size:
        call.launch(copy_spec(call.number(0)), flat(bins), [], [counts])
    elif call.schedule.runs_in_chunks(Task(spec, extent, tuple(reads), (counts,))):
        so_far = call.temporary((bins,), INT64)
        call.launch(copy_spec(call.number(0)), flat(bins), [], call.views(so_far))
        added = spec.results_for([spec.primitive.params()[0] + so_far.node(INDEX)])
        call.launch(replace(spec, results=added), extent, reads, call.views(so_far))
        call.launch(copy_spec(so_far), flat(bins), call.views(so_far), [counts])
    else:
        call.launch(spec, extent, reads, [counts])


def _binning(
    x: Source | Mapped,
    first: Source,
    last: Source,
    estimate: Node,
    error: Node,
    bins: Node,
    edge_at: Callable[[Node], Strong],
) -> KernelSpec:
    element, highest = _number(x), (bins - 1).cast(_BIN)
    is_inside = ordering.holds(np.greater_equal, element, first.element())
    is_inside &= ordering.holds(np.less_equal, element, last.element())
    # Infinite edges make the estimate NaN, for which these bounds take in every bin.
    low = least(greatest(estimate - error, 0), MOST_BINS).cast(_BIN)
    high = greatest(least(estimate + error, MOST_BINS), 0).cast(_BIN)

    def is_past(index: Node) -> Node:
        return ordering.holds(np.less_equal, edge_at(index.cast(INT64) + 1), element)

    found = bisect(least(low, highest), select(is_inside, least(high, highest), 0), is_past)
    chosen = select(is_inside, found, highest + 1).cast(INT64)
    return KernelSpec(Bincount((chosen,)), as_params(strong(chosen)))
