"""The graph of `histogram`: the least and greatest element if it needs them, then the counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef

from parallgo import dtypes, inputs, registry
from parallgo.algorithms.extremes import minmax
from parallgo.algorithms.histogram import MOST_BINS, finite_ends, histogram
from parallgo.algorithms.reduce import reduce
from parallgo.algorithms.transfer import to_host
from parallgo.lazy.calls import new_job
from parallgo.lazy.graph import Graph, gathered, member
from parallgo.lazy.job import Job
from parallgo.lazy.operands import Operands, indices
from parallgo.plan import Values
from parallgo.registry import BackendName
from parallgo.trees import Tree


def lazy_histogram(x: Any, bins: Any, ends: Any, out: Any, backend: BackendName) -> Tree:
    job = new_job(out, backend)
    if not isinstance(x, da.Array) or inputs.is_lazy(bins) or inputs.is_lazy(ends):
        raise TypeError(
            "of histogram's arguments only x can be a Dask array, and with it each end of range; "
            "call .compute() on the others"
        )
    operands, has_edges = Operands([x], False, 1), inputs.is_zipped(bins) or np.ndim(bins) > 0
    operands.line_up()
    types = [each.dtype for each in _rehearsed(x.dtype, bins, None if has_edges else ends)]
    bins, count = (np.array(to_host(bins)), len(bins) - 1) if has_edges else (int(bins),) * 2
    ends = [] if ends is None or has_edges else [*ends]
    job = replace(job, inputs=operands.declared())
    graph = Graph("histogram", job, [*operands.values, bins, *ends])
    blocks = [operands.at(index) for index in indices(operands.chunks)]

    def merged(stage: str, merge: Callable[..., Any], parts: Sequence[TaskRef]) -> List:
        return List(*gathered(parts, lambda some: graph.step(stage, merge, List(*some))))

    given = List(*(TaskRef((end.name,)) if inputs.is_lazy(end) else end for end in ends))
    if not (ends or has_edges):
        parts = [graph.step("ends", _ends, block) for block in blocks]
        given = graph.step("ends", _outer_ends, merged("ends", _outer_ends, parts))
    arguments = graph.step("bins", _arguments, bins, given)
    parts = [graph.step("counts", _counted, block, arguments) for block in blocks]
    graph.block((0,), _added, merged("counts", _added, parts))
    both = graph.result(((count,),), types[0], operands.like)
    return tuple(
        both.map_blocks(member, k, chunks=(count + k,), meta=np.empty_like(both._meta, dtype))
        for k, dtype in enumerate(types)
    )


def _rehearsed(dtype: Any, bins: Any, ends: Any) -> Tree:
    """Checks the arguments on no elements, which gives results of the right types."""
    has_lazy_end = isinstance(ends, tuple | list) and any(map(inputs.is_lazy, ends))
    if has_lazy_end:
        if any(map(np.ndim, ends)):
            raise ValueError(f"range must be two numbers; it is {ends!r}")
        kinds = (end.dtype.type if hasattr(end, "dtype") else type(end) for end in ends)
        ends = tuple(kind(k) for k, kind in enumerate(kinds))
    if (ends is None or has_lazy_end) and isinstance(bins, int | np.integer):
        # The true range may hold more bins than this one.
        bins = 1 if 0 < bins < MOST_BINS else bins
    return histogram(np.empty(0, dtypes.checked(dtype)), bins, range=ends, backend=registry.HOST)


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


def _counted(job: Job, values: Values, arguments: dict[str, Any]) -> Tree:
    return histogram(*job.checked(values)[0], **arguments, backend=job.backend)


def _added(job: Job, parts: Sequence[Tree]) -> Tree:
    counts = np.stack([counts for counts, _ in parts])
    return reduce(counts, axis=0, backend=job.backend), parts[0][1]
