"""How much work a task is, as far as can be told without running it."""

from functools import lru_cache

from parallgo.frontend.elements import members
from parallgo.ir.primitives import Fold, Reduce, Scan
from parallgo.ir.weights import USUAL_ITERATIONS, total_weight
from parallgo.lowering.linking import Task
from parallgo.lowering.spec import KernelSpec


@lru_cache(maxsize=1024)
def operations(spec: KernelSpec, iterations: int = USUAL_ITERATIONS) -> int:
    """A count for each element, in which dear operations weigh more."""
    stored = () if isinstance(spec.primitive, Reduce) else members(spec.results)
    count = total_weight((*spec.load, *stored), iterations)
    if isinstance(spec.primitive, Fold):
        combines = 3 if isinstance(spec.primitive, Scan) else 1
        count += combines * total_weight(spec.fold.combine, iterations)
    return count


def bytes_moved(task: Task) -> tuple[int, int]:
    """The bytes that it reads, and the bytes that it writes."""
    reads, writes = (
        sum(min(view.stored, task.extent.size) * view.dtype.itemsize for view in views)
        for views in (task.reads, task.writes)
    )
    return reads + sum(view.stored * view.dtype.itemsize for view in task.tables), writes
