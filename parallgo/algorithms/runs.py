"""Totals within runs: by adjacent keys, or between offsets.

Each is one segmented scan, of pairs of a value and a head flag, or a count of heads. An element
that starts a run ignores all that is on its left.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Result, ResultPair, length_of, one_type
from parallgo.algorithms.associativity import within_runs
from parallgo.algorithms.fold import Reduction, reduction_of
from parallgo.algorithms.operators import Finish, Operator, describe, finishing
from parallgo.algorithms.rows import FLAT, CurrentRow, columns, current_row, per_row
from parallgo.algorithms.run_totals import Folding, Totals, totals_of
from parallgo.algorithms.select import counter, filled, packed, starts_run
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.device.layout import View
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
from parallgo.lowering.expression import Input, Mapped, Source, element_at, element_of, types_of
from parallgo.lowering.spec import KernelSpec, Place, copy_spec, fold_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range


def reduce_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """The first key of each run of equal neighbours, and the total of the run's values.

    `values` may have rows, whose columns are totalled apart.

    Examples:
        >>> pg.reduce_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        (array([7, 2, 7]), array([3, 3, 4]))
        >>> keys, (counts, sums) = pg.reduce_by_key([7, 7, 2], (1, [0.5, 2.0, 4.0]))
        >>> sums / counts
        array([1.25, 4.  ])
    """
    operands = [out, init, keys, values, finishing(finish)]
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
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """A scan of `values` that starts again at each run of equal neighbours in `keys`.

    Examples:
        >>> pg.scan_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        array([1, 3, 3, 4])
    """
    operands = [out, init, keys, values, finishing(finish)]
    options = (describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_scan_by_key, options, operands, backend)


def run_length_encode(x: Any, *, out: Any = None, backend: BackendName = None) -> ResultPair:
    """The first element of each run of equal neighbours, and the run's length.

    Examples:
        >>> pg.run_length_encode([7, 7, 2, 7])
        (array([7, 2, 7]), array([2, 1, 1]))
    """
    return filled(run(_run_lengths, (), [out, x, np.int64(1)], backend), out)


@algorithm(paired=("keys", "values"), compares=False)
def _reduce_by_key(
    call: Call,
    init: Input | None,
    keys: Input,
    values: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
) -> None:
    length, key_count = length_of(call, keys=keys), len(trees.leaves(types_of(keys)))
    folding = Folding(init, captured, op, dtype, finish, call.outs.views[key_count:])
    totals = totals_of(call, "values", values, folding, keys=length)
    totals.prepare(call, within_runs, keys, first=key_count)
    reduce_runs(call, keys, totals)


def reduce_runs(call: Call, keys: Input, totals: Totals) -> None:
    """Declares and writes the first key and the total of each run."""
    if any(totals.row_shapes):
        _reduce_rows(call, keys, totals)
    else:
        ((rows, init, reduction),) = totals.parts
        reads = call.broadcast((keys, rows.x, init), rows.shape)
        _reduce_flat(call, keys, reduction, rows.length, reads)


@algorithm()
def _run_lengths(call: Call, x: Input, one: Source) -> None:
    length, reduction = length_of(call, x=x), reduction_of(Scan, one)
    call.outs.allow_counts(reduction.spec, first=len(trees.leaves(types_of(x))))
    _reduce_flat(call, x, reduction, length, call.views(x))
    for lengths in call.outs.views[-1:]:
        require_range(lengths, length, "a count")


def _reduce_flat(
    call: Call, keys: Input, reduction: Reduction, length: int, reads: list[View]
) -> None:
    spec = _reducing(keys, reduction.spec, counter(length))
    writes = call.results.declare_prefix(length, (types_of(keys), reduction.spec.dtypes))
    call.launch(spec, flat(length), reads, writes)


def _reduce_rows(call: Call, keys: Input, totals: Totals) -> None:
    """Numbers the runs first, which gives the results' length, and then scans down the columns."""
    length, key_count = totals.length, len(trees.leaves(types_of(keys)))
    numbers = call.temporary((length,), counter(length))
    found = call.builder.readback(INT64, is_cleared=not length)
    counting = fold_spec(Scan, starts_run(keys).cast(numbers.dtype), Node.__add__)
    both = replace(counting, results=(counting.results,) * 2, places=(None, Place(INDEX, IS_LAST)))
    call.launch(both, flat(length), call.views(keys), [*call.views(numbers), found])
    rows, types = [()] * key_count + totals.row_shapes, (types_of(keys), totals.types)
    writes = call.results.declare_counted(call.builder.wait(found), length, rows, types)
    at = numbers.integer() - 1
    firsts = replace(copy_spec(keys), places=(Place(at, starts_run(numbers)),) * key_count)
    call.launch(firsts, flat(length), call.views((keys, numbers)), writes[:key_count])
    store_totals(call, totals, numbers, at, writes[key_count:])


def store_totals(call: Call, totals: Totals, numbers: Source, at: Node, writes: list[View]) -> None:
    """Writes the total of each run of equal `numbers` to the row `at`, which is made of those."""
    for (part, init, reduction), own in totals.with_writes(writes):
        within, reads = columns(call, (part.length,), part.row)
        row, more = current_row(call, part)
        runs = equal_runs(numbers, row)
        spec = _segmented(reduction.spec, runs.starts)
        places = (Place(at, runs.ends(), columns=within),) * len(own)
        spec = replace(spec, results=_where(runs.ends(), spec.results), places=places)
        reads += more + per_row(call.views(numbers), part.row)
        call.launch(spec, part.extent, reads + call.broadcast((part.x, init), part.shape), own)


@algorithm(paired=("keys", "values"), compares=False)
def _scan_by_key(
    call: Call,
    init: Input | None,
    keys: Input,
    values: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    exclusive: bool,
) -> None:
    folding = Folding(init, captured, op, dtype, finish, call.outs.views)
    totals = totals_of(call, "values", values, folding, exclusive, keys=length_of(call, keys=keys))
    totals.prepare(call, within_runs, keys)
    scan_runs(call, totals, exclusive, keys, partial(equal_runs, keys))


class Runs(NamedTuple):
    at: CurrentRow
    # Whether a run starts there.
    starts: Node
    # Whether one starts at the index that follows, which is passed in.
    next_starts: Callable[[Node], Node]

    def ends(self) -> Node:
        index, _, is_last = self.at
        return is_last | self.next_starts(select(is_last, index, index + 1))


def equal_runs(keys: Input, at: CurrentRow = FLAT) -> Runs:
    def next_starts(index: Node) -> Node:
        return ~ordering.same_key(element_of(keys), element_at(keys, index))

    return Runs(at, starts_run(keys, at), next_starts)


def scan_runs(
    call: Call, totals: Totals, exclusive: bool, keys: Input, runs_at: Callable[[CurrentRow], Runs]
) -> None:
    """The runs are found from the `keys`."""
    length = totals.length
    results = call.results.declare_each([(length, *row) for row in totals.row_shapes], totals.types)
    for (part, init, reduction), writes in totals.with_writes(results):
        (row, reads), extent = current_row(call, part), part.extent
        reads += per_row(call.views(keys), part.row) + call.broadcast((part.x, init), part.shape)
        spec = _scanning(runs_at(row), reduction, exclusive)
        if not exclusive:
            call.launch(spec, extent, reads, writes)
        elif length and reduction.empty_result:
            # Each total is written one place on, and so the first place is left.
            later, first = (
                [view.sliced(0, *ends) for view in writes] for ends in ((1, length), (0, 1))
            )
            call.launch(spec, extent._replace(length=length - 1), reads, later)
            starts = call.broadcast(init, (part.width,))
            call.launch(reduction.empty_result, flat(part.width), starts, first)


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


def _scanning(runs: Runs, reduction: Reduction, exclusive: bool) -> KernelSpec:
    plain = reduction.spec
    if not exclusive:
        return _segmented(plain, runs.starts)
    restarts, first = runs.next_starts(runs.at.row + 1), reduction.of_nothing()
    # A run's last element is in none of its results, and so is never combined.
    spec = _segmented(plain, runs.starts | restarts)
    results = either(restarts, members(first), members(_where(~restarts, plain.results)))
    return replace(spec, results=with_members(first, results))


def _reducing(keys: Input, plain: KernelSpec, dtype: DType) -> KernelSpec:
    runs = equal_runs(keys)
    starts, is_end = runs.starts, runs.ends()
    count = Node(Op.PARAM, dtype, literal=len(plain.load)).cast(INT64)

    firsts = [packed(count, starts)] * len(trees.leaves(types_of(keys)))
    totals = [Place(count - 1, is_end, is_packed=True)] * len(trees.leaves(plain.results))
    places = (*firsts, *totals, Place(INDEX, IS_LAST))
    results = ((element_of(keys), _where(is_end, plain.results)), strong(count))
    return replace(_segmented(plain, starts, dtype, counts=True), results=results, places=places)
