"""Binary searches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from parallgo.algorithms import lists
from parallgo.algorithms.arguments import Result, length_of
from parallgo.algorithms.key_functions import Key, key_signature, keys_of_both
from parallgo.algorithms.lazy import unzipped
from parallgo.algorithms.ordering import precedes
from parallgo.base.dtypes import INT64
from parallgo.device.inputs import is_zipped
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.values import strong
from parallgo.ir.effects import only_where
from parallgo.ir.graph import Node, const, least, repeat, select
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Source, element_at, weak_element_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range


def lower_bound(
    sorted: Any,
    values: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """For each value, the first index at which it could be inserted and keep the order.

    Examples:
        >>> pg.lower_bound([1, 2, 2, 5], [2, 3])
        array([1, 3])
        >>> pg.lower_bound([-5, 2, -2, 1], -2, key=abs, reverse=True)
        np.int64(1)
    """
    return _run(False, sorted, values, key, reverse, out, backend)


def upper_bound(
    sorted: Any,
    values: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """For each value, the last index at which it could be inserted and keep the order.

    Examples:
        >>> pg.upper_bound([1, 2, 2, 5], [2, 3])
        array([3, 3])
    """
    return _run(True, sorted, values, key, reverse, out, backend)


def bisect(low: Node, high: Node, holds: Callable[[Node], Node], is_near: bool = False) -> Node:
    """The first index from `low` at which `holds` does not, or else `high`.

    If that `is_near` to `low`, it is a galloping search. A lane that has finished still asks about
    index 0.
    """

    def probed(low: Node, high: Node, step: Node) -> tuple[Node, ...]:
        step = least(step, high - low >> 1) if is_near else high - low >> 1
        middle = select(low < high, low + step, 0)
        (is_left,) = only_where(low < high, [holds(middle)], since=middle)
        return select(is_left, middle + 1, low), select(is_left, high, middle), step + step + 1

    return repeat(lambda low, high, _: low < high, probed, low, high, low.like(0))[0]


def _run(
    is_upper: bool,
    sorted_: Any,
    values: Any,
    key: Key,
    reverse: bool,
    out: Any,
    backend: BackendName,
) -> Any:
    search = _bound
    if key is not None or isinstance(sorted_, lists.TYPES) or isinstance(values, lists.TYPES):
        sorted_, values = unzipped(sorted_), unzipped(values)
        search = _bound_of_tuples if is_zipped(sorted_) else _bound
        sorted_, values = lists.typed(sorted_, values)
    if key is None:
        return run(search, (is_upper, None, bool(reverse)), [out, sorted_, values], backend)
    operands = [out, sorted_, lists.numbers_like(sorted_, values)]
    return run(search, (is_upper, key_signature(key, operands), bool(reverse)), operands, backend)


@algorithm(Streaming.ALWAYS)
def _bound(
    call: Call,
    sorted_: Input,
    values: Input,
    *captured: Source,
    is_upper: bool,
    key: Signature,
    reverse: bool,
) -> None:
    length = length_of(call, sorted=sorted_)
    shape = (length_of(call, values=values),) if call.shape(values) else ()
    writes = call.results.declare(shape, INT64, scalar=not shape)
    require_range(writes[0], length, "an index")
    index = const(0, INT64)
    # An empty input is compared with nothing, so its type does not matter.
    if length and writes[0].size:
        if key is not None and isinstance(sorted_, tuple) and not isinstance(values, tuple):
            raise ValueError(
                "sorted has tuples, so values must too: unlike in Python's bisect, key is applied "
                "to both; to look for a key, search the array of keys"
            )
        keys, wanted = keys_of_both(sorted_, values, key, captured)
        value = weak_element_of(wanted)

        def is_left(index: Node) -> Node:
            probe = element_at(keys, index)
            return ~precedes(value, probe, reverse) if is_upper else precedes(probe, value, reverse)

        index = bisect(index, call.number(length).integer(), is_left)
    call.launch(map_spec(strong(index)), flat(writes[0].size), call.views(values), writes)


_bound_of_tuples = replace(_bound, elements=("values",))
