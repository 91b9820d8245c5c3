"""Values with trailing axes, whose rows move whole, and whose columns are combined apart."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from parallgo.algorithms.arguments import one_length, shapes_of
from parallgo.base import trees
from parallgo.device.layout import Shape, View
from parallgo.frontend.elements import Element
from parallgo.ir.graph import INDEX, IS_FIRST, IS_LAST, Node, Nodes
from parallgo.ir.kernel import Extent
from parallgo.lowering.expression import Input, element_at, input_leaves, types_of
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
    call: Call, part: Rows, index: Node, reads: list[View], leading: Shape
) -> tuple[Element, list[View]]:
    """The elements of the rows at `index`, which is in range; and the views for their launch.

    `index` is made of the `reads`, which have the shape `leading`.
    """
    within, views = columns(call, leading, part.row)
    return element_at(part.x, (index, *within)), per_row(reads, part.row) + views
