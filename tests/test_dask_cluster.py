"""Calls on Dask arrays, on worker processes that talk over loopback."""

import os
import threading

import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event, Nanny, Scheduler, SpecCluster, wait

import parallgo as pg
import reference
from conftest import available
from reference import assert_same_bits, random_array

MEMORY_LIMIT = 4 << 30


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 2, "memory_limit": MEMORY_LIMIT, "dashboard_address": None}
    with Client(n_workers=2, host="127.0.0.1", **options) as client:
        yield client


@pytest.mark.slow
def test_a_cluster(client, rng):
    """One test, so that the workers start once."""
    closures_travel(client, rng)
    workers_keep_to_their_share(client)
    a_worker_ends_in_the_middle(client, rng)


def closures_travel(client, rng):
    x, decay, table = random_array(rng, 2_000_003, "f4"), np.float32(0.99999), np.float32([1, 2])
    lock = threading.Lock()

    class Model:
        """Only what the function reads of it need travel."""

        rate, guard = decay, lock

    model, lazy = Model(), da.from_array(x, 333_333)
    results = client.compute(
        [
            pg.scan(lazy, lambda a, b: a * model.rate + b),
            pg.transform_reduce(lambda v: v * table[int(v > 0)], lazy),
            *pg.histogram(lazy),
        ],
        sync=True,
    )
    expected = [
        reference.tree_scan(x, lambda a, b: a * decay + b),
        reference.tree(x * table[(x > 0).astype(int)], np.add)[0],
        *np.histogram(x),
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(result, wanted)


def workers_keep_to_their_share(client):
    def taken():
        threads = [thread for thread in threading.enumerate() if thread.name == "parallgo"]
        return len(threads), pg.pool("cpu").cache_limit

    assert set(client.run(taken).values()) == {(0, MEMORY_LIMIT // 16)}


def a_worker_ends_in_the_middle(client, rng):
    x, reached, released = random_array(rng, 100_003, "f4"), Event(), Event()

    def held_back(block, block_id=None):
        if block_id == (9,):
            reached.set()
            released.wait(120)
        return block

    lazy = pg.scan(da.from_array(x, 5001).map_blocks(held_back, meta=x[:0])).persist()
    assert reached.wait(120)
    wait(lazy.blocks[:3].persist(), timeout=120)
    (first,) = client.futures_of(lazy.blocks[0])[:1]
    victim, processes = client.who_has([first])[first.key][0], client.run(os.getpid)
    os.kill(processes[victim], 9)
    released.set()
    assert_same_bits(lazy.compute(), reference.prefix_sum(x))
    assert victim not in client.nthreads()


def test_each_worker_has_its_own_device(rng):
    cupy = available("cuda") and pytest.importorskip("cupy")
    host = {"host": "127.0.0.1", "dashboard_address": None}
    workers = {
        name: {"cls": Nanny, "options": host | {"nthreads": 1, "env": {"PARALLGO_BACKEND": name}}}
        for name in ("cuda:0", available("opencl"))
    }
    x = random_array(rng, 30_000_001, "f4")
    with SpecCluster(workers, {"cls": Scheduler, "options": host}) as cluster, Client(cluster) as c:
        lazy = da.from_array(x, 2_000_001).persist()
        wait(lazy)
        c.rebalance()
        assert_same_bits(pg.scan(lazy).compute(), expected := reference.prefix_sum(x))
        assert all(c.run(lambda: pg.pool().stats().misses).values())
        assert_same_bits(pg.scan(lazy.map_blocks(cupy.asarray)).compute().get(), expected)
