"""Totals between offsets, which are checked first. For a scan they become the marks of runs."""

from dataclasses import replace
from functools import cache, lru_cache, reduce
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms import blocks, runs
from parallgo.algorithms.arguments import length_of, one_type, require_integers
from parallgo.algorithms.fold import INIT, Operator, describe
from parallgo.algorithms.runs import MarkedRuns, Totalling
from parallgo.call import Call
from parallgo.dispatch import run
from parallgo.dtypes import BOOL, UINT32
from parallgo.formula import (
    Formula,
    Place,
    Source,
    folding,
    integer,
    integer_at,
    map_formula,
)
from parallgo.kernel import flat
from parallgo.operators.graph import FALSE, INDEX, LENGTH, TRUE, Node, select
from parallgo.operators.values import strong
from parallgo.plan import Addresses, Finish, Values
from parallgo.registry import BackendName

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
) -> Any:
    """The total of each `x[offsets[k] : offsets[k + 1]]`."""
    operands = [out, init, x, offsets]
    options = Totalling(describe(op, operands), one_type(dtype))
    return run(_plan_reduce, options, operands, backend, INIT)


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
) -> Any:
    """A scan of `x` that starts again at each of the offsets."""
    operands = [out, init, x, offsets]
    options = Totalling(describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_plan_scan, options, operands, backend, INIT)


def _plan_scan(call: Call, options: Totalling) -> None:
    init, x, offsets, *captured = call.operands
    length, folded = length_of(call, x=x), options.fold(init, x, captured)
    count, _ = _checked(call, offsets, length, allows_empty=True)
    # The last offset may mark the place past the end.
    marks = call.temporary((length + 1,), BOOL)
    call.launch(_unmarking(), flat(length), [], call.views(marks))
    call.launch(_marking(offsets), flat(count), call.views(offsets), call.views(marks))
    runs.scan_runs(call, MarkedRuns(marks), folded, options.exclusive, length, (x, marks), init)


def _plan_reduce(call: Call, options: Totalling) -> None:
    init, x, offsets, *captured = call.operands
    length, folded = length_of(call, x=x), options.fold(init, x, captured)
    count, has_blocks = _checked(call, offsets, length, folded.reduces_empty)
    writes = call.results.declare((count - 1,), folded.formula.dtypes)
    formula = folded.nothing
    if length:
        levels = blocks.plan_levels(call, folded.formula, x, offsets, has_blocks)
        formula = blocks.folding_segments(folded, x, offsets, levels)
    if formula:
        call.launch(formula, flat(count - 1), call.stretched(init, count - 1), writes)


def _checked(call: Call, offsets: Source, length: int, allows_empty: bool) -> tuple[int, Finish]:
    """Plans the check. Gives the number of offsets, and whether a segment holds a block."""
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    (findings, read), has_blocks = call.workspace.number(UINT32), call.workspace.variable(False)

    def refuse(values: Values, addresses: Addresses) -> None:
        found = read(values, addresses)
        values[has_blocks] = found >> len(_FAULTS)
        for bit, fault in enumerate(_FAULTS[: 2 if allows_empty else 3]):
            if found >> bit & 1:
                raise ValueError(fault)

    call.launch(_checking(offsets, call.number(length)), flat(count), [], [findings], refuse)
    return count, lambda values, _: values[has_blocks]


@lru_cache(maxsize=1024)
def _checking(offsets: Source, length: Source) -> Formula:
    """A bit for each of the faults, and then one for a long segment."""
    has_next = INDEX + 1 < LENGTH
    start, stop = (integer_at(offsets, at) for at in (INDEX, select(has_next, INDEX + 1, INDEX)))
    is_outside = (start < 0) | (start > integer(length))
    found = (is_outside, stop < start, has_next & stop.eq(start), stop - start > blocks.BLOCK)
    word = reduce(Node.__or__, (each.cast(UINT32) << bit for bit, each in enumerate(found)))
    return folding("reduce", word, Node.__or__)


@cache
def _unmarking() -> Formula:
    return map_formula(strong(FALSE))


@lru_cache(maxsize=1024)
def _marking(offsets: Source) -> Formula:
    start = integer(offsets)
    # Of equal offsets, only the first writes.
    is_first = INDEX.eq(0) | integer_at(offsets, select(INDEX > 0, INDEX - 1, 0)).ne(start)
    return replace(map_formula(strong(TRUE)), places=(Place(start, is_first),))
