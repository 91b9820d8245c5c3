"""How much work a task is, as far as can be told without running it."""

from collections.abc import Sequence
from functools import lru_cache

from parallgo.frontend.elements import members
from parallgo.ir.graph import Node, toposort
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Reduce, Scan
from parallgo.lowering.linking import Task
from parallgo.lowering.spec import KernelSpec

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
# A call of the C library runs on one lane, and a lookup reads for one.
_DEAR = {Op.LIBM: 256, Op.LOOKUP: 8, Op.DIV: 4, Op.REM: 16, Op.SQRT: 4}
# A guess at a loop's iterations, which depend on the data.
USUAL_ITERATIONS = 8


@lru_cache(maxsize=1024)
def operations(spec: KernelSpec, iterations: int = USUAL_ITERATIONS) -> int:
    """A count for each element, in which dear operations weigh more."""
    stored = () if isinstance(spec.primitive, Reduce) else members(spec.results)
    count = _count((*spec.load, *stored), iterations)
    if isinstance(spec.primitive, Fold):
        combines = 3 if isinstance(spec.primitive, Scan) else 1
        count += combines * _count(spec.fold.combine, iterations)
    return count


def _count(results: Sequence[Node], iterations: int) -> int:
    def cost(node: Node) -> int:
        if node.op is not Op.LOOP:
            return 0 if node.op in _FREE else _DEAR.get(node.op, 1)
        # A loop of one iteration guards a rare path.
        updates = node.literal.updates
        return 0 if updates[0].op is Op.CONST else iterations * _count(updates, USUAL_ITERATIONS)

    return sum(map(cost, toposort(results)))


def bytes_moved(task: Task) -> tuple[int, int]:
    """The bytes that it reads, and the bytes that it writes."""
    reads, writes = (
        sum(min(view.stored, task.extent.size) * view.dtype.itemsize for view in views)
        for views in (task.reads, task.writes)
    )
    return reads + sum(view.stored * view.dtype.itemsize for view in task.tables), writes
