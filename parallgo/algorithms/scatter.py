"""`scatter`. It sorts by index, so that no two writes race and the last of equal indices wins."""

from dataclasses import replace
from typing import Any

from parallgo.algorithms.arguments import Out, length_of, require_integers
from parallgo.algorithms.moves import signed_index
from parallgo.algorithms.runs import equal_runs
from parallgo.algorithms.search import counting
from parallgo.algorithms.select import counter
from parallgo.algorithms.sort import Sortable, sort_arrays
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import strong
from parallgo.ir.graph import select
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Source, sources, types_of
from parallgo.lowering.spec import Place, copy_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call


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
    index, is_outside = from_start(signed_index(indices), call.number(length).integer())
    with call.builder.branch(call.reduced(counting(is_outside), count, call.views(indices))):
        call.builder.run(_refuse, length)
    places = call.temporary((count,), counter(length))
    ordered = call.temporaries((count,), types_of(values))
    # Another thread may write the indices between the check and this second reading.
    narrowing = map_spec(strong(select(is_outside, 0, index).cast(places.dtype)))
    call.launch(narrowing, flat(count), call.views(indices), call.views(places))
    sorted_views = call.views((places, ordered))
    sort_arrays(call, [*map(Sortable, sources((places, values)), sorted_views)], 1)
    for source, write in zip(sources(old), writes, strict=True):
        # Where the device works on a stand-in, the elements that are not written must survive.
        if call.builder.is_temporary(write):
            call.launch(copy_spec(source), flat(length), call.views(source), [write])
    if count:
        last_of_run = (Place(places.integer(), equal_runs(places).ends()),) * len(writes)
        writing = replace(copy_spec(ordered), places=last_of_run)
        call.launch(writing, flat(count), sorted_views, writes)


def _refuse(length: int) -> None:
    raise IndexError(f"indices has an index outside the {length} elements of out")
