"""`top_k` and `kth_value`: parts of what `sort` would give, without sorting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parallgo.algorithms import ranking
from parallgo.algorithms.arguments import Result, ResultPair, integer, one_axis, one_shape
from parallgo.algorithms.key_functions import Key, key_signature, keys_of
from parallgo.algorithms.lines import Lines
from parallgo.algorithms.ranking import Keys
from parallgo.algorithms.rows import per_row
from parallgo.algorithms.sorting import along
from parallgo.base.dtypes import INT64
from parallgo.device.layout import Shape, View
from parallgo.device.registry import BackendName
from parallgo.dispatch.record import constant
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.graph import INDEX, Node, least, select
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Source, element_at, sources, types_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Tournament, algorithm
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.outs import require_range
from parallgo.planning.plan import Value

# Each rank takes a select of its own. For more than this many, one sort is far quicker.
MOST_SELECTED = 16
LONGEST = 2**63 - 1


def top_k(
    x: Any,
    k: int,
    *,
    smallest: bool = False,
    key: Key = None,
    axis: int | None = -1,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """The `k` greatest or `smallest` elements along `axis`, best first, and their indices.

    They are the first of `sort(x, reverse=not smallest)`: ties keep their order, and NaN is last.

    Examples:
        >>> pg.top_k([3, 1, 4, 1, 5], 2)
        (array([5, 4]), array([4, 2]))
        >>> pg.top_k([3, -1, 4, 1], 2, smallest=True, key=abs)
        (array([-1,  1]), array([1, 3]))
    """
    if not 0 <= (count := integer("k", k)) <= LONGEST:
        raise ValueError(f"k must be from 0 to the length of x, not {count}")
    # As a length, a new `k` is planned as quickly as a new size of `x`.
    operands = [out, x, range(count)]
    options = (key_signature(key, operands), bool(smallest), one_axis(axis))
    return run(_top_k, options, operands, backend)


def kth_value(
    x: Any,
    k: int | Sequence[int] | np.ndarray,
    *,
    key: Key = None,
    axis: int | None = -1,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The element that `sort` would put at index `k` along `axis`, or at each of a sequence.

    Examples:
        >>> pg.kth_value([3, 1, 4, 1, 5], 2)
        np.int64(3)
        >>> pg.kth_value([[3, 1, 4], [9, 2, 6]], [0, -1])
        array([[1, 4],
               [2, 9]])
    """
    operands = [out, x, *_ranks(k)]
    return run(_kth_value, (key_signature(key, operands), one_axis(axis)), operands, backend)


def _ranks(k: Any) -> tuple[Any, int | None]:
    """`k` as a number, a tuple of numbers or an array; and the rank that needs the longest line."""
    is_sequence = type(k) is not int and (isinstance(k, list | tuple | range) or np.ndim(k) > 0)
    given = k.tolist() if is_sequence and hasattr(k, "tolist") else k
    demand = "hold only integers" if is_sequence else "be an integer or a sequence of integers"
    ranks = [integer("k", each, demand) for each in (given if is_sequence else [given])]
    farthest = max(ranks, key=lambda rank: max(rank, ~rank), default=None)
    if farthest is not None and max(farthest, ~farthest) > LONGEST:
        raise IndexError(f"k is {farthest}, which is out of range for any array")
    if not is_sequence:
        return ranks[0], farthest
    if 0 < len(ranks) <= MOST_SELECTED:
        return Composite(tuple, len(ranks), ranks), farthest
    return constant(np.array(ranks, INT64)), farthest


def require_count(k: int, length: int) -> None:
    if k > length:
        raise ValueError(
            f"k must be from 0 to the length of x along the axis, {int(length)}, not {int(k)}"
        )


def _require_rank(k: int, length: int) -> None:
    if not -length <= k < length:
        raise IndexError(f"k is {k}, which is out of range for the length {length} of x")


@algorithm(dask=Tournament())
def _top_k(
    call: Call, x: Input, k: Source, *captured: Source, key: Signature, smallest: bool, axis: Any
) -> None:
    lines, (count,) = along(call, x, one_shape(call, "x", x), axis).lines, call.shape(k)
    require_count(count, lines.extent.length)
    keys = ranking.keys_along(keys_of(x, key, captured), lines, reverse=not smallest)
    writes = _declare(call, lines, (count,), (types_of(x), INT64))
    require_range(writes[-1], lines.extent.length - 1, "an index")
    if count and lines.extent.rows:
        places = ranking.first_places(call, keys, count)
        reads = [view.sliced(1, 0, count) for view in call.views(places)]
        _take(call, x, lines, places.integer(), reads, writes, has_indices=True)


@algorithm()
def _kth_value(
    call: Call,
    x: Input,
    k: Any,
    farthest: Source | None,
    *captured: Source,
    key: Signature,
    axis: Any,
) -> None:
    lines = along(call, x, one_shape(call, "x", x), axis).lines
    rows, length = lines.extent[:2]
    if farthest:
        call.builder.run(_require_rank, Value(farthest.position), length)
    keys = ranking.keys_along(keys_of(x, key, captured), lines)
    kept = (len(k),) if isinstance(k, tuple) else call.shape(k)
    writes, (count,) = _declare(call, lines, kept, types_of(x)), kept or (1,)
    if not (count and rows and length):
        return

    def from_start(rank: Node) -> Node:
        return select(rank < 0, rank + call.number(length).integer(), rank)

    is_array = bool(call.views(k))
    sorting = 2 * lines.extent.size * (INT64.itemsize + sum(w.dtype.itemsize for w in keys.words))
    if is_array and call.has_room_for(sorting):
        order, line = ranking.first_places(call, keys, length), call.indices(rows)
        place = order.at(line.node(), from_start(k.node())).node.cast(INT64)
        reads = [*per_row(call.views(line), (count,)), *call.broadcast(k, (rows, count))]
        _take(call, x, lines, place, reads, writes)
        return
    places = call.temporary((rows, count), INT64)
    (view,) = call.views(places)
    if is_array:
        rank = k.integer(INDEX / call.number(lines.extent.size).integer())
        ranking.find(call, _repeated(keys, count), from_start(rank), view.transposed((1, 0)))
    else:
        for j, each in enumerate(sources(k)):
            ranking.find(call, keys, from_start(each.integer()), view.sliced(1, j, j + 1))
    _take(call, x, lines, places.integer(), [view], writes)


def _repeated(keys: Keys, count: int) -> Keys:
    """All the lines so many times, along a new first axis."""
    shape, rows, own = keys.lines.shape, keys.lines.rows, keys.lines.along
    lines = Lines((count, *shape), [0, *(k + 1 for k in rows)], [k + 1 for k in own], [])
    return keys._replace(lines=lines)


def _declare(call: Call, lines: Lines, kept: Shape, types: Any) -> list[View]:
    """The results, with `kept` in place of the lines' axis. The views have that axis last."""
    first, last = lines.along[0], lines.along[-1]
    shape = (*lines.shape[:first], *kept, *lines.shape[last + 1 :])
    writes = call.results.declare(shape, types, scalar=not shape)
    order = [axis - (axis > last and not kept) for axis in lines.rows] + [first] * len(kept)
    return [view.transposed(order) for view in writes]


def _take(
    call: Call,
    x: Input,
    lines: Lines,
    place: Node,
    reads: list[View],
    writes: list[View],
    has_indices: bool = False,
) -> None:
    """Writes the elements at these places in their lines, unless a function has failed."""
    call.schedule.raise_failures(call.builder.body)
    size, last = writes[0].size, call.number(lines.extent.length - 1).integer()
    of_line, _, views = ranking.indices_of_lines(call, lines, size // lines.extent.rows)
    # If another thread writes the input meanwhile, some places may not have been written.
    place = least(bits(place), bits(last)).cast(INT64)
    element = element_at(x, ranking.indices_at(call, lines, of_line, place))
    spec = map_spec((element, strong(place)) if has_indices else element)
    call.launch(spec, flat(size), reads + views, writes)
