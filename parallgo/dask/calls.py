"""Builds a call's graph, by the Dask rule that its algorithm declares."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from parallgo.auto.explanation import Question
from parallgo.dask.folds import FoldGraph
from parallgo.dask.graph import Graph
from parallgo.dask.job import Arrays, Job, pickled, whole_block
from parallgo.dask.launches import Recipe
from parallgo.dask.operands import Operands, block_indices
from parallgo.device import registry
from parallgo.device.registry import BackendName
from parallgo.lowering.linking import Values
from parallgo.planning.algorithm import Algorithm, AsReduction
from parallgo.planning.results import Counted


def graph_of(
    algorithm: Algorithm,
    options: tuple[Any, ...],
    given: Sequence[Any],
    backend: BackendName | Question,
) -> Any:
    """What `run` gives for operands among which is a Dask collection."""
    if (rule := algorithm.dask) is None:
        raise TypeError(
            "this call takes no Dask array, and does not compute one silently; call .compute() "
            "first, or use map_blocks to work on each block"
        )
    job, operands = new_job(given[0], backend), Operands(algorithm.operands[1:], given[1:])
    call, label = operands.dry_run(algorithm, options), algorithm.planner.__name__.strip("_")
    operands.line_up()
    code = pickled((algorithm, options, operands.form))
    job = replace(job, code=code, inputs=operands.declared())
    if isinstance(rule, AsReduction):
        recipe = Recipe(algorithm, options, math.prod(operands.shape) <= 2**32)
        spec = recipe.reduction(call.operands).spec
        return FoldGraph(label, job, operands, recipe, spec).result()
    graph = Graph(label, job, operands.values)
    for index in block_indices(operands.chunks):
        graph.block(index, _selected if rule.selects else whole_block, operands.at(index))
    if not rule.selects:
        return graph.result(operands.chunks, call.results.types, operands.like)
    unknown = ((math.nan,) * len(operands.chunks[0]),)
    # The count is only read with `out`.
    return Counted(graph.result(unknown, call.results.types, operands.like), None)


def _selected(job: Job, values: Values) -> Arrays:
    return whole_block(job, values).arrays


def new_job(out: Any, backend: BackendName | Question) -> Job:
    """Only the backend's name is checked, since the workers may have what the client lacks."""
    if out is not None:
        raise TypeError(
            "a call on a Dask array is lazy, and takes no out; write its result with "
            "dask.array.store"
        )
    if isinstance(backend, Question):
        raise TypeError("a Dask array's blocks run on the workers; explain the call on one block")
    if backend is not None:
        registry.parse(backend)
    return Job(backend, registry.chosen())
