"""The totals of segments, from a tree of aligned blocks.

A segment is folded from the left, and takes each whole block after its first element as one total.
So however long it is, it has at most 510 terms from each level but the last. That is too many for
a float sum, which is compensated in a segment of over 129 elements.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from parallgo.algorithms.bounds import bisect
from parallgo.algorithms.rows import per_row
from parallgo.algorithms.run_totals import FoldedRows
from parallgo.base.dtypes import BOOL, INT64, UINT32
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elements import members, with_members
from parallgo.frontend.values import strong
from parallgo.ir.effects import has_effects, only_where
from parallgo.ir.graph import (
    FALSE,
    INDEX,
    Node,
    Nodes,
    branch,
    const,
    either,
    repeat,
    repeat_masked,
    select,
    substitute,
    toposort,
)
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold
from parallgo.lowering import partials
from parallgo.lowering.expression import Input, Source, element_at, element_of, moved_to, sources
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.call import Call

LOG_BLOCK = 8
BLOCK = 1 << LOG_BLOCK
LEVELS = 3
# A float sum adds this many elements in a balanced tree, and takes that as one term.
GROUP = 8
# Up to this many elements, a plain sum of such terms errs by at most 2 log2(n) eps.
MOST_UNCOMPENSATED = 1 + 16 * GROUP

Aggregate = Sequence[Node]
Combine = Callable[[Aggregate, Aggregate], Aggregate]
# Extends a total by the terms of a level, from one index to another.
Extend = Callable[[int, Node, Node, Aggregate], Aggregate]


def plan_levels(call: Call, part: FoldedRows, offsets: Source) -> list[Input]:
    """The totals of the blocks of the values, then the totals of their blocks, and so on."""
    levels, (below, count, row), fold = list[Input](), part.rows, part.reduction.spec.fold
    for level in range(1, LEVELS + 1):
        count, spec = count >> LOG_BLOCK, partials.totalling(fold)
        reads = [view.sliced(0, 0, count * BLOCK) for view in call.views(below)]
        if count and has_effects(fold.roots):
            is_whole = call.temporary((count,), UINT32)
            finding = _finding_whole(offsets, call.number(BLOCK**level))
            call.launch(finding, flat(count), [], call.views(is_whole))
            spec = _totalling_whole(fold, is_whole.node(), skips=call.runtime.is_host)
            reads += per_row(call.views(is_whole), (BLOCK, *row))
        totals = call.temporaries((max(count, 1), *row), spec.dtypes)
        call.launch(spec, Extent(count, BLOCK, part.rows.width), reads, call.views(totals))
        levels.append(below := totals)
        fold = replace(fold, load=members(element_of(totals)))
    return levels


def _finding_whole(offsets: Source, size: Source) -> KernelSpec:
    """Whether each block of this size lies within one segment."""
    length, count = size.integer(), offsets.table.length()
    after = bisect(const(0, INT64), count, lambda k: offsets.integer(k) <= INDEX * length)
    stop = offsets.integer(select(after < count, after, 0))
    is_whole = (after > 0) & (after < count) & (stop >= (INDEX + 1) * length)
    return map_spec(strong(is_whole.cast(UINT32)))


def _totalling_whole(fold: Fold, is_whole: Node, skips: bool) -> KernelSpec:
    """Keeps a function that can fail or loop from the blocks that lie in no one segment."""
    load = _skipping(is_whole.ne(0), fold.load) if skips else only_where(is_whole.ne(0), fold.load)
    guarded = replace(fold, load=load)
    if not has_effects(fold.combine):
        return partials.totalling(guarded)
    flagged = replace(fold, load=(*guarded.load, is_whole))
    (*left, is_left), (*right, is_right) = flagged.params(), flagged.params(len(flagged.load))
    both = is_left & is_right
    combine = (*only_where(both.ne(0), fold.combined(left, right)), both)
    return partials.totalling(replace(flagged, combine=combine), fold.params())


def _skipping(is_needed: Node, load: Nodes) -> Nodes:
    """Zeros where the load is not needed, and no work where no lane needs it."""
    inputs = [node for node in toposort(load) if node.op is Op.INPUT]

    def compute(is_due: Node, *given: Node) -> Nodes:
        return only_where(is_due, substitute(load, known=dict(zip(inputs, given, strict=True))))

    return branch(is_needed, [node.like(0) for node in load], compute, is_needed, *inputs)


def segment_ends(offsets: Source, segment: Node, length: Node) -> tuple[Node, Node]:
    # The offsets have been checked, but another thread may have changed them since.
    stop = _at_most(offsets.integer(segment + 1), length)
    return _at_most(offsets.integer(segment), stop), stop


def folding_segments(
    part: FoldedRows, levels: list[Input], start: Node, stop: Node, columns: Nodes
) -> KernelSpec:
    """A map that totals the segment from `start` to `stop`, in the column at these indices."""
    reduction, plain = part.reduction, part.reduction.spec

    def term(level: int, index: Node) -> Nodes:
        if level:
            return members(element_at(levels[level - 1], (index, *columns)))
        return moved_to((index, *columns), plain.load, sources(part.rows.x))

    def added(left: Aggregate, right: Aggregate) -> Nodes:
        """The members that other operators combine are left out."""
        return _merged(reduction.are_summed, plain.fold.combined(left, right), left)

    def in_turn(
        level: int,
        start: Node,
        stop: Node,
        total: Aggregate,
        combine: Combine = plain.fold.combined,
    ) -> Aggregate:
        def step(is_due: Node, index: Node, *total: Node) -> Nodes:
            longer = combine(total, term(level, select(is_due, index, 0)))
            return index + 1, *only_where(is_due, longer)

        return repeat_masked(lambda index, *_: index < stop, step, start, *total)[1:]

    def in_groups(
        combine: Combine, level: int, start: Node, stop: Node, total: Aggregate
    ) -> Aggregate:
        def has_group(index: Node, *_: Node) -> Node:
            return index + GROUP <= stop

        def step(is_due: Node, index: Node, *total: Node) -> Nodes:
            terms = [term(0, select(is_due, index + k, 0)) for k in range(GROUP)]
            while len(terms) > 1:
                terms = [*map(added, terms[::2], terms[1::2])]
            return index + GROUP, *only_where(is_due, combine(total, terms[0]))

        if level == 0:
            start, *total = repeat_masked(has_group, step, start, *total)
        return in_turn(level, start, stop, total, combine)

    def extended(
        extend: Extend, level: int, start: Node, stop: Node, total: Aggregate
    ) -> Aggregate:
        if level == LEVELS:
            return extend(level, start, stop, total)
        first, last = start + BLOCK - 1 >> LOG_BLOCK, stop >> LOG_BLOCK

        def past_blocks(is_due: Node, total: Aggregate) -> Aggregate:
            so_far = extended(extend, level + 1, first, select(is_due, last, first), total)
            return extend(level, select(is_due, last << LOG_BLOCK, stop), stop, so_far)

        head = extend(level, start, select(first < last, first << LOG_BLOCK, stop), total)
        return _once_if(first < last, past_blocks, head)

    def summed(start: Node, stop: Node, total: Aggregate) -> Aggregate:
        middle = select(stop - start < MOST_UNCOMPENSATED, stop, start)

        def rest(is_due: Node, total: Aggregate) -> Aggregate:
            sums = (*total, *(member.like(0) for member in total))
            end = select(is_due, stop, middle)
            return _corrected(extended(partial(in_groups, _compensated_sum), 0, middle, end, sums))

        short = in_groups(added, 0, start, middle, total)
        return _once_if(middle < stop, rest, short)

    first = term(0, select(start < stop, start, 0))
    sums = summed(start + 1, stop, first) if any(reduction.are_summed) else first
    others = first if all(reduction.are_summed) else extended(in_turn, 0, start + 1, stop, first)
    total = _merged(reduction.are_summed, sums, others)
    results = only_where(start < stop, members(plain.results_for(total)))
    if reduction.empty_result:
        if_empty = only_where(start >= stop, members(reduction.of_nothing()))
        results = either(start < stop, results, if_empty)
    return map_spec(with_members(plain.results, results), diverges=True)


def _merged(are_summed: Sequence[bool], sums: Aggregate, others: Aggregate) -> Nodes:
    return tuple(a if is_sum else b for is_sum, a, b in zip(are_summed, sums, others, strict=True))


def _at_most(index: Node, limit: Node) -> Node:
    """Clamps an index to `limit`. A negative one counts as too large."""
    return select(bits(index) < bits(limit), index, limit)


def _once_if(
    condition: Node, change: Callable[[Node, Aggregate], Aggregate], total: Aggregate
) -> Aggregate:
    """A loop of one iteration, which a kernel can skip. A `select` would compute both sides."""

    def step(is_due: Node, *total: Node) -> tuple[Node, ...]:
        return FALSE, *change(is_due, total)

    return repeat(lambda is_due, *_: is_due, step, condition, *total)[1:]


def _compensated_sum(total: Aggregate, term: Aggregate) -> Aggregate:
    """`total` has each member's sum, and then the sums of their rounding errors, by TwoSum."""
    sums, errors = [], []
    for a, b, error in zip(total, term, total[len(term) :], strict=False):
        sums.append(s := a if a.dtype == BOOL else a + b)
        if s.dtype.kind == "f":
            from_b = s - a
            error += (a - (s - from_b)) + (b - from_b)
        errors.append(error)
    return *sums, *errors


def _corrected(total: Aggregate) -> Aggregate:
    """Adds each error to its sum: but not NaN, from an infinite sum, or 0.0, which loses -0.0."""
    pairs = zip(total, total[len(total) // 2 :], strict=False)
    return [select((error < 0) | (error > 0), s + error, s) for s, error in pairs]
