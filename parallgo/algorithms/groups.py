"""`group_reduce`. Integer keys that lie close together are numbers of bins. Others are sorted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.accumulation import MOST_TABLE_LENGTH
from parallgo.algorithms.arguments import ResultPair, length_of, one_type
from parallgo.algorithms.associativity import within_groups
from parallgo.algorithms.grouping import sorted_together, suits_bins, totals_by_bin
from parallgo.algorithms.operators import Finish, Operator, PerMember, describe, finishing
from parallgo.algorithms.rows import per_row
from parallgo.algorithms.run_totals import Folding, Totals, totals_of
from parallgo.algorithms.runs import reduce_runs
from parallgo.algorithms.select import _keeping as keeping
from parallgo.algorithms.select import filled
from parallgo.auto.explanation import Question
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, UINT64, DType
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import convert
from parallgo.frontend.builtin import Lexicographic
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import Element, from_nodes, members, with_members
from parallgo.ir.graph import Node, const, greatest, least, params
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Mapped, Source, element_of, moved_to, types_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.plan import Value

# The number of bins is rounded up to so many leading bits, so that similar keys share a plan.
_BINS_PRECISION = 5
_BUILT_IN = (np.ufunc, Lexicographic)
_NAT = np.iinfo(INT64).min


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
    operands = [out, init, keys, values, finishing(finish), None]
    signature, bins = describe(op, operands), None
    if _is_built_in(signature) and not isinstance(backend, Question):
        bins, operands[5] = _bins_for(run(_key_ends, (), [None, keys], backend))
    return filled(run(_group_reduce, (signature, one_type(dtype), bins), operands, backend), out)


def _is_built_in(op: Signature) -> bool:
    return all(map(_is_built_in, op.operators)) if type(op) is PerMember else type(op) in _BUILT_IN


def _bins_for(ends: Sequence[tuple[Any, Any]] | None) -> tuple[int | None, Composite | None]:
    """How many bins the keys need; and for each member, its least value and how many it spans."""
    spans = [(int(low), int(high) - int(low) + 1) for low, high in ends or ()]
    bins = math.prod(span for _, span in spans)
    # NaT is the least int64, but is sorted last.
    if not spans or bins >= MOST_TABLE_LENGTH or any(low == _NAT for low, _ in spans):
        return None, None
    numbers = [np.uint64(number % 2**64) for pair in spans for number in pair]
    step = 1 << max(bins.bit_length() - _BINS_PRECISION, 0)
    return bins + -bins % step, Composite(tuple, len(numbers), numbers)


@algorithm(Streaming.ALWAYS, compares=False)
def _key_ends(call: Call, keys: Input) -> None:
    """The least and the greatest value of each member, if all are integers. Otherwise None."""
    length, nodes = length_of(call, keys=keys), members(element_of(keys))
    if not length or any(node.dtype.kind == "f" for node in nodes):
        return
    nodes = tuple(node.cast(UINT32) if node.dtype.kind == "b" else node for node in nodes)
    load = tuple(node for node in nodes for _ in range(2))
    left, right = (params((node.dtype for node in load), first) for first in (0, len(load)))
    combine = tuple((least, greatest)[k % 2](left[k], right[k]) for k in range(len(load)))
    ends = tuple(from_nodes(left[k : k + 2]) for k in range(0, len(load), 2))
    spec = KernelSpec(Reduce(load, combine), ends)
    writes = call.results.declare((), spec.dtypes, scalar=True)
    call.launch(spec, flat(length), call.views(keys), writes)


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
        _in_bins(call, keys, totals, [number.node() for number in spans], bins)
    else:
        keys, values = sorted_together(call, keys, values)
        totals = totals_of(call, "values", values, folding, takes_numbers=True, keys=length)
        reduce_runs(call, keys, totals)


def _in_bins(call: Call, keys: Input, totals: Totals, spans: list[Node], bins: int) -> None:
    """Totals every bin, selects those that have an element, and stores their keys and totals."""
    lows, widths, place = spans[::2], spans[1::2], const(0, UINT64)
    for node, low, width in zip(members(element_of(keys)), lows, widths, strict=True):
        place = place * width + (node.cast(UINT64) - low)
    # Another thread may have changed the keys since their ends were found.
    place = least(place, call.number(bins - 1).node().cast(UINT64)).cast(INT64)
    binned = totals_by_bin(call, totals, place, call.views(keys), bins, marks=True)
    filled_bins, count = _filled_bins(call, binned[0].tables.marked(), bins)

    types, longest = (types_of(keys), totals.types), totals.length
    key_count = len(trees.leaves(types[0]))
    writes = call.results.declare_counted(
        count, longest, [()] * key_count + totals.row_shapes, types
    )
    most = min(bins, longest)
    writes, reads = (
        [view.sliced(0, 0, most) for view in each] for each in (writes, call.views(filled_bins))
    )
    found = _key_of(filled_bins.node().cast(UINT64), element_of(keys), lows, widths)
    call.schedule.launch_rows(map_spec(found), count, 1, reads, writes[:key_count])
    for ((rows, init, _), own), part in zip(
        totals.with_writes(writes[key_count:]), binned, strict=True
    ):
        column = call.indices(rows.width)
        at = filled_bins.integer() * call.number(rows.width).integer() + column.node()
        results = with_members(
            part.results, moved_to(at, members(part.results), part.tables.sources)
        )
        views = per_row(reads, rows.row) + call.broadcast((column, init), (most, rows.width))
        call.schedule.launch_rows(map_spec(results), count, rows.width, views, own)


def _filled_bins(call: Call, marks: Source, bins: int) -> tuple[Source, Value]:
    """The numbers of the bins that have an element, and how many those are."""
    (table,) = call.views(marks)
    # With rows, the first column tells.
    first_column = table._replace(shape=(bins,), strides=(table.size // bins * table.strides[0],))
    numbers, found = call.temporary((bins,), UINT32), call.builder.readback(INT64)
    indices = call.indices(bins)
    spec = keeping(indices, marks.node().ne(0), UINT32)
    call.launch(
        spec, flat(bins), [*call.views(indices), first_column], [*call.views(numbers), found]
    )
    return numbers, call.builder.wait(found)


def _key_of(place: Node, key: Element, lows: list[Node], widths: list[Node]) -> Element:
    """The key that has this bin. Its members are the digits of a number in mixed radix."""
    nodes = []
    for node, low, width in reversed([*zip(members(key), lows, widths, strict=True)]):
        digit = place if low is lows[0] else place.apply(Op.REM, width)
        nodes.append(convert(low + digit, node.dtype))
        place /= width
    return with_members(key, reversed(nodes))
