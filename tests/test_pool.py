"""The pooling memory manager."""

import gc
import itertools
import sys
from contextlib import suppress

import numpy as np
import pytest

import parallgo as pg
from parallgo.memory.pooling import Pool, size_class
from reference import assert_same_bits

MIB = 2**20
STEPS = ("_reused", "_take_back", "_trim", "_mark_in_use")


@pytest.fixture
def pool(backend):
    gc.collect()
    pool = pg.pool(backend)
    pool.release()
    yield pool
    pool.limit = None


def test_size_classes_waste_little(rng):
    for nbytes in map(int, 2 ** rng.uniform(13, 40, 2000)):
        assert nbytes <= size_class(nbytes) <= nbytes * 17 / 16
    assert len({size_class(nbytes) for nbytes in range(MIB + 1, 2 * MIB, 1000)}) == 16


def test_a_block_returns_when_its_last_view_dies(backend, pool):
    before = pool.stats().in_use
    x = pg.empty(MIB, "u1", backend=backend)
    view = x[10:].reshape(-1, 2)
    del x
    assert (pool.stats().in_use, pool.stats().cached) == (before + MIB, 0)
    del view
    assert (pool.stats().in_use, pool.stats().cached) == (before, MIB)
    assert pool.stats().peak >= before + MIB
    pool.release()
    assert pool.stats().cached == 0


def test_a_loop_allocates_only_in_its_first_turn(backend, pool):
    host = np.ones(10**6, "f4")

    def turn():
        x = pg.to_device(host, backend)
        return pg.reduce(pg.saxpy(0.5, pg.scan(x), x)), pg.scan(host, backend=backend)[-1]

    first = turn()
    before, on_host = pool.stats(), pg.pool("cpu").stats()
    assert all(turn() == first for _ in range(10))
    assert pool.stats().misses == before.misses
    assert pg.pool("cpu").stats().misses == on_host.misses
    assert pool.stats().hits >= before.hits + 30


def test_a_host_result_is_not_reused_while_a_view_lives():
    tail = pg.scan(np.ones(10**6))[-3:]
    pg.scan(np.zeros(10**6))
    assert_same_bits(tail, [999_998.0, 999_999.0, 1e6])


def test_blocks_are_reused_in_order_with_work_in_flight(backend, pool):
    x = pg.to_device(np.ones(2**22, "f4"), backend)
    totals = pg.empty(20, "f4", backend=backend)
    for k in range(20):
        pg.reduce(pg.saxpy(float(k), x, x), out=totals[k, ...])
    pool.release()
    assert_same_bits(totals, np.arange(1, 21, dtype="f4") * 2**22)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.slow_on_pocl
def test_scratch_is_under_one_percent(backend, pool, dtype):
    x = pg.to_device(np.ones(10**6, dtype), backend)
    out = pg.scan(x)
    pool.limit = pool.stats().in_use + x.nbytes // 100
    assert pg.reduce(x) == np.asarray(pg.scan(x, out=out))[-1] == 10**6


def test_the_limit_counts_cached_blocks_and_gives_them_up(backend, pool):
    pool.limit = pool.stats().in_use + 3 * MIB
    pg.empty(2 * MIB, "u1", backend=backend)
    held = pg.empty(3 * MIB, "u1", backend=backend)
    assert pool.stats().cached == 0
    with pytest.raises(MemoryError, match=rf"1000 bytes.*the limit is {pool.limit}"):
        pg.empty(1000, "u1", backend=backend)
    del held
    assert pg.reduce(np.ones(1000), backend=backend) == 1000
    pool.limit = 0
    assert pool.stats().cached == 0
    with pytest.raises(ValueError, match="negative"):
        pool.limit = -1


def test_more_than_the_device_has(backend, pool):
    pool.limit = 2**62
    with pytest.raises(MemoryError, match=str(2**50)):
        pg.empty(2**50, "u1", backend=backend)
    assert pg.reduce(np.ones(1000), backend=backend) == 1000


def test_a_refusal_is_retried_after_the_cache_and_garbage_are_given_back():
    class Memory(bytearray):
        alive = 0

        def __del__(self):
            Memory.alive -= 1

    def allocator(nbytes):
        if Memory.alive == 2:
            raise MemoryError("full")
        Memory.alive += 1
        return Memory(), 0

    pool = Pool("a small device", 2**40)
    cycle = [pool.allocator(1000, allocator)()]
    cycle.append(cycle)
    del cycle
    pool.allocator(2000, allocator)()
    allocations = [pool.allocator(nbytes, allocator)() for nbytes in (3000, 4000)]
    assert pool.stats().in_use == sum(allocation.block.size for allocation in allocations)
    with pytest.raises(MemoryError, match="5000 bytes on a small device: full"):
        pool.allocator(5000, allocator)()


def test_the_books_balance_after_any_history(rng):
    pool, allocations = Pool("a device", 200_000), []

    def allocator(nbytes):
        return None, 0

    for _ in range(3000):
        if (allocations and rng.random() < 0.5) or len(allocations) > 20:
            allocations.pop(rng.integers(len(allocations)))
        else:
            allocations.append(pool.allocator(int(rng.choice([1, 600, 5000, 9000])), allocator)())
        assert len({id(allocation.block) for allocation in allocations}) == len(allocations)
        if rng.random() < 0.2:
            stats = pool.stats()
            assert (
                stats.in_use
                == sum(allocation.block.size for allocation in allocations)
                <= stats.peak
            )
            assert stats.in_use + stats.cached <= pool.limit


def test_the_books_balance_after_an_interrupt_at_any_line():
    def history(pool):
        for sizes in ((1000, 5000), (1000, 9000), (9000, 1000, 1000)):
            allocations = [pool.allocator(nbytes, allocator)() for nbytes in sizes]
            del allocations

    def allocator(nbytes):
        return None, 0

    for line in range(150):
        pool, lines = Pool("a device", 2**30), itertools.count(line, -1)
        pool.limit = 21_000

        def interrupt(frame, event, _, lines=lines):
            if frame.f_code.co_name in STEPS and event == "line" and next(lines) == 0:
                raise KeyboardInterrupt
            return interrupt

        sys.settrace(interrupt)
        with suppress(KeyboardInterrupt):
            history(pool)
        sys.settrace(None)
        history(pool)
        pool.release()
        # At worst, the block that was on its way is lost.
        assert pool.stats().cached == 0 and pool.stats().in_use in (0, 1024, 5120, 9216)


@pytest.mark.slow_on_pocl
def test_no_call_leaves_its_memory_to_the_garbage_collector(backend, pool):
    x, table = np.ones(10**5), np.ones(10**5)
    before = pool.stats().in_use
    gc.disable()
    try:
        with pg.use(backend):
            for given in (x, range(len(x)), x.tolist(), (x, x), pg.arange(len(x))):
                pg.scan(given)
            pg.transform(lambda i: table[i], given)
            del given
            assert pool.stats().in_use == before
    finally:
        gc.enable()


def test_ever_changing_sizes_do_not_fill_the_cache():
    pool = Pool("a large device", 2**40)

    def allocator(nbytes):
        return None, 0

    for nbytes in range(MIB, 1000 * MIB, MIB):
        pool.allocator(nbytes, allocator)()
    assert pool.stats().cached <= 5 * pool.stats().peak
