"""Partial reductions: how parts of a line, reduced apart, give the bits of one pass.

A part is an aligned power of two, and so a whole subtree of the fixed tree. Its partial aggregate
is its `totalling`. Aggregates are `joined` as the tree would join them, and a scan of a later part
is `continued` from those before it. Streaming, Dask and the segments all use these.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from parallgo.base.dtypes import INT64
from parallgo.frontend.elements import from_nodes
from parallgo.frontend.numerics.integers import bit_count
from parallgo.ir.effects import only_where
from parallgo.ir.graph import Node, Nodes, either, repeat, select
from parallgo.ir.primitives import Fold, Order, Reduce, Scan
from parallgo.lowering.spec import KernelSpec


def largest_subtree(start: int, most: int) -> int:
    """The length of the longest subtree that begins at `start`, up to `most`."""
    return min(1 << max(most.bit_length() - 1, 0), start & -start or most or 1)


def subtrees(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The ends of the fewest subtrees that cover a stretch."""
    while start < stop:
        yield start, (start := start + largest_subtree(start, stop - start))


def totalling(fold: Fold, stored: Sequence[Node] | None = None) -> KernelSpec:
    """A reduce that stores each member of the aggregate as it is, or else `stored` of those."""
    results = from_nodes(fold.params() if stored is None else stored)
    return KernelSpec(Reduce(fold.load, fold.combine, fold.order, key=fold.key), results)


def lowest_bit(mask: Node) -> Node:
    return select(mask.eq(0), 0, bit_count((mask & -mask) - 1).cast(INT64))


def joined(
    fold: Fold, total: Nodes, row: Callable[[Node], Nodes], rows: Node, lefts: Node | None = None
) -> Nodes:
    """`total`, combined in turn with the aggregate `row(k)` for each set bit `k` of `rows`.

    Each comes in on the left; or, given `lefts`, on the right where that has no bit `k`.
    """

    def step(rows: Node, *total: Node) -> Nodes:
        left, right = row(lowest_bit(rows)), total
        if lefts is not None:
            is_left = (lefts & rows & -rows).ne(0)
            left, right = either(is_left, left, right), either(is_left, right, left)
        return rows & rows - 1, *only_where(rows.ne(0), fold.combined(left, right))

    return repeat(lambda rows, *_: rows.ne(0), step, rows, *total)[1:]


def continued(scan: KernelSpec, earlier: Sequence[Nodes], mask: Node | None = None) -> KernelSpec:
    """The scan of a subtree, after the aggregates of those before it, nearest first.

    In the tree order `earlier` is their one fold, and the scan has one line. Otherwise each is
    added to every prefix; given a `mask`, only those whose bit is set in it.
    """
    fold = scan.fold
    if fold.order is Order.TREE:
        return replace(scan, primitive=Scan(fold.load, fold.combine, fold.order, *earlier))
    prefix = fold.params()
    # Unrolled, since it runs for every element.
    for k, total in enumerate(earlier):
        longer = fold.combined(total, prefix)
        prefix = longer if mask is None else either((mask & 1 << k).ne(0), longer, prefix)
    return replace(scan, results=scan.results_for(prefix))
