"""`group_reduce`. Integer keys that lie close together are numbers of bins. Others are sorted."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import ResultPair, length_of, one_type
from parallgo.algorithms.associativity import within_groups
from parallgo.algorithms.grouping import sorted_together, suits_bins, totals_by_bin
from parallgo.algorithms.operators import Finish, Operator, PerMember, describe, finishing
from parallgo.algorithms.packed_keys import packed, packing_of, unpacked
from parallgo.algorithms.rows import per_row
from parallgo.algorithms.run_totals import Folding, Totals, totals_of
from parallgo.algorithms.runs import reduce_runs
from parallgo.algorithms.select import filled, keeping
from parallgo.auto.explanation import Question
from parallgo.base import recording, trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.builtin import Lexicographic
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import members, with_members
from parallgo.ir.graph import least
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import (
    Input,
    Mapped,
    Source,
    element_of,
    moved_to,
    sources,
    types_of,
)
from parallgo.lowering.spec import copy_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Value

_BUILT_IN = (np.ufunc, Lexicographic)


def group_reduce(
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
    """Each distinct key, in the order of `sort`, and the total of its values.

    The keys may be in any order, and each key's values are combined in theirs. `values` may have
    rows, whose columns are totalled apart.

    Examples:
        >>> pg.group_reduce([7, 2, 7], [1, 2, 3])
        (array([2, 7]), array([2, 4]))
        >>> pg.group_reduce([7, 2, 7], (1, [1.0, 2.0, 4.0]), finish=lambda t: t[1] / t[0])
        (array([2, 7]), array([2. , 2.5]))
    """
    captured: list[Any] = []
    signature, bins, spans = describe(op, captured), None, None
    is_run = not (isinstance(backend, Question) or recording.current())
    if is_run and _is_built_in(signature):
        bins, spans = packing_of(keys, backend)
    operands = [out, init, keys, values, finishing(finish), spans, *captured]
    return filled(run(_group_reduce, (signature, one_type(dtype), bins), operands, backend), out)


def _is_built_in(op: Signature) -> bool:
    return all(map(_is_built_in, op.operators)) if type(op) is PerMember else type(op) in _BUILT_IN


@algorithm(paired=("keys", "values"), compares=False)
def _group_reduce(
    call: Call,
    init: Input | None,
    keys: Input,
    values: Input,
    finish: Mapped | None,
    spans: tuple[Source, ...],
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    bins: int | None,
) -> None:
    length, key_count = length_of(call, keys=keys), len(trees.leaves(types_of(keys)))
    folding = Folding(init, captured, op, dtype, finish, call.outs.views[key_count:])
    totals = totals_of(call, "values", values, folding, takes_numbers=True, keys=length)
    totals.prepare(call, within_groups, keys, first=key_count)
    if bins and suits_bins(totals, bins):
        _in_bins(call, keys, totals, spans, bins)
        return
    sorted_keys: Input
    if bins and _bytes_of(numbers := packed(keys, spans, bins)) < _bytes_of(keys):
        sorted_numbers, values = sorted_together(call, numbers, values)
        sorted_keys = unpacked(sources(sorted_numbers)[0], spans, keys)
    else:
        sorted_keys, values = sorted_together(call, keys, values)
    # The same totals, of the sorted copies.
    totals = totals_of(call, "values", values, folding, takes_numbers=True, keys=length)
    reduce_runs(call, sorted_keys, totals)


def _bytes_of(x: Input) -> int:
    return sum(dtype.itemsize for dtype in trees.leaves(types_of(x)))


def _in_bins(call: Call, keys: Input, totals: Totals, spans: tuple[Source, ...], bins: int) -> None:
    """Totals every bin, selects those that have an element, and stores their keys and totals."""
    (number,) = members(element_of(packed(keys, spans, bins)))
    # Another thread may have changed the keys since their ends were found.
    place = least(number, call.number(bins - 1).node().cast(number.dtype)).cast(INT64)
    binned = totals_by_bin(call, totals, place, call.views(keys), bins, marks=True)
    filled_bins, count = _filled_bins(call, binned[0].tables.marked(), bins)

    types, key_count = (types_of(keys), totals.types), len(trees.leaves(types_of(keys)))
    rows, most = [()] * key_count + totals.row_shapes, min(bins, totals.length)
    results = call.results.declare_counted(count, totals.length, rows, types)
    *writes, read = (view.sliced(0, 0, most) for view in results + call.views(filled_bins))
    storing_keys = copy_spec(unpacked(filled_bins, spans, keys))
    call.schedule.launch_rows(storing_keys, count, 1, [read], writes[:key_count])
    parts = zip(totals.with_writes(writes[key_count:]), binned, strict=True)
    for ((part, init, _), own), (total, tables) in parts:
        column = call.indices(part.width)
        at = filled_bins.integer() * call.number(part.width).integer() + column.node()
        spec = map_spec(with_members(total, moved_to(at, members(total), tables.sources)))
        reads = per_row([read], part.row) + call.broadcast((column, init), (most, part.width))
        call.schedule.launch_rows(spec, count, part.width, reads, own)


def _filled_bins(call: Call, marks: Source, bins: int) -> tuple[Source, Value]:
    """The numbers of the bins that have an element, and how many those are."""
    (table,), indices = call.views(marks), call.indices(bins)
    # With rows, the first column tells.
    first_column = table._replace(shape=(bins,), strides=(table.size // bins * table.strides[0],))
    numbers, found = call.temporary((bins,), UINT32), call.builder.readback(INT64)
    reads, writes = [*call.views(indices), first_column], [*call.views(numbers), found]
    call.launch(keeping(indices, marks.node().ne(0), UINT32), flat(bins), reads, writes)
    return numbers, call.builder.wait(found)
