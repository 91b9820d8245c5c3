"""`repeat`, which is run-length decoding.

A scan of the counts marks the start of each run with its number, and a scan by `max` spreads those
marks. The host's cores instead search for a chunk's first run, and fill each run in turn. Either
way the work is shared out by the result's elements, however uneven the counts are.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import Result, length_of, require_integers, shapes_of
from parallgo.algorithms.rows import Rows, gathering, is_flat, row_shapes, rows_of, with_writes
from parallgo.algorithms.select import counter, filled
from parallgo.base.dtypes import BOOL, INT64, UINT64
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.elements import members
from parallgo.frontend.values import strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import INDEX, Node, const, greatest, least
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Expand, Reduce, Scan
from parallgo.lowering.expression import Input, Source, element_at, integer_of, types_of
from parallgo.lowering.spec import Place, copy_spec, fold_spec, map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Value

# No array has this many elements. A total of counts stops here, and so never wraps.
TOO_MANY = 1 << 58

_NEGATIVE = Failure(ValueError, "counts must not be negative")
_TOO_LARGE = Failure(ValueError, "counts asks for more elements than an array can hold")


def repeat(values: Any, counts: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """Each element or row of `values`, as many times as its count says. One count serves for all.

    Examples:
        >>> pg.repeat([7, 8, 9], [2, 0, 3])
        array([7, 7, 9, 9, 9])
        >>> pg.repeat([[1, 2]], 2)
        array([[1, 2],
               [1, 2]])
    """
    if isinstance(counts, int | np.integer) and not isinstance(counts, np.timedelta64):
        return run(_repeat_evenly, (), [out, values, _symbolic(counts)], backend)
    total = _symbolic(run(_total, (), [None, counts], backend))
    return filled(run(_repeat, (), [out, values, counts, total], backend), out)


def _symbolic(count: Any) -> range:
    """As the length of a range, a count is a size, and so a new one is not planned anew."""
    if not 0 <= int(count) < TOO_MANY:
        raise (_NEGATIVE if count < 0 else _TOO_LARGE).exception()
    return range(int(count))


@algorithm(Streaming.ALWAYS)
def _total(call: Call, counts: Input) -> None:
    if (dtype := types_of(counts)) != BOOL:
        require_integers(call, "counts", counts)
    length, count = length_of(call, counts=counts) if call.shape(counts) else 1, integer_of(counts)
    if dtype != UINT64:
        count = checked(count, count < 0, _NEGATIVE)
    count = least(bits(count), TOO_MANY).cast(INT64)
    spec = fold_spec(Reduce, count, lambda a, b: least(a + b, TOO_MANY))
    call.results.returned = call.reduced(spec, length, call.views(counts))


@algorithm()
def _repeat_evenly(call: Call, values: Input, times: Source) -> None:
    parts, (count,) = _parts(call, values), call.shape(times)
    _require_possible(parts, total := parts[0].length * count)
    shapes = [(total, *row) for row in row_shapes(parts)]
    _copy_evenly(call, parts, count, call.results.declare_each(shapes, types_of(values)))


@algorithm(paired=("values", "counts"), compares=False)
def _repeat(call: Call, values: Input, counts: Input, times: Source) -> None:
    """`times` has an element for each unit of the counts' total."""
    length, (count,) = math.prod(call.shape(counts)), call.shape(times)
    parts = _parts(call, values, None if length == 1 else length)
    _require_possible(parts, total := count * parts[0].length if length == 1 else count)
    known = Value(call.number(total).position)
    writes = call.results.declare_counted(known, total, row_shapes(parts), types_of(values))
    if length == 1:
        _copy_evenly(call, parts, count, writes)
    elif any(view.size for view in writes):
        _copy_runs(call, parts, counts, total, writes)


def _parts(call: Call, values: Input, length: int | None = None) -> list[Rows]:
    """Numbers are broadcast to the `length` of the counts, or else to that of the other members."""
    if length is None and not any(shape for _, shape in shapes_of(call, "values", values)):
        length = 1
    parts = rows_of(call, "values", values, True, **({} if length is None else {"counts": length}))
    for part in parts:
        call.spread(part.x, part.shape)
    return parts


def _require_possible(parts: list[Rows], total: int) -> None:
    if any(total * max(part.width, 1) >= TOO_MANY for part in parts):
        raise _TOO_LARGE.exception()


def _copy_evenly(call: Call, parts: list[Rows], count: int, writes: list[View]) -> None:
    """Reads the values through views with a second axis, whose stride is 0."""
    for part, own in with_writes(parts, writes):
        shape = (part.length, count, *part.row)
        reads = [
            view._replace(shape=shape, strides=(view.strides[0], 0, *view.strides[1:]))
            for view in call.views(part.x)
        ]
        call.launch(copy_spec(part.x), flat(own[0].size), reads, own)


def _copy_runs(
    call: Call, parts: list[Rows], counts: Input, total: int, writes: list[View]
) -> None:
    """Rows are gathered, once their numbers have been repeated."""
    length = parts[0].length
    # A core steps through the empty runs too, so they must not be most of the work.
    decode = _fill_runs if call.runtime.is_host and length <= 2 * total else _spread_marks
    if is_flat(parts):
        decode(call, parts[0].x, counts, total, writes)
        return
    numbers = call.temporary((total,), counter(length))
    decode(call, call.indices(length), counts, total, call.views(numbers))
    for part, own in with_writes(parts, writes):
        spec, reads = gathering(call, part, numbers.integer(), call.views(numbers), own)
        call.launch(spec, flat(own[0].size), reads, own)


def _fill_runs(call: Call, x: Input, counts: Input, total: int, writes: list[View]) -> None:
    (length,) = call.shape(counts)
    ends = call.temporary((length,), counter(total))
    adding = fold_spec(Scan, integer_of(counts).cast(ends.dtype), Node.__add__)
    call.launch(adding, flat(length), call.views(counts), call.views(ends))
    copying, last = map_spec(element_at(x, INDEX)), call.number(length - 1).integer()
    expand = Expand(copying.load, end=(ends.integer(INDEX),), last=(last,))
    call.launch(replace(copying, primitive=expand), flat(total), [], writes)


def _spread_marks(call: Call, x: Input, counts: Input, total: int, writes: list[View]) -> None:
    (length,) = call.shape(counts)
    marks, count = (
        call.temporary((total,), counter(length)),
        integer_of(counts).cast(counter(total)),
    )
    call.launch(map_spec(strong(const(0, marks.dtype))), flat(total), [], call.views(marks))

    adding = fold_spec(Scan, count, Node.__add__)
    start = (members(adding.results)[0] - count).cast(INT64)
    # Another thread may have changed the counts since they were totalled.
    is_marked = count.ne(0) & (bits(start) < bits(call.number(total).integer()))
    marking = replace(
        adding, results=strong(INDEX.cast(marks.dtype)), places=(Place(start, is_marked),)
    )
    call.launch(marking, flat(length), call.views(counts), call.views(marks))

    spreading = fold_spec(Scan, marks.node(), greatest)
    element = element_at(x, members(spreading.results)[0].cast(INT64))
    call.launch(replace(spreading, results=element), flat(total), call.views(marks), writes)
