"""An element: a traced number or a nested tuple of them. Its members are its machine numbers."""

from collections.abc import Iterable

from parallgo.base import trees
from parallgo.base.trees import Tree
from parallgo.frontend import values
from parallgo.frontend.values import Strong
from parallgo.ir.graph import Node
from parallgo.ir.ops import Op


def members(element: Tree) -> tuple[Node, ...]:
    return tuple(node for number in trees.leaves(element) for node in number.parts)


def as_params(element: Tree, first: int = 0) -> Tree:
    """An element of the same types whose members are params, numbered from `first`."""
    params = (Node(Op.PARAM, m.dtype, literal=first + i) for i, m in enumerate(members(element)))
    return with_members(element, params)


def with_members(element: Tree, nodes: Iterable[Node]) -> Tree:
    """An element of the same types, made of these nodes."""
    supply = iter(nodes)
    return trees.mapped(lambda n: Strong(n.dtype, tuple(next(supply) for _ in n.parts)), element)


def stored(element: Tree) -> Tree:
    """With each Python number in the type that it would be stored as."""
    return trees.mapped(values.stored, element)
