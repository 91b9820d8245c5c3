"""The graph of `histogram`: the least and greatest element if it needs them, then the counts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef

from parallgo.algorithms.bins import MOST_BINS, finite_ends
from parallgo.algorithms.extremes import minmax
from parallgo.algorithms.histogram import histogram
from parallgo.algorithms.reduce import reduce
from parallgo.algorithms.transfer import to_host
from parallgo.base import dtypes
from parallgo.dask.calls import new_job
from parallgo.dask.graph import Graph, gathered
from parallgo.dask.job import Arrays, Job
from parallgo.dask.operands import Operands, block_indices
from parallgo.device import inputs, registry
from parallgo.device.registry import BackendName
from parallgo.lowering.linking import Values


def histogram_graph(
    x: Any, bins: Any, ends: Any, density: bool, out: Any, backend: BackendName
) -> Arrays:
    job, ends = new_job(out, backend), tuple(ends) if isinstance(ends, Iterator) else ends
    if inputs.holds_dask(bins) or inputs.is_dask(ends) or not inputs.is_dask(x):
        raise TypeError(
            "bins cannot be a Dask collection, and the ends of range only if x is; call .compute()"
        )
    operands = Operands(["x"], [x])
    has_edges = inputs.is_zipped(bins) or np.ndim(bins) > 0
    operands.line_up()
    types = [each.dtype for each in _dry_run(x.dtype, bins, None if has_edges else ends)]
    bins, count = (np.array(to_host(bins)), len(bins) - 1) if has_edges else (int(bins),) * 2
    ends = [] if ends is None or has_edges else [*ends]
    job = replace(job, inputs=operands.declared())
    graph = Graph("histogram", job, [*operands.values, bins, *ends])
    blocks = [operands.at(index) for index in block_indices(operands.chunks)]

    def merged(stage: str, merge: Callable[..., Any], parts: Sequence[TaskRef]) -> List:
        return List(*gathered(parts, lambda some: graph.step(stage, merge, List(*some))))

    given = List(*(TaskRef((end.name,)) if inputs.is_dask(end) else end for end in ends))
    if not (ends or has_edges):
        parts = [graph.step("ends", _ends, block) for block in blocks]
        given = graph.step("ends", _outer_ends, merged("ends", _outer_ends, parts))
    arguments = graph.step("bins", _arguments, bins, given)
    parts = [graph.step("counts", _counted, block, arguments) for block in blocks]
    graph.block((0,), _added, merged("counts", _added, parts))
    lengths = (((count,),), ((count + 1,),))
    counts, edges = graph.members([*zip(lengths, types, strict=True)], operands.like)
    if density:
        backend = job.backend or job.default
        counts = counts.map_blocks(_density, edges, backend, meta=counts._meta.astype(float))
    return counts, edges


def _density(counts: Any, edges: Any, backend: BackendName) -> Any:
    """A histogram of the left edges, with the counts as their weights."""
    return histogram(edges[:-1], edges, weights=counts, density=True, backend=backend)[0]


def _dry_run(dtype: Any, bins: Any, ends: Any) -> Arrays:
    """Checks the arguments on no elements, which gives results of the right types."""
    if has_dask_end := inputs.holds_dask(ends):
        ends = tuple(_kind_of(end)(k) for k, end in enumerate(ends))
    if (ends is None or has_dask_end) and isinstance(bins, int | np.integer):
        # The true range may hold more bins than this one.
        bins = 1 if 0 < bins < MOST_BINS else bins
    return histogram(np.empty(0, dtypes.checked(dtype)), bins, range=ends, backend=registry.HOST)


def _kind_of(end: Any) -> Any:
    if isinstance(end, da.Array) and not end.ndim:
        return end.dtype.type
    if not (isinstance(end, Real) and math.isfinite(end)):
        raise ValueError(
            f"each end of range must be a finite number, or a Dask array of no dimensions; one is "
            f"{end!r}"
        )
    return type(end)


def _ends(job: Job, values: Values) -> Sequence[Any]:
    (block,), shape = job.checked(values)
    if 0 in shape:
        return ()
    kind = np.uint8 if block.dtype == bool else block.dtype.type
    return finite_ends(*map(kind, minmax(block, backend=job.backend)))


def _outer_ends(job: Job, parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    ends = [end for part in parts for end in part]
    return minmax(ends, backend=job.backend) if ends else ()


def _arguments(_: Job, bins: Any, ends: Sequence[Any]) -> dict[str, Any]:
    """A task of its own, so that long edges stand in the graph once."""
    return {"bins": bins, "range": tuple(ends) or None}


def _counted(job: Job, values: Values, arguments: dict[str, Any]) -> Arrays:
    return histogram(*job.checked(values)[0], **arguments, backend=job.backend)


def _added(job: Job, parts: Sequence[Arrays]) -> Arrays:
    counts = np.stack([counts for counts, _ in parts])
    return reduce(counts, axis=0, backend=job.backend), parts[0][1]
