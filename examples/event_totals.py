"""Totals for each user over an event log: how many events, their sum, and the largest."""

import numpy as np
from compare import compare, size

import parallgo as pg


def with_parallgo(users, amounts):
    users, totals = pg.group_reduce(users, (1, amounts, amounts), ("sum", "sum", "max"))
    return users, *totals


def with_polars(users, amounts):
    import polars as pl

    log, amount = pl.LazyFrame({"user": users, "amount": amounts}), pl.col("amount")
    totals = log.group_by("user").agg(pl.len(), total=amount.sum(), largest=amount.max())
    return totals.sort("user").collect().get_columns()


def with_torch(users, amounts):
    """It uses the users' numbers as indices, which is far quicker than `torch.unique`."""
    counts = users.bincount()
    sums = amounts.new_zeros(len(counts)).index_add_(0, users, amounts)
    largest = amounts.new_full(counts.shape, -np.inf).scatter_reduce_(0, users, amounts, "amax")
    (seen,) = counts.nonzero(as_tuple=True)
    return seen, counts[seen], sums[seen], largest[seen]


def with_pandas(users, amounts):
    totals = amounts.groupby(users).agg(["size", "sum", "max"])
    return totals.index, totals["size"], totals["sum"], totals["max"]


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), size(10**7)
    log = rng.integers(0, count // 100 + 1, count), rng.exponential(20, count)
    compare(log, with_parallgo, with_polars, with_torch, with_pandas, rtol=1e-12)
