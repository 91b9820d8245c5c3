"""Totals between offsets, which are checked first. For a scan they become the marks of runs."""

from dataclasses import replace
from functools import reduce
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms import blocks
from parallgo.algorithms.arguments import Result, length_of, one_type, require_integers
from parallgo.algorithms.associativity import within_segments
from parallgo.algorithms.operators import Finish, Operator, describe, finishing
from parallgo.algorithms.rows import columns, current_row
from parallgo.algorithms.run_totals import Folding, Totals, totals_of
from parallgo.algorithms.runs import Runs, scan_runs
from parallgo.base.dtypes import BOOL, INT64, UINT32, DType
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.effects import has_effects
from parallgo.ir.failures import NUMBER, Failure, checked_for
from parallgo.ir.graph import FALSE, INDEX, IS_LAST, TRUE, Node, const, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Fold, Reduce, Scan
from parallgo.lowering.expression import Input, Mapped, Source, sources
from parallgo.lowering.spec import KernelSpec, Place, fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply

_FAULTS = (
    "offsets must not be negative, or pass the end of x",
    "offsets must not decrease",
    "offsets has an empty segment, which this operator cannot reduce without init",
)


def segmented_reduce(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The total of each `x[offsets[k] : offsets[k + 1]]`, or of each of its columns.

    Examples:
        >>> pg.segmented_reduce([1, 2, 3, 4], [0, 3, 3, 4])
        array([6, 0, 4])
    """
    operands = [out, init, x, offsets, finishing(finish)]
    options = (describe(op, operands), one_type(dtype))
    return run(_segmented_reduce, options, operands, backend)


def segmented_scan(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """A scan of `x` that starts again at each of the offsets.

    Examples:
        >>> pg.segmented_scan([1, 2, 3, 4], [0, 3, 3, 4])
        array([1, 3, 6, 4])
    """
    operands = [out, init, x, offsets, finishing(finish)]
    options = (describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_segmented_scan, options, operands, backend)


@algorithm()
def _segmented_scan(
    call: Call,
    init: Input | None,
    x: Input,
    offsets: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    exclusive: bool,
) -> None:
    folding = Folding(init, captured, op, dtype, finish, call.outs.views)
    totals = totals_of(call, "x", x, folding, exclusive)
    length, (count, edges) = totals.length, _edges(call, totals, offsets)
    # The last offset may mark the place past the end.
    marks = call.temporary((length + 1,), BOOL)
    call.launch(map_spec(strong(FALSE)), flat(length), [], call.views(marks))
    # A scan, so that one pass both marks the offsets and checks them.
    word, is_marked = _findings(edges, call.number(length))
    scan, findings = _checking(call, Scan, word, allows_empty=True)
    places = (Place(edges.integer(), is_marked), Place(INDEX, IS_LAST))
    marking = replace(scan, results=(strong(TRUE), scan.results), places=places)
    call.launch(marking, flat(count), call.views(edges), [*call.views(marks), findings])
    if not call.is_recorded:
        call.builder.run(_refuse_faults, call.builder.wait(findings), True)
    scan_runs(call, totals, exclusive, marks, lambda at: Runs(at, marks.node(), marks.node))


@algorithm()
def _segmented_reduce(
    call: Call,
    init: Input | None,
    x: Input,
    offsets: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
) -> None:
    totals = totals_of(call, "x", x, Folding(init, captured, op, dtype, finish, call.outs.views))
    length, (count, edges), parts = totals.length, _edges(call, totals, offsets), totals.parts
    builder, segments, word = call.builder, count - 1, _findings(edges, call.number(length))[0]
    allows_empty = all(part.reduction.reduces_empty for part in parts)
    checking, findings = _checking(call, Reduce, word, allows_empty)
    call.launch(checking, flat(count), call.views(edges), [findings])
    # Where blocks are likely, their totals start while the offsets are being checked.
    is_eager = length > segments * blocks.BLOCK > 0
    is_eager = is_eager and not any(has_effects(part.reduction.spec.fold.roots) for part in parts)
    if is_eager:
        levels = [blocks.plan_levels(call, part, edges) for part in parts]
    if not call.is_recorded:
        builder.run(_refuse_faults, found := builder.wait(findings), allows_empty)
        has_long = Apply(lambda found: int(found) >> len(_FAULTS), found)
    if not is_eager:
        with builder.optional(findings) if call.is_recorded else builder.branch(has_long):
            levels = [blocks.plan_levels(call, part, edges) for part in parts]
    results = call.results.declare_each(
        [(segments, *row) for row in totals.row_shapes], totals.types
    )
    for (part, writes), own_levels in zip(totals.with_writes(results), levels, strict=True):
        stored = part.rows._replace(length=segments)
        spec, reads = part.reduction.empty_result, call.broadcast(part.init, stored.shape)
        if length:
            within, views = columns(call, (segments,), stored.row)
            (segment, *_), more = current_row(call, stored)
            ends = blocks.segment_ends(edges, segment, call.number(length).integer())
            spec, reads = (
                blocks.folding_segments(part, own_levels, *ends, within),
                reads + views + more,
            )
        if spec:
            call.launch(spec, flat(segments * stored.width), reads, writes)


def _edges(call: Call, totals: Totals, offsets: Input) -> tuple[int, Source]:
    """How many offsets there are, and their array. Also has the operators checked."""
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    totals.prepare(call, within_segments, offsets)
    return count, sources(call.stored(offsets))[0]


def _checking(
    call: Call, kind: type[Fold], word: Node, allows_empty: bool
) -> tuple[KernelSpec, View]:
    """A fold of the findings, and where it puts them.

    If recorded, it reports a fault itself, and puts only whether any segment is long.
    """
    spec = fold_spec(kind, word, Node.__or__)
    if not call.is_recorded:
        return spec, call.builder.readback(UINT32)
    (found,), faults = spec.fold.params(), _FAULTS[: 2 if allows_empty else 3]
    is_faulty = (found & (1 << len(faults)) - 1).ne(0) & (IS_LAST if kind is Scan else TRUE)
    number = select(
        (found & 1).ne(0), const(0, NUMBER), select((found & 2).ne(0), const(1, NUMBER), 2)
    )
    failures = tuple(Failure(ValueError, fault) for fault in faults)
    result = strong(checked_for((found >> len(_FAULTS)).cast(INT64), is_faulty, number, failures))
    return replace(spec, results=result), call.views(call.temporary((), INT64))[0]


def _refuse_faults(findings: int, allows_empty: bool) -> None:
    for bit, fault in enumerate(_FAULTS[: 2 if allows_empty else 3]):
        if int(findings) >> bit & 1:
            raise ValueError(fault)


def _findings(offsets: Source, length: Source) -> tuple[Node, Node]:
    """A word with a bit for each fault, then one for a long segment; and whether a run starts."""
    start, stop = offsets.integer(), offsets.integer(select(IS_LAST, INDEX, INDEX + 1))
    is_outside, is_empty = (start < 0) | (start > length.integer()), ~IS_LAST & stop.eq(start)
    found = (is_outside, stop < start, is_empty, stop - start > blocks.BLOCK)
    word = reduce(Node.__or__, (each.cast(UINT32) << bit for bit, each in enumerate(found)))
    return word, ~is_outside & ~is_empty
