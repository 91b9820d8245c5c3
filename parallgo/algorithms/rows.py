"""Values with trailing axes, whose rows move whole, and whose columns are combined apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from parallgo.algorithms.arguments import one_length, shapes_of
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64
from parallgo.device.layout import Shape, View
from parallgo.ir.graph import INDEX, IS_FIRST, IS_LAST, Node, Nodes, const
from parallgo.ir.kernel import Extent
from parallgo.ir.primitives import RowMove
from parallgo.lowering.expression import Input, Source, element_at, input_leaves, sources, types_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.call import Call


class Rows(NamedTuple):
    """An input whose members all have the shape `(length, *row)`. With no `row`, it is flat."""

    x: Input
    length: int
    row: Shape

    @property
    def shape(self) -> Shape:
        return self.length, *self.row

    @property
    def width(self) -> int:
        return math.prod(self.row)

    @property
    def extent(self) -> Extent:
        """That of a fold down each column."""
        return Extent(1, self.length, self.width)


def rows_of(
    call: Call, name: str, x: Input, takes_numbers: bool = False, **others: int
) -> list[Rows]:
    """`x` as one part, or as one for each member if their rows differ.

    All must have one length, which is that of any `others`. A number fits every shape.
    """
    shapes = list(shapes_of(call, name, x))
    lengths = [*others.items(), *((own, shape[0]) for own, shape in shapes if shape)]
    for own, shape in shapes:
        if not (shape or (takes_numbers and lengths)):
            raise ValueError(f"{own} must have at least one dimension")
    length, rows = one_length(lengths), [shape[1:] for _, shape in shapes if shape] or [()]
    if all(row == rows[0] for row in rows):
        return [Rows(x, length, rows[0])]
    pairs = zip(input_leaves(x), shapes, strict=True)
    return [Rows(leaf, length, shape[1:]) for leaf, (_, shape) in pairs]


def is_flat(parts: Sequence[Rows]) -> bool:
    return not any(part.row for part in parts)


def row_shapes(parts: Sequence[Rows]) -> list[Shape]:
    """The shape of a row, for each array of their results."""
    return [part.row for part in parts for _ in trees.leaves(types_of(part.x))]


def with_writes(parts: Sequence[Rows], writes: Sequence[View]) -> Iterator[tuple[Rows, list[View]]]:
    """Each part, with its own of the views of their results."""
    supply = iter(writes)
    for part in parts:
        yield part, [next(supply) for _ in trees.leaves(types_of(part.x))]


def per_row(views: Sequence[View], row: Shape) -> list[View]:
    """Views with an element for each row, repeated along it."""
    return [v._replace(shape=v.shape + row, strides=v.strides + (0,) * len(row)) for v in views]


def columns(call: Call, leading: Shape, row: Shape) -> tuple[Nodes, list[View]]:
    """In a launch over rows: an element's indices within its row, and the views to read."""
    indices = [call.indices(length) for length in row]
    views = (per_row(call.views(each), row[k + 1 :])[0] for k, each in enumerate(indices))
    return tuple(each.node() for each in indices), [v.broadcast(leading + row) for v in views]


class CurrentRow(NamedTuple):
    """Which row a launch is at."""

    row: Node
    is_first: Node
    is_last: Node


FLAT = CurrentRow(INDEX, IS_FIRST, IS_LAST)


def current_row(call: Call, part: Rows) -> tuple[CurrentRow, list[View]]:
    """In a launch over these rows: the position, and the views to read for it."""
    if not part.row:
        return FLAT, []
    indices, last = call.indices(part.length), call.number(part.length - 1).integer()
    index = indices.node()
    return CurrentRow(index, index.eq(0), index.eq(last)), per_row(call.views(indices), part.row)


def gathering(
    call: Call, part: Rows, index: Node, reads: list[View], writes: list[View]
) -> tuple[KernelSpec, list[View]]:
    """A map that writes the rows at `index`, which is in range; and the views that it reads.

    `index` is made of the `reads`, which have an element for each row that is written.
    """
    leading = writes[0].shape[: len(writes[0].shape) - len(part.row)]
    within, views = columns(call, leading, part.row)
    # An empty table has one word to read, for an index that fails.
    at = (index, *within) if part.length else (const(0, INT64),)
    spec = map_spec(element_at(part.x, at))
    if part.row and part.length and call.runtime.is_host and _are_copied(call, part.x, writes):
        lookups = tuple(s.table.words(s.table.offset(at))[0] for s in sources(part.x))
        left = call.number(part.row[-1]).integer() - within[-1]
        spec = replace(spec, primitive=RowMove(spec.load, sources=lookups, left=(left,)))
    return spec, per_row(reads, part.row) + views


def _are_copied(call: Call, x: Input, writes: list[View]) -> bool:
    """Whether each row is a run of words in memory, which stay as they are."""
    return all(type(leaf) is Source for leaf in input_leaves(x)) and all(
        view.dtype == write.dtype
        and view.strides[-1] == dtypes.storage(view.dtype)[0].itemsize == view.dtype.itemsize
        and write.is_dense()
        for view, write in zip(call.views(x), writes, strict=True)
    )
