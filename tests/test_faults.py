"""Failed allocations, long runs, the interpreter's lock, and the cores that may be used."""

import functools
import gc
import itertools
import os
import threading
import time

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.dispatch import cache
from parallgo.lowering import linking
from parallgo.memory.pooling import Pool
from processes import output_of
from reference import assert_same_bits, random_array


def books(backend):
    gc.collect()
    pools = [pg.pool("cpu"), pg.pool(backend), pg.pool(backend).pinned]
    return [pool.stats().in_use for pool in pools if pool]


@pytest.mark.slow
def test_a_failure_at_any_allocation_leaks_nothing(backend, monkeypatch, rng):
    x = random_array(rng, 700_001, "f4")
    swapped, resident, supplied = x.astype(">f4"), pg.to_device(x, backend), Pool._allocated
    calls = [
        lambda: pg.scan(swapped, backend=backend),
        lambda: pg.reduce(swapped, backend=backend),
        lambda: pg.copy_if(swapped, lambda v: v > 0, backend=backend),
        lambda: pg.sort(x, backend=backend),
        lambda: pg.to_host(pg.scan(resident)),
        lambda: pg.to_host(pg.copy_if(resident, lambda v: v > 0)),
        lambda: pg.to_host(pg.to_device(swapped, backend)),
    ]
    for call in calls:
        expected = np.array(call())
        before = books(backend)
        for allowed in itertools.count():
            left = itertools.count(allowed, -1)

            def failing(pool, *arguments, left=left):
                if next(left) <= 0:
                    raise MemoryError("injected")
                return supplied(pool, *arguments)

            for name in (backend, "cpu"):
                pg.pool(name).release()
            with monkeypatch.context() as patch:
                patch.setattr(Pool, "_allocated", failing)
                patch.setattr(gc, "collect", lambda: 0)
                try:
                    assert_same_bits(call(), expected)
                    break
                except MemoryError as error:
                    assert "injected" in str(error)
            assert_same_bits(call(), expected)
        assert allowed and books(backend) == before


@pytest.mark.slow_on_pocl
def test_a_hundred_thousand_mixed_calls_grow_no_memory(backend):
    program = f"""
        import gc, psutil
        rng = np.random.default_rng(0)
        host = [rng.random(n, "f4") for n in (10, 1000, 5000)]
        arrays = host + [pg.to_device(x, "{backend}") for x in host] * 4
        large = np.ones(10**6, ">f4")

        def turns(count):
            for k in range(count):
                x = arrays[k % len(arrays)]
                pg.reduce(x), pg.scan(x), pg.saxpy(float(k), x, x)
                pg.transform_reduce(lambda v: v * k, x), pg.copy_if(x, lambda v: v > k % 97 / 97)
                if k % 500 == 0:
                    pg.scan(large)
            gc.collect()
            stats = pg.pool().stats()
            return psutil.Process().memory_info().rss, stats.in_use + stats.cached

        with pg.use("{backend}"):
            # Once a process has moved this much to a GPU, it loads the cpu backend to copy.
            for _ in range(20):
                pg.scan(large)
            (host_before, held_before), (host_after, held_after) = turns(2000), turns(20_000)
        print(host_after - host_before < 2**22, held_after - held_before)
    """
    assert output_of(program) == "True 0"


def test_the_idle_cache_is_bounded_as_soon_as_a_block_is_freed(backend):
    pool = pg.pool(backend)
    pool.release()
    usual, pool.cache_limit = pool.cache_limit, 5 << 20
    try:
        arrays = [pg.empty(1 << 20, "u1", backend=backend) for _ in range(20)]
        del arrays
        # Not `stats`, which would tidy up itself.
        assert not pool._returned and pool._cached == 5 << 20
    finally:
        pool.cache_limit = None
    assert pool.cache_limit == usual <= pool.limit // 4


def test_other_threads_run_during_a_call(backend):
    def slow(v):
        for _ in range(turns):
            v = v * v * 0.25 + 0.5
        return v

    x, ticks, turns = pg.full(64, 0.5, "f4", backend=backend), [], 1
    pg.transform_reduce(slow, x)
    turns = 2 * 10**7
    caller = threading.Thread(target=pg.transform_reduce, args=(slow, x))
    caller.start()
    while caller.is_alive():
        ticks.append(time.sleep(0.001))
    assert len(ticks) > 5


@pytest.mark.parametrize(
    ("setup", "threads"),
    [
        ("os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])", 1),
        ("loky.backend.context._cpu_count_cgroup = lambda _: 1", 1),
        ("os.environ['NUMBA_NUM_THREADS'] = '5'", 5),
    ],
    ids=["affinity", "quota", "variable"],
)
def test_the_cpu_takes_only_the_cores_that_it_is_given(monkeypatch, setup, threads):
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system has no affinity")
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    program = f"""
        import loky, os, threading
        {setup}
        print(pg.reduce(np.ones(10**7)), threading.active_count())
    """
    assert output_of(program) == f"10000000.0 {threads}"


def test_spawned_workers(backend):
    program = f"""
        import functools, multiprocessing
        x = np.ones(10**6, ">f4")
        call = functools.partial(pg.reduce, backend="{backend}")
        with multiprocessing.get_context("spawn").Pool(1) as workers:
            print(call(x) == workers.apply(call, [x]) == len(x))
    """
    assert output_of(program) == "True"


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_an_exit_while_a_daemon_thread_streams(name):
    program = f"""
        import threading
        x, running = np.ones(10**6, ">f4"), threading.Event()

        def forever():
            while pg.reduce(x, backend="{available(name)}"):
                running.set()

        threading.Thread(target=forever, daemon=True).start()
        print(running.wait())
    """
    assert output_of(program) == "True"


@pytest.mark.slow
def test_a_kernel_lives_as_long_as_a_plan_that_uses_it_and_no_longer(backend, monkeypatch):
    def kernels():
        gc.collect()
        kinds = {"cpu": "Code", "opencl": "OpenclModule", "cuda": "CudaModule"}
        return sum(type(each).__name__ == kinds[backend] for each in gc.get_objects())

    x = pg.to_device(np.arange(9), backend)
    pg.transform(lambda v: v, x)
    monkeypatch.setattr(linking, "compiled", functools.lru_cache(1)(linking.compiled.__wrapped__))
    before, functions = kernels(), [lambda v: v * 7001, lambda v: v * 7002]
    # The second round runs the first plan after its program has left the cache.
    for _ in range(2):
        for factor, function in enumerate(functions, 7001):
            assert_same_bits(pg.transform(function, x), np.arange(9) * factor)
            assert kernels() > before
    cache.PLANS.clear()
    linking.compiled.cache_clear()
    assert kernels() == before


def test_compiling_and_loading_on_the_cpu_leave_no_memory_behind(tmp_path):
    program = """
        import psutil
        from parallgo_cpu import native

        def memory_after(numbers):
            for k in numbers:
                native.load_source(f"define i32 @f() {{ ret i32 {k} }}")
            return psutil.Process().memory_info().rss

        # A leak shows in every round, and the allocator's own growth in only some.
        growth = np.diff([memory_after(range(k, k + 8)) for k in range(0, 104, 8)])
        print(np.percentile(growth, 25) < 2**17)
    """
    assert output_of(program, PARALLGO_CACHE_DIR=tmp_path, MALLOC_ARENA_MAX=1) == "True"
