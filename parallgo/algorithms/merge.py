"""Merging and the set operations, along the path that `merge_path` finds.

The inputs are converted to their common type. If that could change a value, a reduce first looks
for such a value in the result. A set operation that drops values compares exact keys instead.

The path is found from the keys alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from parallgo.algorithms import lists, merge_path, promotion
from parallgo.algorithms.arguments import Result, length_of
from parallgo.algorithms.key_functions import Key, key_signature, keys_of_both
from parallgo.algorithms.lazy import unzipped
from parallgo.algorithms.merge_path import Moved, Side, Sides
from parallgo.algorithms.select import filled
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.base.trees import Tree
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import members
from parallgo.frontend.tracer import trace
from parallgo.ir.effects import has_effects
from parallgo.ir.failures import Failure
from parallgo.ir.graph import INDEX, Node, const, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Kept
from parallgo.ir.weights import total_weight
from parallgo.lowering.expression import Input, Source, as_captured, element_of, types_of
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call

# The path reads each key several times. One that costs more additions than this is stored first.
HEAVIEST_RECOMPUTED = 16


def merge(
    a: Any,
    b: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The elements of two sorted inputs, sorted. Of equal ones, those of `a` come first.

    Examples:
        >>> pg.merge([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 2, 2, 2, 2, 3])
        >>> pg.merge(([1, 3], [10, 30]), ([1, 2], [5, 6]), key=lambda v: v[0])
        (array([1, 1, 2, 3]), array([10,  5,  6, 30]))
    """
    return _run(None, a, b, key, reverse, out, backend)


def set_union(
    a: Any,
    b: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """Each value of two sorted inputs, as many times as in the one that has it more often.

    These are all of `a`, and those of `b` that have no partner.

    Examples:
        >>> pg.set_union([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 2, 2, 3])
    """
    return filled(_run(Kept(True, True, True), a, b, key, reverse, out, backend), out)


def set_intersection(
    a: Any,
    b: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """Each value of two sorted inputs, as many times as in the one that has it less often.

    These are the elements of `a` that have a partner.

    Examples:
        >>> pg.set_intersection([1, 2, 2, 2], [2, 2, 3])
        array([2, 2])
    """
    return filled(_run(Kept(False, False, True), a, b, key, reverse, out, backend), out)


def set_difference(
    a: Any,
    b: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The elements of the sorted `a` that have no equal partner in the sorted `b`.

    Examples:
        >>> pg.set_difference([1, 2, 2, 2], [2, 2, 3])
        array([1, 2])
    """
    return filled(_run(Kept(True, False, False), a, b, key, reverse, out, backend), out)


def set_symmetric_difference(
    a: Any,
    b: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The elements of two sorted inputs that have no equal partner in the other.

    Examples:
        >>> pg.set_symmetric_difference([1, 2, 2, 2], [2, 2, 3])
        array([1, 2, 3])
    """
    return filled(_run(Kept(True, True, False), a, b, key, reverse, out, backend), out)


def _run(
    kept: Kept | None, a: Any, b: Any, key: Key, reverse: bool, out: Any, backend: BackendName
) -> Any:
    a, b = unzipped(a), unzipped(b)
    if isinstance(a, lists.TYPES) or isinstance(b, lists.TYPES):
        a, b = lists.typed(a, b)
    operands = [out, a, b]
    return run(_merge, (kept, key_signature(key, operands), bool(reverse)), operands, backend)


@algorithm()
def _merge(
    call: Call,
    a: Input,
    b: Input,
    *captured: Source,
    kept: Kept | None,
    key: Signature,
    reverse: bool,
) -> None:
    steps = sum(lengths := (length_of(call, a=a), length_of(call, b=b)))
    if has_effects(members(element_of((a, b)))):
        # The searches read elements that no result needs, and some of them many times.
        a, b = call.stored(a), call.stored(b)
    if any(lengths) or isinstance(a, tuple) or isinstance(b, tuple):
        # An empty side is read too, and so borrows the other's elements and takes their type.
        a, b = _or_other(a, lengths[0], b, lengths[1]), _or_other(b, lengths[1], a, lengths[0])
    types = _common_types(a, b)
    if kept is None:
        writes = call.results.declare((steps,), types)
    else:
        longest = steps if kept.of_b else lengths[0] if kept.of_a else min(lengths)
        writes = call.results.declare_prefix(longest, types)
    if not writes[0].size:
        return
    drops = kept is not None and not all(kept)
    sides = keys = _sides(call, (a, b), lengths, drops, reverse)
    has_exact, moved = any(trees.leaves(sides[0].are_exact)), Moved(sides)
    if key is not None:
        keys, moved = _keyed(call, sides, lengths, key, captured)

    def stored(spec: KernelSpec, count: int) -> tuple[Source, ...]:
        results = tuple(call.temporary((count,), dtype) for dtype in trees.leaves(spec.dtypes))
        call.launch(spec, flat(count), [], call.views(results))
        return results

    pairs, machine_types = kept is not None, [n.dtype for n in members(moved.sides[0].at(INDEX))]
    own_partition = None if has_exact else call.runtime.merge_partition(machine_types, pairs)
    partition = own_partition or 1 << merge_path.LOG_PARTITION
    partitioning = merge_path.partition_spec(keys, call.number(partition), pairs)
    partitions = stored(partitioning, steps // partition + 2)
    room = call.number(writes[0].size)
    if own_partition:
        spec = merge_path.merge_spec(moved, partitions, room, kept)
        call.launch(spec, flat(-(-steps // partition)), [], writes)
        return
    count = (steps - 1 >> merge_path.LOG_TILE) + 1
    tiles = stored(merge_path.decisions_spec(keys, partitions, kept), count)
    if kept is None:
        call.launch(merge_path.gather_spec(sides, tiles), flat(steps), [], writes)
        return
    if has_exact:
        finding, failures = _finding_kept_changes(sides, tiles)
        call.refuse(finding, failures, steps, [])
    offsets = call.temporary((count,), INT64)
    counts = [*call.views(offsets), writes.pop()]
    call.launch(
        merge_path.offsets_spec(tiles[-1], room), flat(count), call.views(tiles[-1]), counts
    )
    call.launch(merge_path.compact_spec(sides, tiles, offsets, room), flat(steps), [], writes)


def _sides(
    call: Call, inputs: Sequence[Input], lengths: Sequence[int], is_exact: bool, reverse: bool
) -> Sides:
    """The inputs in their common type. Where that rounds they are read exactly, or else checked."""
    types = _common_types(*inputs)
    are_exact = trees.mapped(
        lambda *each: is_exact and _has_exact_keys(*each), *map(types_of, inputs), types
    )
    pairs = zip(inputs, lengths, strict=True)
    sides = tuple(Side(x, call.number(n), types, are_exact, reverse) for x, n in pairs)
    for side in sides:
        _check_conversion(call, side)
    return sides


def _keyed(
    call: Call, sides: Sides, lengths: Sequence[int], key: Signature, captured: tuple[Source, ...]
) -> tuple[Sides, Moved]:
    """The sides' keys, and what the merge primitive would move."""
    a, b = (side.x for side in sides)
    inputs = tuple(keys_of_both(a, b, key, captured))
    nodes = members(element_of(inputs))
    extra_weight = total_weight(nodes) - total_weight(members(element_of((a, b))))
    is_stored = has_effects(nodes) or extra_weight > 2 * HEAVIEST_RECOMPUTED
    read = [call.stored(x) if is_stored else x for x in inputs]
    keys = _sides(call, read, lengths, is_exact=True, reverse=sides[0].reverse)
    if not is_stored and types_of(a) == types_of(b) and not trees.clash(types_of(a), types_of(b)):
        return keys, Moved(sides, lambda element: trace(key, as_captured(captured), [element]))
    zipped = tuple(
        replace(x, x=(k.x, x.x), types=(k.types, x.types), are_exact=(k.are_exact, x.are_exact))
        for k, x in zip(keys, sides, strict=True)
    )
    return keys, Moved(zipped, itemgetter(0), itemgetter(1))


def _or_other(own: Input, length: int, other: Input, other_length: int) -> Input:
    """The input to read for one side: its own, or if that is empty the other's."""
    if isinstance(own, tuple) and trees.form(own) != trees.form(other):
        return own
    return own if length or not (other_length or isinstance(other, tuple)) else other


def _common_types(a: Input, b: Input) -> Tree[DType]:
    def common(left: DType, right: DType) -> DType:
        if left.kind != right.kind and {left.kind, right.kind} & {"m", "M"}:
            raise TypeError(f"a is {left} and b is {right}, which cannot be compared")
        return promotion.common_type(left, right)

    if trees.form(a) != trees.form(b):
        raise ValueError("a and b must be tuples of one form, or neither")
    return trees.mapped(common, types_of(a), types_of(b))


def _has_exact_keys(a: DType, b: DType, common: DType) -> bool:
    """Whether the common type could change a value, and `promotion.key` makes up for that."""
    changes = [promotion.may_change(own, common) for own in (a, b)]
    # Times that are out of range on both sides have keys in different units.
    return any(changes) and not (all(changes) and dtypes.is_time(common))


def _check_conversion(call: Call, side: merge_path.Side) -> None:
    each_member: Any = map(trees.leaves, (element_of(side.x), side.types, side.are_exact))
    for number, common, is_exact in zip(*each_member, strict=True):
        if promotion.may_change(number.dtype, common) and not is_exact:
            is_changed = promotion.is_changed(promotion.key(number, common)).cast(UINT32)
            failure = promotion.change(number.dtype, common)
            call.refuse(is_changed, [failure], call.shape(side.x)[0], call.views(side.x))


def _finding_kept_changes(sides: Sides, tiles: tuple[Source, ...]) -> tuple[Node, list[Failure]]:
    keys, taken = list[Any](), merge_path.element_taken(sides, tiles)
    trees.mapped(lambda _, key: keys.append(key), sides[0].types, taken)
    members_types = (types_of(sides[0].x), types_of(sides[1].x), sides[0].types)
    number, failures = const(0, UINT32), list[Failure]()
    for key, a, b, common in zip(keys, *map(trees.leaves, members_types), strict=True):
        if isinstance(key, tuple):
            failures.append(promotion.change(a if promotion.may_change(a, common) else b, common))
            number = select(promotion.is_changed(key), len(failures), number)
    is_kept, _ = merge_path.own_bit(tiles[-1].node(INDEX >> merge_path.LOG_TILE))
    return select(is_kept, number, 0), failures
