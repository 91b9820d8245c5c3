"""The stable sorts along an axis: their arguments and their results."""

import math
from typing import Any

from parallgo.algorithms.arguments import (
    Result,
    ResultPair,
    one_axis,
    one_shape,
    require_equal_shapes,
    shapes_of,
)
from parallgo.algorithms.key_functions import Key, key_signature
from parallgo.algorithms.rows import Rows, gathering, with_writes
from parallgo.algorithms.sorting import (
    Segments,
    Sortable,
    along,
    places_along,
    sort_by,
    take_along,
)
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree, leaves
from parallgo.device.layout import Shape, View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Source, input_leaves, sources, types_of
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range


def sort(
    x: Any,
    *,
    axis: int | None = -1,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """`x` in the order of its elements, or of `key` of each. Stable, and with every NaN last.

    Examples:
        >>> pg.sort([3, 1, 4])
        array([1, 3, 4])
        >>> pg.sort([3, -1, 2, 1], key=abs, reverse=True)
        array([ 3,  2, -1,  1])
        >>> pg.sort([[3, 1], [2, 4]], axis=0)
        array([[2, 1],
               [3, 4]])
    """
    operands = [out, x]
    return run(_sort, _options(key, reverse, axis, operands), operands, backend)


def argsort(
    x: Any,
    *,
    axis: int | None = -1,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The indices along `axis` of the elements of `x`, in the order that `sort` gives those.

    Examples:
        >>> pg.argsort([3, 1, 4, 1])
        array([1, 3, 0, 2])
    """
    operands = [out, x]
    return run(_argsort, _options(key, reverse, axis, operands), operands, backend)


def sort_by_key(
    keys: Any,
    values: Any,
    *,
    axis: int | None = -1,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """The `keys` sorted along their `axis`, and `values` in the same order. Those may have rows.

    Examples:
        >>> pg.sort_by_key([2026, 1999, 2026], [7, 8, 9])
        (array([1999, 2026, 2026]), array([8, 7, 9]))
    """
    operands = [out, keys, values]
    return run(_sort_by_key, _options(key, reverse, axis, operands), operands, backend)


def _options(key: Key, reverse: bool, axis: Any, operands: list[Any]) -> tuple[Any, ...]:
    return key_signature(key, operands), bool(reverse), one_axis(axis)


@algorithm()
def _sort(
    call: Call, x: Input, *captured: Source, key: Signature, reverse: bool, axis: int | None
) -> None:
    segments = along(call, x, one_shape(call, "x", x), axis)
    targets = _declare(call, segments, types_of(x))
    x = call.stored(x)
    sort_by(call, [*map(Sortable, sources(x), targets)], x, captured, key, reverse, segments)


@algorithm()
def _argsort(
    call: Call, x: Input, *captured: Source, key: Signature, reverse: bool, axis: int | None
) -> None:
    segments = along(call, x, one_shape(call, "x", x), axis)
    (indices,) = _declare(call, segments, INT64)
    require_range(indices, segments.extent.length - 1, "an index")
    x = x if key else call.stored(x)
    arrays = [Sortable(source, None) for source in sources(x) if key is None]
    arrays.append(Sortable(places_along(call, segments), indices))
    sort_by(call, arrays, x, captured, key, reverse, segments)


@algorithm(paired=("keys", "values"), compares=False)
def _sort_by_key(
    call: Call,
    keys: Input,
    values: Input,
    *captured: Source,
    key: Signature,
    reverse: bool,
    axis: int | None,
) -> None:
    shape = one_shape(call, "keys", keys)
    segments, parts = along(call, keys, shape, axis), _parts(call, keys, values, shape)
    rows = [part.row for part in parts for _ in leaves(types_of(part.x))]
    pairs = [*with_writes(parts, _declare(call, segments, types_of((keys, values)), rows))]
    stored = [(call.stored(part.x), targets) for part, targets in pairs if not part.row]
    arrays = [each for x, targets in stored for each in map(Sortable, sources(x), targets)]
    if not any(rows):
        sort_by(call, arrays, stored[0][0], captured, key, reverse, segments)
        return
    # Rows stay where they are while their numbers are sorted, and are then gathered.
    order = segments.temporary(call, INT64)
    arrays.append(Sortable(places_along(call, segments), *call.views(order)))
    sort_by(call, arrays, stored[0][0], captured, key, reverse, segments)
    for part, targets in (pair for pair in pairs if pair[0].row):
        if len(shape) > 1:
            take_along(call, part.x, order, segments, targets)
            continue
        spec, reads = gathering(call, part, order.integer(), call.views(order), targets)
        call.launch(spec, flat(targets[0].size), reads, targets)


def _parts(call: Call, keys: Input, values: Input, shape: Shape) -> list[Rows]:
    """The keys, and then the values: as one part, or one for each member if their rows differ."""
    shapes, rank = list(shapes_of(call, "values", values)), len(shape)
    require_equal_shapes([("keys", shape), *((name, own[:rank]) for name, own in shapes)])
    rows = [own[rank:] for _, own in shapes]
    members = [values] if all(row == rows[0] for row in rows) else input_leaves(values)
    return [Rows(x, shape[0], row) for x, row in zip([keys, *members], [(), *rows], strict=False)]


def _declare(
    call: Call, segments: Segments, types: Tree[DType], rows: list[Shape] | None = None
) -> list[View]:
    """The views of the results. Each has the shape of the keys, and then its own of the `rows`."""
    shape, is_flattened = segments.lines.shape, len(segments.lines.along) > 1
    leading = (math.prod(shape),) if is_flattened else shape
    if rows and any(rows):
        views = call.results.declare_each([(*leading, *row) for row in rows], types)
    else:
        views = call.results.declare(
            leading, types, None if is_flattened else segments.lines.layout
        )
    return [_unflattened(view, shape) for view in views] if is_flattened else views


def _unflattened(view: View, shape: Shape) -> View:
    """With its first axis split into `shape`."""
    steps = (view.strides[0] * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return view._replace(shape=(*shape, *view.shape[1:]), strides=(*steps, *view.strides[1:]))
