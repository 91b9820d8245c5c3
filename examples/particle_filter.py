"""A particle filter that follows a random walk, with systematic resampling at each step."""

import math
from typing import Any

import numpy as np
from compare import compare, size

import parallgo as pg

STEPS = 20


def resampled(particles: Any, seen: float, offset: float) -> Any:
    """Resamples in proportion to likelihood, at evenly spaced points from `offset`."""
    weights = pg.scan(pg.lazy(lambda p: math.exp(-0.5 * (p - seen) ** 2), particles))
    spacing = float(weights[-1]) / len(particles)
    targets = pg.lazy(lambda k: (k + offset) * spacing, range(len(particles)))
    return pg.gather(particles, pg.lower_bound(weights, targets))


def with_parallgo(moves: Any, sightings: Any, offsets: Any) -> Any:
    particles, track = pg.zeros(moves.shape[1]), []
    for move, seen, offset in zip(moves, sightings, offsets, strict=True):
        particles = resampled(particles + move, seen, offset)
        track.append(pg.reduce(particles) / len(particles))
    return (track,)


def with_numpy(moves: Any, sightings: Any, offsets: Any) -> Any:
    particles, track = np.zeros(count := moves.shape[1]), []
    for move, seen, offset in zip(moves, sightings, offsets, strict=True):
        particles = particles + move
        weights = np.cumsum(np.exp(-0.5 * (particles - seen) ** 2))
        targets = (np.arange(count) + offset) * (weights[-1] / count)
        particles = particles[np.searchsorted(weights, targets)]
        track.append(particles.mean())
    return (track,)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    noisy_walk = np.cumsum(rng.normal(size=STEPS)) + rng.normal(size=STEPS)
    job = rng.normal(size=(STEPS, size(10**6))), noisy_walk, rng.random(STEPS)
    compare(lambda: with_parallgo(*job), "NumPy", lambda: with_numpy(*job), rtol=1e-3)
