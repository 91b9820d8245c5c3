"""Dead code elimination for loops, which would otherwise carry variables that nothing reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from parallgo.ir.graph import Node, toposort
from parallgo.ir.ops import Op


def pruned(results: Sequence[Node]) -> tuple[Node, ...]:
    return _rebuilt(results, _needed(results))


def _needed(results: Sequence[Node]) -> dict[Node, set[int]]:
    """For each loop, the numbers of the leaves that `results` depend on."""
    needed: dict[Node, set[int]] = {}
    # For a leaf, the loops that it belongs to, each with its number there.
    owners: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    seen, pending = set[Node](), list(results)

    def need(loop: Node, number: int) -> None:
        if number not in needed[loop]:
            needed[loop].add(number)
            pending.extend((loop.args[number], *loop.literal.updates[number : number + 1]))

    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if node.op is not Op.RESULT:
            pending += node.args
            for owner in owners.get(node, ()):
                need(*owner)
            continue
        (loop,) = node.args
        if loop not in needed:
            needed[loop] = set()
            for number, leaf in enumerate(loop.literal.leaves):
                owners[leaf].append((loop, number))
                if leaf in seen or not number:
                    need(loop, number)
        need(loop, node.literal)
    return needed


def _rebuilt(results: Sequence[Node], needed: dict[Node, set[int]]) -> tuple[Node, ...]:
    new: dict[Node, Node] = {}
    for node in toposort(results):
        if node.op is Op.LOOP and node in needed:
            kept, body = sorted(needed[node]), node.literal
            updates = _rebuilt([body.updates[k] for k in kept if k < len(body.updates)], needed)
            smaller = replace(body, leaves=tuple(body.leaves[k] for k in kept), updates=updates)
            new[node] = replace(node, args=tuple(new[node.args[k]] for k in kept), literal=smaller)
        elif node.op is Op.RESULT and node.literal in needed.get(loop := node.args[0], ()):
            number = sorted(needed[loop]).index(node.literal)
            new[node] = replace(node, args=(new[loop],), literal=number)
        else:
            args = tuple(new[arg] for arg in node.args)
            new[node] = node if args == node.args else replace(node, args=args)
    return tuple(new[result] for result in results)
