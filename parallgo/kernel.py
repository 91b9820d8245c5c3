"""What a backend is asked to compile: a primitive with a load, a combine and a store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from parallgo.dtypes import DType
from parallgo.operators.graph import Node, walk

Primitive: TypeAlias = Literal["map", "reduce", "scan", "tally", "sort", "merge"]

# In a kernel with `check` nodes, this slot is the int64 that a failed check sets to its code.
FAILURE_SLOT = 0


class Order(Enum):
    """How the combines may be grouped. docs/numbers.md defines the orders."""

    FREE = "exact and commutative, so any grouping gives the same bits"
    PREFIX_SUM = "the balanced tree; a scan adds the subtrees on its left, smallest first"
    TREE = "the balanced tree; a scan folds the subtrees on its left, largest first"


class Step(IntEnum):
    """How an array's position follows the index. The first two can be loaded as vectors."""

    FORWARD = 1
    BACKWARD = -1
    COMPUTED = 0


class Extent(NamedTuple):
    """A reduce or a scan runs along `length`, on each line: each pair of a row and a column."""

    rows: int
    length: int
    columns: int
    # Only for a tally.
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


@dataclass(frozen=True)
class Slot:
    """An array argument. A launch passes the address of its element for index 0."""

    dtype: DType
    step: Step
    written: bool = False


@dataclass(frozen=True)
class Write:
    slot: int
    value: Node
    # Only for a slot whose step is COMPUTED: where, in elements; and whether at all.
    offset: Node | None = None
    when: Node | None = None
    # Whether the elements that are written follow each other, from any element's `offset` on.
    is_packed: bool = False


class Kept(NamedTuple):
    """Which elements a set operation keeps: those with no partner, and the first of each pair."""

    of_a: bool
    of_b: bool
    of_pairs: bool


class Path(NamedTuple):
    """What a merge has beside the `load` of its first input. Each index is one stretch of it."""

    # The members of the second input's element at an index.
    other: tuple[Node, ...]
    # How many elements of each input precede a stretch. No cut parts a pair.
    cut: tuple[Node, ...]
    # The length of the longest result.
    room: Node
    # For a set operation, whose last slot is an int64 that takes the length of its result.
    kept: Kept | None

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*self.other, *self.cut, self.room)

    def mapped(self, change: Callable[[tuple[Node, ...]], tuple[Node, ...]]) -> "Path":
        return Path(change(self.other), change(self.cut), change((self.room,))[0], self.kept)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Works on an `Extent`, through which `index` counts in C order.

    `load` gives the members of the element at an index. `combine` takes the left element's members
    as its first params and the right one's as the rest. `writes` take one element's members: each
    loaded element in a map, each prefix in a scan, and in a reduce each line's total, with the
    line's number as the index. Those of a map or a scan may also read the inputs at their index.

    A tally is flat, and loads an int64: a bin, or the number of bins for none. `writes` take each
    bin's count, with the bin as the index.

    A sort is flat and stable, by the unsigned rank that it loads. Its slots are dense arrays, the
    planes, and then as many that take their elements. Those may overlap the planes, but not each
    other. It has no scalars.

    A merge follows its `path`, and only a runtime with a `merge_stretch` has it. `combine` gives
    whether the left element precedes the right, and `writes` take each result with its own index.

    Input that arrives in chunks of one power of two keeps its bits if the totals of the earlier
    subtrees are applied to each. A reduce and a prefix sum can do that in `writes`. A flat scan in
    the tree order takes their fold as `carry`, the members of what precedes its first element.

    A map `diverges` if its loops take very different numbers of turns for neighbouring elements.
    """

    primitive: Primitive
    slots: tuple[Slot, ...]
    load: tuple[Node, ...]
    combine: tuple[Node, ...]
    writes: tuple[Write, ...]
    order: Order
    carry: tuple[Node, ...] = ()
    diverges: bool = False
    path: Path | None = None

    @cached_property
    def members(self) -> tuple[DType, ...]:
        return tuple(node.dtype for node in self.load)

    @cached_property
    def store(self) -> tuple[Node, ...]:
        """Everything that the writes need."""
        return tuple(n for w in self.writes for n in (w.value, w.offset, w.when) if n is not None)

    @cached_property
    def nodes(self) -> list[Node]:
        merging = self.path.roots if self.path else ()
        return walk((*self.load, *self.combine, *self.carry, *self.store, *merging))

    @cached_property
    def scalars(self) -> list[Node]:
        """The numbers that a launch passes after the addresses."""
        return [node for node in self.nodes if node.op == "scalar"]

    @cached_property
    def scalar_format(self) -> str:
        """The scalars in the notation of `struct`."""
        return "".join(node.dtype.char for node in self.scalars)

    @cached_property
    def element_size(self) -> int:
        return struct_size(self.members)

    @cached_property
    def streamed_reads(self) -> list[int]:
        """The slots that the load streams."""
        return sorted({node.literal for node in walk(self.load) if node.op == "element"})

    @cached_property
    def streamed_writes(self) -> list[int]:
        return [write.slot for write in self.writes if write.offset is None]

    @cached_property
    def planes(self) -> list[DType]:
        return [slot.dtype for slot in self.slots if slot.written]

    def bytes_per_index(self, written: bool) -> int:
        return sum(slot.dtype.itemsize for slot in self.slots if slot.written == written)
