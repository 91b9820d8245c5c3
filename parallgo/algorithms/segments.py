"""Totals between offsets, which are checked first. For a scan they become the marks of runs."""

from dataclasses import replace
from functools import reduce
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms import blocks, runs
from parallgo.algorithms.arguments import Result, length_of, one_type, require_integers
from parallgo.algorithms.associativity import within_segments
from parallgo.algorithms.fold import Operator, describe
from parallgo.algorithms.runs import Runs, fold_of_runs
from parallgo.base.dtypes import BOOL, UINT32, DType
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.effects import has_effects
from parallgo.ir.graph import FALSE, INDEX, IS_LAST, TRUE, Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce, Scan
from parallgo.lowering.expression import Input, Source
from parallgo.lowering.spec import Place, fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply, Once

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
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The total of each `x[offsets[k] : offsets[k + 1]]`.

    Examples:
        >>> pg.segmented_reduce([1, 2, 3, 4], [0, 3, 3, 4])
        array([6, 0, 4])
    """
    operands = [out, init, x, offsets]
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
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """A scan of `x` that starts again at each of the offsets.

    Examples:
        >>> pg.segmented_scan([1, 2, 3, 4], [0, 3, 3, 4])
        array([1, 3, 6, 4])
    """
    operands = [out, init, x, offsets]
    options = (describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_segmented_scan, options, operands, backend)


@algorithm()
def _segmented_scan(
    call: Call,
    init: Input | None,
    x: Input,
    offsets: Source,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    exclusive: bool,
) -> None:
    length, reduction = length_of(call, x=x), fold_of_runs(x, init, captured, op, dtype, exclusive)
    count, findings = _count(call, offsets), call.builder.readback(UINT32)
    reduction.spot_check(call, x, Once(within_segments, offsets, length))
    # The last offset may mark the place past the end.
    marks = call.temporary((length + 1,), BOOL)
    call.launch(map_spec(strong(FALSE)), flat(length), [], call.views(marks))
    # A scan, so that one pass both marks the offsets and checks them.
    word, is_marked = _findings(offsets, call.number(length))
    scan = fold_spec(Scan, word, Node.__or__)
    places = (Place(offsets.integer(), is_marked), Place(INDEX, IS_LAST))
    marking = replace(scan, results=(strong(TRUE), scan.results), places=places)
    call.launch(marking, flat(count), call.views(offsets), [*call.views(marks), findings])
    call.builder.run(_refuse_faults, call.builder.wait(findings), True)
    marked = Runs(marks.node(), marks.node)
    runs.scan_runs(call, marked, reduction, exclusive, length, (x, marks), init)


@algorithm()
def _segmented_reduce(
    call: Call,
    init: Input | None,
    x: Input,
    offsets: Source,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
) -> None:
    length, reduction = length_of(call, x=x), fold_of_runs(x, init, captured, op, dtype)
    builder, segments = call.builder, _count(call, offsets) - 1
    findings = builder.readback(UINT32)
    reduction.spot_check(call, x, Once(within_segments, offsets, length))
    checking = fold_spec(Reduce, _findings(offsets, call.number(length))[0], Node.__or__)
    call.launch(checking, flat(segments + 1), call.views(offsets), [findings])
    # Where blocks are likely, their totals start while the offsets are being checked.
    is_eager = length > segments * blocks.BLOCK > 0 and not has_effects(reduction.spec.fold.combine)
    if is_eager:
        levels = blocks.plan_levels(call, reduction.spec.fold, x, offsets)
    builder.run(_refuse_faults, found := builder.wait(findings), reduction.reduces_empty)
    if not is_eager:
        with builder.branch(Apply(lambda found: int(found) >> len(_FAULTS), found)):
            levels = blocks.plan_levels(call, reduction.spec.fold, x, offsets)
    call.outs.allow_counts(reduction.spec)
    writes = call.results.declare((segments,), reduction.spec.dtypes)
    spec = reduction.empty_result
    if length:
        spec = blocks.folding_segments(reduction, x, offsets, levels)
    if spec:
        call.launch(spec, flat(segments), call.broadcast(init, (segments,)), writes)


def _count(call: Call, offsets: Source) -> int:
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    return count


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
