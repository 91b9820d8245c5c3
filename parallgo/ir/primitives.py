"""The primitives that a backend compiles. Every algorithm is built from these.

Each has a `load`, which gives the members of the element at an index. A kernel adds a store, which
is given elements as its params. Indices count through the launch's `Extent` in C order.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from parallgo.ir import graph
from parallgo.ir.graph import Node, Nodes


class Order(Enum):
    """How the combines may be grouped. docs/numbers.md defines the orders."""

    FREE = "exact and commutative, so any grouping gives the same bits"
    PREFIX_SUM = "the balanced tree; a scan adds the subtrees on its left, smallest first"
    TREE = "the balanced tree; a scan folds the subtrees on its left, largest first"


@dataclass(frozen=True, eq=False)
class Primitive:
    load: Nodes

    @property
    def parts(self) -> dict[str, Any]:
        """Its fields by name. Those that are plain tuples are graphs."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def roots(self) -> Nodes:
        return tuple(node for part in self.parts.values() if type(part) is tuple for node in part)

    def rewritten(self, change: Callable[[Nodes], Nodes]) -> Self:
        """With each of its graphs changed."""
        parts = self.parts.items()
        return replace(self, **{k: change(v) if type(v) is tuple else v for k, v in parts})

    def params(self, first: int = 0) -> Nodes:
        """An element's members, as a combine or a store is given them."""
        return graph.params((node.dtype for node in self.load), first)


@dataclass(frozen=True, eq=False)
class Map(Primitive):
    """Stores each loaded element. The store may also read the inputs at its index."""

    # Whether vectors would gain nothing, as where its loops take very different numbers of
    # iterations for neighbouring elements.
    diverges: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class RowMove(Map):
    """Only for the host's runtime. A map that copies rows unchanged, into contiguous arrays."""

    # For each array that it stores, the lookup that gives the element.
    sources: Nodes
    # How many elements, from this one on, lie side by side in those and share the load's checks.
    left: tuple[Node]


@dataclass(frozen=True, eq=False, kw_only=True)
class Expand(Map):
    """Only for the host's runtime. Run-length decoding, whose graphs are indexed by run.

    It stores each run's element, and reads memory only by lookups.
    """

    # The index at which a run ends. The last run takes all that is left.
    end: tuple[Node]
    last: tuple[Node]


@dataclass(frozen=True, eq=False)
class Fold(Primitive):
    """A reduce or a scan. The params of `combine` are the left element's and then the right's."""

    combine: Nodes
    order: Order = Order.FREE
    # For an operator that picks the first element with the least key: that integer, from `params`.
    # A backend may then search the keys alone.
    key: Nodes = field(default=(), kw_only=True)

    def combined(self, left: Iterable[Node], right: Iterable[Node]) -> Nodes:
        return graph.substitute(self.combine, graph.renumbered([*left, *right]))


@dataclass(frozen=True, eq=False)
class Reduce(Fold):
    """Stores each line's total, with the line's number as the index."""


@dataclass(frozen=True, eq=False)
class Scan(Fold):
    """Stores each inclusive prefix. The store may also read the inputs at its index."""

    # For one line in the tree order: the fold of all that precedes its first element, if any.
    carry: Nodes = ()


class Atomic(Enum):
    """Operations on unsigned words that give the same bits in any order. Zero is their identity."""

    ADD, MAX, OR, XOR = auto(), auto(), auto(), auto()


@dataclass(frozen=True, eq=False)
class Accumulate(Primitive):
    """Loads a bin, as an int64 that is in range, and then a word for each array that it writes.

    Each word is combined with what its array has in that bin. The arrays are dense, and uint32 or
    uint64. The latter are only for ADD, and for MAX on a runtime that `has_wide_maximum`. A word
    may look the bin up in other such arrays.
    """

    operator: Atomic


class Sort(Primitive):
    """A stable radix sort, by the unsigned key that it loads. It has no scalars.

    Its slots are the dense columns that it moves, and then as many that take their elements. Those
    may overlap the columns, but not each other.
    """


@dataclass(frozen=True, eq=False)
class SegmentedSort(Sort):
    """Sorts each row of the extent apart, or else each stretch of its one row between two offsets.

    A column's target may be that column itself, but overlaps no other.
    """

    # An entry of the offsets, which are the first slot. Then the two scalars: how many there are,
    # and a length that no segment exceeds. The offsets are dense int64, and neither decrease nor
    # leave the row. Elements outside them are only copied.
    offsets: Nodes = ()


class Select(Primitive):
    """A radix select along rows. It finds the element that a stable sort would put at some rank.

    It loads an unsigned key, whether the element takes part, its `INDEX`, and its row's rank. The
    store is given the same of the element that is found, with the row's number as the index. The
    rank that it is given counts only the elements that have the same key.
    """


class Scatter(Primitive):
    """Only for the host's runtime. It stores each element at the place in its first member.

    Of equal places the last wins. The store depends on nothing but the element.
    """


class Kept(NamedTuple):
    """Which elements a set operation keeps: those with no partner, and the first of each pair."""

    of_a: bool
    of_b: bool
    of_pairs: bool


@dataclass(frozen=True, eq=False)
class Merge(Primitive):
    """Merge Path, for a runtime with a `merge_partition`. Each index is one partition of the path.

    `load` reads the first input and `other` the second. The store is given each result.
    """

    other: Nodes
    # Whether the left element precedes the right.
    precedes: tuple[Node]
    # How many elements of each input precede a partition. None splits a matched pair.
    cut: tuple[Node, Node]
    # The length of the longest result.
    room: tuple[Node]
    # For a set operation, whose last slot is an int64 that takes the length of its result.
    kept: Kept | None
