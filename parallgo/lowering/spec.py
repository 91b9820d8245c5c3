"""What a launch computes, before it is known how its arrays lie in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree
from parallgo.frontend import times, values
from parallgo.frontend.arithmetic import absolute
from parallgo.frontend.elements import as_params, members, with_members
from parallgo.frontend.host import Host
from parallgo.frontend.tables import Table
from parallgo.frontend.values import Number, Strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node, renumbered, substitute, walk
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map, Primitive


@dataclass(frozen=True)
class Source:
    """An operand, as far as generated code depends on it."""

    position: int
    # A dtype, or the type of a Python number.
    type: DType | type
    # None for a number.
    ndim: int | None = None

    def traced(self) -> Number:
        if not isinstance(self.type, np.dtype):
            return Host(self.type, itemgetter(self.position))
        if self.ndim is None:
            return values.passed_scalar(self.type, itemgetter(self.position))
        parts = enumerate(dtypes.storage(self.type))
        nodes = [Node(Op.INPUT, dtype, literal=(self.position, part)) for part, dtype in parts]
        return values.from_storage(self.type, nodes)

    def length(self) -> Node:
        return Table(self.position, np.dtype(self.type), 1).length()

    def captured(self) -> Number | Table:
        """As a function's captured value, where an array is indexed by the function itself."""
        if self.ndim is None:
            return self.traced()
        table = Table(self.position, np.dtype(self.type), self.ndim)
        return table if self.ndim else table.inside(())


class Place(NamedTuple):
    """A result is written at the index `at` of its array, where `when` holds.

    It `is_packed` if `at` counts the earlier elements for which that holds, as in a selection.
    """

    at: Node
    when: Node
    is_packed: bool = False


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """As a `Kernel`, but it reads operands through `input` nodes and gives typed `results`.

    With `places`, each result has one; or None, to be written where its element is.
    """

    primitive: Primitive
    results: Tree
    places: tuple[Place | None, ...] = ()

    @property
    def load(self) -> tuple[Node, ...]:
        return self.primitive.load

    @property
    def fold(self) -> Fold:
        """The primitive of a reduce or a scan."""
        assert isinstance(self.primitive, Fold)
        return self.primitive

    @property
    def dtypes(self) -> Tree:
        return trees.mapped(lambda result: result.dtype, self.results)

    @cached_property
    def nodes(self) -> list[Node]:
        placing = (node for place in self.places if place for node in (place.at, place.when))
        return walk((*self.primitive.roots, *members(self.results), *placing))

    @cached_property
    def tables(self) -> list[int]:
        """The positions of the captured arrays that it uses."""
        return sorted({node.literal[0] for node in self.nodes if node.op in (Op.LOOKUP, Op.EXTENT)})

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """What its checks can report, by code."""
        tables = (node.literal for node in self.nodes if node.op is Op.CHECK)
        return {code: failure for table in tables for code, failure in table.by_code().items()}

    @property
    def can_fail(self) -> bool:
        return bool(self.failures)

    def storing(self, total: Sequence[Node]) -> "KernelSpec":
        """With the results of this element, in place of the one that its store is given."""
        results = substitute(members(self.results), renumbered(total))
        return replace(self, results=with_members(self.results, results))


@lru_cache(maxsize=1024)
def with_times_in(spec: KernelSpec, types: tuple[DType, ...]) -> KernelSpec:
    """With its times in the units of the arrays that they go to, which must hold them."""
    results = trees.leaves(spec.results)
    for k, (result, dtype) in enumerate(zip(results, types, strict=False)):
        if dtypes.is_time(dtype) and dtypes.is_time(result.dtype) and dtype != result.dtype:
            count, is_outside = times.saturated(result.node, result.dtype, dtype)
            # The identities of min and max stay the latest time and the earliest.
            is_outside &= absolute(result.node).ne(times.LATEST)
            if spec.places and (place := spec.places[k]):
                is_outside &= place.when
            failure = times.overflow(result.dtype, dtype)
            results[k] = Strong(dtype, (checked(count, is_outside, failure),))
    if results == trees.leaves(spec.results):
        return spec
    return replace(spec, results=trees.rebuilt(spec.results, results))


def traced(sources: Tree) -> Tree:
    if any(source is None for source in trees.leaves(sources)):
        raise TypeError("None was given where an array or a number is needed")
    return trees.mapped(Source.traced, sources)


def as_captured(sources: Tree) -> Tree:
    return trees.mapped(Source.captured, sources)


def types_of(sources: Tree) -> Tree:
    return trees.mapped(attrgetter("type"), sources)


def element_at(sources: Tree, index: Node) -> Tree:
    """The element of inputs of one dimension at an index that is known to be inside them."""
    return trees.mapped(lambda source: source.captured().inside((index,)), sources)


def integer(source: Source) -> Node:
    """A number that is passed at each launch, or an input's element, as int64."""
    return values.cast(source.traced(), INT64).node


def integer_at(source: Source, index: Node) -> Node:
    return values.cast(element_at(source, index), INT64).node


def moved_to(index: Node, nodes: Iterable[Node], sources: Iterable[Source]) -> tuple[Node, ...]:
    """The same nodes, which read these inputs of one dimension at an index inside them."""
    positions = {source.position for source in sources}

    def looked_up(node: Node) -> Node:
        if node.op is not Op.INPUT or node.literal[0] not in positions:
            return node
        offset = Table(node.literal[0], node.dtype, 1).offset((index,))
        return Node(Op.LOOKUP, node.dtype, (offset,), node.literal)

    return substitute(nodes, looked_up)


def folding(kind: type[Fold], load: Node, combine: Callable[[Node, Node], Node]) -> KernelSpec:
    """A reduce or a scan of one machine number, by an operator that is exact and commutative."""
    left, right = (Node(Op.PARAM, load.dtype, literal=k) for k in (0, 1))
    return KernelSpec(kind((load,), (combine(left, right),)), values.strong(left))


def map_spec(element: Tree, diverges: bool = False) -> KernelSpec:
    return KernelSpec(Map(members(element), diverges), as_params(element))


@lru_cache(maxsize=1024)
def copying(sources: Tree) -> KernelSpec:
    return map_spec(traced(sources))
