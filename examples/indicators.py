"""Indicators on a price series with gaps: forward fill, two moving averages, and the drawdown."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from compare import compare, size

import parallgo as pg

WINDOW, ALPHA = 50, 0.1


class Affine(NamedTuple):
    """The map s -> slope * s + offset."""

    slope: float
    offset: float


def compose(first: Affine, then: Affine) -> Affine:
    return Affine(first.slope * then.slope, first.offset * then.slope + then.offset)


def with_parallgo(quotes: Any) -> Any:
    prices = pg.scan(quotes, lambda last, new: last if math.isnan(new) else new)
    sums = pg.scan(prices)
    simple = pg.transform(lambda new, old: (new - old) / WINDOW, sums[WINDOW:], sums[:-WINDOW])
    steps = pg.lazy(lambda price: Affine(1 - ALPHA, ALPHA * price), prices)
    weighted = pg.scan(steps, compose, init=Affine(0.0, prices[0]), finish=lambda a: a.offset)
    drawdown = pg.scan(
        (prices, prices), (lambda _, new: new, "max"), finish=lambda t: 1 - t[0] / t[1]
    )
    return prices, simple, weighted, drawdown


def with_pandas(quotes: Any) -> Any:
    prices = quotes.ffill()
    simple = prices.rolling(WINDOW).mean()[WINDOW:]
    return (
        prices,
        simple,
        prices.ewm(alpha=ALPHA, adjust=False).mean(),
        1 - prices / prices.cummax(),
    )


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**7)
    walk = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, count)))
    walk[1:][rng.random(count - 1) < 0.1] = np.nan
    series = pd.Series(walk)
    compare(lambda: with_parallgo(series), "pandas", lambda: with_pandas(series), rtol=1e-8)
