"""Merging and the set operations, along the merge path.

The path through two sorted inputs takes one element at each step. It is found at every stretch,
and then at every tile. Each tile is walked once, which gives a bit for each step: whether it takes
from `b`, and whether the element is kept. From those bits, every step finds its element and place.

In a set operation, equal elements pair up: the path takes one from `a` and then one from `b`.
Every index is clamped, since unsorted input has no one path.

The inputs are converted to their common type. If that could change a value, a reduce first looks
for such a value in the result. A set operation that drops values compares exact keys instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from parallgo import dtypes, trees
from parallgo.algorithms import lists, promotion
from parallgo.algorithms.arguments import length_of
from parallgo.algorithms.bounds import bisect
from parallgo.algorithms.ordering import precedes
from parallgo.algorithms.select import filled
from parallgo.call import Call
from parallgo.dispatch import run
from parallgo.dtypes import INT64, UINT32, UINT64, DType
from parallgo.formula import (
    Formula,
    Place,
    Source,
    as_params,
    element_at,
    folding,
    integer,
    map_formula,
    members,
    traced,
    types_of,
    with_members,
)
from parallgo.kernel import Kept, Path, flat
from parallgo.layout import View
from parallgo.operators.arithmetic import bits
from parallgo.operators.failures import Failure
from parallgo.operators.graph import (
    FALSE,
    INDEX,
    IS_LAST,
    Node,
    const,
    greatest,
    least,
    repeat,
    select,
)
from parallgo.operators.numerics.integers import bit_count
from parallgo.operators.values import Strong, cast, pick, strong
from parallgo.plan import Addresses, Values
from parallgo.registry import BackendName
from parallgo.trees import Tree

# In steps, as powers of two. A tile's bits fill a word.
LOG_TILE, LOG_STRETCH = 6, 12
_ZERO = const(0, INT64)


def merge(a: Any, b: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """The elements of two sorted inputs, sorted. Of equal ones, those of `a` come first.

    Examples:
        >>> pg.merge([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 2, 2, 2, 2, 3])
    """
    return _run(None, a, b, out, backend)


def set_union(a: Any, b: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """Each value of two sorted inputs, as many times as in the one that has it more often.

    These are all of `a`, and those of `b` that have no partner.

    Examples:
        >>> pg.set_union([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 2, 2, 3])
    """
    return filled(_run(Kept(True, True, True), a, b, out, backend), out)


def set_intersection(a: Any, b: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """Each value of two sorted inputs, as many times as in the one that has it less often.

    These are the elements of `a` that have a partner.

    Examples:
        >>> pg.set_intersection([1, 2, 2, 2], [2, 2, 3])
        array([2, 2])
    """
    return filled(_run(Kept(False, False, True), a, b, out, backend), out)


def set_difference(a: Any, b: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """The elements of the sorted `a` that have no equal partner in the sorted `b`.

    Examples:
        >>> pg.set_difference([1, 2, 2, 2], [2, 2, 3])
        array([1, 2])
    """
    return filled(_run(Kept(True, False, False), a, b, out, backend), out)


def set_symmetric_difference(
    a: Any, b: Any, *, out: Any = None, backend: BackendName = None
) -> Any:
    """The elements of two sorted inputs that have no equal partner in the other.

    Examples:
        >>> pg.set_symmetric_difference([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 3])
    """
    return filled(_run(Kept(True, True, False), a, b, out, backend), out)


def _run(kept: Kept | None, a: Any, b: Any, out: Any, backend: BackendName) -> Any:
    if isinstance(a, lists.TYPES) or isinstance(b, lists.TYPES):
        a, b = lists.typed(a, b)
    return run(_plan, kept, [out, a, b], backend)


@dataclass(frozen=True)
class _Side:
    sources: Tree
    length: Source
    types: Tree
    # For each member, whether it is read as a `promotion.key`.
    are_keys: Tree

    def at(self, index: Node) -> Tree:
        def read(number: Strong, dtype: DType, is_key: bool) -> Tree:
            if is_key:
                return promotion.key(number, dtype)
            if promotion.may_change(number.dtype, dtype):
                # It has been checked already.
                return promotion.value_of(promotion.key(number, dtype))
            return cast(number, dtype)

        return trees.mapped(read, element_at(self.sources, index), self.types, self.are_keys)

    def value_of(self, element: Tree) -> Tree:
        def value(is_key: bool, member: Tree) -> Tree:
            return promotion.value_of(member) if is_key else member

        return trees.mapped(value, self.are_keys, element)

    def reader(self) -> tuple[Callable[[Node], Tree], Node]:
        """What reads an element at any index at all, and the length."""
        length = integer(self.length)
        return lambda index: self.at(select(bits(index) < bits(length), index, 0)), length


class _Point(NamedTuple):
    """How many elements the path has taken from each side, and whether it is within a pair."""

    i: Node
    j: Node
    is_paired: Node = FALSE


def _plan(call: Call, kept: Kept | None) -> None:
    a, b = call.operands
    steps = sum(lengths := (length_of(call, a=a), length_of(call, b=b)))
    if any(lengths) or tuple in (type(a), type(b)):
        # An empty side is read too, and so borrows the other's elements and takes their type.
        a, b = _or_other(a, lengths[0], b, lengths[1]), _or_other(b, lengths[1], a, lengths[0])
    types = _common_types(a, b)
    if kept is None:
        writes = call.results.declare((steps,), types)
    else:
        longest = steps if kept.of_b else lengths[0] if kept.of_a else min(lengths)
        writes = call.results.declare_prefix(longest, types)
    if not writes[0].size:
        return
    are_keys = trees.mapped(partial(_needs_key, kept), types_of(a), types_of(b), types)
    has_keys, inputs = any(trees.leaves(are_keys)), zip((a, b), lengths, strict=True)
    sides = tuple(_Side(each, call.number(length), types, are_keys) for each, length in inputs)
    for side in sides:
        _check_conversion(call, side)

    def mapped(formula: Formula, count: int) -> Tree:
        results = call.temporary((count,), formula.dtypes)
        call.launch(formula, flat(count), [], call.views(results))
        return results

    pairs, machine_types = kept is not None, [n.dtype for n in members(sides[0].at(INDEX))]
    own_stretch = None if has_keys else call.runtime.merge_stretch(machine_types, pairs)
    stretch = own_stretch or 1 << LOG_STRETCH
    stretches = mapped(_stretching(sides, call.number(stretch), pairs), steps // stretch + 2)
    room = call.number(writes[0].size)
    if own_stretch:
        formula = _merging(sides, stretches, room, kept)
        call.launch(formula, flat(-(-steps // stretch)), [], writes)
        return
    tiles = mapped(_walking(sides, stretches, kept), count := (steps - 1 >> LOG_TILE) + 1)
    if kept is None:
        call.launch(_taking(sides, tiles), flat(steps), [], writes)
        return
    if has_keys:
        finding, failures = _finding_kept_changes(sides, tiles)
        _refuse(call, finding, steps, [], failures)
    offsets = call.temporary((count,), INT64)
    counts = [*call.views(offsets), writes.pop()]
    call.launch(_counting(tiles[-1], room), flat(count), call.views(tiles[-1]), counts)
    call.launch(_keeping(sides, tiles, offsets, room), flat(steps), [], writes)


def _or_other(own: Tree, length: int, other: Tree, other_length: int) -> Tree:
    """An empty array stands beside tuples too."""
    if type(own) is tuple and trees.form(own) != trees.form(other):
        return own
    return own if length or not (other_length or type(other) is tuple) else other


def _common_types(a: Tree, b: Tree) -> Tree:
    def common(left: Source, right: Source) -> DType:
        kinds = {np.dtype(source.type).kind for source in (left, right)}
        if len(kinds) > 1 and kinds & {"m", "M"}:
            raise TypeError(f"a is {left.type} and b is {right.type}, which cannot be compared")
        return promotion.common_type(np.dtype(left.type), np.dtype(right.type))

    if trees.form(a) != trees.form(b):
        raise ValueError("a and b must be tuples of one form, or neither")
    return trees.mapped(common, a, b)


def _needs_key(kept: Kept | None, a: DType, b: DType, common: DType) -> bool:
    """Whether a value that the common type would change may be left out of the result."""
    changes = [promotion.may_change(own, common) for own in (a, b)]
    # Times that are out of range on both sides have keys in different units.
    if kept is None or all(kept) or (all(changes) and dtypes.is_time(common)):
        return False
    return any(changes)


def _check_conversion(call: Call, side: _Side) -> None:
    each_member = map(trees.leaves, (side.sources, side.types, side.are_keys))
    for source, common, is_key in zip(*each_member, strict=True):
        if promotion.may_change(source.type, common) and not is_key:
            (view,), failure = call.views(source), promotion.change(source.type, common)
            _refuse(call, _finding_changes(source, common), view.size, [view], [failure])


def _refuse(
    call: Call, finding: Formula, length: int, reads: list[View], failures: Sequence[Failure]
) -> None:
    """`finding` gives 0, or else the number of a failure, from 1. Nothing is written before it."""
    found, read = call.workspace.number(UINT32)

    def refuse(values: Values, addresses: Addresses) -> None:
        if number := read(values, addresses):
            raise failures[number - 1].exception()

    call.launch(finding, flat(length), reads, [found], refuse)


@lru_cache(maxsize=1024)
def _finding_changes(source: Source, common: DType) -> Formula:
    is_changed = promotion.is_changed(promotion.key(traced(source), common))
    return folding("reduce", is_changed.cast(UINT32), greatest)


@lru_cache(maxsize=1024)
def _finding_kept_changes(sides: Tree, tiles: Tree) -> tuple[Formula, list[Failure]]:
    keys = list[Tree]()
    trees.mapped(lambda _, key: keys.append(key), sides[0].types, _taken(sides, tiles))
    members_types = (types_of(sides[0].sources), types_of(sides[1].sources), sides[0].types)
    number, failures = const(0, UINT32), list[Failure]()
    for key, a, b, common in zip(keys, *map(trees.leaves, members_types), strict=True):
        if type(key) is tuple:
            failures.append(promotion.change(a if promotion.may_change(a, common) else b, common))
            number = select(promotion.is_changed(key), len(failures), number)
    is_kept, _ = _own_bit(element_at(tiles[-1], INDEX >> LOG_TILE).node)
    return folding("reduce", select(is_kept, number, 0), greatest), failures


def _point(sides: Tree, steps: Node, start: _Point, stop: _Point, pairs: bool) -> _Point:
    """Where the path is after so many steps, between two of its points that split no pair."""
    (a, _), (b, _) = (side.reader() for side in sides)
    low, high = greatest(start.i, steps - stop.j), least(stop.i, steps - start.j)
    i = bisect(low, high, lambda i: ~precedes(b(steps - 1 - i), a(i)))
    j = steps - i
    if not pairs:
        return _Point(i, j)
    # The run of the next element is shared out anew, by turns until one side has no more.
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


@lru_cache(maxsize=1024)
def _stretching(sides: Tree, stretch: Source, pairs: bool) -> Formula:
    end = _Point(*(integer(side.length) for side in sides))
    steps = least(INDEX * integer(stretch), end.i + end.j)
    point = _point(sides, steps, _Point(_ZERO, _ZERO), end, pairs)
    return map_formula(tuple(map(strong, point)))


@lru_cache(maxsize=1024)
def _merging(sides: Tree, stretches: Tree, room: Source, kept: Kept | None) -> Formula:
    """For a backend's own kernel."""
    element, (in_a, in_b) = sides[0].at(INDEX), (integer(side.length) for side in sides)
    point = _Point(*(n.node for n in element_at(stretches, INDEX)))
    i = least(point.i, in_a)
    j = least(point.i - i + point.j + point.is_paired.cast(INT64), in_b)
    left, right = as_params(element), as_params(element, len(members(element)))
    path = Path(members(sides[1].at(INDEX)), (i, j), integer(room), kept)
    return Formula("merge", members(element), left, (precedes(left, right),), path=path)


@lru_cache(maxsize=1024)
def _walking(sides: Tree, stretches: Tree, kept: Kept | None) -> Formula:
    """For each tile: its first index in `a`, the steps that take from `b`, and those that keep."""
    (a, in_a), (b, in_b) = (side.reader() for side in sides)
    stretch = INDEX >> LOG_STRETCH - LOG_TILE
    start, stop = (_Point(*(n.node for n in element_at(stretches, stretch + k))) for k in (0, 1))
    start = _Point(start.i - start.is_paired.cast(INT64), start.j)
    stop = _Point(stop.i, stop.j + stop.is_paired.cast(INT64))
    first = _point(sides, INDEX << LOG_TILE, start, stop, kept is not None)

    def step(bit: Node, from_b: Node, keeps: Node, *state: Node) -> tuple[Node, ...]:
        i, j, is_paired, *heads = state
        (x, y), has_a, has_b = with_members(first_heads, heads), i < in_a, j < in_b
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
    return map_formula(tuple(map(strong, (first.i, from_b, keeps)[: 3 if kept else 2])))


def _either(condition: Node, yes: Tree, no: Tree) -> Tree:
    return trees.mapped(partial(pick, condition), yes, no)


def _own_bit(word: Node) -> tuple[Node, Node]:
    """This step's bit in a word of its tile, and how many of the earlier ones are set."""
    bit = word.like(1) << (INDEX & (1 << LOG_TILE) - 1).cast(UINT64)
    return (word & bit).ne(0), bit_count(word & bit - 1).cast(INT64)


def _taken(sides: Tree, tiles: Tree) -> Tree:
    """The element of this step."""
    (a, _), (b, _) = (side.reader() for side in sides)
    first, from_b, *_ = (number.node for number in element_at(tiles, INDEX >> LOG_TILE))
    takes_b, earlier = _own_bit(from_b)
    i = first + (INDEX & (1 << LOG_TILE) - 1) - earlier
    return _either(takes_b, b(INDEX - i), a(i))


@lru_cache(maxsize=1024)
def _taking(sides: Tree, tiles: Tree) -> Formula:
    return map_formula(sides[0].value_of(_taken(sides, tiles)))


@lru_cache(maxsize=1024)
def _counting(keeps: Source, room: Source) -> Formula:
    """How many are kept before each tile, and in all."""
    own = bit_count(traced(keeps).node).cast(INT64)
    scan = folding("scan", own, Node.__add__)
    results = (strong(scan.results.node - own), strong(least(scan.results.node, integer(room))))
    return replace(scan, results=results, places=(None, Place(INDEX, IS_LAST)))


@lru_cache(maxsize=1024)
def _keeping(sides: Tree, tiles: Tree, offsets: Source, room: Source) -> Formula:
    keeps, offset = (n.node for n in element_at((tiles[-1], offsets), INDEX >> LOG_TILE))
    is_kept, earlier = _own_bit(keeps)
    place = Place(offset + earlier, is_kept & (offset + earlier < integer(room)), is_packed=True)
    taking = _taking(sides, tiles)
    return replace(taking, places=(place,) * len(trees.leaves(taking.results)))
