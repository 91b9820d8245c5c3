"""Tuples of many members, which are split among several launches where they can be."""

import numpy as np
import pytest

import parallgo as pg
import reference
from parallgo.lowering import linking
from reference import assert_same_bits, random_array
from test_streaming import swapped


def table(rng, width, length=700):
    return tuple(random_array(rng, length, "f8") for _ in range(width))


def assert_columns(actual, expected):
    for column, wanted in zip(actual, expected, strict=True):
        assert_same_bits(column, wanted)


@pytest.mark.slow_on_pocl
def test_each_member_has_the_bits_that_it_has_alone(backend, rng):
    columns = (*table(rng, 16), random_array(rng, 700, "c8"), random_array(rng, 700, "i8"))
    totals, sums = pg.reduce(columns, backend=backend), pg.scan(columns, backend=backend)
    assert_columns(totals, (reference.tree(x, np.add)[0] for x in columns))
    assert_columns(sums, map(reference.prefix_sum, columns))


def test_totals_by_key_of_any_width_share_their_programs(quick_backend, rng):
    keys = np.sort(rng.integers(0, 200, 40_000))
    distinct, starts = np.unique(keys, return_index=True)
    compiled = []
    for width in (24, 128):
        columns = tuple(rng.integers(-99, 99, len(keys)) for _ in range(width))
        firsts, totals = pg.reduce_by_key(keys, columns)
        assert_columns(
            (firsts, *totals), (distinct, *(np.add.reduceat(x, starts) for x in columns))
        )
        compiled.append(linking.compiled.cache_info().misses)
    assert compiled[0] == compiled[1]


def test_members_may_change_places_in_place(quick_backend, rng):
    columns = table(rng, 24)
    resident = tuple(map(pg.to_device, columns))
    pg.transform(lambda t: t[::-1], resident, out=resident)
    assert_columns(resident, columns[::-1])


def test_streamed_members(quick_backend, rng):
    columns = table(rng, 24, 20_000)
    pool = pg.pool(pg.empty(0).backend)
    pool.limit = pool.stats().in_use + 2**21
    try:
        sums = pg.scan(tuple(map(swapped, columns)), out=tuple(map(np.empty_like, columns)))
    finally:
        pool.limit = None
    assert_columns(sums, map(reference.prefix_sum, columns))


@pytest.mark.slow
@pytest.mark.parametrize("width", [6, 18])
def test_members_that_depend_on_the_first(quick_backend, rng, width):
    keys, columns = np.arange(700) // 7, table(rng, width)
    best = np.arange(0, 700, 7) + columns[0].reshape(-1, 7).argmax(axis=1)
    _, rows = pg.reduce_by_key(keys, columns, lambda a, b: b if b[0] > a[0] else a)
    assert_columns(rows, (x[best] for x in columns))
