"""The calls that keep or move some elements. Each is a scan of counts, whose store moves them.

The load and the store each read the input, and disagree if another thread writes it meanwhile. So
every place is kept inside the result, whatever the two have read.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Predicate, Test, length_of, predicate
from parallgo.algorithms.search import counting
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming_on_host
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.values import strong
from parallgo.ir.graph import INDEX, IS_FIRST, IS_LAST, LENGTH, TRUE, Node, greatest, least, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Scan
from parallgo.lowering.spec import KernelSpec, Place, element_at, traced
from parallgo.planning.call import Call
from parallgo.planning.results import Counted


def copy_if(
    x: Any, pred: Test, *, stencil: Any = None, out: Any = None, backend: BackendName = None
) -> Any:
    """The elements for which `pred` holds, in order. With `stencil`, `pred` sees its elements.

    Examples:
        >>> pg.copy_if([3, 1, 4], lambda v: v > 2)
        array([3, 4])
        >>> pg.copy_if(range(3), lambda v: v > 2, stencil=[3, 1, 4])
        array([0, 2])
    """
    operands = [out, x, stencil]
    return filled(run(plan_copy_if, predicate(pred, operands), operands, backend), out)


def remove_if(
    x: Any, pred: Test, *, stencil: Any = None, out: Any = None, backend: BackendName = None
) -> Any:
    """The elements that `copy_if` would leave out.

    Examples:
        >>> pg.remove_if([3, 1, 4], lambda v: v > 2)
        array([1])
    """
    operands = [out, x, stencil]
    return filled(run(plan_copy_if, predicate(pred, operands, False), operands, backend), out)


def partition(x: Any, pred: Test, *, out: Any = None, backend: BackendName = None) -> Any:
    """The elements for which `pred` holds and then the rest, each in order; and how many hold.

    Examples:
        >>> pg.partition([3, 1, 4, 2], lambda v: v > 2)
        (array([3, 4, 1, 2]), np.int64(2))
    """
    operands = [out, x]
    return tuple(run(_plan_partition, predicate(pred, operands), operands, backend))


def unique(x: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """The first of each run of equal neighbours. NaNs equal each other, and so do the zeros.

    Examples:
        >>> pg.unique([7, 7, 2, 7])
        array([7, 2, 7])
    """
    return filled(run(_plan_unique, None, [out, x], backend), out)


def filled(result: Counted, out: Any) -> Any:
    if out is None:
        return result.arrays
    return trees.mapped(lambda array: array[: int(result.number)], out)


def counter(length: int) -> DType:
    """The narrower type is quicker to scan."""
    return UINT32 if length < 2**32 else INT64


def packed(count: Node, kept: Node) -> Place:
    """Where an element goes if it is `kept`. `count` includes it then."""
    return Place(count - kept.cast(INT64), kept, is_packed=True)


def starts_run(keys: Tree) -> Node:
    before = element_at(keys, select(IS_FIRST, INDEX, INDEX - 1))
    return IS_FIRST | ~ordering.same_key(before, traced(keys))


@streaming_on_host
def plan_copy_if(call: Call, pred: Predicate) -> None:
    x, stencil, *captured = call.operands
    length = length_of(call, x=x) if stencil is None else length_of(call, x=x, stencil=stencil)
    spec = _copying(pred, x, stencil or x, tuple(captured), counter(length))
    _select(call, spec, length, call.views((x, stencil)))


@streaming_on_host
def _plan_unique(call: Call, _: None) -> None:
    (x,) = call.operands
    spec = _first_of_runs(x, counter(length := length_of(call, x=x)))
    _select(call, spec, length, call.views(x), overlap=1)


def _select(call: Call, spec: KernelSpec, length: int, reads: list[View], overlap: int = 0) -> None:
    if call.schedule.selects_in_chunks(spec, length, reads):
        call.schedule.select([spec], length, reads, overlap)
    else:
        writes = call.results.declare_prefix(length, spec.dtypes[0])
        call.launch(spec, flat(length), reads, writes)


@streaming_on_host
def _plan_partition(call: Call, pred: Predicate) -> None:
    x, *captured = call.operands
    length = length_of(call, x=x)
    sides = (pred, pred._replace(wanted=False))
    passes = [_copying(side, x, x, tuple(captured), counter(length)) for side in sides]
    if call.schedule.selects_in_chunks(passes[0], length, call.views(x)):
        call.outs.require_shape((length,))
        call.schedule.select(passes, length, call.views(x))
        return
    total = call.temporary((), INT64)
    totalling, moving = _partitioning(pred, x, tuple(captured), total, counter(length))
    writes = call.results.declare((length,), moving.dtypes[0])
    finish, (count, read_count) = call.results.finish, call.workspace.count(length)
    call.results.finish = lambda *state: Counted(finish(*state), read_count(*state))
    call.launch(totalling, flat(length), call.views(x), call.views(total))
    call.launch(moving, flat(length), call.views(x), [*writes, count])


def _placing(x: Tree, kept: Node, dtype: DType, place: Callable[[Node], Place]) -> KernelSpec:
    """`place` gets the count of the kept elements so far. The last result is the whole count."""
    left, right = (Node(Op.PARAM, dtype, literal=k) for k in (0, 1))
    count, element = left.cast(INT64), traced(x)
    places = (*[place(count)] * len(trees.leaves(element)), Place(INDEX, IS_LAST))
    results = (element, strong(count))
    return KernelSpec(Scan((kept.cast(dtype),), (left + right,)), results, places)


@lru_cache(maxsize=1024)
def _copying(pred: Predicate, x: Tree, stencil: Tree, captured: Tree, dtype: DType) -> KernelSpec:
    kept = pred.of(traced(stencil), captured)

    def place(count: Node) -> Place:
        return packed(greatest(count.cast(dtype), kept.cast(dtype)).cast(INT64), kept)

    return _placing(x, kept, dtype, place)


@lru_cache(maxsize=1024)
def _first_of_runs(x: Tree, dtype: DType) -> KernelSpec:
    kept = starts_run(x)
    return _placing(x, kept, dtype, lambda count: packed(count, kept))


@lru_cache(maxsize=1024)
def _partitioning(
    pred: Predicate, x: Tree, captured: Tree, total: Tree, dtype: DType
) -> tuple[KernelSpec, KernelSpec]:
    kept = pred.of(traced(x), captured)

    def place(count: Node) -> Place:
        at = select(kept, count - 1, total.captured().node + INDEX - count)
        return Place(least(bits(at.cast(dtype)), bits((LENGTH - 1).cast(dtype))).cast(INT64), TRUE)

    return counting(kept), _placing(x, kept, dtype, place)
