"""Stream compaction and partition. Each is a scan of counts, whose store moves the elements.

The load and the store each read the input, and disagree if another thread writes it meanwhile. So
every place is kept inside the result, whatever the two have read.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import (
    Result,
    ResultAndCount,
    Test,
    length_of,
    predicate,
    shapes_of,
    tested,
)
from parallgo.algorithms.key_functions import Key, key_signature, keys_of
from parallgo.algorithms.rows import (
    FLAT,
    CurrentRow,
    Rows,
    gathering,
    is_flat,
    per_row,
    row_shapes,
    rows_of,
    with_writes,
)
from parallgo.algorithms.search import counting
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import members, with_members
from parallgo.frontend.values import strong
from parallgo.ir import graph
from parallgo.ir.effects import only_where
from parallgo.ir.graph import INDEX, IS_LAST, LENGTH, TRUE, Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Scan
from parallgo.lowering.expression import Input, Source, element_at, element_of, types_of
from parallgo.lowering.spec import KernelSpec, Place, copy_spec
from parallgo.planning.algorithm import Blockwise, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_shape
from parallgo.planning.results import Counted


def copy_if(
    x: Any, pred: Test, *, stencil: Any = None, out: Any = None, backend: BackendName = None
) -> Result:
    """The elements for which `pred` holds, in order. With `stencil`, `pred` sees its elements.

    With a stencil, `x` may have rows.

    Examples:
        >>> pg.copy_if([3, 1, 4], lambda v: v > 2)
        array([3, 4])
        >>> pg.copy_if(range(3), lambda v: v > 2, stencil=[3, 1, 4])
        array([0, 2])
    """
    operands = [out, x, stencil]
    return filled(run(_copy_if, (predicate(pred, operands), True), operands, backend), out)


def remove_if(
    x: Any, pred: Test, *, stencil: Any = None, out: Any = None, backend: BackendName = None
) -> Result:
    """The elements that `copy_if` would leave out.

    Examples:
        >>> pg.remove_if([3, 1, 4], lambda v: v > 2)
        array([1])
    """
    operands = [out, x, stencil]
    return filled(run(_copy_if, (predicate(pred, operands), False), operands, backend), out)


def partition(
    x: Any, pred: Test, *, out: Any = None, backend: BackendName = None
) -> ResultAndCount:
    """The elements for which `pred` holds and then the rest, each in order; and how many hold.

    Examples:
        >>> pg.partition([3, 1, 4, 2], lambda v: v > 2)
        (array([3, 4, 1, 2]), np.int64(2))
    """
    operands = [out, x]
    return tuple(run(_partition, (predicate(pred, operands),), operands, backend))


def unique(x: Any, *, key: Key = None, out: Any = None, backend: BackendName = None) -> Result:
    """The first of each run of equal neighbours. NaNs equal each other, and so do the zeros.

    With `key`, neighbours are equal if their keys are.

    Examples:
        >>> pg.unique([7, 7, 2, 7])
        array([7, 2, 7])
        >>> pg.unique(([7, 7, 2], [0.5, 1.5, 2.5]), key=lambda v: v[0])
        (array([7, 2]), array([0.5, 2.5]))
    """
    operands = [out, x]
    return filled(run(_unique, (key_signature(key, operands),), operands, backend), out)


def filled(result: Counted, out: Any) -> Any:
    """The results; or with `out`, the part of it that they fill."""
    if out is None:
        return result.arrays
    return trees.mapped(lambda array: array[: int(result.number)], out)


def counter(length: int) -> DType:
    """The type of a count of up to `length`. The narrower one is quicker to scan."""
    return UINT32 if length < 2**32 else INT64


def packed(count: Node, kept: Node) -> Place:
    """The place of an element that is `kept`, given the inclusive `count` of such elements."""
    return Place(count - kept.cast(INT64), kept, is_packed=True)


def starts_run(keys: Input, at: CurrentRow = FLAT) -> Node:
    before = element_at(keys, select(at.is_first, at.row, at.row - 1))
    return at.is_first | ~ordering.same_key(before, element_of(keys))


@algorithm(Streaming.ON_HOST, dask=Blockwise(selects=True), paired=("x", "stencil"))
def _copy_if(
    call: Call, x: Input, stencil: Input | None, *captured: Source, pred: Signature, wanted: bool
) -> None:
    if stencil is None:
        if any(len(shape) > 1 for _, shape in shapes_of(call, "x", x)):
            raise ValueError(
                "x must have one dimension; to select rows, give a stencil with an element for each"
            )
        parts = [Rows(x, length_of(call, x=x), ())]
    else:
        parts = rows_of(call, "x", x, stencil=length_of(call, stencil=stencil))
    length, kept = parts[0].length, tested(pred, stencil or x, captured, wanted)
    if is_flat(parts):
        _select(call, keeping(x, kept, counter(length)), x, length, call.views((x, stencil)))
    elif stencil:
        _select_rows(call, x, parts, stencil, kept)


def _select_rows(call: Call, x: Input, parts: list[Rows], stencil: Input, kept: Node) -> None:
    """Selects the rows' numbers, and gathers those rows. A stream selects element by element."""
    length, types = parts[0].length, types_of(x)
    widths = [part.width for part in parts]
    if all(widths) and call.schedule.has_streamed(types, length * max(widths)):
        sizes = [(part.row, len(trees.leaves(types_of(part.x)))) for part in parts]
        streams = call.results.declare_selection(length, types, sizes)
        for part, width, writes in zip(parts, widths, streams, strict=True):
            spec = keeping(part.x, kept, counter(length * width))
            reads = call.views(part.x) + per_row(call.views(stencil), part.row)
            call.schedule.select([spec], length * width, reads, writes)
        return
    call.upload_whole((x, stencil))
    indices, numbers = call.indices(length), call.temporary((length,), counter(length))
    found = call.builder.readback(INT64, is_cleared=not length)
    spec = keeping(indices, kept, numbers.dtype)
    call.launch(spec, flat(length), call.views((indices, stencil)), [*call.views(numbers), found])
    count = call.builder.wait(found)
    writes = call.results.declare_counted(count, length, row_shapes(parts), types)
    # If another thread changes the stencil, some numbers may not have been written.
    index = graph.least(bits(numbers.integer()), bits(call.number(length - 1).integer()))
    for part, own in with_writes(parts, writes):
        spec, reads = gathering(call, part, index.cast(INT64), call.views(numbers), own)
        call.schedule.launch_rows(spec, count, part.width, reads, own)


@algorithm(Streaming.ON_HOST)
def _unique(call: Call, x: Input, *captured: Source, key: Signature) -> None:
    length, kept = length_of(call, x=x), starts_run(keys_of(x, key, captured))
    spec = _placing(x, kept, counter(length), lambda count: [packed(count, kept)])
    _select(call, spec, x, length, call.views(x), halo=1)


def _select(
    call: Call, spec: KernelSpec, x: Input, length: int, reads: list[View], halo: int = 0
) -> None:
    if call.schedule.selects_in_chunks(spec, length, reads):
        (writes,) = call.results.declare_selection(length, types_of(x))
        call.schedule.select([spec], length, reads, writes, halo)
    else:
        call.launch(spec, flat(length), reads, call.results.declare_prefix(length, types_of(x)))


@algorithm(Streaming.ON_HOST)
def _partition(call: Call, x: Input, *captured: Source, pred: Signature) -> None:
    length, reads, kept = length_of(call, x=x), call.views(x), tested(pred, x, captured)
    dtype = counter(length)
    if call.schedule.selects_in_chunks(first := keeping(x, kept, dtype), length, reads):
        for out in call.outs.views:
            require_shape(out, (length,))
        passes = [first, keeping(x, tested(pred, x, captured, False), dtype)]
        (writes,) = call.results.declare_selection(length, types_of(x))
        call.schedule.select(passes, length, reads, writes)
        return
    total = call.temporary((), INT64)

    def inside(at: Node) -> Node:
        return graph.least(bits(at.cast(dtype)), bits((LENGTH - 1).cast(dtype))).cast(INT64)

    def places(count: Node) -> list[Place]:
        of_rest = total.at().node + INDEX - count
        # The cpu compacts each side by itself.
        if call.runtime.is_host:
            return [_kept_place(count, kept, dtype), Place(inside(of_rest), ~kept)]
        return [Place(inside(select(kept, count - 1, of_rest)), TRUE)]

    spec = _placing(x, kept, dtype, places)
    writes = call.results.declare((length,), types_of(x))
    count = call.results.declare_count()
    call.launch(counting(kept), flat(length), reads, call.views(total))
    sides = (len(spec.places) - 1) // len(writes)
    call.launch(spec, flat(length), reads, [*writes * sides, count])
    if not length:
        call.launch(copy_spec(call.number(0)), flat(1), [], [count])


def _placing(
    x: Input, kept: Node, dtype: DType, places: Callable[[Node], list[Place]]
) -> KernelSpec:
    """An element is stored at each of the `places` for the count of the kept elements so far.

    The last result is the whole count.
    """
    left, right = graph.params([dtype] * 2)
    element, sides = element_of(x), places(count := left.cast(INT64))
    # An element that is dropped is not read, and so cannot fail.
    element = with_members(
        element, only_where(reduce(Node.__or__, (p.when for p in sides)), members(element))
    )
    of_members = [place for place in sides for _ in trees.leaves(element)]
    scan, results = Scan((kept.cast(dtype),), (left + right,)), (element,) * len(sides)
    return KernelSpec(scan, (*results, strong(count)), (*of_members, Place(INDEX, IS_LAST)))


def keeping(x: Input, kept: Node, dtype: DType) -> KernelSpec:
    return _placing(x, kept, dtype, lambda count: [_kept_place(count, kept, dtype)])


def _kept_place(count: Node, kept: Node, dtype: DType) -> Place:
    return packed(graph.greatest(count.cast(dtype), kept.cast(dtype)).cast(INT64), kept)
