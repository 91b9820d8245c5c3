"""Checks and loops: the nodes that have an effect even where their result is dropped."""

from collections.abc import Sequence
from dataclasses import replace

from parallgo.ir.graph import FALSE, Node, Nodes, toposort
from parallgo.ir.ops import Op


def is_effect(node: Node) -> bool:
    """A branch always ends, so it has only the effects of what is in it."""
    if node.op is Op.LOOP:
        return not node.literal.is_branch or has_effects(node.literal.updates)
    return node.op is Op.CHECK


def has_effects(results: Sequence[Node]) -> bool:
    return any(map(is_effect, toposort(results)))


def only_where(condition: Node, results: Sequence[Node], since: Node = FALSE) -> Nodes:
    """The same graph, whose checks and loops take effect only where `condition` holds.

    Those that are older than the node `since` stay as they are.
    """
    new: dict[Node, Node] = {}
    for node in toposort(results):
        args = [new[arg] for arg in node.args]
        # The checks and loops inside a loop are conditional on that loop already.
        if node.serial > since.serial and is_effect(node):
            args[0] &= condition
        new[node] = node if tuple(args) == node.args else replace(node, args=tuple(args))
    return tuple(new[result] for result in results)


def failure_as_value(
    groups: Sequence[Sequence[Node]], earlier: Node = FALSE
) -> tuple[list[tuple[Node, ...]], Node]:
    """The same graphs without their checks, none of which is in a loop; and whether one fails.

    After an `earlier` failure that counts as so too, and their loops do not start.
    """
    new: dict[Node, Node] = {}
    failed = earlier
    for node in toposort(node for group in groups for node in group):
        args = [new[arg] for arg in node.args]
        if node.op is Op.CHECK:
            failed, new[node] = failed | args[0], args[1]
            continue
        if is_effect(node):
            args[0] &= ~earlier
        new[node] = node if tuple(args) == node.args else replace(node, args=tuple(args))
    return [tuple(new[node] for node in group) for group in groups], failed
