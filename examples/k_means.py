"""Lloyd's k-means, which finds a palette of 16 colours for the pixels of an image."""

import numpy as np
from compare import compare, size

import parallgo as pg

K, STEPS = 16, 20


def with_parallgo(points):
    centres = points[:K].copy()

    def nearest(point):
        return min(range(K), key=lambda k: sum((point[d] - centres[k, d]) ** 2 for d in range(3)))

    with pg.record() as step:
        labels = pg.transform(nearest, tuple(points.T))
        counts = pg.scatter(1, labels, pg.zeros(K, "int32"), "sum")
        centres[...] = pg.scatter(points, labels, pg.zeros_like(centres), "sum") / counts[:, None]
    step.run(STEPS)
    return (centres,)


def with_jax(points):
    import jax

    def step(_, centres):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        members = jax.nn.one_hot(labels, K, dtype=points.dtype)
        sums = jax.numpy.matmul(members.T, points, precision="highest")
        return sums / members.sum(axis=0)[:, None]

    return (jax.lax.fori_loop(0, STEPS, step, points[:K]),)


def with_scipy(points):
    from scipy.cluster.vq import kmeans2

    return kmeans2(points, points[:K], STEPS, minit="matrix", check_finite=False)[:1]


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**6)
    pixels = rng.random((K, 3))[np.arange(count) % K] + rng.normal(0, 0.05, (count, 3))
    compare((pixels.astype("float32"),), with_parallgo, with_jax, with_scipy, rtol=1e-3)
