"""From a kernel spec and the views that it works on to a program and its launch's arguments."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from parallgo.base import dtypes, trees
from parallgo.base.locks import exclusively
from parallgo.device.layout import View
from parallgo.device.protocol import Launch, Program, Runtime
from parallgo.frontend.values import Reader
from parallgo.ir.graph import Node, walk
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Merge, Reduce, Select
from parallgo.lowering import lower
from parallgo.lowering.spec import KernelSpec

# A running call's operands and temporaries, by position; and the device address of each.
Values: TypeAlias = list[Any]
Addresses: TypeAlias = list[int]


class Task(NamedTuple):
    """One launch: `spec` over these views, each in its own C order."""

    spec: KernelSpec
    extent: Extent
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    # The arrays that the spec reads at indices of its own.
    tables: tuple[View, ...] = ()
    # The position of the failure flag, if the spec can fail.
    flag: int | None = None

    def check(self) -> None:
        """Catches a planner's mistakes, which would otherwise reach outside an array."""
        spec, extent, kind = self.spec, self.extent, type(self.spec.primitive)
        read = [view.position for view in self.reads]
        if len(set(read)) < len(read) or not inputs_of(spec.nodes) <= set(read):
            raise ValueError("reads needs one view of each input; for a second, use call.again")
        if len(self.writes) < len(trees.leaves(spec.results)):
            raise ValueError("writes needs a view for each of the spec's results")
        loaded = inputs_of(walk(spec.load))
        stores = extent.lines if kind in (Reduce, Select) else extent.bins or extent.size
        needed = [(v, extent.size if v.position in loaded else stores) for v in self.reads]
        for view, place in zip_longest(self.writes if kind is not Merge else (), spec.places):
            needed.append((view, 0 if place else stores))
        if any(view.size - view.skipped < count for view, count in needed):
            raise ValueError("a view is shorter than the launch; a number needs call.broadcast")


def inputs_of(nodes: Sequence[Node]) -> set[int]:
    """The positions of the arrays that these nodes read element by element."""
    return {node.literal[0] for node in nodes if node.op is Op.INPUT}


class Linked(NamedTuple):
    program: Program
    # Each address, as a position and a byte offset from it.
    pointers: list[tuple[int, int]]
    scalars: list[int | Reader]


@lru_cache(maxsize=1024)
def compiled(runtime: Runtime, kernel: Kernel) -> Program:
    return runtime.compile(kernel)


def link(runtime: Runtime, task: Task) -> Linked:
    spec, geometry = task.spec, [task.extent.columns, task.extent.length]
    placed = zip(task.writes, spec.places or [None] * len(task.writes), strict=True)
    kernel = lower.lowered(
        spec,
        tuple(lower.table_access(view, geometry) for view in task.tables),
        lower.read_accesses(task.reads, geometry),
        tuple((lower.table_access if p else lower.access)(v, geometry) for v, p in placed),
    )
    pointers = [(task.flag, 0)] if spec.failures and task.flag is not None else []
    # A lookup that fails reads offset 0 instead, so an empty table borrows a word.
    spare = pointers[0][0] if pointers else task.writes[0].position
    pointers += [
        (view.position, view.offset + part * dtype.itemsize) if view.size else (spare, 0)
        for view in (*task.tables, *task.reads, *task.writes)
        if not view.is_range
        for part, dtype in enumerate(dtypes.storage(view.dtype))
    ]
    literals = (node.literal for node in kernel.scalars)
    scalars = [geometry[each] if isinstance(each, int) else each for each in literals]
    return Linked(exclusively((runtime, kernel), compiled, runtime, kernel), pointers, scalars)


def launch(runtime: Runtime, task: Task, values: Values, addresses: Sequence[int]) -> None:
    """Runs a task that no plan has linked, such as one chunk of a stream."""
    start, (_, pointers, scalars) = _bound(runtime, task)
    numbers = [each(values) if callable(each) else each for each in scalars]
    start(*[addresses[at] + offset for at, offset in pointers], *numbers)


@lru_cache(maxsize=1024)
def _bound(runtime: Runtime, task: Task) -> tuple[Launch, Linked]:
    linked = link(runtime, task)
    return linked.program.bind(task.extent), linked
