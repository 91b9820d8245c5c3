"""The calls that keep or move some elements. Each is a scan of counts, whose store moves them.

The load and the store each read the input, and disagree if another thread writes it meanwhile. So
every place is kept inside the result, whatever the two have read.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from parallgo import trees
from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Predicate, Test, length_of, predicate
from parallgo.algorithms.search import counting
from parallgo.call import Call
from parallgo.dispatch import run
from parallgo.dtypes import INT64, UINT32, DType
from parallgo.formula import Formula, Place, element_at, traced
from parallgo.kernel import flat
from parallgo.layout import View
from parallgo.operators.arithmetic import bits
from parallgo.operators.graph import (
    INDEX,
    IS_FIRST,
    IS_LAST,
    LENGTH,
    TRUE,
    Node,
    greatest,
    least,
    select,
)
from parallgo.operators.values import strong
from parallgo.planning import streaming_on_host
from parallgo.registry import BackendName
from parallgo.results import Counted
from parallgo.trees import Tree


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
    formula = _copying(pred, x, stencil or x, tuple(captured), counter(length))
    _select(call, formula, length, call.views((x, stencil)))


@streaming_on_host
def _plan_unique(call: Call, _: None) -> None:
    (x,) = call.operands
    formula = _first_of_runs(x, counter(length := length_of(call, x=x)))
    _select(call, formula, length, call.views(x), overlap=1)


def _select(call: Call, formula: Formula, length: int, reads: list[View], overlap: int = 0) -> None:
    if call.schedule.selects_in_pieces(formula, length, reads):
        call.schedule.select([formula], length, reads, overlap)
    else:
        writes = call.results.declare_prefix(length, formula.dtypes[0])
        call.launch(formula, flat(length), reads, writes)


@streaming_on_host
def _plan_partition(call: Call, pred: Predicate) -> None:
    x, *captured = call.operands
    length = length_of(call, x=x)
    sides = (pred, pred._replace(wanted=False))
    passes = [_copying(side, x, x, tuple(captured), counter(length)) for side in sides]
    if call.schedule.selects_in_pieces(passes[0], length, call.views(x)):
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


def _placing(x: Tree, kept: Node, dtype: DType, place: Callable[[Node], Place]) -> Formula:
    """`place` gets the count of the kept elements so far. The last result is the whole count."""
    left, right = (Node("param", dtype, literal=k) for k in (0, 1))
    count, element = left.cast(INT64), traced(x)
    places = (*[place(count)] * len(trees.leaves(element)), Place(INDEX, IS_LAST))
    results = (element, strong(count))
    return Formula("scan", (kept.cast(dtype),), results, (left + right,), places=places)


@lru_cache(maxsize=1024)
def _copying(pred: Predicate, x: Tree, stencil: Tree, captured: Tree, dtype: DType) -> Formula:
    kept = pred.of(traced(stencil), captured)

    def place(count: Node) -> Place:
        return packed(greatest(count.cast(dtype), kept.cast(dtype)).cast(INT64), kept)

    return _placing(x, kept, dtype, place)


@lru_cache(maxsize=1024)
def _first_of_runs(x: Tree, dtype: DType) -> Formula:
    kept = starts_run(x)
    return _placing(x, kept, dtype, lambda count: packed(count, kept))


@lru_cache(maxsize=1024)
def _partitioning(
    pred: Predicate, x: Tree, captured: Tree, total: Tree, dtype: DType
) -> tuple[Formula, Formula]:
    kept = pred.of(traced(x), captured)

    def place(count: Node) -> Place:
        at = select(kept, count - 1, total.captured().node + INDEX - count)
        return Place(least(bits(at.cast(dtype)), bits((LENGTH - 1).cast(dtype))).cast(INT64), TRUE)

    return counting(kept), _placing(x, kept, dtype, place)
