"""Conjugate gradients for heat on a square plate, whose matrix is given in CSR form."""

import math
import warnings

import numpy as np
from compare import compare, size
from scipy import sparse

import parallgo as pg

STEPS = 100


def with_parallgo(values, columns, offsets, b):
    x, r, p = pg.zeros_like(b), b.copy(), b.copy()
    rr = pg.inner_product(r, r, out=pg.empty(()))
    with pg.record() as step:
        q = pg.segmented_reduce(pg.lazy(lambda a, j: a * p[j], values, columns), offsets)
        alpha = rr / pg.inner_product(p, q)
        pg.transform(lambda x, r, p, q: (x + alpha * p, r - alpha * q), x, r, p, q, out=(x, r))
        new = pg.inner_product(r, r)
        pg.saxpy(new / rr, p, r, out=p)
        rr[...] = new
    step.run(STEPS)
    return (x,)


def with_jax(values, columns, offsets, b):
    from jax.experimental.sparse import CSR
    from jax.scipy.sparse.linalg import cg

    matrix = CSR((values, columns, offsets), shape=(len(b), len(b)))
    return cg(lambda p: matrix @ p, b, tol=0, maxiter=STEPS)[:1]


def with_torch(values, columns, offsets, b):
    import torch

    matrix = torch.sparse_csr_tensor(offsets, columns, values, check_invariants=False)
    x, r, p, rr = torch.zeros_like(b), b.clone(), b.clone(), b @ b
    for _ in range(STEPS):
        q = matrix @ p
        alpha = rr / (p @ q)
        x.addcmul_(alpha, p)
        r.addcmul_(alpha, q, value=-1)
        rr, old = r @ r, rr
        torch.addcmul(r, rr / old, p, out=p)
    return (x,)


def with_scipy(values, columns, offsets, b):
    matrix = sparse.csr_array((values, columns, offsets))
    return sparse.linalg.cg(matrix, b, rtol=0, maxiter=STEPS)[:1]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    side = math.isqrt(size(10**6))
    line = sparse.diags_array([-1, 2.02, -1], offsets=[-1, 0, 1], shape=(side, side))
    a, heat = sparse.kronsum(line, line, "csr"), np.random.default_rng(0).random(side * side)
    system = a.data, a.indices, a.indptr, heat
    compare(system, with_parallgo, with_jax, with_torch, with_scipy, rtol=1e-8)
