"""What a launch computes, before it is known how its arrays lie in memory."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from parallgo import dtypes, trees
from parallgo.dtypes import DType
from parallgo.kernel import Order, Primitive
from parallgo.operators import values
from parallgo.operators.graph import TRUE, Node, walk
from parallgo.operators.host import Host
from parallgo.operators.tables import Table
from parallgo.operators.values import Number, Strong
from parallgo.trees import Tree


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
        nodes = [Node("input", dtype, literal=(self.position, part)) for part, dtype in parts]
        return values.from_storage(self.type, nodes)

    def captured(self) -> Number | Table:
        """As a function's captured value, where an array is indexed by the function itself."""
        if self.ndim is None:
            return self.traced()
        table = Table(self.position, np.dtype(self.type), self.ndim)
        return table if self.ndim else table.at((), TRUE)


@dataclass(frozen=True, eq=False)
class Formula:
    """As a `Kernel`, but it reads operands through `input` nodes and gives typed `results`."""

    primitive: Primitive
    load: tuple[Node, ...]
    results: Tree
    combine: tuple[Node, ...] = ()
    order: Order = Order.FREE
    carry: tuple[Node, ...] = ()

    @property
    def dtypes(self) -> Tree:
        return trees.mapped(lambda result: result.dtype, self.results)

    @cached_property
    def nodes(self) -> list[Node]:
        return walk((*self.load, *self.combine, *self.carry, *members(self.results)))

    @cached_property
    def tables(self) -> list[int]:
        """The positions of the captured arrays that it uses."""
        return sorted({node.literal[0] for node in self.nodes if node.op in ("lookup", "extent")})

    @cached_property
    def can_fail(self) -> bool:
        return any(node.op == "check" for node in self.nodes)


def traced(sources: Tree) -> Tree:
    if any(source is None for source in trees.leaves(sources)):
        raise TypeError("None was given where an array or a number is needed")
    return trees.mapped(Source.traced, sources)


def as_captured(sources: Tree) -> Tree:
    return trees.mapped(Source.captured, sources)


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
