"""Indicators on a price series with gaps: forward fill, two moving averages, and the drawdown."""

import math

import numpy as np
from compare import compare, size

import parallgo as pg

WINDOW, ALPHA = 50, 0.1


def compose(first, then):
    """Of two maps s -> slope * s + offset, each given as (slope, offset)."""
    return first[0] * then[0], first[1] * then[0] + then[1]


def with_parallgo(quotes):
    prices = pg.scan(quotes, lambda last, new: last if math.isnan(new) else new)
    simple = pg.window_reduce(prices, WINDOW, finish=lambda total: total / WINDOW)
    steps = pg.lazy(lambda price: (1 - ALPHA, ALPHA * price), prices)
    weighted = pg.scan(steps, compose, init=(0.0, prices[0]), finish=lambda step: step[1])
    drawdown = pg.transform(lambda price, peak: 1 - price / peak, prices, pg.scan(prices, "max"))
    return prices, simple, weighted, drawdown


def with_polars(quotes):
    import polars as pl

    price = pl.col("price")
    prices = pl.LazyFrame({"price": quotes}).select(price.fill_nan(None).forward_fill())
    table = prices.with_columns(
        simple=price.rolling_mean(WINDOW),
        weighted=price.ewm_mean(alpha=ALPHA, adjust=False),
        drawdown=1 - price / price.cum_max(),
    ).collect()
    return table["price"], table["simple"][WINDOW - 1 :], table["weighted"], table["drawdown"]


def with_jax(quotes):
    from jax import lax
    from jax import numpy as jnp

    prices = quotes[lax.cummax(jnp.where(jnp.isnan(quotes), 0, jnp.arange(len(quotes))))]
    simple = lax.reduce_window(prices, 0.0, lax.add, (WINDOW,), (1,), "VALID") / WINDOW
    steps = jnp.full_like(prices, 1 - ALPHA), (ALPHA * prices).at[0].set(prices[0])
    weighted = lax.associative_scan(compose, steps)[1]
    return prices, simple, weighted, 1 - prices / lax.cummax(prices)


def with_pandas(quotes):
    prices = quotes.ffill()
    simple = prices.rolling(WINDOW).mean()[WINDOW - 1 :]
    weighted = prices.ewm(alpha=ALPHA, adjust=False).mean()
    return prices, simple, weighted, 1 - prices / prices.cummax()


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**7)
    walk = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, count)))
    walk[1:][rng.random(count - 1) < 0.1] = np.nan
    compare((walk,), with_parallgo, with_polars, with_jax, with_pandas, rtol=1e-10)
