"""An element is a traced number or a nested tuple of them. Its members are its IR nodes."""

from collections.abc import Iterable
from typing import TypeAlias

from parallgo.base import trees
from parallgo.base.trees import Tree
from parallgo.frontend import values
from parallgo.frontend.values import Number, Strong
from parallgo.ir.graph import Node, Nodes, params

Element: TypeAlias = Tree[Strong]
# One that may still hold Python numbers, which have no NumPy type yet.
WeakElement: TypeAlias = Tree[Number]


def members(element: Element) -> Nodes:
    return tuple(node for number in trees.leaves(element) for node in number.parts)


def with_members(element: Element, nodes: Iterable[Node]) -> Element:
    """An element of the same types, made of these nodes."""
    supply = iter(nodes)
    return trees.mapped(lambda n: Strong(n.dtype, tuple(next(supply) for _ in n.parts)), element)


def as_params(element: Element, first: int = 0) -> Element:
    """An element of the same types whose members are params, numbered from `first`."""
    return with_members(element, params((node.dtype for node in members(element)), first))


def from_nodes(nodes: Iterable[Node]) -> tuple[Strong, ...]:
    return tuple(map(values.strong, nodes))


def stored(element: WeakElement) -> Element:
    """With each Python number in the type that it would be stored as."""
    return trees.mapped(values.stored, element)
