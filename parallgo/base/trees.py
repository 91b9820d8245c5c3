"""Nested tuples: the form of inputs, elements and results that have several members.

Any of them may be a user's named tuple, whose class is kept. So a leaf is never a tuple.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

_Leaf = TypeVar("_Leaf")
Tree: TypeAlias = _Leaf | tuple["Tree[_Leaf]", ...]


def leaves(tree: Tree[_Leaf]) -> list[_Leaf]:
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(function: Callable[..., _Leaf], tree: object, *others: Any) -> Tree[_Leaf]:
    """`function` of the matching leaves of trees that nest alike."""
    if isinstance(tree, tuple):
        branches = [mapped(function, *each) for each in zip(tree, *others, strict=True)]
        return tuple.__new__(kind(tree, *others), branches)
    return function(tree, *others)


def form(tree: object) -> Tree[None]:
    """The tree with None for each leaf, which is equal for trees that nest alike."""
    return tuple([form(branch) for branch in tree]) if isinstance(tree, tuple) else None


def rebuilt(model: object, new_leaves: Iterable[_Leaf]) -> Tree[_Leaf]:
    supply = iter(new_leaves)
    if isinstance(model, tuple):
        return like(model, [rebuilt(each, supply) for each in model])
    return next(supply)


def like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of these items, with the names of `model`."""
    return tuple.__new__(kind(model), items)


def kind(*tuples: object) -> type[tuple[Any, ...]]:
    """The class of the named tuples among these, if they have just one; else `tuple`."""
    named = {type(each) for each in tuples if hasattr(each, "_fields")}
    return named.pop() if len(named) == 1 else tuple  # type: ignore[return-value]


def clash(a: object, b: object) -> bool:
    """Whether two trees have different classes of named tuple in one place."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return are_named_apart(a, b) or any(map(clash, a, b))
    return False


def are_named_apart(a: object, b: object) -> bool:
    return len({kind(a), kind(b), tuple}) > 2
