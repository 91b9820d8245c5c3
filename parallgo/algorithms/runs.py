"""Totals within runs: by adjacent keys, or between offsets.

Each is one segmented scan, of pairs of a value and a head flag, or a count of heads. An element
that starts a run ignores all that is on its left.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Result, ResultPair, length_of, one_type
from parallgo.algorithms.associativity import within_runs
from parallgo.algorithms.fold import Operator, Reduction, describe, reduction_of
from parallgo.algorithms.select import counter, filled, packed, starts_run
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import Element, members, with_members
from parallgo.frontend.values import strong
from parallgo.ir.effects import only_where
from parallgo.ir.graph import INDEX, IS_LAST, Node, either, params, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Scan
from parallgo.lowering import expression
from parallgo.lowering.expression import Input, Mapped, Source, element_at, element_of
from parallgo.lowering.spec import KernelSpec, Place
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range
from parallgo.planning.plan import Once


def reduce_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """The first key of each run of equal neighbours, and the total of the run's values.

    Examples:
        >>> pg.reduce_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        (array([7, 2, 7]), array([3, 3, 4]))
        >>> keys, (counts, sums) = pg.reduce_by_key([7, 7, 2], (1, [0.5, 2.0, 4.0]))
        >>> sums / counts
        array([1.25, 4.  ])
    """
    operands = [out, init, keys, values]
    options = (describe(op, operands), one_type(dtype))
    return filled(run(_reduce_by_key, options, operands, backend), out)


def scan_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """A scan of `values` that starts again at each run of equal neighbours in `keys`.

    Examples:
        >>> pg.scan_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        array([1, 3, 3, 4])
    """
    operands = [out, init, keys, values]
    options = (describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_scan_by_key, options, operands, backend)


def run_length_encode(x: Any, *, out: Any = None, backend: BackendName = None) -> ResultPair:
    """The first element of each run of equal neighbours, and the run's length.

    Examples:
        >>> pg.run_length_encode([7, 7, 2, 7])
        (array([7, 2, 7]), array([2, 1, 1]))
    """
    return filled(run(_run_lengths, (), [out, x, np.int64(1)], backend), out)


def fold_of_runs(
    values: Input,
    init: Input | None,
    captured: tuple[Source, ...],
    op: Signature,
    dtype: DType | None,
    exclusive: bool = False,
) -> Reduction:
    """The plain scan, of which `_segmented` makes a segmented one."""
    if any(source.ndim for source in expression.sources(init)):
        raise ValueError("init must be one element, which is applied to each run")
    reduction = reduction_of(Scan, values, init, captured, op, dtype)
    if exclusive and not reduction.empty_result:
        raise ValueError("an exclusive scan with your own function needs init to start with")
    return reduction


def _length(call: Call, keys: Input, values: Input) -> int:
    """A number in a tuple of values is the same for each key."""
    leaves: list[Source | Mapped] = trees.leaves(values)
    arrays = tuple(each for each in leaves if each is None or call.views(each))
    return length_of(call, keys=keys, values=arrays if type(values) is tuple else values)


@algorithm(paired=("keys", "values"), compares=False)
def _reduce_by_key(
    call: Call,
    init: Input | None,
    keys: Input,
    values: Input,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
) -> None:
    length, reduction = _length(call, keys, values), fold_of_runs(values, init, captured, op, dtype)
    reduction.spot_check(call, values, Once(within_runs, keys, length))
    _reduce_runs(call, keys, reduction, length, call.broadcast((keys, values, init), (length,)))


@algorithm()
def _run_lengths(call: Call, x: Input, one: Source) -> None:
    length = length_of(call, x=x)
    _reduce_runs(call, x, reduction_of(Scan, one), length, call.views(x))
    for lengths in call.outs.views[-1:]:
        require_range(lengths, length, "a count")


def _reduce_runs(
    call: Call, keys: Input, reduction: Reduction, length: int, reads: list[View]
) -> None:
    spec = _reducing(keys, reduction.spec, counter(length))
    call.outs.allow_counts(reduction.spec, first=len(trees.leaves(keys)))
    writes = call.results.declare_prefix(length, (expression.types_of(keys), reduction.spec.dtypes))
    call.launch(spec, flat(length), reads, writes)


@algorithm(paired=("keys", "values"), compares=False)
def _scan_by_key(
    call: Call,
    init: Input | None,
    keys: Input,
    values: Input,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    exclusive: bool,
) -> None:
    length = _length(call, keys, values)
    reduction = fold_of_runs(values, init, captured, op, dtype, exclusive)
    reduction.spot_check(call, values, Once(within_runs, keys, length))
    scan_runs(call, equal_runs(keys), reduction, exclusive, length, (keys, values), init)


class Runs(NamedTuple):
    # Whether a run starts at the launch's index.
    starts: Node
    # Whether one starts at the index that follows, which is passed in.
    next_starts: Callable[[Node], Node]

    def ends(self) -> Node:
        return IS_LAST | self.next_starts(select(IS_LAST, INDEX, INDEX + 1))


def equal_runs(keys: Input) -> Runs:
    return Runs(
        starts_run(keys), lambda at: ~ordering.same_key(element_of(keys), element_at(keys, at))
    )


def scan_runs(
    call: Call,
    runs: Runs,
    reduction: Reduction,
    exclusive: bool,
    length: int,
    inputs: Input,
    init: Input | None,
) -> None:
    call.outs.allow_counts(reduction.spec)
    writes = call.results.declare((length,), reduction.spec.dtypes)
    reads, first = (
        call.broadcast((inputs, init), (length,)),
        reduction.empty_result if exclusive else None,
    )
    spec = _scanning(runs, reduction.spec, first)
    if not first:
        call.launch(spec, flat(length), reads, writes)
    elif length:
        # Each total is written one place on, and so the first place is left.
        call.launch(spec, flat(length - 1), reads, windows(writes, 1, length))
        call.launch(first, flat(1), call.broadcast(init, (1,)), windows(writes, 0, 1))


def _segmented(
    plain: KernelSpec, starts: Node, dtype: DType = UINT32, counts: bool = False
) -> KernelSpec:
    """A scan's spec, with a last member that tells whether any run `starts`, or `counts` them.

    It is never a bool, since vectors of those are slow to shuffle.
    """
    load = (*plain.load, starts.cast(dtype))
    *left, left_starts = params(node.dtype for node in load)
    *right, right_starts = params((node.dtype for node in load), len(load))
    is_open = right_starts.eq(0)
    joined = only_where(is_open, plain.fold.combined(left, right))
    values = either(is_open, joined, right)
    both = left_starts + right_starts if counts else left_starts | right_starts
    return KernelSpec(Scan(load, (*values, both), Order.TREE), plain.results)


def _where(condition: Node, results: Element) -> Element:
    """Results that are needed only where `condition` holds, and must not fail elsewhere."""
    return with_members(results, only_where(condition, members(results)))


def _scanning(runs: Runs, plain: KernelSpec, nothing: KernelSpec | None) -> KernelSpec:
    if nothing is None:
        return _segmented(plain, runs.starts)
    restarts, first = runs.next_starts(INDEX + 1), nothing.results_for(nothing.load)
    # A run's last element is in none of its results, and so is never combined.
    spec = _segmented(plain, runs.starts | restarts)
    results = either(restarts, members(first), members(_where(~restarts, plain.results)))
    return replace(spec, results=with_members(first, results))


def _reducing(keys: Input, plain: KernelSpec, dtype: DType) -> KernelSpec:
    runs = equal_runs(keys)
    starts, is_end = runs.starts, runs.ends()
    count = Node(Op.PARAM, dtype, literal=len(plain.load)).cast(INT64)

    firsts = [packed(count, starts)] * len(trees.leaves(keys))
    totals = [Place(count - 1, is_end, is_packed=True)] * len(trees.leaves(plain.results))
    places = (*firsts, *totals, Place(INDEX, IS_LAST))
    results = ((element_of(keys), _where(is_end, plain.results)), strong(count))
    return replace(_segmented(plain, starts, dtype, counts=True), results=results, places=places)
