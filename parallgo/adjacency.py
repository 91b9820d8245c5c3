"""Keeps an operator that can fail or loop from noticing the combines that only fill vectors.

Backends pad with repeats of real elements and combine unrelated lanes, whose results they drop.
Here each element also carries the indices that it spans, and a pair that is not adjacent is not
combined: its lookups are not checked, its loops do not run, and it gives its left side.
"""

from dataclasses import replace

from parallgo.dtypes import UINT32
from parallgo.kernel import Kernel, Order
from parallgo.operators.effects import notices, only_where
from parallgo.operators.graph import INDEX, Node, const, renumbered, select, substitute

# Stray pairs come from one tile, so the indices' low halves tell them apart.
_POSITION = UINT32


def guarded(kernel: Kernel, columns: Node) -> Kernel:
    """`columns` is the step of the index from one element of a line to the next."""
    if kernel.order is Order.FREE or not notices(kernel.combine):
        return kernel
    count = len(kernel.members)
    members = [*kernel.members, _POSITION, _POSITION]
    params = [Node("param", dtype, literal=k) for k, dtype in enumerate(members * 2)]
    (*left, start, middle), (*right, right_start, stop) = params[: count + 2], params[count + 2 :]
    adjacent = middle.eq(right_start)
    results = only_where(adjacent, substitute(kernel.combine, renumbered(left + right)))
    combined = zip((*results, start, stop), params, strict=False)
    return replace(
        kernel,
        load=(*kernel.load, INDEX.cast(_POSITION), (INDEX + columns).cast(_POSITION)),
        combine=tuple(select(adjacent, result, kept) for result, kept in combined),
        carry=kernel.carry and (*kernel.carry, const(0, _POSITION), const(0, _POSITION)),
    )
