"""Many callers, any number of threads, Numba's threading layers, and fork."""

import importlib.metadata
import os
import signal
import textwrap
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available
from parallgo.base.locks import once
from processes import output_of
from reference import assert_same_bits, random_array


def test_many_callers_at_once(backend):
    def caller(seed):
        rng = np.random.default_rng(seed)
        for n in rng.integers(1, 600_000, 6):
            x = random_array(rng, n, "f4")
            resident, expected = pg.to_device(x, backend), reference.prefix_sum(seed * x + x)
            mapped = pg.saxpy(float(seed), resident, resident)
            assert_same_bits(pg.scan(mapped), expected)
            assert_same_bits(pg.reduce(mapped), expected[-1])

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(caller, range(8)))


# Holds the compile of `triple`, inside LLVM's longest call, until `go_on` is set.
HELD_COMPILE = """
import gc, os, threading
from concurrent.futures import ThreadPoolExecutor
from parallgo_cpu import native

x, triple = np.arange(1000), lambda v: v * 3
pg.reduce(x), pg.scan(x)
is_held, go_on, compiles = threading.Event(), threading.Event(), []
function = native.llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory
emit = function._cfn

def held(*arguments):
    compiles.append(None)
    if not is_held.is_set():
        is_held.set()
        go_on.wait()
    return emit(*arguments)

function._cfn = held
callers = ThreadPoolExecutor(3)
first = callers.submit(pg.transform, triple, x)
is_held.wait()
"""


def output_during_a_compile(program, cache):
    settings = {"PARALLGO_BACKEND": "cpu", "PARALLGO_CACHE_DIR": cache, "NUMBA_NUM_THREADS": 2}
    return output_of(HELD_COMPILE + textwrap.dedent(program), PYTHONWARNINGS="ignore", **settings)


@pytest.mark.slow
def test_a_compile_blocks_only_the_calls_that_need_its_kernel(tmp_path):
    program = """
        same = [callers.submit(pg.transform, triple, x[:n]) for n in (1000, 7)]
        with pg.use("cpu"):
            assert pg.reduce(x) == x.sum() and pg.scan(x[:9])[-1] == 36
        assert pg.transform(lambda v: v - 1, x)[0] == -1 and pg.sort(x[::-1])[0] == 0
        assert pg.reduce(np.ones(10**6, int)) == 10**6
        assert all(pg.reduce(x, backend=name) == x.sum() for name in pg.backends())
        assert not any(call.done() for call in (first, *same))
        compiles.clear()
        go_on.set()
        print(*(call.result()[2] for call in (first, *same)), len(compiles), gc.isenabled())
    """
    assert output_during_a_compile(program, tmp_path) == "6 6 6 0 True"


def test_a_fork_waits_for_a_compile_and_blocks_no_call_meanwhile(tmp_path):
    program = """
        is_forking = threading.Event()
        os.register_at_fork(before=is_forking.set)

        def meanwhile():
            is_forking.wait()
            pg.transform(lambda v: v - 1, x)
            go_on.set()

        callers.submit(meanwhile)
        if not os.fork():
            compiles.clear()
            print(go_on.is_set(), pg.transform(triple, x)[2], len(compiles), end=" ")
            print(pg.transform(lambda v: v + 5, x)[2], gc.isenabled(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_during_a_compile(program, tmp_path) == "True 6 0 7 True"


def test_once_keeps_a_result_but_not_an_error():
    results = {}
    with pytest.raises(ZeroDivisionError):
        once(results, "key", lambda: 1 / 0)
    assert [once(results, "key", make) for make in (int, object)] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3, 13])
def test_the_bits_do_not_depend_on_the_thread_count(threads):
    program = """
        import zlib
        x = np.random.default_rng(0).standard_normal((300_001, 10), "f4")
        print(*map(zlib.crc32, (pg.reduce(x).tobytes(), pg.scan(x), pg.scan(x, axis=0))))
    """
    x = np.random.default_rng(0).standard_normal((300_001, 10), "f4")
    flat = reference.prefix_sum(x.ravel())
    expected = [zlib.crc32(part) for part in (flat[-1:], flat, reference.prefix_sum(x))]
    assert list(map(int, output_of(program, NUMBA_NUM_THREADS=threads).split())) == expected


def library_path_with_tbb():
    """The tbb wheel installs its library where the loader does not look."""
    try:
        files = importlib.metadata.files("tbb")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("the tbb package is not installed")
    folders = {str(file.locate().parent) for file in files if file.name.startswith("libtbb.so")}
    return os.pathsep.join([*folders, os.environ.get("LD_LIBRARY_PATH", "")])


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["omp", "tbb", "workqueue"])
def test_callers_and_fork_beside_the_applications_own_prange(layer):
    program = """
        import multiprocessing, threading, numba
        from concurrent.futures import ThreadPoolExecutor

        @numba.njit(parallel=True, nogil=True)
        def theirs(x):
            total = 0.0
            for i in numba.prange(len(x)):
                total += x[i]
            return total

        def ours(_):
            return pg.reduce(x) == pg.scan(x)[-1] == len(x)

        x = np.ones(2_000_000)
        try:
            theirs(x)
        except ValueError:
            raise SystemExit(print("missing"))
        with ThreadPoolExecutor(4) as callers:
            results = callers.map(ours, range(60))
            assert all(theirs(x) == len(x) for _ in range(30)) and all(results)
        with multiprocessing.get_context("fork").Pool(2) as children:
            assert all(children.map_async(ours, range(6)).get(200))
        assert ours(0)
        print(numba.threading_layer())
    """
    environment = {"LD_LIBRARY_PATH": library_path_with_tbb()} if layer == "tbb" else {}
    used = output_of(program, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=4, **environment)
    if used == "missing":
        pytest.skip(f"Numba cannot load its {layer} layer")
    assert used == layer


def test_fork_while_other_threads_are_in_calls():
    program = """
        import os, threading
        x, stop = np.ones(2_000_000), threading.Event()

        def busy():
            while not stop.is_set():
                assert pg.scan(x)[-1] == len(x)

        # The first forks meet the threads' first calls.
        threading.excepthook = lambda _: os._exit(1)
        threads = [threading.Thread(target=busy) for _ in range(3)]
        for thread in threads:
            thread.start()
        codes = set()
        for _ in range(15):
            if not (child := os.fork()):
                os._exit(int(pg.scan(x)[-1] != len(x)))
            codes.add(os.waitpid(child, 0)[1])
        stop.set()
        print(codes)
    """
    assert output_of(program, NUMBA_NUM_THREADS=4) == "{0}"


@pytest.mark.parametrize("name", ["opencl", "cuda"])
def test_a_forked_child_is_told_to_use_spawn(name):
    program = f"""
        import os
        x = pg.to_device(np.ones(9, "f4"), "{available(name)}")
        pg.reduce(x)
        if not (child := os.fork()):
            for call in (pg.reduce, pg.to_host, lambda _: pg.empty(1, backend="{name}")):
                try:
                    call(x)
                except pg.BackendUnavailableError as error:
                    print("spawn" in str(error))
            del x
            pg.synchronize()
            print(pg.reduce(np.ones(5)), "{name}" in pg.backends(), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], pg.reduce(x))
    """
    assert output_of(program).split() == ["True"] * 3 + ["5.0", "False", "0", "9.0"]


def test_a_fork_while_a_backend_loads():
    program = f"""
        import os, sys, threading
        pg.reduce([1])
        threading.Thread(target=lambda: pg.pool("{available("opencl")}")).start()
        while "parallgo_opencl" not in sys.modules:
            pass
        if not os.fork():
            os._exit(int(pg.reduce([1])) - 1)
        print(os.wait()[1])
    """
    assert output_of(program, PYTHONWARNINGS="ignore") == "0"


def test_a_fork_while_the_api_loads():
    program = """
        import os, signal, sys, threading
        threading.Thread(target=lambda: pg.reduce).start()
        while "parallgo.public" not in sys.modules:
            pass
        if not os.fork():
            signal.alarm(60)
            os._exit(not callable(pg.scan))
        print(os.wait()[1])
    """
    assert output_of(program, PYTHONWARNINGS="ignore") == "0"


def test_a_thread_with_a_small_stack():
    """The workers get one too, and the imports happen in that thread's first call."""
    program = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        rng = np.random.default_rng(0)
        table = rng.integers(0, 9, (3000, 600))
        # Each scale takes the sort's recursion a level deeper.
        keys = rng.integers(0, 2**63, 10**6) >> rng.integers(0, 63, 10**6)

        def calls():
            return (
                np.array_equal(pg.scan(table, axis=0), table.cumsum(0)),
                np.array_equal(pg.reduce(table, axis=0), table.sum(0)),
                np.array_equal(pg.reduce(tuple(table[:12])), table[:12].sum(1)),
                np.array_equal(pg.sort(keys), np.sort(keys)),
                np.array_equal(pg.sort(keys[:130_000]), np.sort(keys[:130_000])),
            )

        threading.stack_size(128 << 10)
        with ThreadPoolExecutor(1) as caller:
            print(all(caller.submit(calls).result()), threading.stack_size() >> 10)
    """
    assert output_of(program, PARALLGO_BACKEND="cpu", NUMBA_NUM_THREADS=3) == "True 128"


def test_a_first_use_from_a_finalizer_or_a_log_message(tmp_path):
    program = """
        import gc, logging
        class Lazy:
            def __str__(self):
                return str(pg.reduce(np.ones(3)))
            def __del__(self):
                print(self)
        logging.basicConfig(level="DEBUG", filename="/dev/null")
        logging.info("%s", lazy := Lazy())
        gc.collect()
        cycle = Lazy()
        cycle.itself = cycle
        del cycle
        assert pg.transform(lambda v: v + 1, [1]) == 2 and gc.isenabled()
        gc.collect()
    """
    assert output_of(program, PARALLGO_CACHE_DIR=tmp_path).startswith("3.0")


def test_work_that_a_signal_handler_repeats_keeps_one_result():
    results, seen = {}, []
    usual = signal.signal(signal.SIGUSR1, lambda *_: seen.append(once(results, "key", object)))
    try:
        outer = once(results, "key", lambda: signal.raise_signal(signal.SIGUSR1) or object())
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert seen == [outer] == [results["key"]]
