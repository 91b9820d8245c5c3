"""Nested tuples, the form of inputs, elements and results with several members."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Tree: TypeAlias = Any


def leaves(tree: Tree) -> list[Any]:
    if type(tree) is tuple:
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """`function` of the matching leaves of trees that have one form."""
    if type(tree) is tuple:
        return tuple(mapped(function, *branches) for branches in zip(tree, *others, strict=True))
    return function(tree, *others)


def form(tree: Tree) -> Tree:
    """The tree with None for each leaf: equal for trees that nest alike."""
    return tuple([form(branch) for branch in tree]) if type(tree) is tuple else None


def rebuilt(like: Tree, new_leaves: Iterable[Any]) -> Tree:
    supply = iter(new_leaves)
    return tuple([rebuilt(each, supply) for each in like]) if type(like) is tuple else next(supply)
