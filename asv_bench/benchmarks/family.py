"""Each other algorithm, on resident data of 32 bits. A call takes its result from the pool."""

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


_DATA = DATA | {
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
}


@lru_cache(maxsize=2)
def _on_host(data: str, size: int) -> Arrays:
    return _DATA[data](size)


class Family(Benchmark):
    params: ClassVar = [list(CALLS), BACKENDS, [SMALL, LARGE]]
    param_names: ClassVar = ["work", "backend", "size"]

    def prepared(self, work: str, backend: str, size: int) -> Call:
        algorithm, (data, *more) = getattr(pg, work), CALLS[work]
        inputs = [pg.to_device(array, backend) for array in _on_host(data, size)]
        return warmed(partial(algorithm, *inputs, *more), wait_for(backend))

    @tracks_seconds()
    def track_seconds(self, *_: object) -> Samples:
        return repeats(self.call)
