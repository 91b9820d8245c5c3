"""`scatter`. The last of equal indices wins: the cpu writes in order, and other devices sort."""

from dataclasses import replace
from functools import cache, partial
from operator import eq
from typing import Any

from parallgo.algorithms.arguments import Out, length_of, require_integers
from parallgo.algorithms.moves import signed_index
from parallgo.algorithms.rows import (
    Rows,
    columns,
    current_row,
    is_flat,
    per_row,
    row_shapes,
    rows_of,
    with_writes,
)
from parallgo.algorithms.runs import equal_runs
from parallgo.algorithms.select import counter
from parallgo.algorithms.sort import Sortable, sort_arrays
from parallgo.base import trees
from parallgo.base.dtypes import INT64, DType, is_time
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature, direct
from parallgo.frontend.elements import as_params, members
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import cast, strong
from parallgo.ir.effects import has_effects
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
_ASCENDING, _UNORDERED, _OUTSIDE = 0, 1, 3


def scatter(values: Any, indices: Any, out: Out, *, backend: BackendName = None) -> Out:
    """`out[indices] = values`, and returns `out`. The last of equal indices wins.

    Indices are as in `gather`. If one is out of range, nothing is written. `values` and `out` may
    have rows.

    Examples:
        >>> pg.scatter([10, 20, 30], [2, 0, 2], np.zeros(4, int))
        array([20,  0, 30,  0])
    """
    run(_scatter, (), [out, values, indices, out], backend)
    return out


@algorithm(paired=("values", "indices"))
def _scatter(call: Call, values: Input, indices: Input, old: Input) -> None:
    count = length_of(call, indices=indices)
    if trees.form(values) == trees.form(old):
        values = trees.mapped(_typed, values, old)
    parts = rows_of(call, "values", values, takes_numbers=True, indices=count)
    targets = rows_of(call, "out", old)
    require_integers(call, "indices", indices)
    length, shapes = targets[0].length, row_shapes(targets)
    # An empty list is float64, but has nothing to cast.
    types = types_of(values if count else old)
    writes = call.results.declare_each([(length, *row) for row in shapes], types)
    for source, write in zip(sources(old), writes, strict=True):
        # Where the device works on a stand-in, the elements that are not written must survive.
        if call.builder.is_temporary(write):
            call.launch(copy_spec(source), flat(write.size), call.views(source), [write])
    if not count:
        return
    parts = _fitted(call, parts, writes)
    if has_effects(members(element_of((values, indices)))):
        parts, indices = [p._replace(x=call.stored(p.x)) for p in parts], call.stored(indices)
    for part in parts:
        call.spread(part.x, part.shape)
    out_length = call.number(length).integer()
    verdict = _check_indices(call, indices, out_length)
    with call.builder.branch(Apply(eq, verdict, _OUTSIDE)):
        call.builder.run(_refuse, length, "elements" if is_flat(parts) else "rows")
    # Another thread may write the indices between the check and this second reading.
    index, is_outside = from_start(signed_index(indices), out_length)
    place = select(is_outside, 0, index)
    with call.builder.branch(Apply(eq, verdict, _ASCENDING)):
        for part, own in with_writes(parts, writes):
            within, reads = columns(call, (count,), part.row)
            spec = replace(
                copy_spec(part.x), places=(Place(place, TRUE, False, within),) * len(own)
            )
            reads += per_row(call.views(indices), part.row) + call.broadcast(part.x, part.shape)
            call.launch(spec, flat(count * part.width), reads, own)
    with call.builder.branch(Apply(eq, verdict, _UNORDERED)):
        # A time that is overwritten must not be converted, since that can fail.
        pairs = zip(trees.leaves(types), writes, strict=True)
        converts_times = any(is_time(out.dtype) and out.dtype != own for own, out in pairs)
        in_order = call.runtime.is_host and is_flat(parts) and not converts_times
        write_all = _write_in_order if in_order else _sort_and_write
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
def _casting(dtype: DType) -> Signature:
    return direct(partial(cast, dtype=dtype))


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
    verdict = select(is_left_outside | is_right_outside, _OUTSIDE, order)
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


def _refuse(length: int, unit: str) -> None:
    raise IndexError(f"indices has an index outside the {length} {unit} of out")
