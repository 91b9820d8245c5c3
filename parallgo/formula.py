"""What a launch computes, before it is known how its arrays lie in memory."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from parallgo import dtypes, trees
from parallgo.dtypes import DType
from parallgo.kernel import Order, Primitive
from parallgo.operators import values
from parallgo.operators.graph import Node
from parallgo.operators.values import Host, Number, Strong
from parallgo.trees import Tree


@dataclass(frozen=True)
class Source:
    """An operand, as far as generated code depends on it."""

    position: int
    # A dtype, or the type of a Python number.
    type: DType | type
    is_array: bool = False

    def traced(self) -> Number:
        if not isinstance(self.type, np.dtype):
            return Host(self.type, itemgetter(self.position))
        if not self.is_array:
            return values.passed_scalar(self.type, itemgetter(self.position))
        parts = enumerate(dtypes.storage(self.type))
        nodes = [Node("input", dtype, literal=(self.position, part)) for part, dtype in parts]
        return values.from_storage(self.type, nodes)


@dataclass(frozen=True, eq=False)
class Formula:
    """As a `Kernel`, but it reads operands through `input` nodes and gives typed `results`."""

    primitive: Primitive
    load: tuple[Node, ...]
    results: Tree
    combine: tuple[Node, ...] = ()
    order: Order = Order.FREE

    @property
    def dtypes(self) -> Tree:
        return trees.mapped(lambda result: result.dtype, self.results)


def traced(sources: Tree) -> Tree:
    if any(source is None for source in trees.leaves(sources)):
        raise TypeError("None was given where an array or a number is needed")
    return trees.mapped(Source.traced, sources)


def members(element: Tree) -> tuple[Node, ...]:
    return tuple(node for number in trees.leaves(element) for node in number.parts)


def as_params(element: Tree, first: int = 0) -> Tree:
    """An element of the same types whose members are params, numbered from `first`."""
    params = (Node("param", m.dtype, literal=first + i) for i, m in enumerate(members(element)))
    return trees.mapped(
        lambda number: Strong(number.dtype, tuple(next(params) for _ in number.parts)), element
    )


def map_formula(element: Tree) -> Formula:
    return Formula("map", members(element), as_params(element))
