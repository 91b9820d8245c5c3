"""The tasks of a reduce or a scan, which give the bits of one pass however a line is cut.

A block hands other tasks only the partial aggregates of its subtrees.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parallgo.algorithms.transform import copy
from parallgo.base import trees
from parallgo.dask import aggregates, launches
from parallgo.dask.aggregates import Aggregates, Subtree, from_the_left, from_the_right
from parallgo.dask.job import Arrays, FoldJob, along
from parallgo.device.layout import Shape
from parallgo.ir.primitives import Order
from parallgo.lowering.linking import Values
from parallgo.memory import host_memory

# A prefix sum's kernel adds a power of two of earlier subtrees, and at least this many.
LEAST_TOTALS = 4


class Stretch(NamedTuple):
    """Where a block starts in its line, its length, and the line's. Exact operators need none."""

    start: int = 0
    length: int | None = None
    whole: int = -1


def length(job: FoldJob, values: Values) -> int:
    return job.checked(values)[1][job.axes[0]]


def places(_: FoldJob, lengths: Sequence[int]) -> list[Stretch]:
    *starts, whole = np.cumsum([0, *lengths]).tolist()
    return [Stretch(*each, whole) for each in zip(starts, lengths, strict=True)]


def place_of(_: FoldJob, all_places: Sequence[Stretch], number: int) -> Stretch:
    return all_places[number]


def aggregates_of(job: FoldJob, values: Values, place: Stretch) -> Aggregates:
    values, shape, start = _as_scanned(job, values, place)
    if not all(shape[axis] for axis in job.axes):
        return Aggregates()
    options, axis = (job.recipe, job.axes, job.steps), job.axes[0]
    stop = start + shape[axis]
    if job.order is Order.FREE:
        total = job.run(launches.total, options, values, *job.indices(start))
        return Aggregates([Subtree(start, stop, total)])
    if job.order is Order.TREE:
        job.run(launches.spot_check, (job.recipe, axis), values)
    # The next block of an exclusive scan starts with the result at this one's last element.
    last = [(stop - 1, stop)] if job.exclusive and stop != place.whole else []
    subtrees = Aggregates()
    for first, end in (*aggregates.cuts(job, start, stop - job.exclusive), *last):
        part = job.sliced(values, axis, slice(first - start, end - start))
        subtrees.append(Subtree(first, end, job.run(launches.total, options, part)))
    return subtrees


def reduced(job: FoldJob, values: Values, parts: Sequence[Aggregates], nothing: Shape) -> Arrays:
    """`nothing` is the shape of an input with these lines and no elements."""
    if not (subtrees := aggregates.merged(job, values, parts)):
        return job.plain(job.changed(values, lambda zero, _: np.broadcast_to(zero, nothing)))
    return _finished(job, values, from_the_right(job, values, subtrees))


def scanned(
    job: FoldJob, values: Values, place: Stretch, own: Aggregates, before: Sequence[Aggregates]
) -> Arrays:
    """Scans each of the block's `own` subtrees, after the totals of all that precedes it."""
    values, shape, start = _as_scanned(job, values, place)
    (axis,) = job.axes
    results = trees.mapped(partial(_new, values, shape), job.types)
    if 0 in shape:
        return results
    outs = _part(results, axis, slice(None, None, -1 if job.reverse else 1))
    # Joins read no elements, so numbers stand in for the blocks.
    numbers = job.changed(values, lambda _, each: np.zeros((), each.dtype)[()])
    earlier: list[Subtree] = aggregates.merged(job, numbers, before)
    if job.exclusive:
        _write_first(job, values, numbers, earlier, outs)
        outs = _part(outs, axis, slice(1, None))
    stop = start + shape[axis] - job.exclusive
    for k, (first, end) in enumerate(aggregates.cuts(job, start, stop)):
        # For an exact operator the block is one stretch, and `own` is empty.
        earlier = aggregates.settled(job, numbers, [*earlier, own[k - 1]] if k else earlier)
        if job.order is Order.TREE and earlier:
            totals = [from_the_left(job, numbers, earlier)]
        else:
            totals = [subtree.total for subtree in reversed(earlier)]
        part = slice(first - start, end - start)
        _scan_subtree(job, job.sliced(values, axis, part), totals, _part(outs, axis, part))
    return results


def _as_scanned(job: FoldJob, values: Values, place: Stretch) -> tuple[Values, Shape, int]:
    """The blocks in the direction of the scan, their shape, and where they start in it."""
    values, shape = job.checked(values)
    if place.length not in (None, found := math.prod(shape[axis] for axis in job.axes)):
        raise ValueError(
            f"the Dask array's chunks give a block the length {place.length}, but it has {found}; "
            f"give the right chunks where it is made, or call .compute_chunk_sizes()"
        )
    if not job.reverse:
        return values, shape, place.start
    (axis,) = job.axes
    flipped = job.sliced(values, axis, slice(None, None, -1))
    return flipped, shape, place.whole - place.start - shape[axis]


def _finished(job: FoldJob, values: Values, total: Arrays, out: Arrays = None) -> Arrays:
    return job.run(launches.finish, (job.recipe,), values, *job.indices(), total, out=out)


def _write_first(
    job: FoldJob, values: Values, numbers: Values, earlier: list[Subtree], outs: Arrays
) -> None:
    """An exclusive scan's first result in a block."""
    (axis,) = job.axes
    if not earlier:
        job.plain(job.sliced(values, axis, slice(1)), _part(outs, axis, slice(1)))
    else:
        fold = from_the_left if job.order is Order.TREE else from_the_right
        _finished(job, numbers, fold(job, numbers, earlier), _part(outs, axis, 0))


def _scan_subtree(job: FoldJob, values: Values, totals: list[Arrays], outs: Arrays) -> None:
    """`totals` precede the subtree, nearest first."""
    (axis,), recipe = job.axes, job.recipe
    if job.order is Order.TREE and totals and totals[0][0].size > 1:
        _scan_with_carry_in(job, values, totals[0], outs)
        return
    mask = (1 << len(totals)) - 1
    if job.order is Order.PREFIX_SUM and totals:
        depth = max(1 << (len(totals) - 1).bit_length(), LEAST_TOTALS)
        totals = totals + totals[:1] * (depth - len(totals))
    table = aggregates.table_of(totals) if totals else None
    job.run(launches.scan_subtree, (recipe, axis, len(totals)), values, table, mask, out=outs)


def _scan_with_carry_in(job: FoldJob, values: Values, lead: Arrays, outs: Arrays) -> None:
    (axis,) = job.axes
    values = job.changed(
        values, lambda block, _: along(block, axis - 1, None) if block.ndim >= -axis else block
    )
    lead = _part(_part(lead, axis, None), axis, None)
    is_real = np.array([False, True]).reshape(2, *[1] * -axis)
    doubled = job.run(launches.scan_with_carry_in, (job.recipe, axis), values, lead, is_real)
    copy(_part(doubled, axis - 1, 1), out=outs, backend=job.backend)


def _part(arrays: Arrays, axis: int, part: slice | int | None) -> Arrays:
    return trees.mapped(lambda array: along(array, axis, part), arrays)


def _new(values: Values, shape: Shape, dtype: Any) -> Any:
    """An array of the kind of a task's arrays."""
    for value in values:
        if hasattr(value, "shape") and not isinstance(value, np.ndarray | np.generic):
            return np.empty_like(value, dtype, "C", shape=shape)
    return host_memory.empty(shape, dtype)
