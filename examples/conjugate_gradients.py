"""Conjugate gradients for heat on a square plate. The sparse matrix stays on the device."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sparse
from compare import compare, size
from scipy.sparse.linalg import cg

import parallgo as pg

TOLERANCE = 1e-8


def product(matrix: Any, x: Any) -> Any:
    """`matrix @ x`, from the three arrays of a CSR matrix."""
    values, columns, offsets = matrix
    terms = pg.lazy(lambda value, column: value * x[column], values, columns)
    return pg.segmented_reduce(terms, offsets)


def with_parallgo(a: Any, b: Any) -> Any:
    matrix = pg.to_device((a.data, a.indices, a.indptr))
    residual, direction = pg.to_device(b), pg.to_device(b)
    x = pg.zeros_like(residual)
    error = first_error = pg.inner_product(residual, residual)
    while error > TOLERANCE**2 * first_error:
        image = product(matrix, direction)
        step = error / pg.inner_product(direction, image)
        pg.saxpy(step, direction, x, out=x)
        pg.saxpy(-step, image, residual, out=residual)
        error, last_error = pg.inner_product(residual, residual), error
        pg.saxpy(error / last_error, direction, residual, out=direction)
    return (pg.to_host(x),)


def with_scipy(a: Any, b: Any) -> Any:
    return cg(a, b, rtol=TOLERANCE)[:1]


if __name__ == "__main__":
    side = math.isqrt(size(10**6))
    line = sparse.diags_array([-1, 2.05, -1], offsets=[-1, 0, 1], shape=(side, side))
    job = sparse.kronsum(line, line, "csr"), np.random.default_rng(0).random(side * side)
    compare(lambda: with_parallgo(*job), "SciPy", lambda: with_scipy(*job), rtol=1e-6)
