"""Calls in pieces give the bits of one pass, in bounded memory."""

import gc
import operator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available, chosen_backend
from order_probes import subtract
from parallgo.device import registry
from parallgo.transfer import line_stream, pace
from processes import output_of
from reference import assert_same_bits, random_array

KIB = 1024
LIMITS = (128 * KIB, 1000 * KIB, 5000 * KIB)


@contextmanager
def limited(backend, room):
    """Within `room` more bytes than are in use."""
    gc.collect()
    pool = pg.pool(backend)
    pool.limit = pool.stats().in_use + room
    try:
        with pg.use(backend):
            yield
    finally:
        pool.limit = None


@pytest.fixture(params=["cpu", "opencl", "opencl over a bus", "cuda"])
def backend(request, monkeypatch):
    """A CPU device that borrows nothing takes a GPU's way."""
    name, _, over_a_bus = request.param.partition(" ")
    if over_a_bus:
        if not (runtime := registry.for_new_arrays(available(name))).borrows:
            pytest.skip("the OpenCL device has a bus already")
        monkeypatch.setattr(runtime, "borrows", False)
    return chosen_backend(request, name)


def swapped(x):
    """No device can use it where it lies."""
    return x.astype(x.dtype.newbyteorder())


def room_for(x):
    return np.zeros_like(x, x.dtype.newbyteorder(">"))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("limit", LIMITS)
def test_streamed_equals_resident(backend, rng, limit):
    x, y = (random_array(rng, 1_500_001, "f4") for _ in "xy")
    resident, own = pg.to_device(x, backend), swapped(x)
    calls = [
        lambda x, out: pg.scan(x, out=out),
        lambda x, out: pg.scan(x, subtract, out=out),
        lambda x, out: pg.saxpy(0.1, x, y, out=out),
        lambda x, _: pg.reduce(x),
        lambda x, _: pg.reduce(x, subtract, init=np.float32(3)),
    ]
    expected = [pg.to_host(call(resident, None)) for call in calls]
    del resident
    assert_same_bits(expected[0], reference.prefix_sum(x))
    with limited(backend, limit):
        for call, bits in zip(calls, expected, strict=True):
            assert_same_bits(np.asarray(call(own, room_for(x)), "f4"), bits)


def test_lengths_around_the_pieces(backend, rng):
    with limited(backend, LIMITS[0]):
        for length in (1 << 16, (1 << 16) + 1, (1 << 17) - 1, *rng.integers(40_000, 300_000, 3)):
            x = random_array(rng, length, "f4")
            assert_same_bits(pg.reduce(swapped(x)), reference.tree(x, np.add)[0])
            scanned = pg.scan(swapped(x), subtract, out=room_for(x))
            assert_same_bits(scanned.astype("f4"), reference.tree_scan(x, subtract))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(50_001, 3), (3, 20_001, 4)], ids=str)
def test_every_axis(quick_backend, rng, shape):
    x = random_array(rng, shape, "f4")
    for axis in (0, 1):
        init = random_array(rng, np.delete(shape, axis), "f4")
        calls = [
            lambda x, a=axis, i=init, **out: pg.reduce(x, axis=a, init=i, **out),
            lambda x, a=axis, **out: pg.argmin(x, axis=a, **out),
            lambda x, a=axis, i=init, **out: pg.scan(x, axis=a, init=i, exclusive=True, **out),
            lambda x, a=axis, **out: pg.scan(x, subtract, axis=a, reverse=True, **out),
            lambda x, a=axis, **out: pg.scan(x, "max", axis=a, **out),
        ]
        for call in calls:
            expected = np.asarray(call(x, backend="cpu"))
            with limited(None, 512 * KIB):
                result = call(swapped(x), out=room_for(expected))
            assert_same_bits(result.astype(expected.dtype), expected)


@pytest.mark.slow
def test_arrays_as_users_hold_them(quick_backend, rng):
    x = random_array(rng, (700, 1100), "f8")
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view("f8").reshape(x.shape)
    unaligned[...] = x
    views = (
        x.T,
        x[::-1, 5::3],
        unaligned,
        swapped(x)[::2].T,
        np.broadcast_to(swapped(x), (2, *x.shape)),
    )
    for view in views:
        clean, out = np.array(view, "f8", order="C"), swapped(np.zeros(2 * view.size))[::-2]
        with limited(None, 4000 * KIB):
            pg.scan(view, out=out)
        assert_same_bits(out.astype("f8"), reference.prefix_sum(clean.ravel()))
        assert_same_bits(pg.to_host(pg.to_device(view)), clean)


def test_results_ranges_tuples_and_device_arrays(quick_backend, rng):
    x, table = rng.integers(0, 300_000, (2, 300_000))
    resident, out = pg.to_device(x.reshape(600, 500).T), pg.empty(300_000, "i8")
    sums, last = pg.transform_scan(lambda v, i: (table[v], i), swapped(x), range(5, 300_005))
    assert_same_bits(sums, table[x].cumsum())
    assert_same_bits(last, np.arange(5, 300_005).cumsum())
    with limited(None, 1000 * KIB):
        pg.transform_scan(operator.sub, swapped(x).reshape(500, 600), resident, out=out)
    assert_same_bits(out, (x - x.reshape(600, 500).T.ravel()).cumsum())
    with pytest.raises(IndexError):
        pg.transform_reduce(lambda v: table[v + 200_000], swapped(x))


def test_out_may_overlap_the_input(backend, rng):
    x = random_array(rng, 600_002, "f4")
    for window in (slice(1, -1), slice(2, None), slice(-2), slice(-2, 0, -1)):
        own = swapped(x)
        pg.scan(own[1:-1], out=own[window], backend=backend)
        assert_same_bits(own[window].astype("f4"), reference.prefix_sum(x[1:-1]))


def test_pinned_arrays_go_straight(backend, rng):
    x, out = (pg.empty_pinned(3_000_001, "f4", backend=backend) for _ in "xo")
    x[:] = random_array(rng, len(x), "f4")
    staging = pg.pool(backend).pinned or pg.pool("cpu")
    before = staging.stats().peak
    staging.release()
    assert_same_bits(pg.scan(x, out=out, backend=backend), reference.prefix_sum(x))
    assert staging.stats().cached < 64 * KIB and staging.stats().peak < before + 64 * KIB


@pytest.mark.slow_on_pocl
def test_selections(backend, rng):
    x = rng.integers(0, 3, 200_001, "i4")
    with limited(backend, LIMITS[0]):
        for data in (x, np.ones_like(x), np.zeros_like(x)):
            own, starts = swapped(data), np.r_[True, data[1:] != data[:-1]]
            assert_same_bits(pg.copy_if(own, bool), data[data != 0])
            assert_same_bits(pg.unique(own), data[starts])
            both, count = pg.partition(own, bool)
            assert_same_bits(both, np.r_[data[data != 0], data[data == 0]])
            assert count == np.count_nonzero(data)
            assert_same_bits(pg.unique(own, out=own).astype("i4"), data[starts])


@pytest.mark.slow_on_pocl
def test_histograms(backend, rng):
    x = random_array(rng, 200_001, "f4")
    with limited(backend, LIMITS[0]):
        for found, expected in zip(pg.histogram(swapped(x), 50), np.histogram(x, 50), strict=True):
            assert_same_bits(found, expected)


def test_a_histogram_of_a_view_into_many_bins(quick_backend, rng):
    x, edges = swapped(rng.random((900, 700)))[::-1, ::2], np.sort(rng.random(50_000))
    counts = room_for(np.zeros(len(edges) - 1, int))
    with limited(None, LIMITS[2]):
        pg.histogram(x, edges, out=(counts, np.empty_like(edges)))
    assert counts.tolist() == np.histogram(x, edges)[0].tolist()


def test_searches_and_other_selections(quick_backend, rng):
    x = rng.integers(0, 10**6, 700_001, "i4")
    x[[650_000, 690_000]] = -1
    own, rising = swapped(x), swapped(np.sort(x))
    with limited(None, LIMITS[1]):
        assert pg.argmin(own) == pg.find_if(own, lambda v: v < 0) == 650_000
        assert pg.minmax(own) == (-1, x.max()) and pg.count_if(own, lambda v: v < 0) == 2
        assert pg.is_sorted(rising) and not pg.is_sorted(own) and pg.equal(own, x)
        assert pg.mismatch(own, abs(x)) == 650_000
        where, kept = pg.remove_if((range(len(x)), own), lambda v: v >= 0, stencil=own)
        assert where.tolist() == [650_000, 690_000] and kept.tolist() == [-1, -1]
        changes = pg.adjacent_difference(own, out=room_for(x))
    assert_same_bits(changes.astype("i4"), np.diff(x, prepend=np.int32(0)))
    assert pg.partition(own, lambda v: v < 0, out=own)[1] == 2
    assert_same_bits(own.astype("i4"), np.r_[x[x < 0], x[x >= 0]])


def test_selections_of_nothing_into_a_large_out(backend):
    out = swapped(np.zeros(10**6))
    assert len(pg.copy_if(np.zeros(0), bool, out=out, backend=backend)) == 0


def test_unique_may_overwrite_its_input_with_other_values(quick_backend):
    x = np.arange(100_000, dtype="i4") // 2
    x[1::2] += np.arange(50_000, dtype="i4") % 3 == 0
    with limited(None, LIMITS[1]):
        for shift in range(4):
            a, b = swapped(x[shift:]), swapped(-x[shift:])
            assert_same_bits(pg.unique((a, b), out=(b, a))[0].astype("i4"), np.unique(x[shift:]))
            a = swapped(x[shift:])
            assert (pg.unique(a, out=a.view(">f4")) == np.unique(x[shift:])).all()


def test_a_selections_result_grows_as_it_must(quick_backend, monkeypatch, rng):
    monkeypatch.setattr("parallgo.planning.results.MOST_RESERVED_BYTES", 1000)
    x = rng.integers(0, 3, 200_001, "i4")
    with limited(None, LIMITS[0]):
        assert_same_bits(pg.copy_if(x, bool), x[x != 0])
        assert_same_bits(pg.partition(x, bool)[0], np.r_[x[x != 0], x[x == 0]])


def test_threads_share_a_small_pool(backend, rng):
    x = random_array(rng, 1_000_000, "f4")
    own, total = swapped(x), reference.tree(x, np.add)[0]
    with limited(backend, 2000 * KIB), ThreadPoolExecutor(8) as callers:
        assert set(callers.map(lambda _: pg.reduce(own, backend=backend), range(64))) == {total}


def test_a_small_call_streams_once_the_pool_has_filled():
    x = np.ones(100_000, "f4")
    with limited(available("opencl"), 10_000 * KIB):
        first, held = pg.scan(x), pg.empty(9700 * KIB, "u1")
        assert_same_bits(pg.scan(x), first)
        del held


def test_a_cpu_device_takes_no_memory_for_host_arrays(rng):
    if not (runtime := registry.for_new_arrays(available("opencl"))).borrows:
        pytest.skip("the OpenCL device has memory of its own")
    x = random_array(rng, 3_000_001, "f4")
    with limited("opencl", 64 * KIB):
        assert_same_bits(pg.scan(x), reference.prefix_sum(x))
    with pytest.MonkeyPatch.context() as patch, limited("opencl", 64 * KIB):
        patch.setattr(runtime, "largest_block", 10**6)
        assert_same_bits(pg.scan(x), reference.prefix_sum(x))


@pytest.mark.slow
@pytest.mark.parametrize("length", [150_000, 10**6])
def test_the_need_of_a_call_includes_its_new_result(length, rng):
    x = random_array(rng, length, "f4")
    with limited("cpu", 1024 * KIB), pytest.raises(MemoryError, match="cannot stream") as error:
        pg.sort(x)
    with limited("cpu", int(str(error.value).split()[-2])):
        assert_same_bits(pg.sort(x), np.sort(x))


@pytest.mark.slow
def test_an_algorithm_that_cannot_stream_says_what_it_needs(backend, rng):
    x = swapped(random_array(rng, 10**6, "f4"))
    with limited(backend, LIMITS[1]), pytest.raises(MemoryError, match="cannot stream") as error:
        pg.sort(x, out=room_for(x))
    needed = int(str(error.value).split()[-2])
    assert 3 * x.nbytes <= needed < 3.5 * x.nbytes
    with limited(backend, needed + 256 * KIB):
        assert_same_bits(pg.sort(x, out=room_for(x)).astype("f4"), np.sort(x).astype("f4"))


def test_long_calls_keep_their_bits_as_the_pieces_grow(quick_backend, monkeypatch, rng):
    for name, value in (("LONG_WORK", 1 << 16), ("FIRST_CHUNK_WORK", 1 << 12), ("GPU_SPEED", 1)):
        monkeypatch.setattr(pace, name, value)
    x = random_array(rng, (3, 77_777), "f4")
    assert_same_bits(pg.reduce(x, axis=1), reference.tree(x.T, np.add)[0])
    assert_same_bits(pg.reduce(x, axis=0), reference.tree(x, np.add)[0])
    assert_same_bits(pg.scan(x), reference.prefix_sum(x.ravel()))
    assert_same_bits(pg.scan(x.T, subtract, axis=0), reference.tree_scan(x.T, subtract))
    monkeypatch.setattr(line_stream, "MOST_CHUNKS_PER_SLAB", 1)
    down = np.ascontiguousarray(x.T)
    assert_same_bits(pg.scan(down, axis=0), reference.prefix_sum(down))
    assert_same_bits(folded := pg.scan(down, subtract, axis=0), reference.tree_scan(down, subtract))
    assert folded.flags.c_contiguous
    assert_same_bits(pg.copy_if(x[0], lambda v: v > 0), x[0][x[0] > 0])
    assert pg.reduce(range(77_777)) == sum(range(77_777))


def test_an_operator_sees_only_neighbours_across_pieces(quick_backend):
    allowed = np.zeros(1, "i8")

    def join(left, right):
        return left[0] + allowed[abs(right[0] - left[1])], right[1]

    starts = swapped(np.arange(100_001))
    with limited(None, LIMITS[1]):
        assert pg.transform_reduce(lambda i: (i, i + 1), starts, op=join) == (0, 100_001)
        outs = room_for(starts), room_for(starts)
        pg.transform_scan(lambda i: (i, i + 1), starts, op=join, out=outs)
    assert not outs[0].any() and (outs[1] == starts + 1).all()


@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
@pytest.mark.slow_on_pocl
def test_a_host_array_past_four_billion_elements(backend):
    pattern = swapped(np.arange(1, 1 << 21, dtype="u2") % 7)
    x = np.broadcast_to(pattern, (2049, len(pattern)))
    assert x.size > 2**32
    assert pg.reduce(x, "sum", backend=backend) == 2049 * int(pattern.sum())


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
def test_a_memory_map_takes_bounded_memory(backend, tmp_path):
    program = f"""
        import psutil
        def anonymous(): info = psutil.Process().memory_info(); return info.rss - info.shared
        x, out = (np.memmap(f"{tmp_path}/{{name}}", ">f4", "w+", shape=10**8) for name in "xo")
        x[::1000] = 1
        pg.scan(x[: 10**6], out=out[: 10**6], backend="{backend}")
        before = anonymous()
        pg.scan(x, out=out, backend="{backend}")
        pools = [pg.pool("cpu"), pg.pool("{backend}").pinned or pg.pool("cpu")]
        print(out[-1], max(anonymous() - before, *(pool.stats().peak for pool in pools)) < 2**28)
    """
    assert output_of(program) == "100000.0 True"


@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
def test_ctrl_c_stops_a_long_call_under_a_bar(backend):
    program = f"""
        import io, os, signal, sys, threading, time

        class Screen(io.StringIO):
            def write(self, text):
                if "%" in text and not timer.ident:
                    timer.start()
                return super().write(text)

        # A shell's background job starts with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        sys.stderr = screen = Screen()
        try:
            with pg.progress():
                pg.reduce(range(10**15), "max", backend="{backend}")
        except KeyboardInterrupt:
            print("parallgo" in screen.getvalue(), pg.reduce(range(10), "max", backend="{backend}"))
    """
    assert output_of(program) == "True 9"


def test_a_small_transfer_starts_no_other_backend():
    program = f"""
        import sys
        for count in (10**6, 10**7 * 3):
            resident = pg.to_device(np.ones(2 * count, "f4")[::2], "{available("opencl")}")
            print("numba" in sys.modules, pg.to_host(resident[-1]))
    """
    assert output_of(program).split() == ["False", "1.0", "True", "1.0"]


def test_no_bar_is_shown_unasked_or_for_a_short_call(capsys, monkeypatch):
    x = swapped(np.ones(10**6))
    pg.reduce(x)
    with pg.progress():
        pg.reduce(x)
    monkeypatch.setattr(pace, "BAR_DELAY", 0)
    pg.reduce(x)
    assert capsys.readouterr().err == ""


@pytest.mark.slow_on_pocl
def test_lazy_inputs_finish_and_rows(backend, rng):
    x, rows = random_array(rng, 300_001, "f4"), random_array(rng, (300_001, 3), "f4")

    def pairs(x):
        return pg.lazy(lambda v, i: (v, np.float32(i % 999)), x, range(len(x)))

    calls = [
        lambda x, _: pg.scan(pairs(x), ("sum", "max"), finish=max, out=room_for(x)) + 0,
        lambda x, _: pg.reduce(pg.lazy(operator.mul, x, x[:1]), finish=lambda t: t / 3),
        lambda x, _: pg.unique(pg.lazy(lambda a, b: a > b, x, x[:1])),
        lambda x, _: pg.histogram(pg.lazy(operator.sub, x, x[::-1]), 9, range=(-1, 1)),
        lambda x, rows: pg.copy_if((rows, x), lambda v: v > 0, stencil=x),
        lambda x, rows: pg.copy_if(rows, lambda v: v > 0, stencil=x, out=room_for(rows)) + 0,
    ]
    expected = [call(x, rows) for call in calls]
    with limited(backend, LIMITS[1]):
        for call, bits in zip(calls, expected, strict=True):
            reference.assert_same_results(call(swapped(x), swapped(rows)), bits)
