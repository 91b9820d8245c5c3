"""What the operations cost, in additions."""

from collections.abc import Sequence

from parallgo.ir.graph import Node, toposort
from parallgo.ir.ops import Op

_FREE = (
    Op.BITCAST,
    Op.CONST,
    Op.EXTENT,
    Op.INPUT,
    Op.PARAM,
    Op.RESULT,
    Op.SCALAR,
    Op.STRIDE,
    Op.VARIABLE,
)
# A lookup reads for one lane at a time.
_DEAR = {Op.LOOKUP: 8, Op.DIV: 4, Op.REM: 16, Op.SQRT: 4}
# A guess at a loop's iterations, which depend on the data.
USUAL_ITERATIONS = 8


def weight(node: Node, iterations: int = USUAL_ITERATIONS) -> int:
    if node.op is not Op.LOOP:
        return 0 if node.op in _FREE else _DEAR.get(node.op, 1)
    body = node.literal
    if body.is_branch:
        return 0 if body.is_rare else total_weight(body.updates, iterations)
    return iterations * total_weight(body.updates)


def total_weight(results: Sequence[Node], iterations: int = USUAL_ITERATIONS) -> int:
    return sum(weight(node, iterations) for node in toposort(results))
