"""The everyday calls. asv runs some on other commits, so they use only parallgo's public names.

A function's parameters name its arrays, from `inputs.py`: `x` and `y` are float32, and `m` is `x`
in rows of 1,000. `xp` is NumPy or CuPy, and `special` is SciPy's or CuPy's special functions.
"""

import math
from operator import add, mul
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench.everyday import composition
from parallgo_bench.everyday.inputs import MANY_BINS, SIDE
from parallgo_bench.everyday.lines import Everyday
from parallgo_bench.grid import DRIVER


def _average(a: Any, b: Any, c: Any, d: Any) -> Any:
    return 0.25 * (a + b + c + d)


def _gelu(v: Any) -> Any:
    return 0.5 * v * (1 + math.erf(v * 0.5**0.5))


def _add_dense(x: Any, y: Any) -> Any:
    return pg.transform(add, x, y)


def _sum(x: Any) -> Any:
    return pg.reduce(x)


_ELEMENTWISE = {
    "x + y": Everyday(_add_dense, lambda x, y: x + y),
    "2 * x + y": Everyday(
        lambda x, y: pg.saxpy(2, x, y), lambda x, y: 2 * x + y, lambda x, y: y.add(x, alpha=2)
    ),
    "where": Everyday(
        lambda mask, x, y: pg.transform(lambda c, a, b: a if c else b, mask, x, y),
        lambda xp, mask, x, y: xp.where(mask, x, y),
    ),
    "clip": Everyday(
        lambda x: pg.transform(lambda v: min(max(v, -1), 1), x), lambda x: x.clip(-1, 1)
    ),
    "x > 0": Everyday(lambda x: pg.transform(lambda v: v > 0, x), lambda x: x > 0),
    "uint8 to float32": Everyday(
        lambda octets: pg.transform(lambda v: np.float32(v), octets),
        lambda octets: octets.astype(np.float32),
        lambda octets: octets.float(),
    ),
    "int64 // 7": Everyday(
        lambda longs: pg.transform(lambda v: v // 7, longs), lambda longs: longs // 7
    ),
    "float16 * 2": Everyday(
        lambda halves: pg.transform(lambda v: v * 2, halves), lambda halves: halves * 2
    ),
    "abs of complex128": Everyday(
        lambda complexes: pg.transform(abs, complexes), lambda complexes: abs(complexes)
    ),
    "diff": Everyday(lambda x: pg.adjacent_difference(x)[1:], lambda xp, x: xp.diff(x)),
}

_FUNCTIONS = {
    "sqrt": Everyday(
        lambda positive: pg.transform(np.sqrt, positive), lambda xp, positive: xp.sqrt(positive)
    ),
    "exp": Everyday(lambda x: pg.transform(np.exp, x), lambda xp, x: xp.exp(x)),
    "exp of float64": Everyday(
        lambda doubles: pg.transform(np.exp, doubles), lambda xp, doubles: xp.exp(doubles)
    ),
    "log": Everyday(
        lambda positive: pg.transform(np.log, positive), lambda xp, positive: xp.log(positive)
    ),
    "sin": Everyday(lambda x: pg.transform(np.sin, x), lambda xp, x: xp.sin(x)),
    "tanh": Everyday(lambda x: pg.transform(np.tanh, x), lambda xp, x: xp.tanh(x)),
    "arctan": Everyday(lambda x: pg.transform(np.arctan, x), lambda xp, x: xp.arctan(x)),
    "erf": Everyday(lambda x: pg.transform(math.erf, x), lambda special, x: special.erf(x)),
    "x ** y": Everyday(
        lambda positive, y: pg.transform(lambda a, b: a**b, positive, y),
        lambda positive, y: positive**y,
    ),
    "GELU": Everyday(
        lambda x: pg.transform(_gelu, x),
        lambda special, x: 0.5 * x * (1 + special.erf(x * 0.5**0.5)),
        lambda xp, x: xp.nn.functional.gelu(x),
    ),
    "sigmoid": Everyday(
        lambda x: pg.transform(lambda v: 1 / (1 + np.exp(-v)), x),
        lambda xp, x: 1 / (1 + xp.exp(-x)),
        lambda x: x.sigmoid(),
    ),
}

_LAYOUTS = {
    "m + row": Everyday(
        lambda m, row: pg.transform(add, m, row), lambda m, row: m + row, dense=_add_dense
    ),
    "m * column": Everyday(
        lambda m, column: pg.transform(mul, m, column),
        lambda m, column: m * column,
        dense=lambda x, y: pg.transform(mul, x, y),
    ),
    "rows of 3 + row": Everyday(
        lambda rows_3, xyz: pg.transform(add, rows_3, xyz),
        lambda rows_3, xyz: rows_3 + xyz,
        dense=_add_dense,
    ),
    "a stencil of four slices": Everyday(
        lambda neighbours: pg.transform(_average, *neighbours),
        lambda neighbours: _average(*neighbours),
        dense=lambda flat_neighbours: pg.transform(_average, *flat_neighbours),
    ),
    "m[:, :900] * 2": Everyday(
        lambda left_columns: pg.transform(lambda v: v * 2, left_columns),
        lambda left_columns: left_columns * 2,
        dense=lambda x: pg.transform(lambda v: v * 2, x[: len(x) * 9 // 10]),
    ),
    "table[i, j]": Everyday(
        lambda table, i, j: pg.transform(lambda r, c: table[r, c], i, j),
        lambda table, i, j: table[i, j],
        dense=lambda cells, i, j: pg.transform(lambda r, c: cells[r * SIDE + c], i, j),
    ),
    "m.T * 2": Everyday(
        lambda transposed: pg.transform(lambda v: v * 2, transposed),
        lambda transposed: transposed * 2,
    ),
    "m.T, copied to C order": Everyday(
        lambda transposed, wide_out: pg.copy(transposed, out=wide_out),
        lambda xp, transposed, wide_out: xp.copyto(wide_out, transposed) or wide_out,
        lambda transposed, wide_out: wide_out.copy_(transposed),
        given=DRIVER,
    ),
    "sum of m.T": Everyday(
        lambda transposed: pg.reduce(transposed), lambda transposed: transposed.sum(), given=DRIVER
    ),
    "sum of m.T, axis 1": Everyday(
        lambda transposed: pg.reduce(transposed, axis=1),
        lambda transposed: transposed.sum(1),
        given=DRIVER,
    ),
    "sum of m[:, :900]": Everyday(
        lambda left_columns: pg.reduce(left_columns), lambda left_columns: left_columns.sum()
    ),
    "sum of x[::2]": Everyday(
        lambda every_other: pg.reduce(every_other), lambda every_other: every_other.sum()
    ),
    "sum of NCHW, axes 0, 2, 3": Everyday(
        lambda nchw: pg.reduce(nchw, axis=(0, 2, 3)), lambda nchw: nchw.sum((0, 2, 3))
    ),
}

_REDUCTIONS = {
    "sum": Everyday(_sum, lambda x: x.sum(), others={"oneTBB": lambda library, x: library.sum(x)}),
    "sum of float16": Everyday(lambda halves: pg.reduce(halves), lambda halves: halves.sum()),
    "sum of float64": Everyday(lambda doubles: pg.reduce(doubles), lambda doubles: doubles.sum()),
    "sum of complex128": Everyday(
        lambda complexes: pg.reduce(complexes), lambda complexes: complexes.sum()
    ),
    "sum of int32": Everyday(lambda labels: pg.reduce(labels), lambda labels: labels.sum()),
    "sum of bool": Everyday(lambda mask: pg.reduce(mask), lambda xp, mask: xp.count_nonzero(mask)),
    "max": Everyday(lambda x: pg.reduce(x, "max"), lambda x: x.max()),
    "minmax": Everyday(
        lambda x: pg.minmax(x), lambda x: (x.min(), x.max()), lambda x: tuple(x.aminmax())
    ),
    "argmax": Everyday(lambda x: pg.argmax(x), lambda x: x.argmax()),
    "dot": Everyday(lambda x, y: pg.inner_product(x, y), lambda x, y: x.dot(y)),
    "any NaN": Everyday(lambda x: pg.any_of(x, np.isnan), lambda xp, x: xp.isnan(x).any()),
    "count_if of bytes, few hits": Everyday(
        lambda octets: pg.count_if(octets, lambda v: v == 10),
        lambda xp, octets: xp.count_nonzero(octets == 10),
    ),
}

_AXES = {
    "sum along rows of 3": Everyday(
        lambda rows_3: pg.reduce(rows_3, axis=1), lambda rows_3: rows_3.sum(1)
    ),
    "sum along rows of 16": Everyday(
        lambda rows_16: pg.reduce(rows_16, axis=1), lambda rows_16: rows_16.sum(1)
    ),
    "sum along rows of 100": Everyday(
        lambda rows_100: pg.reduce(rows_100, axis=1), lambda rows_100: rows_100.sum(1)
    ),
    "sum along rows of 1,000": Everyday(lambda m: pg.reduce(m, axis=1), lambda m: m.sum(1)),
    "sum along rows of 50,000": Everyday(
        lambda rows_50000: pg.reduce(rows_50000, axis=1), lambda rows_50000: rows_50000.sum(1)
    ),
    "sum down 3 columns": Everyday(
        lambda rows_3: pg.reduce(rows_3, axis=0), lambda rows_3: rows_3.sum(0)
    ),
    "sum down 1,000 columns": Everyday(lambda m: pg.reduce(m, axis=0), lambda m: m.sum(0)),
    "max along rows of 100": Everyday(
        lambda rows_100: pg.reduce(rows_100, "max", axis=1),
        lambda xp, rows_100: xp.amax(rows_100, 1),
    ),
    "argmax along rows of 3": Everyday(
        lambda rows_3: pg.argmax(rows_3, axis=1), lambda rows_3: rows_3.argmax(1)
    ),
    "argmax along rows of 100": Everyday(
        lambda rows_100: pg.argmax(rows_100, axis=1), lambda rows_100: rows_100.argmax(1)
    ),
    "argmax along rows of 50,000": Everyday(
        lambda rows_50000: pg.argmax(rows_50000, axis=1), lambda rows_50000: rows_50000.argmax(1)
    ),
    "argmax down 1,000 columns": Everyday(lambda m: pg.argmax(m, axis=0), lambda m: m.argmax(0)),
}

_SCANS = {
    "cumsum": Everyday(lambda x: pg.scan(x), lambda x: x.cumsum(0)),
    "cumsum of int64": Everyday(lambda longs: pg.scan(longs), lambda longs: longs.cumsum(0)),
    "cumsum along rows of 3": Everyday(
        lambda rows_3: pg.scan(rows_3, axis=1), lambda rows_3: rows_3.cumsum(1)
    ),
    "cumsum along rows of 1,000": Everyday(lambda m: pg.scan(m, axis=1), lambda m: m.cumsum(1)),
    "cumsum down 1,000 columns": Everyday(lambda m: pg.scan(m, axis=0), lambda m: m.cumsum(0)),
    "scan with logaddexp": Everyday(
        lambda x: pg.scan(x, np.logaddexp),
        # In float32, NumPy's running total stops growing.
        lambda x: np.logaddexp.accumulate(x, dtype=np.float64),
        lambda x: x.logcumsumexp(0),
        others={"CuPy": None},
    ),
}


def _assign(x: Any, permutation: Any, out: Any) -> Any:
    out[permutation] = x
    return out


def _keep_positive(sizes: tuple[int, ...] = ()) -> Everyday:
    return Everyday(lambda x: pg.copy_if(x, lambda v: v > 0), lambda x: x[x > 0], sizes=sizes)


_INDEXING = {
    "copy_if, half kept": _keep_positive(),
    "copy_if of bytes, few hits": Everyday(
        lambda octets: pg.copy_if(octets, lambda v: v < 2), lambda octets: octets[octets < 2]
    ),
    "nonzero": Everyday(
        lambda mask: pg.copy_if(range(len(mask)), bool, stencil=mask),
        lambda xp, mask: xp.flatnonzero(mask),
        lambda mask: mask.nonzero()[:, 0],
    ),
    "gather": Everyday(
        lambda x, permutation: pg.gather(x, permutation), lambda x, permutation: x[permutation]
    ),
    "scatter": Everyday(lambda x, permutation, out: pg.scatter(x, permutation, out), _assign),
    "searchsorted in 1,000": Everyday(
        lambda edges, x: pg.lower_bound(edges, x), lambda xp, edges, x: xp.searchsorted(edges, x)
    ),
}


def _histogram(bins: int) -> Everyday:
    return Everyday(
        lambda samples: pg.histogram(samples, bins, range=(0, MANY_BINS))[0],
        lambda xp, samples: xp.histogram(samples, bins, (0, MANY_BINS))[0],
        lambda samples: samples.histc(bins, 0, MANY_BINS),
    )


_SORTS = {
    "sort": Everyday(lambda x: pg.sort(x), lambda xp, x: xp.sort(x), lambda x: x.sort().values),
    "argsort of int64": Everyday(
        lambda permutation: pg.argsort(permutation), lambda permutation: permutation.argsort()
    ),
    "argsort of sorted input": Everyday(
        lambda ascending: pg.argsort(ascending),
        lambda xp, ascending: xp.argsort(ascending, kind="stable"),
        lambda ascending: ascending.argsort(stable=True),
    ),
    "unique of 1,000 labels": Everyday(
        lambda labels: pg.unique(pg.sort(labels)), lambda xp, labels: xp.unique(labels)
    ),
    "bincount of 1,000 labels": Everyday(
        lambda labels: pg.histogram(labels, 1000, range=(0, 1000))[0],
        lambda xp, labels: xp.bincount(labels, minlength=1000),
    ),
    "histogram, 100 bins": _histogram(100),
    "histogram, 10^6 bins": _histogram(MANY_BINS),
}

_SMALL = {
    "sort of float64": Everyday(
        lambda doubles: pg.sort(doubles),
        lambda xp, doubles: xp.sort(doubles),
        lambda doubles: doubles.sort().values,
        sizes=(10**3, 10**4, 10**5),
    ),
    "a + b": Everyday(lambda x, y: x + y, lambda x, y: x + y, sizes=(10**3,)),
    "copy_if": _keep_positive(sizes=(10**3,)),
    "sum of a tensor": Everyday(
        _sum,
        lambda x: x.sum(),
        others={"NumPy": None, "CuPy": None},
        given="PyTorch",
        sizes=(10**3,),
    ),
    "saxpy of tensors": Everyday(
        lambda x, y: pg.saxpy(2, x, y),
        lambda x, y: y.add(x, alpha=2),
        others={"NumPy": None, "CuPy": None},
        given="PyTorch",
        sizes=(10**3,),
    ),
    "saxpy of native arrays, to out": Everyday(
        lambda x, y, out: pg.saxpy(2, x, y, out=out),
        lambda xp, x, y, out: xp.add(xp.multiply(x, 2, out), y, out),
        lambda xp, x, y, out: xp.add(y, x, alpha=2, out=out),
        others={"Thrust": lambda library, x, y, out: library.saxpy(2, x, y, out) or out.buffer},
        given=DRIVER,
        sizes=(10**3, 10**6),
    ),
}

# The calls of a group share their uploaded arrays.
GROUPS = {
    "element-wise": _ELEMENTWISE,
    "functions": _FUNCTIONS,
    "layouts": _LAYOUTS,
    "reductions": _REDUCTIONS,
    "axes": _AXES,
    "scans": _SCANS,
    "indexing": _INDEXING,
    "sorts and counts": _SORTS,
    **composition.GROUPS,
    "small calls": _SMALL,
}
CALLS = {name: call for group in GROUPS.values() for name, call in group.items()}
