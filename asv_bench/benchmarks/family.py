"""Each other algorithm, on resident data of 32 bits. A call takes its result from the pool."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

import parallgo as pg
from parallgo_bench.family.data import DATA, Arrays
from parallgo_bench.grid import SETS
from parallgo_bench.resident import wait_for
from parallgo_bench.timing import Call, warmed

from .common import BACKENDS, LARGE, SMALL, Benchmark, Samples, repeats, tracks_seconds


def _indexed(size: int) -> Arrays:
    return *DATA["whole numbers"](size), np.random.default_rng(0).integers(0, size, size, np.int32)


def _grouped(size: int) -> Arrays:
    """Each key has about 1,000 values."""
    keys = np.random.default_rng(0).integers(0, size // 1000, size, np.int32)
    return keys, *DATA["float32"](size)


def _counted(size: int) -> Arrays:
    counts = np.random.default_rng(0).integers(0, 9, size // 4, np.int32)
    return *DATA["float32"](len(counts)), counts


def _first(pair: Any) -> Any:
    return pair[0]


def _filled(draw: Callable[..., Any], out: Any) -> Any:
    return pg.transform(lambda i: draw(1, i, dtype=np.float32), range(len(out)), out=out)


_DATA = DATA | {
    "unsorted keys": _grouped,
    "unsorted keys and out": lambda size: (*_grouped(size), np.zeros(size // 1000, np.float32)),
    "counts": _counted,
    "equal arrays": lambda size: DATA["whole numbers"](size) * 2,
    "random indices": _indexed,
    "random indices and out": lambda size: (*_indexed(size), np.empty(size, np.float32)),
}
# Each algorithm's data, and its further arguments. No search ends early.
CALLS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("argmin", "argmax", "minmax"), ("whole numbers",)),
    "count_if": ("whole numbers", lambda x: x > 0),
    **dict.fromkeys(("find_if", "any_of", "none_of"), ("whole numbers", lambda x: x > 100)),
    "all_of": ("whole numbers", lambda x: x < 100),
    **dict.fromkeys(("copy", "adjacent_difference"), ("whole numbers",)),
    **dict.fromkeys(("copy_if", "remove_if", "partition"), ("whole numbers", lambda x: x > 0)),
    "fill": ("whole numbers", 1),
    **dict.fromkeys(("equal", "mismatch", "inner_product"), ("equal arrays",)),
    **dict.fromkeys(("unique", "run_length_encode"), ("half repeated",)),
    "gather": ("random indices",),
    "scatter": ("random indices and out",),
    "histogram": ("flat", 256),
    **dict.fromkeys(("reduce_by_key", "scan_by_key"), ("runs of 10",)),
    **dict.fromkeys(("segmented_reduce", "segmented_scan"), ("segments of 10",)),
    "is_sorted": ("sorted",),
    **dict.fromkeys(("sort", "argsort"), ("int32",)),
    "sort_by_key": ("int32 and float32",),
    **dict.fromkeys(("lower_bound", "upper_bound", "merge", *SETS), ("half in common",)),
    "group_reduce": ("unsorted keys",),
    "segmented_sort": ("segments of 10",),
    **dict.fromkeys(("top_k", "kth_value"), ("float32", 100)),
    "window_reduce": ("float32", 100),
    "repeat": ("counts",),
    "shuffle": ("int32", 1),
}
# The calls with keywords, and the draws. Each has its data, and a function of those arrays.
LINES: dict[str, tuple[Any, ...]] = {
    "scatter, sum": ("unsorted keys and out", lambda k, x, out: pg.scatter(x, k, out, op="sum")),
    "histogram, weighted": ("equal arrays", lambda x, w: pg.histogram(x, 256, weights=w)),
    "sort, rows of 100": ("float32", lambda x: pg.sort(x.reshape(-1, 100), axis=1)),
    "merge, by key": ("half in common", lambda a, b: pg.merge((a, b), (b, a), key=_first)),
    "uniform": ("float32", lambda out: _filled(pg.random.uniform, out)),
    "normal": ("float32", lambda out: _filled(pg.random.normal, out)),
}


@lru_cache(maxsize=2)
def _on_host(data: str, size: int) -> Arrays:
    return _DATA[data](size)


class Family(Benchmark):
    params: ClassVar = [[*CALLS, *LINES], BACKENDS, [SMALL, LARGE]]
    param_names: ClassVar = ["work", "backend", "size"]

    def prepared(self, work: str, backend: str, size: int) -> Call:
        data, *more = LINES.get(work) or CALLS[work]
        algorithm: Any = more.pop() if work in LINES else getattr(pg, work)
        inputs = [pg.to_device(array, backend) for array in _on_host(data, size)]
        return warmed(partial(algorithm, *inputs, *more), wait_for(backend))

    @tracks_seconds()
    def track_seconds(self, *_: object) -> Samples:
        return repeats(self.call)
