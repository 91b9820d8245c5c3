"""Indicators on a price series with gaps: forward fill, two moving averages, and the drawdown."""

import math
from typing import Any

import numpy as np
import pandas as pd
from compare import compare, size

import parallgo as pg

WINDOW, ALPHA = 50, 0.1


def compose(first: Any, then: Any) -> Any:
    """Each pair (k, c) is the map s -> k * s + c."""
    return first[0] * then[0], first[1] * then[0] + then[1]


def with_parallgo(quotes: Any) -> Any:
    prices = pg.scan(quotes, lambda last, new: last if math.isnan(new) else new)
    sums = pg.scan(prices)
    simple = pg.transform(lambda new, old: (new - old) / WINDOW, sums[WINDOW:], sums[:-WINDOW])
    start = (0.0, prices[0])
    _, weighted = pg.transform_scan(
        lambda p: (1 - ALPHA, ALPHA * p), prices, op=compose, init=start
    )
    drawdown = pg.transform(lambda price, peak: 1 - price / peak, prices, pg.scan(prices, "max"))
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
