"""A kernel spec: what a launch computes, before it is known how its arrays lie in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.locks import cached_property
from parallgo.base.trees import Tree
from parallgo.frontend import times, values
from parallgo.frontend.arithmetic import absolute
from parallgo.frontend.elements import Element, as_params, members, with_members
from parallgo.frontend.values import Strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node, Nodes, params, renumbered, substitute, walk
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map, Primitive
from parallgo.lowering.expression import Input, element_of


class Place(NamedTuple):
    """Writes a result at the index `at` of its array, for the elements where `when` holds."""

    at: Node
    when: Node
    # Whether `at` counts the earlier elements for which `when` holds, as in a selection.
    is_packed: bool = False
    # The indices along the array's other axes. They depend on no param.
    columns: Nodes = ()


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """A primitive, and the `results` that it stores, in terms of the params that it gives."""

    primitive: Primitive
    results: Element
    # If there are any: one for each result, or None for one that is stored at its own index.
    places: tuple[Place | None, ...] = ()

    @property
    def load(self) -> Nodes:
        return self.primitive.load

    @property
    def fold(self) -> Fold:
        """The primitive of a reduce or a scan."""
        assert isinstance(self.primitive, Fold)
        return self.primitive

    @property
    def dtypes(self) -> Tree[DType]:
        return trees.mapped(values.dtype_of, self.results)

    @cached_property
    def nodes(self) -> list[Node]:
        placing = (
            node
            for place in self.places
            if place
            for node in (place.at, place.when, *place.columns)
        )
        return walk((*self.primitive.roots, *members(self.results), *placing))

    @cached_property
    def tables(self) -> list[int]:
        """The positions of the arrays that it reads at indices of its own."""
        return sorted({node.literal[0] for node in self.nodes if node.op in (Op.LOOKUP, Op.EXTENT)})

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """The errors that its checks can report, by code."""
        tables = (node.literal for node in self.nodes if node.op is Op.CHECK)
        return {code: failure for table in tables for code, failure in table.by_code().items()}

    def results_for(self, element: Sequence[Node]) -> Element:
        """What it would store for an element with these members."""
        return with_members(self.results, substitute(members(self.results), renumbered(element)))


def map_spec(element: Element, diverges: bool = False) -> KernelSpec:
    return KernelSpec(Map(members(element), diverges), as_params(element))


def copy_spec(x: Input) -> KernelSpec:
    return map_spec(element_of(x))


def fold_spec(kind: type[Fold], load: Node, combine: Callable[[Node, Node], Node]) -> KernelSpec:
    """A reduce or a scan of one machine number, by an operator that is exact and commutative."""
    left, right = params([load.dtype] * 2)
    return KernelSpec(kind((load,), (combine(left, right),)), values.strong(left))


def with_times_in(spec: KernelSpec, types: Sequence[DType]) -> KernelSpec:
    """Converts its times to the units of the arrays that they go to, which must hold them."""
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
