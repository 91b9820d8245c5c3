"""Each vertex's distance from vertex 0 in a directed CSR graph, by breadth-first search."""

import itertools

import numpy as np
from compare import compare, size
from scipy import sparse

import parallgo as pg

DEGREE, UNSEEN = 16, 2**31 - 1


def with_parallgo(offsets, targets):
    depths = pg.full(len(offsets) - 1, UNSEEN, "int32")
    depths[0] = 0
    rows = pg.lazy(lambda start, end: (end, end - start), offsets[:-1], offsets[1:])
    for depth in itertools.count():
        ends, degrees = pg.copy_if(rows, bool, stencil=depths == depth)
        if not len(ends):
            return (depths,)
        shifts = pg.repeat(ends - pg.scan(degrees, dtype="int32"), degrees)
        reached = pg.lazy(lambda shift, k: targets[shift + k], shifts, range(len(shifts)))
        pg.scatter(depth + 1, reached, depths, "min")


def with_jax(offsets, targets):
    """A jitted loop has fixed shapes, so each level looks at every edge."""
    from jax import lax
    from jax import numpy as jnp

    vertices = jnp.arange(count := len(offsets) - 1, dtype="int32")
    sources = jnp.repeat(vertices, jnp.diff(offsets), total_repeat_length=len(targets))

    def level(state):
        depths, depth = state
        reached = jnp.where(depths[sources] == depth, targets, count)
        return depths.at[reached].min(depth + 1, mode="drop"), depth + 1

    start = jnp.full(count, UNSEEN, "int32").at[0].set(0), jnp.int32(0)
    return lax.while_loop(lambda state: (state[0] == state[1]).any(), level, start)[:1]


def with_torch(offsets, targets):
    import torch

    depths, depth = offsets.new_full((len(offsets) - 1,), UNSEEN), 0
    depths[0] = 0
    while len(frontier := (depths == depth).nonzero()[:, 0]):
        ends = offsets[1:][frontier]
        degrees = ends - offsets[frontier]
        shifts = (ends - degrees.cumsum(0)).repeat_interleave(degrees)
        reached = targets[shifts + torch.arange(len(shifts), device=shifts.device)]
        depth += 1
        depths.scatter_reduce_(0, reached, depths.new_full((), depth).expand(len(reached)), "amin")
    return (depths,)


def with_scipy(offsets, targets):
    graph = sparse.csr_array((np.ones(len(targets)), targets, offsets), [len(offsets) - 1] * 2)
    depths = sparse.csgraph.shortest_path(graph, unweighted=True, indices=0)
    return (np.nan_to_num(depths, posinf=UNSEEN),)


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**6)
    offsets = np.cumsum([0, *rng.geometric(1 / DEGREE, count)], dtype="int32")
    targets = rng.integers(0, count, offsets[-1], "int32")
    compare((offsets, targets), with_parallgo, with_jax, with_torch, with_scipy, rtol=0)
