"""How an array is cut into the lines that a reduce or a scan runs along."""

import math
from dataclasses import dataclass, replace
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from parallgo.device.layout import Shape, View, memory_order
from parallgo.ir.graph import INDEX
from parallgo.ir.kernel import Extent
from parallgo.ir.primitives import Order, Reduce
from parallgo.lowering.expression import Input
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.call import Call


@dataclass(frozen=True)
class Lines:
    """The axes of `shape`, in the order that a kernel takes them: rows, along, columns."""

    shape: Shape
    rows: list[int]
    along: list[int]
    columns: list[int]
    # The order in memory of a new array of that shape, if it is not `order`.
    layout: list[int] | None = None

    @property
    def order(self) -> list[int]:
        return self.rows + self.along + self.columns

    @property
    def extent(self) -> Extent:
        groups = (self.rows, self.along, self.columns)
        return Extent(*(math.prod(self.shape[axis] for axis in group) for group in groups))

    @property
    def reduced_shape(self) -> Shape:
        return tuple(n for axis, n in enumerate(self.shape) if axis not in self.along)

    @property
    def kept_shape(self) -> Shape:
        """The reduced shape, with `keepdims`."""
        return tuple(1 if axis in self.along else n for axis, n in enumerate(self.shape))

    @property
    def reduced_order(self) -> list[int]:
        """The order of the lines, as axes of the reduced shape."""
        kept = self.rows + self.columns
        return [sorted(kept).index(axis) for axis in kept]

    def of_elements(self, views: list[View]) -> list[View]:
        return [view.broadcast(self.shape).transposed(self.order) for view in views]

    def of_lines(self, views: list[View]) -> list[View]:
        """Arranges views that have one element for each line, as `init` and the totals do."""
        return [view.broadcast(self.reduced_shape).transposed(self.reduced_order) for view in views]

    def repeated(self, views: list[View]) -> list[View]:
        """The same, with each element repeated along its line."""
        shape, cut = tuple(self.shape[axis] for axis in self.order), len(self.rows)
        gap = [0] * len(self.along)
        return [
            view._replace(shape=shape, strides=(*view.strides[:cut], *gap, *view.strides[cut:]))
            for view in self.of_lines(views)
        ]


def lines_for(call: Call, spec: KernelSpec, x: Input, axis: Any) -> Lines:
    lines = lines_of(call.shape(x), axis, call.views(x), is_unordered(spec))
    if call.schedule.takes_columns(spec, lines.extent, lines.of_elements(call.views(x))):
        return lines
    return replace(lines, rows=lines.rows + lines.columns, columns=[], layout=lines.order)


def is_unordered(spec: KernelSpec) -> bool:
    """Whether it is a reduce that gives the same for its elements in any order."""
    is_free = isinstance(spec.primitive, Reduce) and spec.fold.order is Order.FREE
    return is_free and not spec.fold.key and INDEX not in spec.nodes


def lines_of(shape: Shape, axis: Any, reads: list[View], is_unordered: bool = False) -> Lines:
    """Follows the memory of `reads` where it may, so that no order needs a transposed copy."""
    everything = range(len(shape))
    along = sorted(everything if axis is None else normalize_axis_tuple(axis, len(shape)))
    if len(shape) < 2 or (axis is None and not is_unordered):
        return Lines(shape, [k for k in everything if k not in along], along, [])
    strides = leading_strides(shape, reads)
    order = memory_order(strides)
    finest = min((abs(strides[k]) for k in along if strides[k]), default=math.inf)
    columns = [k for k in order if k not in along and 0 < abs(strides[k]) < finest]
    if is_unordered and all(strides):
        along = [k for k in order if k in along]
    return Lines(shape, [k for k in order if k not in along + columns], along, columns)


def leading_strides(shape: Shape, reads: list[View]) -> Shape:
    """Those of the first view that is not broadcast, if there is one."""
    return min((view.broadcast(shape) for view in reads), key=View.repeats_elements).strides
