"""The calls that take Dask arrays, and which graph each one builds."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from parallgo.algorithms import extremes, search
from parallgo.algorithms.reduce import plan_reduce
from parallgo.algorithms.scan import plan_scan
from parallgo.algorithms.select import plan_copy_if
from parallgo.algorithms.transform import plan_transform
from parallgo.auto.explanation import Question
from parallgo.base import trees
from parallgo.base.dtypes import INT64
from parallgo.base.trees import Tree
from parallgo.dask.folds import Folding
from parallgo.dask.graph import Graph
from parallgo.dask.job import Job, pickled, whole_block
from parallgo.dask.launches import Recipe, fold_of
from parallgo.dask.operands import Operands, block_indices
from parallgo.device import registry
from parallgo.device.registry import BackendName
from parallgo.dispatch.request import Planner
from parallgo.ir.primitives import Reduce, Scan
from parallgo.lowering.spec import KernelSpec, Source, types_of
from parallgo.planning.call import Call
from parallgo.planning.plan import Values
from parallgo.planning.results import Counted


def lazily(
    planner: Planner, options: Hashable, given: Sequence[Any], backend: BackendName | Question
) -> Any:
    """What `dispatch.run` gives for operands among which is a Dask collection."""
    if planner not in _BUILDERS:
        raise TypeError(
            "this call takes no Dask array, and does not compute one silently; call .compute() "
            "first, or use map_blocks to work on each block"
        )
    return _BUILDERS[planner](_Asked(planner, options, given[1:], new_job(given[0], backend)))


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


class _Asked(NamedTuple):
    planner: Planner
    options: Any
    given: Sequence[Any]
    job: Job

    def prepared(self, *, has_init: bool, inputs: int) -> tuple[Job, Operands, Call]:
        operands = Operands(self.given, has_init=has_init, inputs=inputs)
        call = operands.dry_run(self.planner, self.options)
        operands.line_up()
        code = pickled((self.planner, self.options))
        job = replace(self.job, code=code, form=operands.form, inputs=operands.declared())
        return job, operands, call

    def folding(self, label: str, recipe: Recipe, axis: Any) -> Folding:
        job, operands, call = self.prepared(has_init=recipe.has_init, inputs=recipe.inputs)
        return Folding(label, job, operands, recipe, recipe.spec(call.operands), axis)


def _transform(asked: _Asked) -> Tree:
    _, count, _ = asked.options
    job, operands, call = asked.prepared(has_init=False, inputs=count)
    graph = Graph("transform", job, operands.values)
    for index in block_indices(operands.chunks):
        graph.block(index, whole_block, operands.at(index))
    return graph.result(operands.chunks, call.results.types, operands.like)


def _copy_if(asked: _Asked) -> Counted:
    job, operands, call = asked.prepared(has_init=False, inputs=2)
    graph, (sizes,) = Graph("copy_if", job, operands.values), operands.chunks
    for index in block_indices(operands.chunks):
        graph.block(index, _selected, operands.at(index))
    kept = graph.result(((math.nan,) * len(sizes),), types_of(call.operands[0]), operands.like)
    # The count is only read with `out`.
    return Counted(kept, np.int64(-1))


def _selected(job: Job, values: Values) -> Tree:
    return whole_block(job, values).arrays


def _reduce(asked: _Asked) -> Tree:
    mapped, op, dtype, axis = asked.options
    recipe = Recipe(_folding, (Reduce, mapped, op, dtype), has_init=True, inputs=mapped.inputs)
    return asked.folding("reduce", recipe, axis).reduce()


def _scan(asked: _Asked) -> Tree:
    exclusive, reverse, mapped, op, dtype, axis = asked.options
    recipe = Recipe(_folding, (Scan, mapped, op, dtype), has_init=True, inputs=mapped.inputs)
    return asked.folding("scan", recipe, axis).scan(exclusive, reverse)


def _count_if(asked: _Asked) -> Tree:
    return asked.folding(
        "count_if", Recipe(_counting, asked.options, has_init=False, inputs=1), None
    ).reduce()


def _minmax(asked: _Asked) -> Tree:
    return asked.folding(
        "minmax", Recipe(_both_ends, None, has_init=False, inputs=1), asked.options
    ).reduce()


def _position(asked: _Asked) -> Tree:
    (better, axis), (job, operands, call) = asked.options, asked.prepared(has_init=False, inputs=1)
    recipe = Recipe(
        _locating, (better, math.prod(operands.shape) <= 2**32), has_init=False, inputs=2
    )
    spec = recipe.spec((*call.operands, Source(len(trees.leaves(call.operands)), INT64)))
    return Folding("position", job, operands, recipe, spec, axis).reduce(is_indexed=True)


def _folding(options: Any, operands: Tree) -> KernelSpec:
    return fold_of(options, operands).spec


def _counting(pred: Any, operands: Tree) -> KernelSpec:
    return search.counting_if(pred, operands[0], operands[1:])


def _both_ends(_: None, operands: Tree) -> KernelSpec:
    return extremes.both_ends(*operands)


def _locating(options: Any, operands: Tree) -> KernelSpec:
    (better, is_short), (x, positions) = options, operands
    return extremes.locating(better, x, is_short, positions)


_BUILDERS: dict[Planner, Callable[[_Asked], Any]] = {
    plan_transform: _transform,
    plan_copy_if: _copy_if,
    plan_reduce: _reduce,
    plan_scan: _scan,
    search.plan_count: _count_if,
    extremes.plan_minmax: _minmax,
    extremes.plan_position: _position,
}
