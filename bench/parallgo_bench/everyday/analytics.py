"""The calls of `--analytics`: grouping, selection, sorts of rows, windows and random numbers.

The lines name their arrays as those of `calls.py` do. `x` is float32, and keys are int32.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench.everyday import checks
from parallgo_bench.everyday.inputs import KEY_COUNTS, SPREADS
from parallgo_bench.everyday.lines import Everyday, Line
from parallgo_bench.grid import A_COPY, A_SCATTER, A_SORT, DETERMINISTIC, SORTING_FIRST

_WRITTEN = {10**4: "10^4", 10**5: "10^5", 10**6: "10^6"}
# Where a minimum starts, and negated a maximum. It is beyond every value.
_BOUND = 100


def _written(count: int) -> str:
    return _WRITTEN.get(count, str(count))


def _by_keys(
    name: str, job: Callable[[int, dict[str, str]], Everyday], *cases: tuple[int, str]
) -> dict[str, Everyday]:
    """The job for each of these counts and spreads of keys, or else for all."""
    return {
        f"{name}, {_written(count)} {spread} keys": job(count, {"keys": f"{spread}_{count}"})
        for count, spread in cases or product(KEY_COUNTS, SPREADS)
    }


def _scattered_sum(count: int, x: Any, keys: Any) -> Any:
    return pg.scatter(x, keys, pg.zeros(count, x.dtype, backend=x.device), "sum")


def _index_add(count: int, x: Any, keys: Any) -> Any:
    return x.new_zeros(count).index_add_(0, keys, x)


def _deterministic_index_add(count: int, xp: Any, x: Any, keys: Any) -> Any:
    xp.use_deterministic_algorithms(True)
    try:
        return _index_add(count, x, keys)
    finally:
        xp.use_deterministic_algorithms(False)


def _weighted_histogram(count: int, x: Any, keys: Any) -> Any:
    return pg.histogram(keys, count, (0, count), weights=x)[0]


def _float_sum(ours: Line, count: int, aliases: dict[str, str]) -> Everyday:
    peers: dict[str, Line | None] = {
        "NumPy": lambda x, keys: np.bincount(keys, x, count),
        "PyTorch": partial(_index_add, count),
        DETERMINISTIC: partial(_deterministic_index_add, count),
    }
    return Everyday(partial(ours, count), others=peers, aliases=aliases)


def _at(ufunc: np.ufunc, count: int, start: int, x: Any, keys: Any) -> Any:
    ufunc.at(totals := np.full(count, start, x.dtype), keys, x)
    return totals


def _integer_sum(count: int, aliases: dict[str, str]) -> Everyday:
    return Everyday(
        partial(_scattered_sum, count),
        others={"NumPy": partial(_at, np.add, count, 0), "PyTorch": partial(_index_add, count)},
        aliases=aliases | {"x": "small"},
    )


def _extreme(op: str, count: int, aliases: dict[str, str]) -> Everyday:
    ufunc, start = (np.minimum, _BOUND) if op == "min" else (np.maximum, -_BOUND)
    return Everyday(
        lambda x, keys: pg.scatter(x, keys, pg.full(count, start, x.dtype, backend=x.device), op),
        others={
            "NumPy": partial(_at, ufunc, count, start),
            "PyTorch": lambda x, long_keys: x.new_full((count,), start).scatter_reduce_(
                0, long_keys, x, f"a{op}"
            ),
        },
        aliases=aliases,
    )


def _group_by(xp: Any, x: Any, keys: Any) -> Any:
    """Its groups come in any order."""
    return tuple(xp.DataFrame({"key": keys, "x": x}).group_by("key").sum())


def _groups(count: int, aliases: dict[str, str]) -> Everyday:
    return Everyday(
        lambda x, keys: pg.group_reduce(keys, x),
        others={"Polars": _group_by},
        dense=partial(_scattered_sum, count),
        dense_name=A_SCATTER,
        aliases=aliases,
        check=checks.groups,
    )


_BY_KEY = {
    **_by_keys("scatter sum", partial(_float_sum, _scattered_sum)),
    **_by_keys("weighted histogram", partial(_float_sum, _weighted_histogram)),
    **_by_keys("scatter int32 sum", _integer_sum),
    **_by_keys("scatter min", partial(_extreme, "min"), (100, "even")),
    **_by_keys("scatter max", partial(_extreme, "max"), (10**4, "skewed"), (10**6, "even")),
    **_by_keys("group_reduce", _groups),
    "group_reduce, 10^6 sparse int64 keys": Everyday(
        lambda x, sparse_keys: pg.group_reduce(sparse_keys, x),
        others={"Polars": lambda xp, x, sparse_keys: _group_by(xp, x, sparse_keys)},
        dense=lambda x, sparse_keys: pg.reduce_by_key(*pg.sort_by_key(sparse_keys, x)),
        dense_name=SORTING_FIRST,
        aliases={"keys": f"even_{10**6}"},
        check=checks.sparse_groups,
    ),
}


def _sort(x: Any) -> Any:
    return pg.sort(x)


def _top(k: int) -> Everyday:
    return Everyday(
        lambda x: pg.top_k(x, k),
        others={"NumPy": lambda x: np.partition(x, -k)[-k:], "PyTorch": lambda x: x.topk(k)},
        dense=_sort,
        dense_name=A_SORT,
        check=partial(checks.largest, k),
        least=k,
    )


_SELECTION = {
    **{f"top_k of {_written(k)}": _top(k) for k in (100, 10**4)},
    "kth_value of the middle": Everyday(
        lambda x: pg.kth_value(x, len(x) // 2),
        others={
            "NumPy": lambda x: np.partition(x, len(x) // 2)[len(x) // 2],
            "PyTorch": lambda x: x.kthvalue(len(x) // 2 + 1).values,
        },
        dense=_sort,
        dense_name=A_SORT,
    ),
}


def _sorted_rows(length: int) -> Everyday:
    return Everyday(
        lambda rows: pg.sort(rows),
        others={
            "NumPy": lambda rows: np.sort(rows),
            "PyTorch": lambda rows: rows.sort().values,
            "CUB": lambda cub_sort: cub_sort().reshape(-1, length),
        },
        aliases={"rows": f"rows_{length}", "offsets": f"row_offsets_{length}"},
        least=length,
    )


_SORTS = {
    **{f"sort, rows of {_written(length)}": _sorted_rows(length) for length in (8, 1024, 10**5)},
    "segmented_sort, segments of 100": Everyday(
        lambda flat_rows, offsets: pg.segmented_sort(flat_rows, offsets),
        others={
            "NumPy": lambda rows: np.sort(rows).ravel(),
            "PyTorch": lambda rows: rows.sort().values.ravel(),
            "CUB": lambda cub_sort: cub_sort(),
        },
        aliases={"rows": "rows_100", "offsets": "row_offsets_100"},
    ),
    "segmented_sort, power-law segments": Everyday(
        lambda x, offsets: pg.segmented_sort(x, offsets),
        others={"CUB": lambda cub_sort: cub_sort()},
        dense=_sort,
        dense_name=A_SORT,
        aliases={"offsets": "offsets_power_law"},
        check=checks.sorted_segments,
    ),
}


def _windows(op: str, width: int) -> Everyday:
    return Everyday(
        lambda x: pg.window_reduce(x, width, op),
        others={"Bottleneck": lambda xp, x: getattr(xp, f"move_{op}")(x, width)[width - 1 :]},
        dense=lambda x: pg.copy(x),
        dense_name=A_COPY,
        check=partial(checks.windows, op, width),
        least=width,
    )


def _repeat(counts: str) -> Everyday:
    return Everyday(
        lambda counted, counts: pg.repeat(counted, counts),
        others={
            "NumPy": lambda counted, counts: np.repeat(counted, counts),
            "PyTorch": lambda counted, counts: counted.repeat_interleave(counts),
        },
        aliases={"counts": counts},
    )


_WINDOWS = {
    **{
        f"window_reduce {op}, width {_written(width)}": _windows(op, width)
        for op, width in product(("sum", "max"), (5, 1000, 10**5))
    },
    "repeat, counts of 0 to 8": _repeat("even_counts"),
    "repeat, power-law counts": _repeat("power_law_counts"),
}


def _uniform(i: int) -> Any:
    return pg.random.uniform(1, i, dtype=np.float32)


def _normal(i: int) -> Any:
    return pg.random.normal(1, i, dtype=np.float32)


_RANDOM = {
    "fill with uniform": Everyday(
        lambda out: pg.transform(_uniform, range(len(out)), out=out),
        others={
            "NumPy": lambda generator, out: generator.random(dtype=np.float32, out=out),
            "PyTorch": lambda out: out.uniform_(),
        },
        check=partial(checks.draws, checks.UNIFORM),
    ),
    "fill with normal": Everyday(
        lambda out: pg.transform(_normal, range(len(out)), out=out),
        others={
            "NumPy": lambda generator, out: generator.standard_normal(dtype=np.float32, out=out),
            "PyTorch": lambda out: out.normal_(),
        },
        check=partial(checks.draws, checks.NORMAL),
    ),
    "shuffle": Everyday(
        lambda positions: pg.shuffle(positions, 1),
        others={
            "NumPy": lambda generator, positions: generator.permutation(positions),
            "PyTorch": lambda xp, positions: positions[
                xp.randperm(len(positions), device=positions.device)
            ],
        },
        check=checks.shuffled,
    ),
}

GROUPS = {
    "totals by key": _BY_KEY,
    "selection": _SELECTION,
    "sorts of rows": _SORTS,
    "windows and repeats": _WINDOWS,
    "random numbers": _RANDOM,
}
CALLS = {name: call for group in GROUPS.values() for name, call in group.items()}
