"""The tasks of one call, and the Dask arrays that they make."""

import pickle
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from parallgo.base import trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.dask.job import Arrays, Job, perform
from parallgo.dask.operands import Chunks, Index

# How many partial results meet in one task. Each level of a tree costs a round trip to the
# scheduler; but in a scan, each block is sent all those of its group that precede it.
FAN_IN, SCAN_FAN_IN = 16, 8


class Graph:
    """`operands` are all that its tasks depend on, beside the job: Dask arrays and constants."""

    def __init__(self, label: str, job: Job, operands: Sequence[Any]) -> None:
        self._job, self._label = job, f"parallgo-{label}"
        self._arrays = [value for value in operands if isinstance(value, da.Array)]
        self._token = tokenize(repr(job), *map(_identity, operands))
        self._tasks: dict[Hashable, Task] = {}

    def step(self, stage: str, task: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Adds `task(job, *arguments)`, whose result other tasks take."""
        key = (f"{self._label}-{stage}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, perform, self._job, task, *arguments)
        return TaskRef(key)

    def block(self, index: Index, task: Callable[..., Any], *arguments: Any) -> None:
        """Adds the task that gives this block of the result."""
        key = (f"{self._label}-{self._token}", *index)
        self._tasks[key] = Task(key, perform, self._job, task, *arguments)

    def result(self, chunks: Chunks, types: Tree[DType], like: Any) -> Arrays:
        """An array for each of the `types`, whose blocks are of the kind of `like`."""
        each = [(chunks, dtype) for dtype in trees.leaves(types)]
        if isinstance(types, tuple):
            return trees.rebuilt(types, self.members(each, like))
        name = f"{self._label}-{self._token}"
        graph = HighLevelGraph.from_collections(name, self._tasks, self._arrays)
        return da.Array(graph, name, chunks, meta=_meta(like, chunks, types))

    def members(
        self, each: Sequence[tuple[Chunks, DType]], like: Any, rank: int | None = None
    ) -> list[da.Array]:
        """Where the tasks give tuples: an array of these chunks and type for each member.

        Given a `rank`, the tasks are indexed by only so many axes, and the others are not cut.
        """
        tuples = self.result(each[0][0][:rank], each[0][1], like)
        return [
            tuples.map_blocks(
                parallgo_member,
                k,
                chunks=cut,
                new_axis=range(tuples.ndim, len(cut)) or None,
                meta=_meta(like, cut, dtype),
            )
            for k, (cut, dtype) in enumerate(each)
        ]


def _identity(operand: Any) -> Hashable:
    # Dask keeps a name when it learns the chunks; and equal numbers can differ in type or sign.
    is_dask = isinstance(operand, da.Array)
    return repr((operand.name, operand.chunks)) if is_dask else pickle.dumps(operand)


def _meta(like: Any, chunks: Chunks, dtype: DType) -> Any:
    return np.empty_like(like, dtype, shape=(0,) * len(chunks))


def parallgo_member(blocks: Arrays, number: int) -> Any:
    """Dask labels its tasks with this name."""
    return trees.leaves(blocks)[number]


def _groups(parts: Sequence[TaskRef], size: int) -> list[Sequence[TaskRef]]:
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def gathered(
    parts: Sequence[TaskRef], merge: Callable[[Sequence[TaskRef]], TaskRef]
) -> Sequence[TaskRef]:
    """Merges neighbours in a tree, until one task can take all that are left."""
    while len(parts) > FAN_IN:
        parts = [*map(merge, _groups(parts, FAN_IN))]
    return parts


def preceding(
    parts: Sequence[TaskRef], merge: Callable[[Sequence[TaskRef]], TaskRef]
) -> list[list[TaskRef]]:
    """For each part, a few that together cover all before it. They depend on no later part.

    So the graph is as deep as a tree, and Dask can finish early blocks before it loads late ones.
    """
    if len(parts) <= SCAN_FAN_IN:
        return [[*parts[:k]] for k in range(len(parts))]
    grouped = _groups(parts, SCAN_FAN_IN)
    outer = preceding([*map(merge, grouped)], merge)
    before = [[merge(each)] if len(each) > 1 else each for each in outer]
    pairs = zip(before, grouped, strict=True)
    return [[*earlier, *group[:k]] for earlier, group in pairs for k in range(len(group))]
