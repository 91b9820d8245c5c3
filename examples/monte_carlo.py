"""The price of an Asian call option, which pays on the mean price, by Monte Carlo in float32.

Each library draws its own random numbers, so the prices agree only to within the sampling error.
"""

import math

import numpy as np
from compare import compare, size

import parallgo as pg

SPOT, STRIKE, RATE, VOLATILITY, WEEKS = 100, 100, 0.05, 0.2, 52
DRIFT, SHOCK = (RATE - VOLATILITY**2 / 2) / WEEKS, VOLATILITY / math.sqrt(WEEKS)


def with_parallgo(paths):
    def payoff(path):
        price, total = SPOT, 0
        for week in range(WEEKS):
            price *= math.exp(DRIFT + SHOCK * pg.random.normal(1, path, week, np.float32))
            total += price
        return max(total / WEEKS - STRIKE, 0)

    return (math.exp(-RATE) * pg.transform_reduce(payoff, range(paths)) / paths,)


def with_jax(paths):
    from jax import lax, random
    from jax import numpy as jnp

    def week(state, key):
        price = state[0] * jnp.exp(DRIFT + SHOCK * random.normal(key, (paths,), "float32"))
        return (price, state[1] + price), None

    start = jnp.full(paths, SPOT, "float32"), jnp.zeros(paths, "float32")
    (_, total), _ = lax.scan(week, start, random.split(random.key(1), WEEKS), unroll=4)
    return (math.exp(-RATE) * jnp.maximum(total / WEEKS - STRIKE, 0).mean(),)


def with_numpy(paths):
    rng = np.random.default_rng(1)
    price, total = np.full(paths, SPOT, "float32"), np.zeros(paths, "float32")
    for _ in range(WEEKS):
        price *= np.exp(DRIFT + SHOCK * rng.standard_normal(paths, "float32"))
        total += price
    return (math.exp(-RATE) * np.maximum(total / WEEKS - STRIKE, 0).mean(),)


if __name__ == "__main__":
    paths = size(10**6)
    compare((paths,), with_parallgo, with_jax, with_numpy, rtol=4 / math.sqrt(paths))
