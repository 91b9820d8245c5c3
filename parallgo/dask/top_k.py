"""The graph of `top_k`: the first `k` of each block, merged in a tree. No others move."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import List, TaskRef
from numpy.lib.array_utils import normalize_axis_index

from parallgo.algorithms.order_statistics import require_count
from parallgo.base import trees
from parallgo.dask.graph import Graph, gathered
from parallgo.dask.job import Arrays, Job, nested, pickled, unpickled
from parallgo.dask.operands import Operands, block_indices
from parallgo.dispatch.run import run
from parallgo.lowering.expression import Input, Source
from parallgo.lowering.linking import Values
from parallgo.planning.algorithm import Algorithm, algorithm
from parallgo.planning.call import Call


class _Leaders(NamedTuple):
    """The first `k` of a stretch of some lines, or all of a shorter one. Its `length` is whole."""

    values: Arrays
    indices: Any
    length: int


@algorithm()
def _of_none(call: Call, x: Input, *captured: Source, top_k: Algorithm, options: Any) -> None:
    """The call with a `k` of 0, which checks all else."""
    top_k.planner(call, x, call.indices(0), *captured, **top_k.named(options))


def top_k_graph(job: Job, top_k: Algorithm, options: tuple[Any, ...], given: Sequence[Any]) -> Any:
    (x, ranks, *captured), named = given, top_k.named(options)
    k, operands = len(ranks), Operands(["x"], [x, *captured])
    types = operands.dry_run(_of_none, (top_k, options)).results.types
    operands.line_up()
    if named["axis"] is None:
        operands.merge_axes(range(len(operands.chunks)))
    axis = normalize_axis_index(named["axis"] or 0, len(chunks := operands.chunks))
    if not math.isnan(length := operands.shape[axis]):
        require_count(k, length)
    code = pickled((top_k, tuple((named | {"axis": axis}).values()), operands.form))
    job = replace(job, code=code, inputs=operands.declared())
    graph = Graph("top_k", job, [*operands.values, k])

    def merged(parts: Sequence[TaskRef]) -> TaskRef:
        return graph.step("merge", _merged, operands.at(), k, axis, List(*parts))

    for index in block_indices(kept := (*chunks[:axis], (k,), *chunks[axis + 1 :])):
        blocks = ((*index[:axis], j, *index[axis + 1 :]) for j in range(len(chunks[axis])))
        parts = [graph.step("block", _of_block, operands.at(each), k, axis) for each in blocks]
        graph.block(index, _final, operands.at(), k, axis, List(*gathered(parts, merged)))
    return graph.result(kept, types, operands.like)


def _first(job: Job, values: Values, k: int, others: Arrays = None) -> Any:
    """The call on a task's values; or with `others` in place of `x`."""
    top_k, options, forms = unpickled(job.code)
    x, *captured = nested(forms, iter(values))
    return run(
        top_k, options, [None, x if others is None else others, range(k), *captured], job.backend
    )


def _of_block(job: Job, values: Values, k: int, axis: int) -> _Leaders:
    values, shape = job.checked(values)
    first, indices = _first(job, values, min(k, shape[axis]))
    return _Leaders(first, indices, shape[axis])


def _merged(job: Job, values: Values, k: int, axis: int, parts: Sequence[_Leaders]) -> _Leaders:
    """The parts are joined in their order, and so ties keep theirs."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.length for part in parts)]).tolist()
    joined = trees.mapped(lambda *arrays: np.concatenate(arrays, axis), *(p.values for p in parts))
    indices = np.concatenate([p.indices + n for p, n in zip(parts, starts, strict=False)], axis)
    first, order = _first(job, values, min(k, starts[-1]), joined)
    return _Leaders(first, np.take_along_axis(indices, order, axis), starts[-1])


def _final(job: Job, values: Values, k: int, axis: int, parts: Sequence[_Leaders]) -> Arrays:
    first, indices, length = _merged(job, values, k, axis, parts)
    require_count(k, length)
    return first, indices
