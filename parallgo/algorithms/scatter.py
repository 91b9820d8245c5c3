"""`scatter`. It sorts by index, so that no two writes race and the last of equal indices wins."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from parallgo.algorithms.arguments import length_of, require_integers
from parallgo.algorithms.moves import signed_index
from parallgo.algorithms.runs import KeyedRuns, ends
from parallgo.algorithms.search import counting
from parallgo.algorithms.select import counter
from parallgo.algorithms.sort import Column, sort_columns
from parallgo.base import trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import strong
from parallgo.ir.graph import select
from parallgo.ir.kernel import flat
from parallgo.lowering.spec import KernelSpec, Place, Source, copying, integer, map_spec, types_of
from parallgo.planning.call import Call
from parallgo.planning.plan import Addresses, Values


def scatter(values: Any, indices: Any, out: Any, *, backend: BackendName = None) -> Any:
    """`out[indices] = values`, and returns `out`. The last of equal indices wins.

    Indices are as in `gather`. If one is out of range, nothing is written.

    Examples:
        >>> pg.scatter([10, 20, 30], [2, 0, 2], np.zeros(4, int))
        array([20,  0, 30,  0])
    """
    return run(_plan, None, [out, values, indices, out], backend)


def _plan(call: Call, _: None) -> None:
    values, indices, old = call.operands
    count, length = length_of(call, values=values, indices=indices), length_of(call, out=old)
    require_integers(call, "indices", indices)
    types = types_of(values)
    # An empty list is float64, but has nothing to cast.
    writes = call.results.declare((length,), types if count else types_of(old))
    checking, narrowing = _indexing(indices, call.number(length), counter(length))
    outside, read = call.workspace.count(count)

    def refuse(values: Values, addresses: Addresses) -> None:
        if read(values, addresses):
            raise IndexError(f"indices has an index outside the {length} elements of out")

    call.launch(checking, flat(count), call.views(indices), [outside], refuse)
    places, ordered = call.temporary((count,), (narrowing.dtypes, types))
    call.launch(narrowing, flat(count), call.views(indices), call.views(places))
    rooms = call.views((places, ordered))
    sort_columns(call, [*map(Column, trees.leaves((places, values)), rooms)], 1)
    for source, write in zip(trees.leaves(old), writes, strict=True):
        # Where the device works on a stand-in, the elements that are not written must survive.
        if call.workspace.holds(write):
            call.launch(copying(source), flat(length), call.views(source), [write])
    if count:
        call.launch(_writing(places, ordered), flat(count), rooms, writes)


@lru_cache(maxsize=1024)
def _indexing(indices: Source, length: Source, dtype: DType) -> tuple[KernelSpec, KernelSpec]:
    index, is_outside = from_start(signed_index(indices), integer(length))
    # Another thread may write the indices between the check and this second reading.
    inside = select(is_outside, 0, index)
    return counting(is_outside), map_spec(strong(inside.cast(dtype)))


@lru_cache(maxsize=1024)
def _writing(places: Source, values: Tree) -> KernelSpec:
    place = Place(integer(places), ends(KeyedRuns(places)))
    return replace(copying(values), places=(place,) * len(trees.leaves(values)))
