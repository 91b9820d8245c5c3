"""`scatter`. The last of equal indices wins: the cpu writes in order, and other devices sort.

With an operator, the values of each index are totalled as in `group_reduce`.
"""

from dataclasses import replace
from functools import cache
from operator import eq
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import Out, length_of, require_integers
from parallgo.algorithms.associativity import within_groups
from parallgo.algorithms.grouping import gathered, sorted_together, suits_bins, totals_by_bin
from parallgo.algorithms.moves import signed_index
from parallgo.algorithms.operators import Operator, describe
from parallgo.algorithms.rows import (
    Rows,
    columns,
    current_row,
    is_flat,
    per_row,
    rows_of,
    with_writes,
)
from parallgo.algorithms.run_totals import Folding, totals_of
from parallgo.algorithms.runs import equal_runs, store_totals
from parallgo.algorithms.select import counter
from parallgo.algorithms.sorting import Sortable, sort_arrays
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType, is_time
from parallgo.base.trees import Tree
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature, direct
from parallgo.frontend.elements import as_params, members
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import cast, strong
from parallgo.ir.effects import has_effects
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import TRUE, Node, const, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce, Scatter
from parallgo.lowering.expression import (
    Input,
    Mapped,
    Source,
    element_at,
    element_of,
    input_leaves,
    integer_of,
    sources,
    types_of,
)
from parallgo.lowering.spec import KernelSpec, Place, copy_spec, fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import storable
from parallgo.planning.plan import Apply, Value

# Verdicts on the indices. OR gives the worse of two. Ascending indices are all different.
_ASCENDING, _UNORDERED, _REFUSED = 0, 1, 3
_OUTSIDE = Failure(IndexError, "indices has an index outside out")


def scatter(
    values: Any, indices: Any, out: Out, op: Operator | None = None, *, backend: BackendName = None
) -> Out:
    """`out[indices] = values`, and returns `out`. The last of equal indices wins.

    With `op`, `out[i]` becomes `op(out[i], total)` of the values whose index is `i`.

    Indices are as in `gather`. If one is out of range, nothing is written. `values` and `out` may
    have rows, and `values` may be one number.

    Examples:
        >>> pg.scatter([10, 20, 30], [2, 0, 2], np.zeros(4, int))
        array([20,  0, 30,  0])
        >>> pg.scatter([10, 20, 30], [2, 0, 2], np.ones(4, int), op="sum")
        array([21,  1, 41,  1])
    """
    operands = [out, values, indices, out]
    scattering = _scatter_tuple if isinstance(out, tuple) else _scatter
    run(scattering, (None if op is None else describe(op, operands),), operands, backend)
    return out


@algorithm(paired=("values", "indices"))
def _scatter(
    call: Call, values: Input, indices: Input, old: Input, *captured: Source, op: Signature
) -> None:
    count = length_of(call, indices=indices)
    if trees.form(values) == trees.form(old):
        values = trees.mapped(_typed, values, old)
    parts = rows_of(call, "values", values, takes_numbers=True, indices=count)
    length = rows_of(call, "out", old)[0].length
    require_integers(call, "indices", indices)
    if not count:
        # An empty list is float64, but has nothing to cast.
        _declare(call, old, types_of(old))
    elif not length:
        _refuse(0, not is_flat(parts))
    elif op is None:
        writes = _declare(call, old, types_of(values))
        _overwrite(call, _fitted(call, parts, writes), indices, writes)
    else:
        if trees.form(types_of(values)) != trees.form(old):
            raise ValueError("out must have one array for each member of values, nested alike")
        _fitted(call, parts, call.views(old))
        values = trees.mapped(_signed_alike, values, types_of(old))
        folding = Folding(old, captured, op, _wrapping_type(op, values, old), None, (), True)
        _combine(call, values, indices, folding, length)


_scatter_tuple = replace(_scatter, elements=("values",))


def _declare(call: Call, old: Input, types: Tree[DType]) -> list[View]:
    writes = call.results.declare_each([view.shape for view in call.views(old)], types)
    for source, write in zip(sources(old), writes, strict=True):
        # Where the device works on a stand-in, the elements that are not written must survive.
        if call.builder.is_temporary(write):
            call.launch(copy_spec(source), flat(write.size), call.views(source), [write])
    return writes


def _signed_alike(x: Source | Mapped, out_types: Tree[DType]) -> Source | Mapped:
    """Integers take the types of `out`, if those hold them and have the other signedness.

    Otherwise their sum would be uint64 beside int64, and so become a float.
    """

    def target(own: DType, out: DType) -> DType:
        is_other = own.kind in "biu" and out.kind in "iu" and own.kind != out.kind
        return out if is_other and np.can_cast(own, out) else own

    types = trees.mapped(target, types_of(x), out_types)
    return x if types == types_of(x) else Mapped(_casting(types), (x,))


def _wrapping_type(op: Signature, values: Input, old: Input) -> DType | None:
    """Integers are summed in the type of `out`, in which they would wrap anyway."""
    given, own = types_of(values), types_of(old)
    if op is not np.add or isinstance(given, tuple) or isinstance(own, tuple):
        return None
    return own if own.kind in "iu" and storable(given, own) else None


def _combine(call: Call, values: Input, indices: Input, folding: Folding, length: int) -> None:
    (count,), old = call.shape(indices), folding.init
    assert old
    totals = totals_of(call, "values", values, folding, takes_numbers=True, indices=count)
    totals.prepare(call, within_groups, indices)
    writes = _declare(call, old, totals.types)
    call.schedule.messages.append((_OUTSIDE, Apply(_outside, length, any(totals.row_shapes))))
    index, is_outside = from_start(signed_index(indices), call.number(length).integer())
    place = checked(select(is_outside, 0, index), is_outside, _OUTSIDE)
    if suits_bins(totals, length):
        binned = totals_by_bin(call, totals, place, call.views(indices), length)
        call.schedule.raise_failures(call.builder.body)
        for ((_, own_old, _), own), part in zip(totals.with_writes(writes), binned, strict=True):
            reads = call.views((own_old, *part.tables.sources))
            call.launch(map_spec(part.results), flat(own[0].size), reads, own)
        return
    places = call.temporary((count,), counter(length))
    call.launch(map_spec(strong(place)), flat(count), call.views(indices), call.views(places))
    places, values = sorted_together(call, places, values)
    # Each value gets a copy of its element of `out`, which the last of its run then uses.
    starts = trees.mapped(lambda each: gathered(call, each, places), old)
    totals = totals_of(
        call, "values", values, folding._replace(init=starts), takes_numbers=True, indices=count
    )
    call.schedule.raise_failures(call.builder.body)
    store_totals(call, totals, places, places.integer(), writes)


def _overwrite(call: Call, parts: list[Rows], indices: Input, writes: list[View]) -> None:
    count, length, values = parts[0].length, writes[0].shape[0], tuple(part.x for part in parts)
    if has_effects(members(element_of((values, indices)))):
        parts, indices = [p._replace(x=call.stored(p.x)) for p in parts], call.stored(indices)
    for part in parts:
        call.spread(part.x, part.shape)
    out_length = call.number(length).integer()
    # Another thread may write the indices between their check and this reading.
    index, is_outside = from_start(signed_index(indices), out_length)
    place = select(is_outside, 0, index)
    # A time that is overwritten must not be converted, since that can fail.
    pairs = zip(trees.leaves(types_of(values)), writes, strict=True)
    converts_times = any(is_time(out.dtype) and out.dtype != own for own, out in pairs)
    in_order = call.runtime.is_host and is_flat(parts) and not converts_times
    write_all = _write_in_order if in_order else _sort_and_write
    if call.is_recorded:
        call.schedule.messages.append((_OUTSIDE, Apply(_outside, length, not is_flat(parts))))
        call.refuse(is_outside.cast(UINT32), [_OUTSIDE], count, call.views(indices))
        write_all(call, parts, indices, place.cast(counter(length)), writes)
        return
    verdict = _check_indices(call, indices, out_length)
    with call.builder.branch(Apply(eq, verdict, _REFUSED)):
        call.builder.run(_refuse, length, not is_flat(parts))
    with call.builder.branch(Apply(eq, verdict, _ASCENDING)):
        for part, own in with_writes(parts, writes):
            within, reads = columns(call, (count,), part.row)
            spec = replace(
                copy_spec(part.x), places=(Place(place, TRUE, False, within),) * len(own)
            )
            reads += per_row(call.views(indices), part.row) + call.broadcast(part.x, part.shape)
            call.launch(spec, flat(count * part.width), reads, own)
    with call.builder.branch(Apply(eq, verdict, _UNORDERED)):
        write_all(call, parts, indices, place.cast(counter(length)), writes)


def _typed(value: Source | Mapped, out: Source) -> Source | Mapped:
    """A Python number takes the type of `out`, which an integer must fit."""
    if (
        isinstance(value, Source)
        and isinstance(value.type, type)
        and out
        and not is_time(out.dtype)
    ):
        is_held = value.type is int or storable(value.dtype, out.dtype)
        return Mapped(_casting(out.dtype), (value,)) if is_held else value
    return value


@cache
def _casting(types: Tree[DType]) -> Signature:
    return direct(
        lambda element: trees.mapped(cast, element, trees.rebuilt(element, trees.leaves(types)))
    )


def _fitted(call: Call, parts: list[Rows], writes: list[View]) -> list[Rows]:
    """The values, with the rows of `out`. Only a number is broadcast to those."""
    leaves = [part._replace(x=leaf) for part in parts for leaf in input_leaves(part.x)]
    fitted = []
    for leaf, own in with_writes(leaves, writes):
        row, shape = own[0].shape[1:], call.shape(leaf.x)
        if any(out.shape[1:] != (shape[1:] if shape else row) for out in own):
            raise ValueError(f"values has rows of shape {shape[1:]}, but out has rows of {row}")
        fitted.append(leaf._replace(row=row))
    if all(leaf.row == fitted[0].row for leaf in fitted):
        return [fitted[0]._replace(x=tuple(leaf.x for leaf in fitted))]
    return fitted


def _check_indices(call: Call, indices: Input, length: Node) -> Value:
    """The worst verdict on any two neighbours. A single index is its own neighbour."""
    (count,), following = call.shape(indices), call.again(indices)
    pairs = max(count - 1, 1)
    (left, is_left_outside), (right, is_right_outside) = (
        from_start(signed_index(each), length) for each in (indices, following)
    )
    order = select(left < right, const(_ASCENDING, INT64), _UNORDERED)
    verdict = select(is_left_outside | is_right_outside, _REFUSED, order)
    reads = windows(call.views(indices), 0, pairs)
    reads += windows(call.views(following), count - pairs, count)
    return call.reduced(fold_spec(Reduce, verdict, Node.__or__), pairs, reads)


def _write_in_order(
    call: Call, parts: list[Rows], indices: Input, place: Node, writes: list[View]
) -> None:
    ((values, count, _),) = parts
    element = element_of(values)
    primitive = Scatter((place, *members(element)))
    places = (Place(primitive.params()[0].cast(INT64), TRUE),) * len(writes)
    spec = KernelSpec(primitive, as_params(element, first=1), places)
    call.launch(spec, flat(count), call.broadcast((indices, values), (count,)), writes)


def _sort_and_write(
    call: Call, parts: list[Rows], indices: Input, place: Node, writes: list[View]
) -> None:
    """Only the last of each run of equal places is written, so no two writes race.

    Arrays of one dimension are sorted with the places. For any others, their numbers are.
    """
    shape, values = call.shape(indices), parts[0].x
    is_moved = is_flat(parts) and all(type(v) is Source and v.ndim for v in trees.leaves(values))
    moved = values if is_moved else call.indices(*shape)
    places, ordered = call.temporary(shape, place.dtype), call.temporaries(shape, types_of(moved))
    call.launch(map_spec(strong(place)), flat(*shape), call.views(indices), call.views(places))
    sorted_views = call.views((places, ordered))
    sort_arrays(call, [*map(Sortable, sources((places, moved)), sorted_views)], 1)
    for part, own in with_writes(parts, writes):
        (within, reads), (row, more) = columns(call, shape, part.row), current_row(call, part)
        element = element_of(ordered)
        if not is_moved:
            element = element_at(part.x, (integer_of(ordered), *within))
        last_of_run = Place(places.integer(), equal_runs(places, row).ends(), False, within)
        writing = replace(map_spec(element), places=(last_of_run,) * len(own))
        reads += more + per_row(sorted_views, part.row)
        call.launch(writing, flat(part.length * part.width), reads, own)


def _outside(length: int, has_rows: bool) -> str:
    return f"indices has an index outside the {length} {'rows' if has_rows else 'elements'} of out"


def _refuse(length: int, has_rows: bool) -> None:
    raise IndexError(_outside(length, has_rows))
