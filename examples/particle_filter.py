"""A particle filter that follows a random walk, with systematic resampling at each step.

Each library draws its own random numbers, so the tracks agree only to within the sampling error.
"""

import math

import numpy as np
from compare import compare, size

import parallgo as pg

STEPS = 20


def with_parallgo(sightings, count):
    particles, track, t, indices = pg.zeros(count), pg.zeros(STEPS), pg.zeros((), int), range(count)
    with pg.record() as step:
        moved = pg.transform(lambda p, i: p + pg.random.normal(1, i, t), particles, indices)
        weights = pg.transform_scan(lambda p: math.exp(-0.5 * (p - sightings[t]) ** 2), moved)
        targets = pg.lazy(lambda i: (i + pg.random.uniform(2, t)) * (weights[-1] / count), indices)
        pg.gather(moved, pg.lower_bound(weights, targets), out=particles)
        mean = pg.reduce(particles, finish=lambda total: total / count)
        pg.transform(lambda k, old: mean if k == t else old, range(STEPS), track, out=track)
        t += 1
    step.run(STEPS)
    return (track,)


def with_jax(sightings, count):
    from jax import default_backend, lax, random
    from jax import numpy as jnp

    method = "scan" if default_backend() == "cpu" else "scan_unrolled"

    def advance(particles, given):
        seen, keys = given
        moved = particles + random.normal(keys[0], (count,))
        weights = jnp.cumsum(jnp.exp(-0.5 * (moved - seen) ** 2))
        targets = (jnp.arange(count) + random.uniform(keys[1])) * (weights[-1] / count)
        particles = moved[jnp.searchsorted(weights, targets, method=method)]
        return particles, particles.mean()

    keys = random.split(random.key(1), (STEPS, 2))
    return lax.scan(advance, jnp.zeros(count), (sightings, keys))[1:]


def with_numpy(sightings, count):
    rng, particles, track = np.random.default_rng(1), np.zeros(count), []
    for seen in sightings:
        moved = particles + rng.normal(size=count)
        weights = np.cumsum(np.exp(-0.5 * (moved - seen) ** 2))
        targets = (np.arange(count) + rng.random()) * (weights[-1] / count)
        particles = moved[np.searchsorted(weights, targets)]
        track.append(particles.mean())
    return (track,)


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**6)
    noisy_walk = np.cumsum(rng.normal(size=STEPS)) + rng.normal(size=STEPS)
    compare((noisy_walk, count), with_parallgo, with_jax, with_numpy, rtol=2 / math.sqrt(count))
