"""Keeps an operator that can fail or loop from running on the lanes that only pad a vector.

Backends pad with repeats of real elements and combine unrelated lanes, whose results they drop.
Here each element also carries the indices that it spans, and a pair that is not adjacent is not
combined: its lookups are not checked, its loops do not run, and it gives its left side.
"""

from dataclasses import replace

from parallgo.base.dtypes import UINT32
from parallgo.ir.effects import has_effects, only_where
from parallgo.ir.graph import INDEX, Node, const, either
from parallgo.ir.primitives import Fold, Order, Primitive, Scan

# Stray pairs come from one tile, so the indices' low halves tell them apart.
_POSITION = UINT32


def guarded(fold: Primitive, columns: Node) -> Primitive:
    """`columns` is the step of the index from one element of a line to the next."""
    if not isinstance(fold, Fold) or fold.order is Order.FREE or not has_effects(fold.combine):
        return fold
    load = (*fold.load, INDEX.cast(_POSITION), (INDEX + columns).cast(_POSITION))
    spanning = replace(fold, load=load)
    *left, start, middle = lefts = spanning.params()
    *right, right_start, stop = spanning.params(len(load))
    adjacent = middle.eq(right_start)
    results = (*only_where(adjacent, fold.combined(left, right)), start, stop)
    if isinstance(spanning, Scan) and spanning.carry:
        spanning = replace(spanning, carry=(*spanning.carry, *[const(0, _POSITION)] * 2))
    return replace(spanning, combine=either(adjacent, results, lefts))
