"""Stream compaction and partition. Each is a scan of counts, whose store moves the elements.

The load and the store each read the input, and disagree if another thread writes it meanwhile. So
every place is kept inside the result, whatever the two have read.
"""

from collections.abc import Callable
from typing import Any

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Result, ResultAndCount, Test, length_of, predicate, tested
from parallgo.algorithms.search import counting
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir import graph
from parallgo.ir.graph import INDEX, IS_FIRST, IS_LAST, LENGTH, TRUE, Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Scan
from parallgo.lowering.expression import Input, Source, element_at, element_of, types_of
from parallgo.lowering.spec import KernelSpec, Place
from parallgo.planning.algorithm import Blockwise, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_shape
from parallgo.planning.results import Counted


def copy_if(
    x: Any, pred: Test, *, stencil: Any = None, out: Any = None, backend: BackendName = None
) -> Result:
    """The elements for which `pred` holds, in order. With `stencil`, `pred` sees its elements.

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


def unique(x: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """The first of each run of equal neighbours. NaNs equal each other, and so do the zeros.

    Examples:
        >>> pg.unique([7, 7, 2, 7])
        array([7, 2, 7])
    """
    return filled(run(_unique, (), [out, x], backend), out)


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


def starts_run(keys: Input) -> Node:
    before = element_at(keys, select(IS_FIRST, INDEX, INDEX - 1))
    return IS_FIRST | ~ordering.same_key(before, element_of(keys))


@algorithm(Streaming.ON_HOST, dask=Blockwise(selects=True), paired=("x", "stencil"))
def _copy_if(
    call: Call, x: Input, stencil: Input | None, *captured: Source, pred: Signature, wanted: bool
) -> None:
    length = length_of(call, x=x) if stencil is None else length_of(call, x=x, stencil=stencil)
    spec = _keeping(x, tested(pred, stencil or x, captured, wanted), counter(length))
    _select(call, spec, x, length, call.views((x, stencil)))


@algorithm(Streaming.ON_HOST)
def _unique(call: Call, x: Input) -> None:
    length, kept = length_of(call, x=x), starts_run(x)
    spec = _placing(x, kept, counter(length), lambda count: [packed(count, kept)])
    _select(call, spec, x, length, call.views(x), halo=1)


def _select(
    call: Call, spec: KernelSpec, x: Input, length: int, reads: list[View], halo: int = 0
) -> None:
    if call.schedule.selects_in_chunks(spec, length, reads):
        writes = call.results.declare_selection(length, types_of(x))
        call.schedule.select([spec], length, reads, writes, halo)
    else:
        call.launch(spec, flat(length), reads, call.results.declare_prefix(length, types_of(x)))


@algorithm(Streaming.ON_HOST)
def _partition(call: Call, x: Input, *captured: Source, pred: Signature) -> None:
    length, reads, kept = length_of(call, x=x), call.views(x), tested(pred, x, captured)
    dtype = counter(length)
    if call.schedule.selects_in_chunks(first := _keeping(x, kept, dtype), length, reads):
        for out in call.outs.views:
            require_shape(out, (length,))
        passes = [first, _keeping(x, tested(pred, x, captured, False), dtype)]
        writes = call.results.declare_selection(length, types_of(x))
        call.schedule.select(passes, length, reads, writes)
        return
    total, count = call.temporary((), INT64), call.builder.readback(INT64, is_cleared=not length)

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
    call.launch(counting(kept), flat(length), reads, call.views(total))
    sides = (len(spec.places) - 1) // len(writes)
    call.launch(spec, flat(length), reads, [*writes * sides, count])
    call.results.returned = Counted(call.results.returned, call.builder.wait(count))


def _placing(
    x: Input, kept: Node, dtype: DType, places: Callable[[Node], list[Place]]
) -> KernelSpec:
    """An element is stored at each of the `places` for the count of the kept elements so far.

    The last result is the whole count.
    """
    left, right = graph.params([dtype] * 2)
    element, sides = element_of(x), places(count := left.cast(INT64))
    of_members = [place for place in sides for _ in trees.leaves(element)]
    scan, results = Scan((kept.cast(dtype),), (left + right,)), (element,) * len(sides)
    return KernelSpec(scan, (*results, strong(count)), (*of_members, Place(INDEX, IS_LAST)))


def _keeping(x: Input, kept: Node, dtype: DType) -> KernelSpec:
    return _placing(x, kept, dtype, lambda count: [_kept_place(count, kept, dtype)])


def _kept_place(count: Node, kept: Node, dtype: DType) -> Place:
    return packed(graph.greatest(count.cast(dtype), kept.cast(dtype)).cast(INT64), kept)
