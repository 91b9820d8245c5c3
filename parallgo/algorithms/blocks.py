"""The totals of segments, from a tree of aligned blocks.

A segment is folded from the left, and takes each whole block after its first element as one total.
So however long it is, it has at most 510 terms from each level but the last.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from parallgo import trees
from parallgo.algorithms import runs
from parallgo.algorithms.bounds import bisect
from parallgo.algorithms.fold import Fold
from parallgo.call import Call
from parallgo.dtypes import INT64, UINT32
from parallgo.formula import (
    Formula,
    Source,
    as_params,
    element_at,
    integer,
    integer_at,
    map_formula,
    members,
    moved_to,
    traced,
    with_members,
)
from parallgo.kernel import Extent, flat
from parallgo.layout import windows
from parallgo.operators.effects import notices, only_where
from parallgo.operators.graph import (
    FALSE,
    INDEX,
    Node,
    const,
    repeat,
    select,
)
from parallgo.operators.values import strong
from parallgo.plan import Finish
from parallgo.trees import Tree

LOG_BLOCK = 8
BLOCK = 1 << LOG_BLOCK
LEVELS = 3


def plan_levels(
    call: Call, plain: Formula, x: Tree, offsets: Source, only_if: Finish | None
) -> Tree:
    """The totals of the blocks of `x`, then those of their blocks, and so on."""
    levels, below, (count,) = list[Tree](), x, call.shape(x)
    for level in range(1, LEVELS + 1):
        count, is_whole = count >> LOG_BLOCK, None
        totals = call.temporary((max(count, 1),), tuple(node.dtype for node in plain.load))
        if count and notices(plain.combine):
            is_whole = call.temporary((count,), UINT32)
            finding = _finding_whole(offsets, call.number(BLOCK**level))
            call.launch(finding, flat(count), [], call.views(is_whole), only_if=only_if)
        formula = _totalling(plain, below if levels else None, is_whole)
        reads = windows(call.views(below), 0, count * BLOCK)
        call.launch(formula, Extent(count, BLOCK, 1), reads, call.views(totals), only_if=only_if)
        levels.append(below := totals)
    return tuple(levels)


@lru_cache(maxsize=1024)
def _finding_whole(offsets: Source, size: Source) -> Formula:
    """Whether each block of this size lies within one segment."""
    length, count = integer(size), offsets.length()
    after = bisect(const(0, INT64), count, lambda k: integer_at(offsets, k) <= INDEX * length)
    stop = integer_at(offsets, select(after < count, after, 0))
    is_whole = (after > 0) & (after < count) & (stop >= (INDEX + 1) * length)
    return map_formula(strong(is_whole.cast(UINT32)))


@lru_cache(maxsize=1024)
def _totalling(plain: Formula, below: Tree, is_whole: Source | None) -> Formula:
    """An operator that could notice is kept from the blocks that are in no one segment."""
    load = plain.load if below is None else members(traced(below))
    results = as_params(tuple(map(strong, load)))
    if is_whole is None:
        return Formula("reduce", load, results, plain.combine, plain.order)
    load += (element_at(is_whole, INDEX >> LOG_BLOCK).node,)
    left, right = (members(as_params(tuple(map(strong, load)), k)) for k in (0, len(load)))
    joined = plain.combined(left[:-1], right[:-1])
    both = left[-1] & right[-1]
    combine = (*only_where(both.ne(0), joined), both)
    return Formula("reduce", load, results, combine, plain.order)


@lru_cache(maxsize=1024)
def folding_segments(folded: Fold, x: Tree, offsets: Source, levels: Tree) -> Formula:
    plain = folded.formula

    def term(level: int, index: Node) -> tuple[Node, ...]:
        if level:
            return members(element_at(levels[level - 1], index))
        return moved_to(index, plain.load, trees.leaves(x))

    def in_turn(level: int, start: Node, stop: Node, total: Sequence[Node]) -> Sequence[Node]:
        def step(index: Node, *total: Node) -> tuple[Node, ...]:
            longer = plain.combined(total, term(level, select(index < stop, index, 0)))
            return index + 1, *only_where(index < stop, longer)

        return repeat(lambda index, *_: index < stop, step, start, *total)[1:]

    def extended(level: int, start: Node, stop: Node, total: Sequence[Node]) -> Sequence[Node]:
        if level == LEVELS:
            return in_turn(level, start, stop, total)
        first, last = start + BLOCK - 1 >> LOG_BLOCK, stop >> LOG_BLOCK

        def past_blocks(is_due: Node, *total: Node) -> tuple[Node, ...]:
            so_far = extended(level + 1, first, select(is_due, last, first), total)
            tail = in_turn(level, select(is_due, last << LOG_BLOCK, stop), stop, so_far)
            return FALSE, *tail

        head = in_turn(level, start, select(first < last, first << LOG_BLOCK, stop), total)
        return repeat(lambda is_due, *_: is_due, past_blocks, first < last, *head)[1:]

    start, stop = integer_at(offsets, INDEX), integer_at(offsets, INDEX + 1)
    total = extended(0, start + 1, stop, term(0, select(start < stop, start, 0)))
    results = only_where(start < stop, members(plain.storing(total).results))
    if folded.nothing:
        pairs = zip(results, members(runs.value_of(folded.nothing)), strict=True)
        results = tuple(select(start < stop, *pair) for pair in pairs)
    return replace(map_formula(with_members(plain.results, results)), diverges=True)
