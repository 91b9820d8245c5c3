"""`segmented_sort`. Its offsets are checked and copied first, so the kernels can trust them."""

from typing import Any

from parallgo.algorithms.arguments import Result, length_of, require_integers
from parallgo.algorithms.key_functions import Key, key_signature
from parallgo.algorithms.sorting import Offsets, Sortable, along, sort_by
from parallgo.base.dtypes import INT64
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.failures import NUMBER, Failure, checked_for
from parallgo.ir.graph import INDEX, IS_LAST, greatest, least, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, sources, types_of
from parallgo.lowering.spec import fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call

# The check finds the longest length of a segment, or else a failure, numbered from this on.
_FIRST_FAILURE = 1 << 62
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


def _checked(call: Call, offsets: Input, length: int) -> Offsets:
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    (given,), edges = sources(call.stored(offsets)), call.temporary((count,), INT64)
    # The copy is what is checked, since another thread may write the caller's array.
    views, size = call.views(edges), call.number(length)
    call.launch(map_spec(strong(given.integer())), flat(count), call.views(given), views)
    start, stop = edges.integer(), edges.integer(select(IS_LAST, INDEX, INDEX + 1))
    finding = select(stop < start, _FIRST_FAILURE, least(stop - start, size.integer()))
    finding = select((start < 0) | (start > size.integer()), _FIRST_FAILURE + 1, finding)
    checking = fold_spec(Reduce, finding, greatest)
    if not call.is_recorded:
        call.builder.run(_refuse, longest := call.reduced(checking, count, views))
        return Offsets(edges, Source(longest.position, INT64))
    # A recorded program goes on after a failure, so bad offsets all become 0.
    found = call.temporary((), INT64)
    call.launch(checking, flat(count), views, call.views(found))
    number = found.node() - _FIRST_FAILURE
    kept = checked_for(select(number < 0, start, 0), number >= 0, number.cast(NUMBER), _FAILURES)
    call.launch(map_spec(strong(kept)), flat(count), views + call.broadcast(found, (count,)), views)
    return Offsets(edges, size)


def _refuse(found: int) -> None:
    if found >= _FIRST_FAILURE:
        raise _FAILURES[found - _FIRST_FAILURE].exception()
