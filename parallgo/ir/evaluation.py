"""Runs a graph with NumPy, which lets plain Python share arithmetic that is written in the IR."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parallgo.ir.graph import Node, toposort
from parallgo.ir.ops import Op

# Those that NumPy computes as every backend does. DIV is for floats only.
_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.AND: operator.and_,
    Op.XOR: operator.xor,
    Op.SHR: operator.rshift,
    Op.SQRT: np.sqrt,
}


def evaluator(results: Sequence[Node]) -> Callable[..., list[Any]]:
    """A function from the graph's params, as NumPy scalars or arrays, to its results."""
    places = {node: k for k, node in enumerate(toposort(results))}
    steps = [(_step(node), [places[arg] for arg in node.args]) for node in places]

    def evaluate(*params: Any) -> list[Any]:
        known: list[Any] = []
        with np.errstate(all="ignore"):
            for step, args in steps:
                known.append(step(*[known[k] for k in args]) if args else step(params))
        return [known[places[result]] for result in results]

    return evaluate


def _step(node: Node) -> Callable[..., Any]:
    """A function of the node's arguments, or of the params if it has none."""
    match node.op:
        case Op.PARAM:
            return operator.itemgetter(node.literal)
        case Op.CONST:
            return lambda _: node.literal
        case Op.CAST:
            return node.dtype.type
        case Op.BITCAST:
            return operator.methodcaller("view", node.dtype)
    return _FUNCTIONS[node.op]
