"""`record`: a program has the bits of its calls, and refuses what it could not replay."""

import asyncio
import copy
import gc
import re
import signal
import threading
from contextvars import copy_context
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

import parallgo as pg
from conftest import available, spare_a_slow_compiler
from parallgo.dispatch.cache import PLANS
from processes import output_of

TABLE = np.ones(3)


def same(a, b):
    a, b = np.asarray(a), np.asarray(b)
    assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def in_use(backend):
    gc.collect()
    return pg.pool(backend).stats().in_use


def later(a, b):
    return b if b > 0.5 else a


def assign(x, value):
    x[...] = value


# Each takes three float32 arrays and some indices, and changes the first. Values stay moderate.
LIGHT = [
    lambda x, y, z, k: pg.saxpy(np.float32(0.5), y, z, out=x),
    lambda x, y, z, k: assign(x, y / (pg.inner_product(z, z) + np.float32(1))),
    lambda x, y, z, k: pg.transform(lambda v: v - np.floor(v), pg.scan(y), out=x),
    lambda x, y, z, k: assign(x[1:], x[:-1]),
    lambda x, y, z, k: pg.gather(y, k, out=x),
]
HEAVY = [
    lambda x, y, z, k: pg.sort(y, out=x),
    lambda x, y, z, k: pg.gather(z, pg.argsort(y), out=x),
    lambda x, y, z, k: pg.scan(y, later, out=x),
    lambda x, y, z, k: assign(x, pg.merge(pg.sort(y), pg.sort(z))[::2]),
    lambda x, y, z, k: assign(x[:1], pg.count_if(y, lambda v: v > 0.5) % 3),
    lambda x, y, z, k: assign(x[-1:], y[pg.argmax(z)]),
    lambda x, y, z, k: assign(x[:8], pg.histogram(y, 8, range=(0, 1))[0] % 2),
    lambda x, y, z, k: pg.segmented_reduce(y, pg.sort(k), "max", init=np.float32(0), out=x[1:]),
    lambda x, y, z, k: pg.segmented_scan(y, pg.sort(k[:5]), "max", out=x),
    lambda x, y, z, k: pg.scatter(y, k, x),
    lambda x, y, z, k: pg.scan_by_key(k, y, "min", out=x),
    lambda x, y, z, k: pg.lower_bound(pg.sort(y[1:]), z, out=k),
    lambda x, y, z, k: pg.adjacent_difference(pg.lazy(np.tanh, y), out=x),
    lambda x, y, z, k: pg.reduce(y[:8].reshape(2, 4), axis=0, out=x[:4]),
]


def check_sequence(rng, backend, moves, length, count, runs):
    start = [*rng.random((3, length), np.float32), rng.integers(0, length, length)]
    chosen = rng.permutation(np.resize(np.arange(len(moves)), count))
    calls = [(moves[k], rng.permutation(3)) for k in chosen]

    def make_calls(arrays):
        for move, order in calls:
            move(*(arrays[k] for k in order), arrays[3])
        return pg.reduce(arrays[0])

    wanted, got = (pg.to_device(tuple(start), backend) for _ in range(2))
    with pg.record() as program:
        total = make_calls(got)
    for array, first in zip(got, start, strict=True):
        same(array, first)
    for times in runs:
        program.run(times)
        for _ in range(times):
            wanted_total = make_calls(wanted)
        for a, b in zip((*got, total), (*wanted, wanted_total), strict=True):
            same(a, b)


@pytest.mark.parametrize("length", [9, 70_001])
def test_runs_have_the_bits_of_the_calls(backend, rng, length):
    check_sequence(rng, backend, LIGHT, length, 10, [1, 1, 3, 20])


@pytest.mark.slow
@pytest.mark.parametrize("length", [9, 3000, 140_000])
def test_random_sequences_of_all_kinds_of_calls(backend, rng, length):
    spare_a_slow_compiler(backend, True)
    check_sequence(rng, backend, LIGHT + HEAVY, length, 2 * len(HEAVY) + 10, [1, 2])


@pytest.mark.slow_on_pocl
def test_many_runs_of_a_short_program(backend):
    x, sums = pg.zeros(50_000, np.int32, backend=backend), pg.zeros((), int, backend=backend)
    with pg.record() as program:
        x += 1
        sums += pg.reduce(x)
    program.run(times=601)
    program.run(times=99)
    assert int(sums) == 50_000 * sum(range(701))


@pytest.mark.slow_on_pocl
def test_other_threads_use_the_pool_and_run_the_program(backend, rng):
    data = rng.integers(0, 9, 70_001)
    x, sums = pg.to_device(data, backend), pg.zeros(len(data), int, backend=backend)
    errors, is_done = [], threading.Event()

    def disturb():
        while not is_done.is_set():
            if pg.reduce(pg.scan(x) + 1) != data.cumsum().sum() + len(data):
                errors.append("a call beside the program is wrong")
            pg.pool(backend).release()

    other = threading.Thread(target=copy_context().run, args=[disturb])
    other.start()
    try:
        with pg.record() as program:
            sums += pg.scan(x) + 1
        runners = [threading.Thread(target=lambda: [*map(program.run, [2] * 10)]) for _ in range(3)]
        for runner in runners:
            runner.start()
        for runner in runners:
            runner.join()
    finally:
        is_done.set()
        other.join()
    assert not errors
    same(sums, 60 * (data.cumsum() + 1))


@pytest.mark.slow_on_pocl
def test_memory_is_shared_between_calls_and_returned(backend):
    before = in_use(backend)
    x = pg.arange(100_000, backend=backend)
    with pg.record() as program:
        for _ in range(30):
            x[...] = pg.scan(x) % 7
        last = x + 1
    assert in_use(backend) - before < 6 * x.nbytes
    program.run()
    wanted = pg.to_host(last).copy()
    del program, x
    assert pg.pool(backend).stats().in_use - before < 1.1 * last.nbytes
    pg.full(100_000, -1, backend=backend)
    same(last, wanted)
    del last
    assert in_use(backend) == before


def test_a_program_keeps_its_arrays_and_its_code(backend):
    x, y = pg.arange(1000, backend=backend), pg.zeros(1000, int, backend=backend)
    with pg.record() as program:
        y += x
    del x
    PLANS.clear()
    gc.collect()
    pg.full(1000, -1, backend=backend)
    program.run(times=2)
    same(y, 2 * np.arange(1000))


def test_numbers_are_fixed_and_arrays_of_no_dimensions_are_not(quick_backend):
    x, scale, shift = pg.to_device([1.0, 2.0]), pg.full((), 2.0), 10.0
    with pg.record() as program:
        y = pg.transform(lambda v: v * scale + shift, x)
    shift = 0.0
    scale[...] = 3.0
    program.run()
    assert y.tolist() == [13.0, 16.0]


def test_calls_without_arrays_run_on_the_programs_device(backend):
    x = pg.arange(4, backend=backend)
    with pg.record() as program:
        x += 1
        total = pg.reduce(range(5))
    program.run()
    assert (total.device, total.shape, int(total)) == (x.device, (), 10)


def test_a_result_cannot_be_read_before_a_run(quick_backend):
    x = pg.to_device([1, 2])
    with pg.record() as program:
        y, z = x + 1, pg.zeros(2)
    with pg.record() as second:
        w = y * 2
    for read in (np.asarray, pg.to_host, pg.reduce, lambda a: a[1:] + 1, lambda a: a.__dlpack__()):
        for array in (y, z):
            with pytest.raises(RuntimeError, match="run"):
                read(array)
    with pytest.raises(RuntimeError, match="run"):
        second.run()
    assert "..." in repr(y)
    program.run(0)
    program.run()
    second.run()
    assert w.tolist() == [4, 6]


def test_rebinding_is_refused_at_the_second_run(quick_backend):
    x, y = pg.to_device([1, 2]), pg.to_device([1, 2])
    with pg.record() as program:
        x = x + y[::-1]
    with pytest.raises(RuntimeError, match=r"x\[\.\.\.\] ="):
        program.run(times=2)
    program.run()
    assert x.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match=r"x\[\.\.\.\] ="):
        program.run()


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "to_device", lambda x: x + np.ones(3)),
        (TypeError, "to_device", lambda x: pg.reduce([1, 2])),
        (TypeError, "^out is on the host", lambda x: pg.copy(x, out=np.ones(3))),
        (TypeError, "to_device", lambda x: pg.to_device([1])),
        (RuntimeError, "after the program's run", lambda x: float(pg.reduce(x))),
        (RuntimeError, "after the program's run", np.asarray),
        (RuntimeError, "give range", lambda x: pg.histogram(x, 3)),
        (TypeError, "^bins is on the host", lambda x: pg.histogram(x, [0, 1])),
        (TypeError, "captures is on the host", lambda x: pg.transform(lambda v: TABLE[0], x)),
        (TypeError, "^values is on the host", lambda x: pg.scan_by_key(x, (x, TABLE))),
        (RuntimeError, "fixed shape", lambda x: pg.copy_if(x, bool)),
        (RuntimeError, "fixed shape", pg.unique),
        (RuntimeError, "fixed shape", lambda x: pg.any_of(x, bool)),
        (RuntimeError, "nested", lambda x: pg.record().__enter__()),
    ],
)
def test_a_refusal_runs_nothing(quick_backend, error, words, call):
    x = pg.to_device([1.0, 2.0, 3.0])
    with pytest.raises(error, match=words), pg.record() as program:
        x += 1
        call(x)
    with pytest.raises(RuntimeError, match="ended in an error"):
        program.run()
    assert (x + 0).tolist() == [1, 2, 3]


def test_a_program_has_one_device():
    x, y = pg.zeros(2, backend=available("opencl")), pg.zeros(2, backend="cpu")
    with pytest.raises(ValueError, match="one device"), pg.record():
        x += 1
        y += 1


def test_times_is_checked():
    with pg.record() as program, pytest.raises(RuntimeError, match="after the block"):
        program.run()
    program.run(np.int8(2))
    with pytest.raises(ValueError, match="times"):
        program.run(-1)
    with pytest.raises(TypeError, match="times"):
        program.run(1.0)


@pytest.mark.slow_on_pocl
def test_run_raises_the_earliest_failure_and_recovers(backend):
    x, k = pg.to_device((np.arange(4.0), np.array([0, 3, 2**40])), backend)
    with pg.record() as program:
        y = pg.gather(x, k)
        z = pg.segmented_reduce(x, k)
    with pytest.raises(IndexError, match="the 4 elements"):
        program.run(times=2)
    k[2] = 1
    with pytest.raises(ValueError, match="must not decrease"):
        program.run()
    k[2] = 3
    program.run()
    assert (y.tolist(), z.tolist()) == ([0, 3, 3], [3, 0])


@pytest.mark.slow_on_pocl
def test_segments_may_grow_long_between_runs(backend, rng):
    x, offsets = pg.to_device((rng.random(3000), np.arange(0, 3001, 100)), backend)
    with pg.record() as program:
        totals = pg.segmented_reduce(x, offsets)
    for edges in (np.arange(0, 3001, 100), np.r_[:30, 3000], np.r_[0, 2970:3000]):
        offsets[...] = edges
        x *= 3
        program.run()
        same(totals, pg.segmented_reduce(x, offsets))


def test_an_operator_is_checked_on_its_real_input(quick_backend, rng):
    x = pg.to_device(rng.random(100))
    with pg.record() as program:
        pg.reduce(x + 1, lambda a, b: a + b * b)
    for _ in range(2):
        with pytest.raises(pg.OperatorError, match="not associative"):
            program.run()
    with pg.record() as program:
        x += 1
        total = pg.reduce(x * 0 + 1, lambda a, b: b + a + 0)
    wanted = pg.to_host(x) + 1 + 1
    program.run(times=2)
    same(x, wanted)
    assert float(total) == 100


def test_the_block_belongs_to_its_thread_or_task(quick_backend):
    x, found = pg.to_device([1, 2]), []

    async def beside():
        found.append(pg.reduce(x))

    async def main():
        with pg.record():
            await asyncio.create_task(beside())
            await asyncio.to_thread(lambda: found.append(pg.reduce(x)))
            assert isinstance(pg.reduce(x), pg.Array)

    asyncio.run(main())
    assert [(type(each), each) for each in found] == [(np.int64, 3)] * 2


def endless(v):
    while v:
        v = (v * 3) % 7
    return v


@pytest.mark.parametrize("length", [1, 200_000])
@pytest.mark.parametrize("f", [abs, endless])
def test_a_signal_stops_a_run_on_the_cpu(f, length):
    def stop(*_):
        raise TimeoutError

    x = pg.full(length, 1, backend="cpu")
    with pg.record() as program:
        y = pg.transform(f, x)
    usual = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(TimeoutError):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGUSR1]).start()
            program.run(times=10**15)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    x[...] = 0
    program.run()
    assert not pg.to_host(y).any()


def test_every_gpu_kernel_first_waits_for_the_one_before():
    """In a CUDA graph it may start early."""
    sources = "".join(h.read_text() for h in (files("parallgo_gpu") / "kernels").iterdir())
    starts = re.findall(r"^KERNEL\(\w+\) \{\s*(\w+)", sources, re.MULTILINE)
    assert starts == ["UNPACK_ARGS"] * sources.count("KERNEL(")


def test_cupy_arrays_and_tensors_on_cuda():
    available("cuda")
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x, t = cupy.zeros(10**6), torch.zeros(10**6, dtype=torch.float64, device="cuda")
    with pg.record() as program:
        pg.saxpy(1.0, x[::-1], t, out=t)
    with torch.cuda.stream(side := torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        x += 1
        t += 1
        program.run(times=3)
        assert t.sum().item() == 4 * 10**6
    side.synchronize()


def test_pyopencl_arrays():
    available("opencl")
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x = cl.array.to_device(queue, np.arange(5.0))
    with pg.record() as program:
        total = pg.reduce(pg.saxpy(1.0, x, x, out=x))
    x += 1
    program.run(times=2)
    assert (x.get().tolist(), float(total)) == ([4, 8, 12, 16, 20], 60)


def test_a_call_that_raises_in_the_block_leaves_no_steps():
    x = pg.to_device([1, 0, 2], "cpu")
    with pg.record() as program:
        with pytest.raises(RuntimeError, match="fixed shape"):
            pg.copy_if(pg.lazy(abs, x), bool, out=x)
        assert pg.explain(pg.reduce, x).device == x.device
        x += 1
    program.run()
    assert x.tolist() == [2, 1, 3]


def test_a_dask_array_is_a_host_array():
    x = pytest.importorskip("dask.array").ones(3)
    with pytest.raises(TypeError, match="to_device"), pg.record():
        pg.reduce(x)


def is_refused_again(program):
    program.run()
    try:
        program.run()
    except RuntimeError as error:
        return "x[...] =" in str(error)
    return False


def test_rebinding_is_seen_past_other_programs(quick_backend):
    x = pg.to_device([1, 2])
    with pg.record() as first:
        pg.reduce(x)
    with pg.record() as second:
        x = x + 1
    assert is_refused_again(second) and not is_refused_again(first)


def test_rebinding_an_older_total_is_refused(backend):
    x = pg.to_device([1.0, 2.0], backend)
    total, kept = pg.reduce(x), pg.reduce(x)
    with pg.record() as program:
        total += pg.reduce(x)
    with pg.record() as constants:
        for number in np.arange(3.0):
            x += number
        x += kept
    assert is_refused_again(program) and not is_refused_again(constants)


@pytest.mark.parametrize("name", ["opencl", "cuda"])
def test_rebinding_another_librarys_array_is_refused(name):
    if available(name) == "cuda":
        make = pytest.importorskip("cupy").asarray
    else:
        cl, arrays = map(pytest.importorskip, ("pyopencl", "pyopencl.array"))
        queue = cl.CommandQueue(cl.create_some_context(interactive=False))
        make = partial(arrays.to_device, queue)
    x, y, z = make(np.ones(4)), make(np.ones((2, 2))).reshape(4), make(np.ones(5))[1:]
    with pg.record() as whole:
        x = pg.saxpy(2.0, x, x[:])
    with pg.record() as of_a_view:
        y = pg.saxpy(2.0, y, y)
    with pg.record() as in_place:
        pg.saxpy(2.0, z[:], pg.copy(z) + pg.zeros(4), out=z)
    assert [*map(is_refused_again, (whole, of_a_view, in_place))] == [True, True, False]


def test_an_empty_array_is_the_users_to_fill(quick_backend):
    x, out = pg.zeros(2), pg.zeros(2)
    with pg.record() as program:
        x += x + 1
        given = pg.empty(2)
        out[...] = given
        x += pg.copy(x, out=pg.empty_like(x))
    for number in (5, 7):
        given[...] = number
        program.run()
        assert out.tolist() == [number] * 2


def test_new_arrays_are_made_on_the_programs_device():
    x = pg.zeros(4, backend=available("opencl"))
    with pg.use("cpu"), pg.record() as program:
        x[...] = 1.0
        made = [pg.zeros(4), pg.empty(4), pg.full(4, 2.0), pg.zeros_like(range(4))]
    program.run()
    assert {array.device for array in made} == {x.device}


def test_a_program_is_not_copied_and_record_is_no_decorator():
    with pg.record() as program:
        pg.zeros(2, backend="cpu")
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(program)
    with pytest.raises(TypeError, match="not callable"):
        pg.record()(abs)


@pytest.mark.slow_on_pocl
def test_ctrl_c_comes_between_two_runs(backend, rng):
    x = pg.to_device(rng.random(400_000 if backend == "cpu" else 1000), backend)
    a, b = (pg.zeros(1, int, backend=backend) for _ in "ab")
    with pg.record() as program:
        a += 1
        (pg.sort if backend == "cpu" else pg.scan)(x)
        b += 1
    program.run()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
                program.run(times=10**15)
            assert a.item() == b.item()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, usual)


def test_a_fork_does_not_wait_for_a_run():
    program = """
        import os, threading, time
        x = pg.zeros(200_000, backend="cpu")
        with pg.record() as program:
            x += 1
        threading.Thread(target=program.run, args=[10**15], daemon=True).start()
        while not np.asarray(x)[0]:
            time.sleep(0.01)
        if not os.fork():
            x[...] = 0
            program.run(times=2)
            print(np.asarray(x).max(), flush=True)
        else:
            os.wait()
        os._exit(0)
    """
    assert output_of(program) == "2.0"
