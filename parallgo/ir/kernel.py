"""What a backend is asked to compile: a primitive, its arrays and its store."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from parallgo.base.dtypes import INT64, UINT64, DType
from parallgo.base.locks import cached_property
from parallgo.ir.graph import INDEX, Node, Nodes, const, substitute, toposort, walk
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Primitive, SegmentedSort, Sort

# In a kernel with `check` nodes, this slot is the int64 that a failed check sets to its code.
FAILURE_SLOT = 0


class Indexing(IntEnum):
    """How an array's position follows the index. The first two can be loaded as vectors."""

    FORWARD = 1
    BACKWARD = -1
    COMPUTED = 0


class Extent(NamedTuple):
    """A reduce or a scan runs along `length`, on each line: each pair of a row and a column."""

    rows: int
    length: int
    columns: int
    # Only for an accumulate.
    bins: int = 0

    @property
    def lines(self) -> int:
        return self.rows * self.columns

    @property
    def size(self) -> int:
        return self.lines * self.length


def flat(length: int) -> Extent:
    return Extent(1, length, 1)


def struct_size(members: Iterable[DType]) -> int:
    return np.dtype([("", member) for member in members], align=True).itemsize


class InnerAxis(NamedTuple):
    """An axis of a strided array, with the numbers that divide by its length.

    That is after Granlund and Montgomery: below 2**63, `index // length` is
    `mulhi(2 * index, multiplier) >> shift`.
    """

    multiplier: Node
    shift: Node
    length: Node
    stride: Node

    def quotient(self, index: Node) -> Node:
        scaled = (index.cast(UINT64) << 1).apply(Op.MULHI, self.multiplier)
        return (scaled >> self.shift).cast(INT64)


class Strides(NamedTuple):
    """The scalars that say how an array lies in memory, in elements. Innermost axes come first."""

    # How far into the array's C order the launch starts, if it has several axes.
    skipped: Node
    inner: tuple[InnerAxis, ...]
    outermost: Node

    @property
    def numbers(self) -> Nodes:
        return self.skipped, *(number for axis in self.inner for number in axis), self.outermost

    def offset(self) -> Node:
        """That of the element at the launch's index."""
        index, offset = INDEX + self.skipped if self.inner else INDEX, const(0, INT64)
        for axis in self.inner:
            outer = axis.quotient(index)
            offset += (index - outer * axis.length) * axis.stride
            index = outer
        return offset + index * self.outermost

    def left_in_run(self) -> Node:
        """How many elements the innermost axis has from the launch's index on."""
        if not self.inner:
            return const(1 << 62, INT64)
        index, axis = INDEX + self.skipped, self.inner[0]
        return (axis.quotient(index) + 1) * axis.length - index


class Slot(NamedTuple):
    """An array argument. A launch passes the address of its element for index 0."""

    dtype: DType
    indexing: Indexing
    written: bool = False
    # If every offset in it is `strides.offset()`. A backend may then find those in a quicker way.
    strides: Strides | None = None
    # If it is known to step by so many elements, as each column of a narrow array does.
    step: int | None = None


class Write(NamedTuple):
    slot: int
    value: Node
    # Only for a slot whose indexing is COMPUTED: where, in elements; and whether at all.
    offset: Node | None = None
    when: Node | None = None
    # Whether the elements that are written follow each other, from any element's `offset` on.
    is_packed: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    """Two kernels are equal if they give the same code, wherever their scalars come from."""

    primitive: Primitive
    slots: tuple[Slot, ...]
    writes: tuple[Write, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash(self._structure)

    @cached_property
    def _structure(self) -> tuple[object, ...]:
        """Its fields, with each node replaced by its number in `nodes`."""
        numbers: dict[object, int] = {node: k for k, node in enumerate(self.nodes)}

        def numbered(part: object) -> Hashable:
            if isinstance(part, tuple):
                return tuple(map(numbered, part))
            return numbers.get(part) if isinstance(part, Node) else part

        def literal(node: Node) -> Hashable:
            if node.op is Op.LOOP:
                return tuple(map(numbers.get, node.literal.leaves)), numbered(node.literal.updates)
            if node.op is Op.CONST:
                return bytes(node.literal.tobytes())
            return None if node.op in (Op.SCALAR, Op.CHECK) else node.literal

        graph = [(n.op, n.dtype, literal(n), *map(numbers.get, n.args)) for n in self.nodes]
        parts = (*self.primitive.parts.values(), self.slots, self.writes)
        return type(self.primitive).__name__, numbered(parts), *graph

    @property
    def load(self) -> tuple[Node, ...]:
        return self.primitive.load

    @property
    def fold(self) -> Fold:
        """The primitive of a reduce or a scan."""
        assert isinstance(self.primitive, Fold)
        return self.primitive

    @property
    def has_offsets(self) -> bool:
        return isinstance(self.primitive, SegmentedSort) and bool(self.primitive.offsets)

    @property
    def plain_sort(self) -> "Kernel":
        """For a sort of segments: the sort of all its elements, whose slots lack the offsets."""
        skipped = int(self.has_offsets)

        def moved(node: Node) -> Node:
            return replace(node, literal=node.literal - skipped) if node.op is Op.ELEMENT else node

        writes = tuple(
            Write(each.slot - skipped, substitute([each.value], moved)[0]) for each in self.writes
        )
        return Kernel(Sort(substitute(self.load, moved)), self.slots[skipped:], writes)

    @cached_property
    def members(self) -> tuple[DType, ...]:
        return tuple(node.dtype for node in self.load)

    @cached_property
    def store(self) -> tuple[Node, ...]:
        """Everything that the writes need."""
        return tuple(n for w in self.writes for n in (w.value, w.offset, w.when) if n is not None)

    @cached_property
    def nodes(self) -> list[Node]:
        return walk((*self.primitive.roots, *self.store))

    def is_strided_read(self, node: Node) -> bool:
        return node.op is Op.GATHER and self.slots[node.literal].strides is not None

    @cached_property
    def operations(self) -> int:
        """How many nodes it has, besides those that find the offsets in strided arrays."""
        offsets = [node.args[0] for node in self.nodes if self.is_strided_read(node)]
        offsets += [w.offset for w in self.writes if w.offset and self.slots[w.slot].strides]
        return len(self.nodes) - len(toposort(offsets))

    @cached_property
    def scalars(self) -> list[Node]:
        """The numbers that a launch passes after the addresses."""
        return [node for node in self.nodes if node.op is Op.SCALAR]

    @cached_property
    def scalar_format(self) -> str:
        """The scalars in the notation of `struct`."""
        return "".join(node.dtype.char for node in self.scalars)

    @cached_property
    def element_size(self) -> int:
        return struct_size(self.members)

    @cached_property
    def contiguous_reads(self) -> list[int]:
        """The slots that the load reads in order."""
        return sorted({node.literal for node in walk(self.load) if node.op is Op.ELEMENT})

    @cached_property
    def contiguous_writes(self) -> list[int]:
        return [write.slot for write in self.writes if write.offset is None]

    @cached_property
    def columns(self) -> list[DType]:
        return [slot.dtype for slot in self.slots if slot.written]

    def bytes_per_index(self, written: bool) -> int:
        return sum(slot.dtype.itemsize for slot in self.slots if slot.written == written)
