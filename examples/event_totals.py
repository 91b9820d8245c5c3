"""Totals for each user over an event log: how many events, their sum, and the largest."""

from typing import Any

import numpy as np
import pandas as pd
from compare import compare, size

import parallgo as pg


def with_parallgo(log: Any) -> Any:
    users, amounts = pg.sort_by_key(log["user"], log["amount"])
    users, totals = pg.reduce_by_key(users, (1, amounts, amounts), ("sum", "sum", "max"))
    return users, *totals


def with_pandas(log: Any) -> Any:
    totals = log.groupby("user")["amount"].agg(["size", "sum", "max"])
    return totals.index, totals["size"], totals["sum"], totals["max"]


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**7)
    users = rng.integers(0, count // 100 + 1, count)
    events = pd.DataFrame({"user": users, "amount": rng.exponential(20, count)})
    compare(lambda: with_parallgo(events), "pandas", lambda: with_pandas(events), rtol=1e-12)
