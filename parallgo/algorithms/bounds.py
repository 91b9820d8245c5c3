"""Binary searches."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from parallgo.algorithms import lists, ordering
from parallgo.algorithms.arguments import length_of
from parallgo.base import trees
from parallgo.base.dtypes import INT64
from parallgo.base.trees import Tree
from parallgo.device.inputs import is_zipped
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.frontend.values import strong
from parallgo.ir.graph import Node, const, least, repeat, select
from parallgo.ir.kernel import flat
from parallgo.lowering.spec import KernelSpec, element_at, map_spec, traced
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

_AT_THE_START = map_spec(strong(const(0, INT64)))


def lower_bound(sorted: Any, values: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """For each value, the first index at which it could be inserted and keep the order.

    Examples:
        >>> pg.lower_bound([1, 2, 2, 5], [2, 3])
        array([1, 3])
    """
    return _run(False, sorted, values, out, backend)


def upper_bound(sorted: Any, values: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """For each value, the last index at which it could be inserted and keep the order.

    Examples:
        >>> pg.upper_bound([1, 2, 2, 5], [2, 3])
        array([3, 3])
    """
    return _run(True, sorted, values, out, backend)


def bisect(low: Node, high: Node, holds: Callable[[Node], Node], is_near: bool = False) -> Node:
    """The first index from `low` at which `holds` does not, or else `high`.

    If that `is_near`, the probes start at `low`, and their steps double. A lane that has finished
    still asks about index 0.
    """

    def probed(low: Node, high: Node, step: Node) -> tuple[Node, ...]:
        step = least(step, high - low >> 1) if is_near else high - low >> 1
        middle = select(low < high, low + step, 0)
        is_left = holds(middle)
        return select(is_left, middle + 1, low), select(is_left, high, middle), step + step + 1

    return repeat(lambda low, high, _: low < high, probed, low, high, low.like(0))[0]


def _run(is_upper: bool, sorted_: Any, values: Any, out: Any, backend: BackendName) -> Any:
    if not (isinstance(sorted_, lists.TYPES) or isinstance(values, lists.TYPES)):
        return run(_plan, is_upper, [out, sorted_, values], backend)
    # Among tuples, a tuple of numbers is one value.
    states = (2,) if is_zipped(sorted_) else ()
    return run(_plan, is_upper, [out, *lists.typed(sorted_, values)], backend, states)


@streaming
def _plan(call: Call, is_upper: bool) -> None:
    sorted_, wanted = call.operands
    length = length_of(call, sorted=sorted_)
    shape = (length_of(call, values=wanted),) if call.shape(wanted) else ()
    writes = call.results.declare(shape, INT64, scalar=not shape)
    require_range(writes[0], length, "an index")
    # An empty input is compared with nothing, so its type does not matter.
    if count := writes[0].size:
        spec = _bounding(sorted_, wanted, is_upper) if length else _AT_THE_START
        call.launch(spec, flat(count), call.views(wanted), writes)


@lru_cache(maxsize=1024)
def _bounding(sorted_: Tree, wanted: Tree, is_upper: bool) -> KernelSpec:
    value = traced(wanted)

    def is_left(index: Node) -> Node:
        probe = element_at(sorted_, index)
        return ~ordering.precedes(value, probe) if is_upper else ordering.precedes(probe, value)

    length = trees.leaves(sorted_)[0].length()
    return map_spec(strong(bisect(const(0, INT64), length, is_left)))
