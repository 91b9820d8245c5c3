"""Captured arrays, which a function indexes as lookup tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from parallgo.base import dtypes
from parallgo.base.dtypes import INT64, DType
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.values import Strong, from_storage
from parallgo.ir import failures
from parallgo.ir.graph import FALSE, Node, const, select
from parallgo.ir.ops import Op

OUT_OF_RANGE = failures.Failure(
    IndexError, "the function indexed a captured array out of its range"
)


class Index(NamedTuple):
    node: Node
    may_be_negative: bool = True


@dataclass(frozen=True)
class Table:
    """The captured array that is the call's operand at `position`."""

    position: int
    dtype: DType
    ndim: int

    def clamped(self, indices: Sequence[Index]) -> tuple[Strong, Node]:
        """The element (the first, if `indices` are out of range), and whether they are."""
        inner, outside = [], FALSE
        for axis, (given, may_be_negative) in enumerate(indices):
            index, beyond = from_start(given, self.length(axis), may_be_negative)
            inner.append(index)
            outside |= beyond
        return self._read(select(outside, 0, self.offset(inner))), outside

    def inside(self, indices: Sequence[Node]) -> Strong:
        """The element at indices that need no check."""
        return self._read(self.offset(indices))

    def length(self, axis: int = 0) -> Node:
        return Node(Op.EXTENT, INT64, literal=(self.position, axis))

    def offset(self, indices: Sequence[Node]) -> Node:
        strides = (Node(Op.STRIDE, INT64, literal=(self.position, k)) for k in range(len(indices)))
        terms = [*map(Node.__mul__, indices, strides)] or [const(0, INT64)]
        return reduce(Node.__add__, terms)

    def words(self, offset: Node) -> list[Node]:
        """The machine numbers of the element at this offset, as they lie in memory."""
        parts = enumerate(dtypes.storage(self.dtype))
        return [Node(Op.LOOKUP, dtype, (offset,), (self.position, part)) for part, dtype in parts]

    def _read(self, offset: Node) -> Strong:
        return from_storage(self.dtype, self.words(offset))


def from_start(index: Node, length: Node, may_be_negative: bool = True) -> tuple[Node, Node]:
    """Wraps a negative index as Python does. Also returns whether it is out of range."""
    if may_be_negative:
        index = select(index < 0, index + length, index)
    return index, bits(index) >= bits(length)
