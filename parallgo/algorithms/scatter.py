"""`scatter`. The last of equal indices wins: the cpu writes in order, and other devices sort."""

from dataclasses import replace
from operator import eq
from typing import Any

from parallgo.algorithms.arguments import Out, length_of, require_integers
from parallgo.algorithms.moves import signed_index
from parallgo.algorithms.runs import equal_runs
from parallgo.algorithms.select import counter
from parallgo.algorithms.sort import Sortable, sort_arrays
from parallgo.base.dtypes import INT64, is_time
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.elements import as_params, members
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import strong
from parallgo.ir.graph import TRUE, Node, const, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce, Scatter
from parallgo.lowering.expression import Input, Source, element_of, sources, types_of
from parallgo.lowering.spec import KernelSpec, Place, copy_spec, fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply, Value

# Verdicts on the indices. OR gives the worse of two. Ascending indices are all different.
_ASCENDING, _UNORDERED, _OUTSIDE = 0, 1, 3


def scatter(values: Any, indices: Any, out: Out, *, backend: BackendName = None) -> Out:
    """`out[indices] = values`, and returns `out`. The last of equal indices wins.

    Indices are as in `gather`. If one is out of range, nothing is written.

    Examples:
        >>> pg.scatter([10, 20, 30], [2, 0, 2], np.zeros(4, int))
        array([20,  0, 30,  0])
    """
    run(_scatter, (), [out, values, indices, out], backend)
    return out


@algorithm(paired=("values", "indices"))
def _scatter(call: Call, values: Input, indices: Source, old: Input) -> None:
    count, length = length_of(call, values=values, indices=indices), length_of(call, out=old)
    require_integers(call, "indices", indices)
    # An empty list is float64, but has nothing to cast.
    writes = call.results.declare((length,), types_of(values if count else old))
    for source, write in zip(sources(old), writes, strict=True):
        # Where the device works on a stand-in, the elements that are not written must survive.
        if call.builder.is_temporary(write):
            call.launch(copy_spec(source), flat(length), call.views(source), [write])
    if not count:
        return
    out_length = call.number(length).integer()
    verdict = _check_indices(call, indices, out_length)
    with call.builder.branch(Apply(eq, verdict, _OUTSIDE)):
        call.builder.run(_refuse, length)
    # Another thread may write the indices between the check and this second reading.
    index, is_outside = from_start(signed_index(indices), out_length)
    place = select(is_outside, 0, index)
    with call.builder.branch(Apply(eq, verdict, _ASCENDING)):
        spec = replace(copy_spec(values), places=(Place(place, TRUE),) * len(writes))
        call.launch(spec, flat(count), call.views((indices, values)), writes)
    with call.builder.branch(Apply(eq, verdict, _UNORDERED)):
        # A time that is overwritten must not be converted, since that can fail.
        pairs = zip(sources(values), writes, strict=True)
        converts_times = any(is_time(out.dtype) and out.dtype != own.dtype for own, out in pairs)
        in_order = call.runtime.is_host and not converts_times
        write_all = _write_in_order if in_order else _sort_and_write
        write_all(call, values, indices, place.cast(counter(length)), writes)


def _check_indices(call: Call, indices: Source, length: Node) -> Value:
    """The worst verdict on any two neighbours. A single index is its own neighbour."""
    (count,), (following,) = call.shape(indices), sources(call.again(indices))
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
    call: Call, values: Input, indices: Source, place: Node, writes: list[View]
) -> None:
    element = element_of(values)
    primitive = Scatter((place, *members(element)))
    places = (Place(primitive.params()[0].cast(INT64), TRUE),) * len(writes)
    spec = KernelSpec(primitive, as_params(element, first=1), places)
    call.launch(spec, flat(*call.shape(indices)), call.views((indices, values)), writes)


def _sort_and_write(
    call: Call, values: Input, indices: Source, place: Node, writes: list[View]
) -> None:
    """Only the last of each run of equal places is written, so no two writes race."""
    shape = call.shape(indices)
    places, ordered = call.temporary(shape, place.dtype), call.temporaries(shape, types_of(values))
    call.launch(map_spec(strong(place)), flat(*shape), call.views(indices), call.views(places))
    sorted_views = call.views((places, ordered))
    sort_arrays(call, [*map(Sortable, sources((places, values)), sorted_views)], 1)
    last_of_run = (Place(places.integer(), equal_runs(places).ends()),) * len(writes)
    writing = replace(copy_spec(ordered), places=last_of_run)
    call.launch(writing, flat(*shape), sorted_views, writes)


def _refuse(length: int) -> None:
    raise IndexError(f"indices has an index outside the {length} elements of out")
