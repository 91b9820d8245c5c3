"""Builds a call's graph, by the Dask rule that its algorithm declares."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from parallgo.algorithms.rows import row_shapes, rows_of
from parallgo.auto.explanation import Question
from parallgo.base import trees
from parallgo.dask.folds import FoldGraph
from parallgo.dask.graph import Graph
from parallgo.dask.job import Arrays, Job, pickled, whole_block
from parallgo.dask.launches import Recipe
from parallgo.dask.operands import Operands, block_indices
from parallgo.dask.top_k import top_k_graph
from parallgo.device import registry
from parallgo.device.registry import BackendName
from parallgo.lowering.expression import types_of
from parallgo.lowering.linking import Values
from parallgo.planning.algorithm import Algorithm, AsReduction, Blockwise, Described, Tournament
from parallgo.planning.call import Call
from parallgo.planning.lazy import Description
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
    if isinstance(rule, Tournament):
        return top_k_graph(new_job(given[0], backend), algorithm, options, given[1:])
    if (named := algorithm.named(options)).get("keepdims"):
        plain = tuple((named | {"keepdims": False}).values())
        reduced = graph_of(algorithm, plain, given, backend)
        return trees.mapped(partial(_with_kept_axes, algorithm, given, named["axis"]), reduced)
    job, operands = new_job(given[0], backend), Operands(algorithm.operands[1:], given[1:])
    call, label = operands.dry_run(algorithm, options), algorithm.planner.__name__.strip("_")
    if isinstance(rule, Described):
        shape = tuple(map(sum, operands.finest_chunks()))
        return Description(shape, types_of(*call.operands), True, is_on_dask=True)
    code = pickled((algorithm, options, operands.form))
    if isinstance(rule, Blockwise) and rule.selects:
        return _selection(label, replace(job, code=code), operands, call)
    operands.line_up()
    job = replace(job, code=code, inputs=operands.declared())
    if isinstance(rule, AsReduction):
        recipe = Recipe(algorithm, options, math.prod(operands.shape) <= 2**32)
        spec = recipe.reduction(call.operands).spec
        return FoldGraph(label, job, operands, recipe, spec).result()
    graph = Graph(label, job, operands.values)
    for index in block_indices(operands.chunks):
        graph.block(index, whole_block, operands.at(index))
    return graph.result(operands.chunks, call.results.types, operands.like)


def _selection(label: str, job: Job, operands: Operands, call: Call) -> Counted:
    """Its first operand is selected, and may have rows."""
    operands.line_up_rows(members := operands.members(call))
    (sizes,), types, rank = operands.chunks, call.results.types, max(rank for rank, _ in members)
    graph = Graph(label, replace(job, inputs=operands.declared(by_rows=True)), operands.values)
    for k in range(len(sizes)):
        graph.block((k,), _selected, operands.at((k,) * rank))
    unknown, rows = (math.nan,) * len(sizes), row_shapes(rows_of(call, "x", call.operands[0]))
    if any(rows):
        chunks = [(unknown, *((n,) for n in row)) for row in rows]
        each = graph.members([*zip(chunks, trees.leaves(types), strict=True)], operands.like, 1)
        return Counted(trees.rebuilt(types, each), None)
    # The count is only read with `out`.
    return Counted(graph.result((unknown,), types, operands.like), None)


def _with_kept_axes(algorithm: Algorithm, given: Sequence[Any], axis: Any, reduced: Any) -> Any:
    rank = len(Operands(algorithm.operands[1:], given[1:]).finest_chunks())
    axes = range(rank) if axis is None else normalize_axis_tuple(axis, rank)
    return reduced[tuple(None if k in axes else slice(None) for k in range(rank))]


def _selected(job: Job, values: Values) -> Arrays:
    return job.plain(job.typed(values)).arrays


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
