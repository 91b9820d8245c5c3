"""How much work a task is, as far as can be told without running it."""

from collections.abc import Sequence
from functools import lru_cache

from parallgo.formula import Formula, members
from parallgo.linking import Task
from parallgo.operators.graph import Node, schedule

_FREE = ("bitcast", "const", "extent", "input", "param", "result", "scalar", "stride", "variable")
# A call of the C library runs on one lane, and a lookup reads for one.
_DEAR = {"libm": 256, "lookup": 8, "div": 4, "rem": 16, "sqrt": 4}
# A guess, for a loop's own data decides.
USUAL_TURNS = 8


@lru_cache(maxsize=1024)
def operations(formula: Formula, turns: int = USUAL_TURNS) -> int:
    """For each element."""
    stored = () if formula.primitive == "reduce" else members(formula.results)
    combines = 3 if formula.primitive == "scan" else 1
    return _count((*formula.load, *stored), turns) + combines * _count(formula.combine, turns)


def _count(results: Sequence[Node], turns: int) -> int:
    def cost(node: Node) -> int:
        if node.op != "loop":
            return 0 if node.op in _FREE else _DEAR.get(node.op, 1)
        # A loop of one turn guards a rare path.
        updates = node.literal.updates
        return 0 if updates[0].op == "const" else turns * _count(updates, USUAL_TURNS)

    return sum(map(cost, schedule(results)))


def bytes_moved(task: Task) -> tuple[int, int]:
    """Those that it reads, and those that it writes."""
    reads, writes = (
        sum(min(view.stored, task.extent.size) * view.dtype.itemsize for view in views)
        for views in (task.reads, task.writes)
    )
    return reads + sum(view.stored * view.dtype.itemsize for view in task.tables), writes
