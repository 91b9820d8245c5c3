"""How a device finds an element's bin along one axis of a histogram.

Arithmetic estimates the bin, and the edges are searched only where the estimate's error leaves a
doubt. The edges of equal bins are computed where they are needed, so none is uploaded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.bins import MOST_BINS, EqualAxis, laid_out
from parallgo.algorithms.bounds import bisect
from parallgo.base import dtypes
from parallgo.base.dtypes import FLOAT64, INT64, UINT64, DType
from parallgo.device.layout import View
from parallgo.frontend import times, ufuncs
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.values import Number, Strong, cast, stored, strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node, const, greatest, least, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Source
from parallgo.lowering.spec import fold_spec, map_spec
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply, Value

_BIN = np.dtype(np.int32)
_UNORDERED = Failure(ValueError, "the edges in bins must not decrease, or be NaN")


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


class HistogramAxis(NamedTuple):
    bins: int
    edge_type: DType
    # The edge at an int64.
    edge_at: Callable[[Node], Strong]
    ends: tuple[Number, Number]
    estimator: _Estimator
    # The estimate's largest error, in bins.
    error: Node

    def bin_of(self, call: Call, element: Strong) -> tuple[Node, Node]:
        """An int64 that is in range, and whether the element lies between the ends."""
        estimate, highest = self.estimator(element), call.number(self.bins - 1).node().cast(_BIN)
        is_inside = ordering.holds(np.greater_equal, element, self.ends[0])
        is_inside &= ordering.holds(np.less_equal, element, self.ends[1])
        # Infinite edges make the estimate NaN, for which these bounds take in every bin.
        low = least(greatest(estimate - self.error, 0), MOST_BINS).cast(_BIN)
        high = greatest(least(estimate + self.error, MOST_BINS), 0).cast(_BIN)
        edge_at = self.edge_at

        def is_past(index: Node) -> Node:
            return ordering.holds(np.less_equal, edge_at(index.cast(INT64) + 1), element)

        found = bisect(least(low, highest), select(is_inside, least(high, highest), 0), is_past)
        return found.cast(INT64), is_inside

    def width_at(self, index: Node) -> Strong:
        """As a float64. Integers are subtracted as unsigned ones, so that none wraps."""
        left, right = self.edge_at(index), self.edge_at(index + 1)
        if self.edge_type.kind == "f":
            return cast(ufuncs.apply(np.subtract, right, left), FLOAT64)
        return cast(strong(right.node.cast(UINT64) - left.node.cast(UINT64)), FLOAT64)

    def store_edges(self, call: Call, edges: View) -> None:
        indices = call.indices(self.bins + 1)
        spec = map_spec(self.edge_at(indices.node()))
        call.launch(spec, flat(self.bins + 1), call.views(indices), [edges])


def equal_axis(call: Call, axis: EqualAxis, numbers: tuple[Source, ...]) -> HistogramAxis:
    """The `numbers` are the two ends, and then those of `EqualBins`."""
    (bins, dtype), (first, last, start, step, stop, origin, scale, error) = axis, numbers
    count = call.number(bins).node()

    def computed(index: Node) -> Strong:
        edge = index.cast(_BIN).cast(step.dtype) * step.node() + start.node()
        return strong(select(index.eq(count), stop.node(), edge).cast(dtype))

    edge_at: Callable[[Node], Strong] = computed
    if step.dtype == FLOAT64 and not call.runtime.has_float64:
        on_host = Apply(laid_out, dtype, bins, Value(first.position), Value(last.position))
        edge_at = call.uploaded((bins + 1,), dtype, on_host).at
    ends = first.element(), last.element()
    return HistogramAxis(bins, dtype, edge_at, ends, _Estimator(dtype, origin, scale), error.node())


def given_axis(call: Call, dtype: DType, operands: tuple[Source, ...]) -> HistogramAxis:
    """For elements of this type. The operands are the edges, the ends, an origin and a scale.

    The ends are None if the host does not know them.
    """
    edges, first, last, origin, scale = operands
    estimator = _Estimator(np.result_type(dtype, edges.type), origin, scale)
    if first:
        ends = first.element(), last.element()
    else:
        ends = edges.at(const(0, INT64)), edges.at(edges.table.length() - 1)
    bins, error = call.shape(edges)[0] - 1, _measured_error(call, edges, estimator)
    return HistogramAxis(bins, edges.dtype, edges.at, ends, estimator, error)


def _measured_error(call: Call, edges: Source, estimator: _Estimator) -> Node:
    """The estimate's largest error at an edge. The same reduce checks the order of the edges."""
    (length,) = call.shape(edges)
    indices, floats = call.indices(length), estimator.origin.dtype
    index = indices.node()
    edge, before = edges.at(index), edges.at(greatest(index - 1, 0))
    # The bits of a magnitude have its order, with NaN last.
    error = bits((estimator(edge) - index.cast(floats)).apply(Op.ABS))
    error = checked(error, ~ordering.holds(np.less_equal, before, edge), _UNORDERED)
    largest = call.temporary((), error.dtype)
    spec = fold_spec(Reduce, error, greatest)
    call.launch(spec, flat(length), call.views(indices), call.views(largest))
    call.schedule.raise_failures(call.builder.body)
    rounding = edges.table.length().cast(floats) * (2 * float(np.finfo(floats).eps))
    return largest.at().node.bitcast(floats) + rounding
