"""Runs every kind of GPU kernel, at sizes that an emulator can take."""

from itertools import pairwise

import numpy as np

import parallgo as pg
import reference
from order_probes import subtract
from reference import assert_same_bits, random_array


def work_out(backend, lengths=(1, 300, 4097, 70_000)):
    rng = np.random.default_rng(0)
    with pg.use(backend):
        for shape in [*((n,) for n in lengths), (600, 5), (3, 70)]:
            x = random_array(rng, shape, "f4")
            assert_same_bits(pg.reduce(x, axis=0), reference.tree(x, np.add)[0])
            assert_same_bits(pg.scan(x, subtract, axis=0), reference.tree_scan(x, subtract))
            resident = pg.to_device(x, backend)
            pg.scan(pg.saxpy(0.1, resident, resident, out=resident), axis=0, out=resident)
            assert_same_bits(resident, reference.prefix_sum(0.1 * x + x))
        x = rng.integers(0, 3, min(lengths[-1], 5000))
        offsets = np.flatnonzero(np.r_[True, x[1:] != x[:-1], True])
        assert_same_bits(pg.copy_if(x, bool), x[x != 0])
        assert_same_bits(pg.run_length_encode(x)[1], np.diff(offsets))
        assert_same_bits(pg.segmented_reduce(x, offsets), np.add.reduceat(x, offsets[:-1]))
        for shape in ((300, 3), (300, 10), (9, 700), (9, 256)):
            x = random_array(rng, shape, "f4")
            assert_same_bits(pg.reduce(x, axis=1), reference.tree(x.T, np.add)[0])
            assert_same_bits(pg.scan(x, axis=1), reference.prefix_sum(x.T).T)
        x = random_array(rng, (50, 40), "f4")
        resident = pg.to_device(x, backend)
        for cut in (np.s_[:, :30], np.s_[:, ::-3]):
            assert_same_bits(pg.copy(resident[cut]), x[cut])


def count_and_sort(backend, lengths):
    rng = np.random.default_rng(0)
    with pg.use(backend):
        for length in lengths:
            x = random_array(rng, length, "f4")
            for bins in (7, 4097, 12289):
                expected = np.histogram(x, bins, (-1, 2))[0]
                assert_same_bits(pg.histogram(x, bins, range=(-1, 2))[0], expected)
                places, words = rng.integers(0, bins, length), random_array(rng, length, "i8")
                for ufunc in (np.add, np.maximum):
                    ufunc.at(expected := np.zeros(bins, "i8"), places, words)
                    assert_same_bits(
                        pg.scatter(words, places, np.zeros(bins, "i8"), ufunc), expected
                    )
            a, b = np.sort(x[::2]), np.sort(x[1::2])
            assert_same_bits(pg.merge(a, b), np.sort(x))
            if backend == "cuda":
                assert_same_bits(pg.set_union(a, np.sort(x)), np.sort(x))
            keys = random_array(rng, length, "i2") & ~0x0FF0
            order = np.argsort(keys, kind="stable")
            assert_same_bits(pg.sort_by_key(keys, x)[1], x[order])
            sort_segments(keys[:9000])


def sort_segments(keys):
    rows = keys[: len(keys) // 70 * 7].astype("i8").reshape(-1, 7)
    assert_same_bits(pg.argsort(rows), np.argsort(rows, kind="stable"))
    expected, resident = keys.copy(), pg.to_device(keys)
    offsets = [1, 3, 3, 9, len(keys) // 2, len(keys) // 2 + 4, len(keys) - 2]
    for start, stop in pairwise(offsets):
        expected[start:stop].sort()
    assert_same_bits(pg.segmented_sort(resident, offsets, out=resident), expected)
    expected = np.r_[keys[:3], np.sort(keys[3:12]), keys[12:]]
    assert_same_bits(pg.segmented_sort(keys, [3, 3, 12]), expected)


def stream(backend):
    x, pool = random_array(np.random.default_rng(0), 9001, "f4"), pg.pool(backend)
    pool.limit = pool.stats().in_use + 2**16
    with pg.use(backend):
        assert_same_bits(pg.scan(x), reference.prefix_sum(x))
        assert_same_bits(pg.reduce(x), reference.tree(x, np.add)[0])
        assert_same_bits(pg.copy_if(x, lambda v: v > 0), x[x > 0])
