"""Each algorithm as a user of parallgo, or of NumPy, would write it.

Each call takes the inputs and then a buffer for each result, and returns the results.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import parallgo as pg
from parallgo_bench.grid import SETS

Implementation: TypeAlias = Callable[..., tuple[Any, ...]]

BINS = 256


def _is_positive(x: Any) -> Any:
    return x > 0


def _into(algorithm: Callable[..., Any], *more: Any) -> Implementation:
    return lambda *arrays: (algorithm(*arrays[:-1], *more, out=arrays[-1]),)


_PLAIN = ["unique", "scan_by_key", "segmented_reduce", "segmented_scan", "sort", "argsort", "merge"]

OUR_CALLS: dict[str, Implementation] = {
    "sum": lambda x: (pg.reduce(x),),
    "argmin": lambda x: (pg.argmin(x),),
    "minmax": pg.minmax,
    "count_if": lambda x: (pg.count_if(x, _is_positive),),
    "copy_if": _into(pg.copy_if, _is_positive),
    "partition": lambda x, out: pg.partition(x, _is_positive, out=out)[:1],
    "reduce_by_key": lambda keys, x, *out: pg.reduce_by_key(keys, x, out=out),
    "sort_by_key": lambda keys, x, *out: pg.sort_by_key(keys, x, out=out),
    "histogram": lambda x, *out: pg.histogram(x, BINS, range=(0, 1), out=out),
    **{name: _into(getattr(pg, name)) for name in (*_PLAIN, *SETS)},
}


def _sort(x: Any, out: Any = None) -> tuple[Any]:
    if out is None:
        return (np.sort(x),)
    out[...] = x
    out.sort()
    return (out,)


def _sort_by_key(keys: Any, values: Any, *_: Any) -> tuple[Any, Any]:
    order = np.argsort(keys, kind="stable")
    return keys[order], values[order]


# NumPy hands these calls on to CuPy, if it is given CuPy's arrays.
CUPY_CALLS: dict[str, Implementation] = {
    "sum": lambda x: (x.sum().item(),),
    "argmin": lambda x: (x.argmin().item(),),
    "minmax": lambda x: (x.min().item(), x.max().item()),
    "count_if": lambda x: (int(np.count_nonzero(x > 0)),),
    "copy_if": lambda x, *_: (x[x > 0],),
    "sort": _sort,
    "argsort": lambda x, *_: (np.argsort(x, kind="stable"),),
    "sort_by_key": _sort_by_key,
    "histogram": lambda x, *_: np.histogram(x, BINS, (0, 1)),
}


def _changes(x: Any) -> Any:
    """A mask of the starts of runs, with one more True for the end."""
    changes = np.ones(len(x) + 1, bool)
    np.not_equal(x[1:], x[:-1], out=changes[1:-1])
    return changes


def _reduce_by_key(keys: Any, values: Any, _: Any = None, out: Any = None) -> tuple[Any, Any]:
    starts = np.flatnonzero(_changes(keys)[:-1])
    return keys[starts], np.add.reduceat(values, starts, out=out)


def _segmented_scan(x: Any, offsets: Any, out: Any = None) -> tuple[Any]:
    sums, starts = np.cumsum(x, out=out), offsets[:-1]
    return (np.subtract(sums, (sums[starts] - x[starts]).repeat(np.diff(offsets)), out=sums),)


def _merged(a: Any, b: Any, out: Any = None) -> Any:
    """The stable sort finds the two runs, and merges them in one pass."""
    both = np.concatenate((a, b), out=out)
    both.sort(kind="stable")
    return both


def _of_merged(kept: Callable[[Any], Any]) -> Implementation:
    """Several times as fast as `np.union1d` and its like, which sort their input anew."""

    def call(a: Any, b: Any, out: Any = None) -> tuple[Any]:
        both = _merged(a, b, out)
        return (np.compress(kept(_changes(both)), both),)

    return call


# Given no buffers these allocate, so they also compute the expected answers.
NUMPY_CALLS: dict[str, Implementation] = CUPY_CALLS | {
    "unique": lambda x, *_: (x[_changes(x)[:-1]],),
    "partition": lambda x, out=None: (np.concatenate((x[mask := x > 0], x[~mask]), out=out),),
    "reduce_by_key": _reduce_by_key,
    "scan_by_key": lambda keys, *rest: _segmented_scan(
        rest[0], np.flatnonzero(_changes(keys)), *rest[1:]
    ),
    "segmented_reduce": lambda x, offsets, out=None: (np.add.reduceat(x, offsets[:-1], out=out),),
    "segmented_scan": _segmented_scan,
    "merge": lambda *arrays: (_merged(*arrays),),
    "set_union": _of_merged(lambda changes: changes[:-1]),
    "set_intersection": _of_merged(lambda changes: ~changes[1:]),
    "set_difference": lambda a, b, *_: (np.setdiff1d(a, b, assume_unique=True),),
    "set_symmetric_difference": _of_merged(lambda changes: changes[:-1] & changes[1:]),
}
