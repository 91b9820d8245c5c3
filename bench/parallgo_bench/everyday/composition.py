"""The everyday jobs that take lazy inputs, finishing functions or rows."""

from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench.everyday.lines import Everyday, Line

SMOOTHING, EPSILON = 0.1, 1e-5


def _on_lazy(call: Line) -> Everyday:
    return Everyday(lambda doubled: call(doubled), dense=lambda x: call(x))


def _moving_average(x: Any) -> Any:
    def compose(first: Any, then: Any) -> Any:
        return first[0] * then[0], first[1] * then[0] + then[1]

    steps = pg.lazy(lambda v: (np.float32(1 - SMOOTHING), SMOOTHING * v), x)
    return pg.scan(steps, compose, finish=lambda step: step[1])


def _product(data: Any, columns: Any, offsets: Any, vector: Any) -> Any:
    return pg.segmented_reduce(pg.lazy(lambda a, j: a * vector[j], data, columns), offsets)


def _online_softmax(a: Any, b: Any) -> Any:
    """Each pair is the greatest element, and the sum of `exp(v - greatest)`."""
    high, low = (a, b) if a[0] > b[0] else (b, a)
    return high[0], high[1] + low[1] * np.exp(low[0] - high[0])


def _softmax(rows_1024: Any) -> Any:
    pairs = rows_1024, np.float32(1)
    top, scale = pg.reduce(
        pairs, _online_softmax, axis=1, keepdims=True, finish=lambda t: (t[0], 1 / t[1])
    )
    return pg.transform(lambda v, top, scale: np.exp(v - top) * scale, rows_1024, top, scale)


def _array_softmax(xp: Any, rows_1024: Any) -> Any:
    powers = xp.exp(rows_1024 - rows_1024.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def _standardised(rows_1024: Any) -> Any:
    """Each row is shifted by its first element, so that a large mean loses no accuracy."""

    def mean_and_scale(sums: Any) -> Any:
        mean = sums[0] / 1024
        return mean, 1 / np.sqrt(sums[1] / 1024 - mean * mean + EPSILON)

    shifted = pg.lazy(lambda v, first: v - first, rows_1024, rows_1024[:, :1])
    mean, scale = pg.transform_reduce(
        lambda v: (v, v * v), shifted, axis=1, keepdims=True, finish=mean_and_scale
    )
    return pg.transform(lambda v, mean, scale: (v - mean) * scale, shifted, mean, scale)


def _squared_length(point: Any) -> Any:
    return point[0] * point[0] + point[1] * point[1] + point[2] * point[2]


def _selected(rows: Any, mask: Any) -> Any:
    return pg.copy_if(rows, bool, stencil=mask[: len(rows)])


_NO_PYTORCH: dict[str, Line | None] = {"PyTorch": None}

_LAZY = {
    "sum of a lazy": _on_lazy(pg.reduce),
    "argmax of a lazy": _on_lazy(pg.argmax),
    "scan of a lazy": _on_lazy(pg.scan),
    "copy_if of a lazy": _on_lazy(lambda x: pg.copy_if(x, lambda v: v > 0)),
    "unique of a lazy": _on_lazy(pg.unique),
    "histogram of a lazy": _on_lazy(lambda x: pg.histogram(x, 100, range=(-20, 20))),
    "reduce_by_key of a lazy": Everyday(
        lambda runs, doubled: pg.reduce_by_key(runs, doubled),
        dense=lambda runs, x: pg.reduce_by_key(runs, x),
    ),
    "moving average, against a copy": Everyday(_moving_average, dense=lambda x: pg.copy(x)),
    "CSR product, rows of 5": Everyday(
        lambda x, columns, offsets_5, vector: _product(x, columns, offsets_5, vector),
        lambda csr_5, vector: csr_5 @ vector,
        others=_NO_PYTORCH,
    ),
    "CSR product, rows of 100": Everyday(
        lambda x, columns, offsets_100, vector: _product(x, columns, offsets_100, vector),
        lambda csr_100, vector: csr_100 @ vector,
        others=_NO_PYTORCH,
    ),
    "CSR product, power-law rows": Everyday(
        lambda x, columns, offsets_power_law, vector: _product(
            x, columns, offsets_power_law, vector
        ),
        lambda csr_power_law, vector: csr_power_law @ vector,
        others=_NO_PYTORCH,
    ),
}

_ROWS = {
    "softmax of rows of 1,024": Everyday(
        _softmax, _array_softmax, lambda rows_1024: rows_1024.softmax(1)
    ),
    "standardising rows of 1,024": Everyday(
        _standardised,
        lambda xp, rows_1024: (
            (rows_1024 - rows_1024.mean(1, keepdims=True))
            / xp.sqrt(rows_1024.var(1, keepdims=True) + EPSILON)
        ),
        lambda xp, rows_1024: xp.nn.functional.layer_norm(rows_1024, (1024,), eps=EPSILON),
    ),
    "map of the columns of rows of 3": Everyday(
        lambda coordinates: pg.transform(_squared_length, coordinates),
        dense=lambda thirds: pg.transform(_squared_length, thirds),
    ),
    "sum of the columns of rows of 3": Everyday(
        lambda coordinates: pg.reduce(coordinates), dense=lambda thirds: pg.reduce(thirds)
    ),
    "gather of rows of 3": Everyday(
        lambda rows_3, order_3: pg.gather(rows_3, order_3),
        lambda rows_3, order_3: rows_3.take(order_3, 0),
        lambda rows_3, order_3: rows_3.index_select(0, order_3),
    ),
    "gather of rows of 16": Everyday(
        lambda rows_16, order_16: pg.gather(rows_16, order_16),
        lambda rows_16, order_16: rows_16.take(order_16, 0),
        lambda rows_16, order_16: rows_16.index_select(0, order_16),
    ),
    "gather of rows of 128": Everyday(
        lambda rows_128, order_128: pg.gather(rows_128, order_128),
        lambda rows_128, order_128: rows_128.take(order_128, 0),
        lambda rows_128, order_128: rows_128.index_select(0, order_128),
    ),
    "copy_if of rows of 3": Everyday(
        lambda rows_3, mask: _selected(rows_3, mask),
        lambda rows_3, mask: rows_3[mask[: len(rows_3)]],
    ),
    "copy_if of rows of 16": Everyday(
        lambda rows_16, mask: _selected(rows_16, mask),
        lambda rows_16, mask: rows_16[mask[: len(rows_16)]],
    ),
    "copy_if of rows of 128": Everyday(
        lambda rows_128, mask: _selected(rows_128, mask),
        lambda rows_128, mask: rows_128[mask[: len(rows_128)]],
    ),
}

GROUPS = {"lazy inputs": _LAZY, "rows": _ROWS}
