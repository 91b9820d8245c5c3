"""`segmented_sort`. Its offsets are checked and copied first, so the kernels can trust them."""

from functools import reduce
from typing import Any

from parallgo.algorithms.arguments import Result, length_of, require_integers
from parallgo.algorithms.key_functions import Key, key_signature
from parallgo.algorithms.sorting import Sortable, along, sort_by
from parallgo.base.dtypes import INT64, UINT32
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.failures import NUMBER, Failure, checked_for
from parallgo.ir.graph import INDEX, IS_LAST, Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, sources, types_of
from parallgo.lowering.spec import fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call

_FAILURES = (
    Failure(ValueError, "offsets must not decrease"),
    Failure(ValueError, "offsets must not be negative, or pass the end of x"),
)


def segmented_sort(
    x: Any,
    offsets: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """`x` with each `x[offsets[k] : offsets[k + 1]]` sorted, stably. Other elements stay in place.

    Examples:
        >>> pg.segmented_sort([3, 1, 4, 1, 5, 0], [0, 2, 2, 5])
        array([1, 3, 1, 4, 5, 0])
    """
    operands = [out, x, offsets]
    return run(_segmented_sort, (key_signature(key, operands), bool(reverse)), operands, backend)


@algorithm(compares=False)
def _segmented_sort(
    call: Call, x: Input, offsets: Input, *captured: Source, key: Signature, reverse: bool
) -> None:
    length = length_of(call, x=x)
    targets = call.results.declare((length,), types_of(x))
    segments = along(call, x, (length,), 0)._replace(offsets=_checked(call, offsets, length))
    x = call.stored(x)
    sort_by(call, [*map(Sortable, sources(x), targets)], x, captured, key, reverse, segments)


def _checked(call: Call, offsets: Input, length: int) -> Source:
    """The offsets as int64. If any is bad the call fails, and they are all 0."""
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    (given,), edges = sources(call.stored(offsets)), call.temporary((count,), INT64)
    # The copy is what is checked, since another thread may write the caller's array.
    call.launch(
        map_spec(strong(given.integer())), flat(count), call.views(given), call.views(edges)
    )
    start, stop = edges.integer(), edges.integer(select(IS_LAST, INDEX, INDEX + 1))
    found = (stop < start, (start < 0) | (start > call.number(length).integer()))
    word = reduce(Node.__or__, (each.cast(UINT32) << bit for bit, each in enumerate(found)))
    faults = call.temporary((), UINT32)
    checking = fold_spec(Reduce, word, Node.__or__)
    call.launch(checking, flat(count), call.views(edges), call.views(faults))
    is_bad, number = faults.node().ne(0), (faults.node() >> 1).cast(NUMBER)
    kept = checked_for(select(is_bad, 0, start), is_bad, number, _FAILURES)
    reads = call.views(edges) + call.broadcast(faults, (count,))
    call.launch(map_spec(strong(kept)), flat(count), reads, call.views(edges))
    return edges
