"""From a spec and the views that it works on to a program, and the arguments of its launch."""

from dataclasses import dataclass
from typing import NamedTuple

from parallgo.base import dtypes
from parallgo.device.layout import View
from parallgo.device.protocol import Program, Runtime
from parallgo.frontend.values import Reader
from parallgo.ir.kernel import Extent
from parallgo.lowering import lower
from parallgo.lowering.spec import KernelSpec


@dataclass(frozen=True)
class Task:
    """`spec` over the views, each in its own C order."""

    spec: KernelSpec
    extent: Extent
    tables: tuple[View, ...]
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    # The position of the failure flag, if the spec can fail.
    flag: int | None


class Linked(NamedTuple):
    program: Program
    # Each address, as an operand's position and an offset from it.
    places: list[tuple[int, int]]
    scalars: list[int | Reader]


def link(runtime: Runtime, task: Task) -> Linked:
    spec, geometry = task.spec, [task.extent.columns, task.extent.length]
    placed = zip(task.writes, spec.places or [None] * len(task.writes), strict=True)
    accesses = (
        tuple(lower.table_access(view, geometry) for view in task.tables),
        tuple(lower.access(view, geometry) for view in task.reads),
        tuple((lower.table_access if p else lower.access)(v, geometry) for v, p in placed),
    )
    kernel = lower.lowered(spec, *accesses)
    places = [(task.flag, 0)] if spec.can_fail and task.flag is not None else []
    # A lookup that fails reads offset 0 instead, so an empty table borrows a word.
    spare = places[0][0] if places else task.writes[0].position
    places += [
        (view.position, view.offset + part * dtype.itemsize) if view.size else (spare, 0)
        for view in (*task.tables, *task.reads, *task.writes)
        if not view.counted
        for part, dtype in enumerate(dtypes.storage(view.dtype))
    ]
    literals = (node.literal for node in kernel.scalars)
    scalars = [geometry[each] if isinstance(each, int) else each for each in literals]
    return Linked(lower.compiled(runtime, kernel), places, scalars)
