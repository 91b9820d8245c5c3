"""How an array is cut into the lines that a reduce or a scan runs along."""

import math
from dataclasses import dataclass, replace
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from parallgo.device.layout import Shape, View, memory_order
from parallgo.ir.kernel import Extent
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
    lines = _lines_of(call.shape(x), axis, call.views(x))
    if call.schedule.takes_columns(spec, lines.extent, lines.of_elements(call.views(x))):
        return lines
    return replace(lines, rows=lines.rows + lines.columns, columns=[], layout=lines.order)


def _lines_of(shape: Shape, axis: Any, reads: list[View]) -> Lines:
    """Follows the memory of `reads` where it may, so that no order needs a transposed copy."""
    everything = list(range(len(shape)))
    if axis is None:
        return Lines(shape, [], everything, [])
    along = sorted(normalize_axis_tuple(axis, len(shape)))
    guides = [view.broadcast(shape) for view in reads]
    strides = min(guides, key=View.repeats_elements).strides if guides else ()
    finest = min((abs(strides[k]) for k in along if strides[k]), default=math.inf)
    kept = [k for k in memory_order(strides) if k not in along]
    columns = [k for k in kept if 0 < abs(strides[k]) < finest]
    return Lines(shape, [k for k in kept if k not in columns], along, columns)
