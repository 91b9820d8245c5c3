"""Splits a launch on wide tuples into several, if its members do not depend on each other.

A compiler's time grows faster than the number of values that are live at once. The parts are
narrow, and mostly equal, so that they share one program. No member's order of combining changes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from parallgo.base import trees
from parallgo.device.layout import View
from parallgo.frontend.elements import members, with_members
from parallgo.ir.graph import Node, Nodes, params, substitute, toposort
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map, Reduce, Scan
from parallgo.lowering import costs
from parallgo.lowering.linking import inputs_of
from parallgo.lowering.spec import KernelSpec, Place
from parallgo.transfer.pace import CAUTIOUS_ITERATIONS

MOST_UNSPLIT_MEMBERS = 16
# Besides those that every part needs, such as the flags of a segmented scan.
MEMBERS_PER_PART = 8
# Each part repeats the shared work. A launch is split only if the total at most doubles.
MOST_WORK_RATIO = 2


class Part(NamedTuple):
    spec: KernelSpec
    reads: list[View]
    writes: list[View]


def split(spec: KernelSpec, reads: list[View], writes: list[View]) -> list[Part]:
    """Launches that together store the same results."""
    whole = [Part(spec, reads, writes)]
    if not _may_split(spec, reads, writes) or (needs := _needs(spec)) is None:
        return whole
    if len(groups := list(_groups(needs))) == 1:
        return whole
    parts = []
    for group in groups:
        part = _narrowed(spec, group, sorted(set().union(*(needs[k] for k in group))))
        used = inputs_of(part.nodes).union(part.tables)
        own_reads = [view for view in reads if view.position in used]
        parts.append(Part(part, own_reads, [writes[k] for k in group]))
    work = sum(costs.operations(part.spec, CAUTIOUS_ITERATIONS) for part in parts)
    return parts if work <= MOST_WORK_RATIO * costs.operations(spec, CAUTIOUS_ITERATIONS) else whole


def _may_split(spec: KernelSpec, reads: list[View], writes: list[View]) -> bool:
    primitive = spec.primitive
    if len(spec.load) <= MOST_UNSPLIT_MEMBERS or type(primitive) not in (Map, Reduce, Scan):
        return False
    # A later part could read what an earlier one overwrote. Only an input would be copied first.
    read = {view.position for view in reads}.union(spec.tables)
    is_in_place = any(view.position in read for view in writes)
    has_key = isinstance(primitive, Fold) and bool(primitive.key)
    # Of several failures in one element, the first must be the one that is raised.
    return not (is_in_place or has_key or spec.failures)


def _needs(spec: KernelSpec) -> list[set[int]] | None:
    """The members that each result depends on; or None, if one depends on too many."""
    combine = spec.primitive.combine if isinstance(spec.primitive, Fold) else ()

    def read_by(nodes: Iterable[Node]) -> set[int]:
        return {node.literal % len(spec.load) for node in toposort(nodes) if node.op is Op.PARAM}

    operands = cache(lambda member: read_by(combine[member : member + 1]))
    needs = []
    for result, place in zip(trees.leaves(spec.results), _places(spec), strict=True):
        needed = read_by((*members(result), *((place.at, place.when) if place else ())))
        while len(needed) <= MOST_UNSPLIT_MEMBERS:
            if (more := needed.union(*map(operands, needed))) == needed:
                break
            needed = more
        else:
            return None
        needs.append(needed)
    return needs


def _groups(needs: list[set[int]]) -> Iterator[list[int]]:
    """The numbers of each part's results. Those that need no member of their own come last."""
    common = set.intersection(*needs)
    group, own = list[int](), set[int]()
    for k in sorted(range(len(needs)), key=lambda k: needs[k] == common):
        if group and len(own | needs[k] - common) > max(len(own), MEMBERS_PER_PART):
            yield group
            group, own = [], set()
        group.append(k)
        own |= needs[k] - common
    yield group


def _narrowed(spec: KernelSpec, group: list[int], kept: list[int]) -> KernelSpec:
    """The spec of these results alone, whose elements have only the `kept` members."""
    old_numbers = [*kept, *(len(spec.load) + k for k in kept)]
    new = dict(zip(old_numbers, params([spec.load[k].dtype for k in kept] * 2), strict=True))

    def renumbered(nodes: Iterable[Node]) -> Nodes:
        return substitute(nodes, lambda node: new[node.literal] if node.op is Op.PARAM else node)

    @cache
    def moved(place: Place | None) -> Place | None:
        if place is None:
            return None
        at, when = renumbered((place.at, place.when))
        return place._replace(at=at, when=when)

    primitive = spec.primitive.rewritten(lambda graph: graph and tuple(graph[k] for k in kept))
    if isinstance(primitive, Fold):
        primitive = replace(primitive, combine=renumbered(primitive.combine))
    leaves: list[Any] = trees.leaves(spec.results)
    results = tuple(leaves[k] for k in group)
    places = tuple(moved(spec.places[k]) for k in group) if spec.places else ()
    return KernelSpec(primitive, with_members(results, renumbered(members(results))), places)


def _places(spec: KernelSpec) -> tuple[Place | None, ...]:
    return spec.places or (None,) * len(trees.leaves(spec.results))
