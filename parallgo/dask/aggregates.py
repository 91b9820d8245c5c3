"""The partial aggregates that tasks hand each other, and how those of neighbouring blocks join.

A stretch of a line is covered by at most about 2 log n aligned subtrees. Where two stretches meet,
siblings join from the smallest up. That is one chain of joins, and so one launch.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from parallgo.base import trees
from parallgo.dask.job import Arrays, FoldJob
from parallgo.dask.launches import join
from parallgo.ir.primitives import Order
from parallgo.lowering import partials
from parallgo.lowering.linking import Values

_ALL_LEFT = -1


class Subtree(NamedTuple):
    start: int
    stop: int
    total: Arrays


class Aggregates(list[Subtree]):
    """A subclass, since Dask would serialise each item of a plain list separately."""


class _Chain(NamedTuple):
    """Each total joins the result of those before it: on the left if its bit of `lefts` is set."""

    start: int
    stop: int
    totals: list[Arrays]
    lefts: int = 0


def cuts(job: FoldJob, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The largest aligned subtrees that cover a stretch; or all of it, if any grouping will do."""
    if job.order is not Order.FREE:
        yield from partials.subtrees(start, stop)
    elif start < stop:
        yield start, stop


def merged(job: FoldJob, values: Values, parts: Sequence[Aggregates]) -> Aggregates:
    """Joins siblings, but not the last subtree: an exclusive scan needs its last element apart."""
    subtrees = [*chain.from_iterable(parts)]
    return Aggregates(settled(job, values, subtrees[:-1]) + subtrees[-1:])


def settled(job: FoldJob, values: Values, subtrees: Sequence[Subtree]) -> list[Subtree]:
    """Joins all siblings.

    A lone total on the right lengthens the chain on its left. Otherwise that chain is launched, and
    its total lengthens the one on the right.
    """
    stack: list[_Chain] = []
    for start, stop, total in subtrees:
        right = _Chain(start, stop, [total])
        while stack and (job.order is Order.FREE or _are_siblings(stack[-1], right)):
            left, count = stack.pop(), len(right.totals)
            if count == 1:
                right = _Chain(left.start, stop, left.totals + right.totals, left.lefts)
            else:
                totals = [*right.totals, _joined(job, values, left.totals, left.lefts)]
                right = _Chain(left.start, stop, totals, right.lefts | 1 << count)
        stack.append(right)
    return [Subtree(c.start, c.stop, _joined(job, values, c.totals, c.lefts)) for c in stack]


def from_the_right(job: FoldJob, values: Values, subtrees: Sequence[Subtree]) -> Arrays:
    """Joins a line's first subtrees as the balanced tree does."""
    return _joined(job, values, [subtree.total for subtree in reversed(subtrees)], _ALL_LEFT)


def from_the_left(job: FoldJob, values: Values, subtrees: Sequence[Subtree]) -> Arrays:
    return _joined(job, values, [subtree.total for subtree in subtrees], 0)


def table_of(totals: Sequence[Arrays]) -> Arrays:
    """For each member, an array with a row for each total and a column for each line."""

    def stacked(*rows: Any) -> Any:
        # With `init` on a device, the joins are done there and the blocks' totals are not.
        if foreign := [row for row in rows if not isinstance(row, np.ndarray | np.generic)]:
            table = np.stack([np.asarray(row, like=foreign[0]) for row in rows])
        else:
            table = np.array(rows)
        return table.reshape(len(rows), rows[0].size)

    return trees.mapped(stacked, *totals)


def _are_siblings(left: _Chain, right: _Chain) -> bool:
    size = right.stop - right.start
    return left.stop - left.start == size and not left.start % (2 * size)


def _joined(job: FoldJob, values: Values, totals: Sequence[Arrays], lefts: int) -> Arrays:
    if len(totals) == 1:
        return totals[0]
    options = (job.recipe, totals[0][0].shape)
    return job.run(join, options, values, *job.indices(), table_of(totals), lefts)
