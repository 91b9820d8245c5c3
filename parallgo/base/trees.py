"""Nested tuples: the form of inputs, elements and results that have several members."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

_Leaf = TypeVar("_Leaf")
Tree: TypeAlias = _Leaf | tuple["Tree[_Leaf]", ...]


def leaves(tree: Tree[_Leaf]) -> list[_Leaf]:
    if type(tree) is tuple:
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]  # type: ignore[list-item]


def mapped(function: Callable[..., _Leaf], tree: object, *others: Any) -> Tree[_Leaf]:
    """`function` of the matching leaves of trees that nest alike."""
    if type(tree) is tuple:
        return tuple(mapped(function, *branches) for branches in zip(tree, *others, strict=True))
    return function(tree, *others)


def form(tree: object) -> Tree[None]:
    """The tree with None for each leaf, which is equal for trees that nest alike."""
    return tuple([form(branch) for branch in tree]) if type(tree) is tuple else None


def rebuilt(like: object, new_leaves: Iterable[_Leaf]) -> Tree[_Leaf]:
    supply = iter(new_leaves)
    return tuple([rebuilt(each, supply) for each in like]) if type(like) is tuple else next(supply)
