"""The graphs of the calls that are a reduce or a scan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, product
from typing import Any

import numpy as np
from dask.task_spec import List, TaskRef
from numpy.lib.array_utils import normalize_axis_tuple

from parallgo.base import trees
from parallgo.base.dtypes import BOOL
from parallgo.dask import aggregates, tasks
from parallgo.dask.graph import Graph, gathered, preceding
from parallgo.dask.job import Arrays, FoldJob, Job, whole_block
from parallgo.dask.launches import Recipe
from parallgo.dask.operands import Chunks, Index, Operands, block_indices, require_known
from parallgo.dask.tasks import Stretch
from parallgo.device.layout import dense_strides
from parallgo.ir.primitives import Order, Scan
from parallgo.lowering.spec import KernelSpec


class FoldGraph:
    """The blocks of a call, in lines: one for each block of the axes that it does not run along."""

    # Set by `_start`, once the axes are final: the chunks of those other axes, and the graph.
    _kept: Chunks
    _graph: Graph

    def __init__(
        self, label: str, job: Job, operands: Operands, recipe: Recipe, spec: KernelSpec
    ) -> None:
        self._label, self._job, self._operands = label, job, operands
        self._recipe, self._spec = recipe, spec
        self._options = recipe.algorithm.named(recipe.options)
        rank, axis = len(operands.chunks), self._options.get("axis")
        self._axes = sorted(range(rank) if axis is None else normalize_axis_tuple(axis, rank))
        self._is_flattened = axis is None and rank != 1

    def result(self) -> Arrays:
        if isinstance(self._spec.primitive, Scan):
            return self._scan(
                bool(self._options.get("exclusive")), bool(self._options.get("reverse"))
            )
        return self._reduce(self._recipe.rule.is_indexed)

    def _reduce(self, is_indexed: bool) -> Arrays:
        operands, given_axes = self._operands, self._axes
        # An index over several axes is counted from their lengths, if those are known.
        is_uncounted = is_indexed and math.isnan(sum(operands.shape))
        needs_order = self._spec.fold.order is not Order.FREE or is_uncounted
        if len(given_axes) > 1 and self._is_cut() and needs_order:
            self._merge_axes()
        self._make_room_for_triples()
        shape, axes = operands.shape, self._axes
        steps = [0] * len(shape)
        strides = dense_strides(tuple(shape[k] for k in axes), BOOL)
        for axis, step in zip(axes, strides, strict=True):
            steps[axis] = step
        graph = self._start(steps=tuple(steps) if is_indexed else ())
        places = self._places(is_indexed, steps) if self._is_cut() else []
        for line in block_indices(self._kept):
            blocks = self._blocks(line)
            if not self._is_cut():
                graph.block(line, whole_block, operands.at(blocks[0], line))
                continue
            nothing = [sizes[k] for sizes, k in zip(self._kept, line, strict=True)]
            for axis in given_axes:
                nothing.insert(axis, 0)
            parts = List(*gathered(self._aggregates(blocks, places), self._merge))
            graph.block(line, tasks.reduced, operands.at(line=line), parts, tuple(nothing))
        like = operands.like if self._kept else np.empty(0)
        return graph.result(self._kept, self._spec.dtypes, like)

    def _scan(self, exclusive: bool, reverse: bool) -> Arrays:
        if self._is_flattened:
            self._merge_axes()
        operands, is_free = self._operands, self._spec.fold.order is Order.FREE
        chunks = operands.chunks
        self._make_room_for_triples()
        graph = self._start(exclusive=exclusive, reverse=reverse)
        steps, direction = [1] * len(operands.chunks), -1 if reverse else 1
        places = self._places(False, steps)[::direction] if self._is_cut() else []
        for line in block_indices(self._kept):
            blocks = self._blocks(line)[::direction]
            if not self._is_cut():
                graph.block(blocks[0], whole_block, operands.at(blocks[0], line))
                continue
            own = self._aggregates(blocks, places)
            for k, before in enumerate(preceding(own, self._merge)):
                totals = (List() if is_free else own[k], List(*before))
                values = operands.at(blocks[k], line)
                graph.block(blocks[k], tasks.scanned, values, places[k], *totals)
        results = graph.result(operands.chunks, self._spec.dtypes, operands.like)
        if operands.chunks is chunks:
            return results
        return trees.mapped(lambda result: result.rechunk(chunks), results)

    def _make_room_for_triples(self) -> None:
        """An operator is checked on three neighbours, which some block must hold."""
        if self._spec.fold.order is Order.TREE and self._is_cut():
            self._operands.lengthen(self._axes[0], 3)

    def _is_cut(self) -> bool:
        return any(len(self._operands.chunks[axis]) > 1 for axis in self._axes)

    def _merge_axes(self) -> None:
        self._operands.merge_axes(self._axes)
        self._axes = [len(self._operands.chunks) - 1]

    def _start(self, **settings: Any) -> Graph:
        operands, spec, rank = self._operands, self._spec, len(self._operands.chunks)
        self._kept = tuple(c for k, c in enumerate(operands.chunks) if k not in self._axes)
        if self._is_cut():
            require_known(*self._kept, why="the call runs along another axis that is cut")
        operands.line_up_init(self._kept)
        job = FoldJob(
            **vars(replace(self._job, inputs=operands.declared())),
            is_short=self._recipe.is_short,
            order=spec.fold.order,
            types=spec.dtypes,
            axes=tuple(axis - rank for axis in self._axes),
            **settings,
        )
        self._graph = Graph(self._label, job, operands.values)
        return self._graph

    def _blocks(self, line: Index) -> list[Index]:
        kept, chunks = iter(line), self._operands.chunks
        ranges = (range(len(c)) if k in self._axes else [next(kept)] for k, c in enumerate(chunks))
        return list(product(*ranges))

    def _places(self, is_indexed: bool, steps: Sequence[int]) -> Sequence[Stretch | TaskRef]:
        """Where each block lies in its line. If Dask does not know that, tasks find it out."""
        graph, operands = self._graph, self._operands
        blocks = self._blocks((0,) * len(self._kept))
        if self._spec.fold.order is Order.FREE and not is_indexed:
            return [Stretch()] * len(blocks)
        if math.isnan(whole := math.prod(operands.shape[axis] for axis in self._axes)):
            lengths = [graph.step("length", tasks.length, operands.at(at)) for at in blocks]
            found = graph.step("places", tasks.places, List(*lengths))
            return [graph.step("place", tasks.place_of, found, k) for k in range(len(blocks))]
        chunks = {axis: operands.chunks[axis] for axis in self._axes}
        starts = {axis: [0, *accumulate(sizes)] for axis, sizes in chunks.items()}
        return [
            Stretch(
                sum(starts[axis][at[axis]] * steps[axis] for axis in chunks),
                math.prod(sizes[at[axis]] for axis, sizes in chunks.items()),
                whole,
            )
            for at in blocks
        ]

    def _aggregates(
        self, blocks: Sequence[Index], places: Sequence[Stretch | TaskRef]
    ) -> list[TaskRef]:
        return [
            self._graph.step("totals", tasks.aggregates_of, self._operands.at(block), place)
            for block, place in zip(blocks, places, strict=True)
        ]

    def _merge(self, parts: Sequence[TaskRef]) -> TaskRef:
        return self._graph.step("merge", aggregates.merged, self._operands.at(), List(*parts))
