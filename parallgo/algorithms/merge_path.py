"""Merge Path, and the specs that find and follow it.

The path through two sorted inputs takes one element at each step. It is cut into partitions,
and those into tiles. Each tile is walked once, which gives a bit for each step: whether it takes
from `b`, and whether the element is kept. From those bits, every step finds its element and place.

In a set operation, equal elements pair up: the path takes one from `a` and then one from `b`.
Every index is clamped, since unsorted input has no one path.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from parallgo.algorithms import ordering, promotion
from parallgo.algorithms.bounds import bisect
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT64, DType
from parallgo.base.trees import Tree
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elements import Element, as_params, from_nodes, members, with_members
from parallgo.frontend.numerics.integers import bit_count
from parallgo.frontend.values import Strong, cast, pick, strong
from parallgo.ir.graph import FALSE, INDEX, IS_LAST, Node, const, greatest, least, repeat, select
from parallgo.ir.primitives import Kept, Merge, Scan
from parallgo.lowering.expression import Input, Source, element_at
from parallgo.lowering.spec import KernelSpec, Place, fold_spec, map_spec

# The steps in a tile and in a partition, as powers of two. A tile has one 64-bit word of decisions.
LOG_TILE, LOG_PARTITION = 6, 12
_ZERO = const(0, INT64)


@dataclass(frozen=True)
class Side:
    x: Input
    length: Source
    types: Tree[DType]
    # For each member, whether it is read as a `promotion.key`.
    are_exact: Tree[bool]
    reverse: bool

    def precedes(self, x: Element, y: Element) -> Node:
        return ordering.precedes(x, y, self.reverse)

    def at(self, index: Node) -> Element:
        def read(number: Strong, dtype: DType, is_exact: bool) -> Any:
            if is_exact:
                return promotion.key(number, dtype)
            if promotion.may_change(number.dtype, dtype):
                # An earlier launch has checked that no value changes.
                return promotion.value_of(promotion.key(number, dtype))
            return cast(number, dtype)

        return trees.mapped(read, element_at(self.x, index), self.types, self.are_exact)

    def value_of(self, element: Element) -> Element:
        def value(is_exact: bool, member: Any) -> Any:
            return promotion.value_of(member) if is_exact else member

        return trees.mapped(value, self.are_exact, element)

    def reader(self) -> tuple[Callable[[Node], Element], Node]:
        """A function that reads an element at any index, in range or not; and the length."""
        length = self.length.integer()
        return lambda index: self.at(select(bits(index) < bits(length), index, 0)), length


Sides = tuple[Side, ...]


class _Point(NamedTuple):
    """How many elements the path has taken from each side, and whether it is within a pair."""

    i: Node
    j: Node
    is_paired: Node = FALSE


def _point(sides: Sides, steps: Node, start: _Point, stop: _Point, pairs: bool) -> _Point:
    """Where the path is after `steps`. It is searched for between two points that split no pair."""
    (a, _), (b, _) = (side.reader() for side in sides)
    precedes = sides[0].precedes
    low, high = greatest(start.i, steps - stop.j), least(stop.i, steps - start.j)
    i = bisect(low, high, lambda i: ~precedes(b(steps - 1 - i), a(i)))
    j = steps - i
    if not pairs:
        return _Point(i, j)
    # Within a run of equal elements, the path alternates between the inputs until one runs out.
    takes_b = (j < stop.j) & ((i >= stop.i) | precedes(b(j), a(i)))
    value = _either(takes_b, b(j), a(i))

    def run_length(most: Node, is_equal: Callable[[Node], Node]) -> Node:
        has_next = steps < stop.i + stop.j
        return bisect(_ZERO, select(has_next, most, 0), is_equal, is_near=True)

    i -= run_length(i - start.i, lambda k: ~precedes(a(i - 1 - k), value))
    j -= run_length(j - start.j, lambda k: ~precedes(b(j - 1 - k), value))
    taken = steps - i - j
    in_a = run_length(least(stop.i - i, taken), lambda k: ~precedes(value, a(i + k)))
    in_b = run_length(least(stop.j - j, taken), lambda k: ~precedes(value, b(j + k)))
    of_a = greatest(least(taken + 1 >> 1, in_a), taken - in_b)
    of_b = taken - of_a
    return _Point(i + of_a, j + of_b, of_a.eq(of_b + 1) & (of_b < in_b))


def partition_spec(sides: Sides, partition: Source, pairs: bool) -> KernelSpec:
    end = _Point(*(side.length.integer() for side in sides))
    steps = least(INDEX * partition.integer(), end.i + end.j)
    point = _point(sides, steps, _Point(_ZERO, _ZERO), end, pairs)
    return map_spec(tuple(map(strong, point)))


class Moved(NamedTuple):
    """What the merge primitive moves, and how to get a key and a result from one such element."""

    sides: Sides
    key: Callable[[Any], Element] = lambda element: element
    result: Callable[[Any], Element] = lambda element: element


def merge_spec(
    moved: Moved, partitions: tuple[Source, ...], room: Source, kept: Kept | None
) -> KernelSpec:
    """The whole merge as one primitive, for a backend that has it."""
    sides = moved.sides
    element, (in_a, in_b) = sides[0].at(INDEX), (side.length.integer() for side in sides)
    point = _Point(*members(element_at(partitions, INDEX)))
    i = least(point.i, in_a)
    j = least(point.i - i + point.j + point.is_paired.cast(INT64), in_b)
    left, right = as_params(element), as_params(element, len(members(element)))
    inputs = members(element), members(sides[1].at(INDEX))
    precedes = sides[0].precedes(moved.key(left), moved.key(right))
    merge = Merge(*inputs, (precedes,), (i, j), (room.integer(),), kept)
    return KernelSpec(merge, moved.result(left))


def decisions_spec(sides: Sides, partitions: tuple[Source, ...], kept: Kept | None) -> KernelSpec:
    """For each tile: its first index in `a`, the steps that take from `b`, and those that keep."""
    (a, in_a), (b, in_b) = (side.reader() for side in sides)
    precedes, partition = sides[0].precedes, INDEX >> LOG_PARTITION - LOG_TILE
    start, stop = (_Point(*members(element_at(partitions, partition + k))) for k in (0, 1))
    start = _Point(start.i - start.is_paired.cast(INT64), start.j)
    stop = _Point(stop.i, stop.j + stop.is_paired.cast(INT64))
    first = _point(sides, INDEX << LOG_TILE, start, stop, kept is not None)

    def step(bit: Node, from_b: Node, keeps: Node, *state: Node) -> tuple[Node, ...]:
        i, j, is_paired, *heads = state
        x, y = (with_members(first_heads[0], heads[k * len(heads) // 2 :]) for k in (0, 1))
        has_a, has_b = i < in_a, j < in_b
        takes_b = has_b & (is_paired | ~has_a | precedes(y, x))
        if kept is not None:
            is_lone_b, takes_a = takes_b & ~is_paired, has_a & ~takes_b
            is_paired = takes_a & has_b & ~precedes(x, y)
            cases = zip((takes_a & ~is_paired, is_lone_b, is_paired), kept, strict=True)
            for is_case in (case for case, wanted in cases if wanted):
                keeps = select(is_case, keeps | bit, keeps)
        i, j = select(takes_b, i, i + 1), select(takes_b, j + 1, j)
        following = _either(takes_b, b(j), a(i))
        moved = members((_either(takes_b, x, following), _either(takes_b, following, y)))
        return bit << 1, select(takes_b, from_b | bit, from_b), keeps, i, j, is_paired, *moved

    none, first_heads = const(0, UINT64), (a(first.i), b(first.j))
    initial = (none + 1, none, none, *first, *members(first_heads))
    _, from_b, keeps, *_ = repeat(lambda bit, *_: bit.ne(0), step, *initial)
    return map_spec(tuple(map(strong, (first.i, from_b, keeps)[: 3 if kept else 2])))


def _either(condition: Node, yes: Element, no: Element) -> Element:
    return trees.mapped(partial(pick, condition), yes, no)


def own_bit(word: Node) -> tuple[Node, Node]:
    """This step's bit in a word of its tile, and how many of the earlier ones are set."""
    bit = word.like(1) << (INDEX & (1 << LOG_TILE) - 1).cast(UINT64)
    return (word & bit).ne(0), bit_count(word & bit - 1).cast(INT64)


def element_taken(sides: Sides, tiles: tuple[Source, ...]) -> Element:
    """The element that the path takes at the launch's index."""
    (a, _), (b, _) = (side.reader() for side in sides)
    first, from_b, *_ = members(element_at(tiles, INDEX >> LOG_TILE))
    takes_b, earlier = own_bit(from_b)
    i = first + (INDEX & (1 << LOG_TILE) - 1) - earlier
    return _either(takes_b, b(INDEX - i), a(i))


def gather_spec(sides: Sides, tiles: tuple[Source, ...]) -> KernelSpec:
    return map_spec(sides[0].value_of(element_taken(sides, tiles)))


def offsets_spec(keeps: Source, room: Source) -> KernelSpec:
    """A scan that gives how many elements are kept before each tile, and in all."""
    own = bit_count(keeps.node()).cast(INT64)
    scan = fold_spec(Scan, own, Node.__add__)
    (total,) = scan.fold.params()
    results = from_nodes((total - own, least(total, room.integer())))
    return replace(scan, results=results, places=(None, Place(INDEX, IS_LAST)))


def compact_spec(
    sides: Sides, tiles: tuple[Source, ...], offsets: Source, room: Source
) -> KernelSpec:
    keeps, offset = members(element_at((tiles[-1], offsets), INDEX >> LOG_TILE))
    is_kept, earlier = own_bit(keeps)
    place = Place(offset + earlier, is_kept & (offset + earlier < room.integer()), is_packed=True)
    spec = gather_spec(sides, tiles)
    return replace(spec, places=(place,) * len(trees.leaves(spec.results)))
