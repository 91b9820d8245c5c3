"""Checks and loops: the nodes that notice being run on values whose result is dropped."""

from collections.abc import Sequence
from dataclasses import replace

from parallgo.dtypes import BOOL
from parallgo.operators.graph import FALSE, Body, Node, schedule, variable, walk

NOTICING = ("check", "loop")


def notices(results: Sequence[Node]) -> bool:
    return any(node.op in NOTICING for node in schedule(results))


def only_where(condition: Node, results: Sequence[Node]) -> tuple[Node, ...]:
    """The same graph, whose checks and loops take effect only where `condition` holds."""
    new: dict[Node, Node] = {}
    for node in schedule(results):
        args = [new[arg] for arg in node.args]
        # The checks and loops inside a loop are conditional on that loop already.
        if node.op in NOTICING:
            args[0] &= condition
        new[node] = node if tuple(args) == node.args else replace(node, args=tuple(args))
    return tuple(new[result] for result in results)


def failure_as_value(results: Sequence[Node]) -> tuple[tuple[Node, ...], Node]:
    """The same graph with no checks, and whether one of them would have failed."""
    new: dict[Node, Node] = {}
    failed = FALSE
    for node in schedule(results):
        args = tuple(new[arg] for arg in node.args)
        if node.op == "check":
            failed, new[node] = failed | args[0], args[1]
        elif node.op == "loop" and any(each.op == "check" for each in walk(node.literal.updates)):
            leaves, count, so_far = node.literal.leaves, len(node.literal.updates), variable(BOOL)
            updates, this_turn = failure_as_value(node.literal.updates)
            body = Body((*leaves[:count], so_far, *leaves[count:]), (*updates, so_far | this_turn))
            new[node] = Node("loop", BOOL, (*args[:count], FALSE, *args[count:]), body)
            failed |= Node("result", BOOL, (new[node],), count)
        else:
            new[node] = replace(node, args=args) if args else node
    return tuple(new[result] for result in results), failed
