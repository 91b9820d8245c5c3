"""Totals between offsets. The offsets are checked, and become marks for a scan in runs."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from numpy.typing import DTypeLike

from parallgo import trees
from parallgo.algorithms import runs
from parallgo.algorithms.arguments import length_of, one_type, require_integers
from parallgo.algorithms.fold import INIT, Fold, Operator, describe
from parallgo.algorithms.runs import MarkedRuns, Totalling
from parallgo.call import Call
from parallgo.dispatch import run
from parallgo.dtypes import BOOL, INT64, UINT32
from parallgo.formula import (
    Formula,
    Place,
    Source,
    element_at,
    map_formula,
    members,
    traced,
    with_members,
)
from parallgo.kernel import flat
from parallgo.operators.graph import FALSE, INDEX, LENGTH, TRUE, Node, select
from parallgo.operators.tables import Table
from parallgo.operators.values import cast, strong
from parallgo.plan import Addresses, Values
from parallgo.registry import BackendName
from parallgo.trees import Tree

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
    marks = _marked(call, offsets, length, allows_empty=True)
    runs.scan_runs(call, MarkedRuns(marks), folded, options.exclusive, length, (x, marks), init)


def _plan_reduce(call: Call, options: Totalling) -> None:
    init, x, offsets, *captured = call.operands
    length, folded = length_of(call, x=x), options.fold(init, x, captured)
    marks = _marked(call, offsets, length, folded.reduces_empty)
    segments, types = length_of(call, offsets=offsets) - 1, folded.formula.dtypes
    # Only the last place of each run is written, so most of this is never touched.
    totals = call.temporary((max(length, 1),), types)
    writes = call.results.declare((segments,), types)
    scanning, picking = _reducing(folded, marks, offsets, totals)
    call.launch(
        scanning, flat(length), call.stretched((x, marks, init), length), call.views(totals)
    )
    call.launch(picking, flat(segments), call.stretched(init, segments), writes)


def _marked(call: Call, offsets: Source, length: int, allows_empty: bool) -> Source:
    """Plans the check of the offsets, and an array that is true at each. It has a spare place."""
    if not (count := length_of(call, offsets=offsets)):
        raise ValueError("offsets is empty, but needs one more entry than there are segments")
    require_integers(call, "offsets", offsets)
    marks: Source = call.temporary((length + 1,), BOOL)
    faults, read = call.workspace.number(UINT32)

    def refuse(values: Values, addresses: Addresses) -> None:
        found = read(values, addresses)
        for bit, fault in enumerate(_FAULTS[: 2 if allows_empty else 3]):
            if found >> bit & 1:
                raise ValueError(fault)

    call.launch(_checking(offsets, marks), flat(count), [], [faults], refuse)
    call.launch(_unmarking(), flat(length), [], call.views(marks))
    call.launch(_marking(offsets), flat(count), call.views(offsets), call.views(marks))
    return marks


def _offset(offsets: Source, index: Node) -> Node:
    return cast(element_at(offsets, index), INT64).node


@lru_cache(maxsize=1024)
def _checking(offsets: Source, marks: Source) -> Formula:
    has_next = INDEX + 1 < LENGTH
    start, stop = _offset(offsets, INDEX), _offset(offsets, select(has_next, INDEX + 1, INDEX))
    is_outside = (start < 0) | (start >= Table(marks.position, BOOL, 1).length())
    found = [fault.cast(UINT32) for fault in (is_outside, stop < start, has_next & stop.eq(start))]
    left, right = (Node("param", UINT32, literal=k) for k in (0, 1))
    load = found[0] | found[1] << 1 | found[2] << 2
    return Formula("reduce", (load,), strong(left), (left | right,))


@cache
def _unmarking() -> Formula:
    return map_formula(strong(FALSE))


@lru_cache(maxsize=1024)
def _marking(offsets: Source) -> Formula:
    start = cast(traced(offsets), INT64).node
    # Of equal offsets, only the first writes.
    is_first = INDEX.eq(0) | _offset(offsets, select(INDEX > 0, INDEX - 1, 0)).ne(start)
    return replace(map_formula(strong(TRUE)), places=(Place(start, is_first),))


@lru_cache(maxsize=1024)
def _reducing(
    folded: Fold, marks: Source, offsets: Source, totals: Tree
) -> tuple[Formula, Formula]:
    marked, plain = MarkedRuns(marks), folded.formula
    last = Table(offsets.position, INT64, 1).length() - 1
    # What lies outside the offsets is in no segment, and so is never combined.
    is_inside = (_offset(offsets, last.like(0)) <= INDEX) & (_offset(offsets, last) > INDEX)
    is_end = runs.ends(marked) & is_inside
    places = (Place(INDEX, is_end),) * len(trees.leaves(totals))
    scanning = runs.in_runs(plain, marked.starts() | ~is_inside)
    scanning = replace(scanning, results=runs.where(is_end, plain.results), places=places)
    start, stop = _offset(offsets, INDEX), _offset(offsets, INDEX + 1)
    total = element_at(totals, select(stop > 0, stop - 1, 0))
    if folded.nothing:
        pairs = zip(members(total), members(runs.value_of(folded.nothing)), strict=True)
        total = with_members(total, (select(start < stop, *pair) for pair in pairs))
    return scanning, map_formula(total)
