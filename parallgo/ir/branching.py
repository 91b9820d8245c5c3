"""Turns the costly sides of selects into branches, which are skipped where no lane takes them.

A node moves into a branch if only that side uses it. Checks, loops, lookups and their inputs never
move, and are computed as if there were no branch.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from parallgo.ir.effects import is_effect
from parallgo.ir.graph import Node, Nodes, branch, dependents, substitute, toposort
from parallgo.ir.ops import Op
from parallgo.ir.weights import weight

# About an exponential. Less work than this is quicker than a mispredicted jump.
LEAST_WEIGHT = 20
# A side that is nested more deeply than this is skipped only with the side that holds it.
MOST_DEPTH = 8


class BranchSide(NamedTuple):
    """Argument `arg`, 1 or 2, of the selects that one `if` gives. `first` is the oldest of them."""

    first: Node
    arg: int


# The sides that a node lies in, from the outermost.
Scope: TypeAlias = tuple[BranchSide, ...]


def with_branches(
    results: Sequence[Node], tests: Container[Node], variables: Sequence[Node] = ()
) -> Nodes:
    """The same results, with branches for the selects whose condition is one of `tests`.

    In a loop's body, the nodes that do not depend on its `variables` stay as they are.
    """
    order, group_of = _grouped(
        dependents(variables, results) if variables else toposort(results), tests
    )
    scopes = _scopes(order, group_of, results)
    costly = _costly(scopes)
    values: dict[Scope, list[Node]] = defaultdict(list)

    def costly_sides(node: Node) -> list[Scope]:
        sides = (BranchSide(group_of[node], arg) for arg in (1, 2) if node in group_of)
        return [scope for side in sides if (scope := (*scopes[node], side)) in costly]

    for select in group_of:
        for scope in costly_sides(select):
            values[scope].append(select.args[scope[-1].arg])
    new: dict[Node, Node] = {}
    branches: dict[Scope, dict[Node, Node]] = {}
    for node in order:
        args = [new.get(arg, arg) for arg in node.args]
        for scope in costly_sides(node):
            arg = scope[-1].arg
            if scope not in branches:
                condition = args[0] if arg == 1 else ~args[0]
                branches[scope] = _branch(condition, values[scope], len(scope), scopes, new)
            args[arg] = branches[scope].get(node.args[arg], args[arg])
        new[node] = node if tuple(args) == node.args else replace(node, args=tuple(args))
    return tuple(new.get(result, result) for result in results)


def _grouped(nodes: Iterable[Node], tests: Container[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """The nodes in order, and for each select on one of `tests` the first of its group.

    The selects of a group share their condition, and come after the arguments of all of them.
    """
    group_of: dict[Node, Node] = {}
    open_group: dict[Node, Node] = {}
    # The serial of the newest group that each node needs.
    stages: dict[Node, int] = {}
    for node in sorted(nodes, key=lambda node: node.serial):
        stages[node] = max((stages.get(arg, -1) for arg in node.args), default=-1)
        if node.op is Op.SELECT and (test := node.args[0]) in tests:
            if test not in open_group or open_group[test].serial <= stages[node]:
                open_group[test] = node
            group_of[node], stages[node] = open_group[test], open_group[test].serial
    return sorted(stages, key=stages.__getitem__), group_of


def _scopes(
    order: list[Node], group_of: dict[Node, Node], results: Sequence[Node]
) -> dict[Node, Scope]:
    """For each node, the innermost scope that holds all its uses."""
    uses: dict[Node, Scope] = dict.fromkeys(results, ())
    scopes: dict[Node, Scope] = {}
    for node in reversed(order):
        is_pinned = not node.args or node.op is Op.LOOKUP or is_effect(node)
        scopes[node] = scope = () if is_pinned else uses[node]
        for k, arg in enumerate(node.args):
            opens = k > 0 and node in group_of and len(scope) < MOST_DEPTH
            use = (*scope, BranchSide(group_of[node], k)) if opens else scope
            uses[arg] = _common(uses.get(arg, use), use)
    # A RESULT node takes its loop's scope.
    return {node: scopes[node.args[0] if node.op is Op.RESULT else node] for node in scopes}


def _common(a: Scope, b: Scope) -> Scope:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))
    return tuple(side for side, _ in pairs)


def _costly(scopes: dict[Node, Scope]) -> set[Scope]:
    """The scopes that are worth skipping, and the scopes that contain them."""
    weights: Counter[Scope] = Counter()
    for node, scope in scopes.items():
        if scope:
            weights[scope] += weight(node)
    heavy = (scope for scope, total in weights.items() if total >= LEAST_WEIGHT)
    return {scope[: depth + 1] for scope in heavy for depth in range(len(scope))}


def _branch(
    condition: Node,
    values: list[Node],
    depth: int,
    scopes: dict[Node, Scope],
    new: dict[Node, Node],
) -> dict[Node, Node]:
    """A branch's result for each of the `values` that lies in the side at this depth."""

    def is_outside(node: Node) -> bool:
        return len(scopes.get(node, ())) < depth

    inside = [value for value in dict.fromkeys(values) if not is_outside(value)]
    inputs = [new.get(node, node) for node in toposort(inside, is_outside) if is_outside(node)]

    def compute(*variables: Node) -> Nodes:
        known = dict(zip(inputs, variables, strict=True))
        return substitute((new[value] for value in inside), known=known)

    results = branch(condition, [value.like(0) for value in inside], compute, *inputs)
    return dict(zip(inside, results, strict=True))
