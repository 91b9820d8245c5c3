"""CuPy's and other libraries' CUDA arrays are used in place, in order with the current stream."""

import gc
import importlib
import re
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available
from parallgo.device import dlpack, registry
from processes import output_of
from reference import assert_same_bits, random_array
from test_gpu_kernels import IMPORT


@pytest.fixture
def cupy():
    available("cuda")
    return importlib.import_module("cupy")


@contextmanager
def held_up(cupy, stream):
    """Holds up the stream's work until the block ends; or, lest a fault hang, for some seconds."""
    source = """extern "C" __global__ void wait(volatile int *open) {
        for (long long end = clock64() + 10000000000; !*open && clock64() < end;);
    }"""
    gate = pg.empty_pinned(1, "i4", backend="cuda")
    gate[0] = 0
    with stream:
        cupy.RawKernel(source, "wait")((1,), (1,), (np.uint64(gate.ctypes.data),))
    try:
        yield
    finally:
        gate[0] = 1
        cupy.cuda.Device().synchronize()


def test_results_are_of_the_same_kind(cupy, rng):
    x = random_array(rng, (300, 500), "f4")
    native = cupy.asarray(x)
    result = pg.scan(native[::-1, 3::2])
    assert type(result) is cupy.ndarray
    view = result[5:]
    del result
    pg.scan(native[:, 3::2])
    assert_same_bits(view.get(), reference.prefix_sum(x[::-1, 3::2].ravel())[5:])
    assert_same_bits(pg.saxpy(0.1, native.T, x.T).get(), 0.1 * x.T + x.T)
    assert type(pg.saxpy(0.1, native, pg.to_device(x, "cuda"))) is pg.Array
    assert pg.saxpy(0.1, x, x, out=native) is native
    assert_same_bits(pg.to_host(native), 0.1 * x + x)
    assert pg.scan(native[:0]).shape == (0,)


def test_calls_are_asynchronous_and_ordered_across_streams(cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    x, out, total = (cupy.empty(shape, "f4") for shape in (2**20, 2**20, ()))
    # Loading a kernel waits for the device, so each has run once.
    x.fill(2)
    pg.reduce(pg.scan(x, out=out)[-1:], out=total)
    pg.synchronize()
    with held_up(cupy, first):
        with first:
            x.fill(1)
            pg.scan(x, out=out)
        with second:
            pg.reduce(out[-1:], out=total)
        assert not second.done
    assert total == 2**20


def test_a_result_is_not_reused_while_its_stream_reads_it(cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    ones, copy = cupy.ones(2**20, "f4"), cupy.empty(2**20, "f4")
    copy[:] = ones
    cupy.cuda.Device().synchronize()
    with first:
        result = pg.saxpy(1.0, ones, ones)
    with second:
        pg.reduce(ones)
    with held_up(cupy, first):
        with first:
            copy[:] = result
        address = result.data.ptr
        del result
        with second:
            assert pg.saxpy(5.0, ones, ones).data.ptr == address
        assert not second.done
    assert (copy.get() == 2).all()


def test_exports_share_the_memory(cupy):
    for take in (cupy.asarray, cupy.from_dlpack):
        ours = pg.arange(10, backend="cuda")
        take(ours[::2])[:] = -1
        assert_same_bits(ours[:4], [-1, 1, -1, 3])
    assert_same_bits(cupy.asarray(ours[::-1]).get()[:2], [9, -1])


def test_the_cuda_array_interface(cupy):
    class Exporter:
        native = cupy.arange(12.0).reshape(3, 4)[:, 1:]
        __cuda_array_interface__ = native.__cuda_array_interface__

    result = pg.scan(Exporter())
    assert type(result) is pg.Array
    assert_same_bits(result, Exporter.native.get().cumsum())


def test_pytorch_tensors(cupy):
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0, device="cuda").reshape(3, 4).T
    result = pg.scan(x)
    assert type(result) is pg.Array
    assert torch.equal(torch.from_dlpack(result), x.flatten().cumsum(0))
    assert pg.saxpy(2.0, x, x, out=x) is x
    assert x[3, 2].item() == 33


def test_pytorchs_own_stream_is_ordered_on_both_sides(cupy):
    torch = pytest.importorskip("torch")
    theirs, ours = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    x, out = torch.ones(2**20, device="cuda"), torch.zeros(2**20, device="cuda")
    pg.scan(x, out=out)
    x.fill_(1).clone()
    torch.cuda.synchronize()
    with held_up(cupy, ours), ours, torch.cuda.stream(theirs):
        x.fill_(2)
        pg.scan(x, out=out)
        x.fill_(3)
        assert not theirs.query()
    assert out[-1].item() == 2**21


def test_jax_arrays(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    if (x := jnp.arange(10**6) % 7).device.platform != "gpu":
        pytest.skip("JAX has no GPU")
    result = pg.scan(x * 2, dtype="i4")
    assert type(result) is pg.Array and result.backend == "cuda"
    assert pg.to_device(x)._address == x.unsafe_buffer_pointer()
    assert (jnp.from_dlpack(result) == jnp.cumsum(x * 2)).all()
    with pytest.raises(ValueError, match="read-only"):
        pg.copy(x, out=x)
    assert pg.to_device(x).__cuda_array_interface__["data"][1] is True
    assert (jnp.from_dlpack(pg.to_device(x)) == x).all()


def test_read_only_memory_exports_as_read_only(cupy):
    class Interface:
        native = cupy.arange(4.0)
        __cuda_array_interface__ = native.__cuda_array_interface__ | {
            "data": (native.data.ptr, True)
        }

    frozen = pg.to_device(Interface())[1:]
    assert frozen.__cuda_array_interface__["data"] == (Interface.native.data.ptr + 8, True)
    assert dlpack.is_read_only(frozen.__dlpack__(max_version=(1, 0)))
    assert cupy.from_dlpack(frozen).tolist() == [1, 2, 3]

    class Dlpack:
        __dlpack__, __dlpack_device__ = frozen.__dlpack__, frozen.__dlpack_device__

    with pytest.raises(ValueError, match="read-only"):
        pg.fill(Dlpack(), 0)
    writable = pg.empty(1, backend="cuda")
    assert writable.__cuda_array_interface__["data"][1] is False
    assert not dlpack.is_read_only(writable.__dlpack__(max_version=(1, 0)))


def refused_under_capture(x, out):
    """Makes calls of each kind, and gives a function that checks that they are all refused."""
    ours, on_host = pg.to_device(np.ones(10**5, "f4"), "cuda"), np.ones(10**6, "f4")
    known = [
        lambda: pg.scan(x, out=out),
        lambda: pg.reduce(x),
        lambda: pg.sort(x),
        lambda: pg.saxpy(2.0, ours, ours, out=ours),
        lambda: pg.reduce(on_host, backend="cuda"),
        lambda: pg.to_device(on_host, "cuda"),
        lambda: pg.to_host(ours),
        lambda: pg.synchronize("cuda"),
    ]
    for call in known:
        call()
    # Nothing of an earlier test's may be freed during the capture.
    gc.collect()

    def check():
        for call in (*known, lambda: pg.transform(lambda v: v * 7 - 1, x)):
            with pytest.raises(RuntimeError, match="another library's CUDA graph capture"):
                call()

    return check


def test_calls_are_refused_under_cupys_graph_capture(cupy):
    x, out = cupy.ones(10**5, "f4"), cupy.empty(10**5, "f4")
    cupy.add(x, x, out=x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        check = refused_under_capture(x, out)
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            check()
            cupy.add(x, x, out=x)
        finally:
            graph = stream.end_capture()
        graph.launch(stream)
        assert pg.reduce(x) == float(pg.scan(x, out=out)[-1]) == 4 * 10**5


def test_calls_are_refused_under_pytorchs_graph_capture(cupy):
    torch = pytest.importorskip("torch")
    x, out = torch.ones(10**5, device="cuda"), torch.empty(10**5, device="cuda")
    x.mul_(2)
    check, graph = refused_under_capture(x, out), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        check()
        x.mul_(2)
    graph.replay()
    assert pg.reduce(x) == pg.scan(x, out=out)[-1].item() == 4 * 10**5


def test_tensors_under_the_per_thread_default_stream(cupy):
    pytest.importorskip("torch")
    program = """
        import cupy, torch
        assert cupy.cuda.get_current_stream().ptr == cupy.cuda.runtime.streamPerThread
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            with torch.cuda.stream(stream):
                x = torch.zeros(2**20, device="cuda")
                torch.cuda._sleep(10**8)
                x.fill_(1)
                print(pg.scan(x, out=x)[-1].item(), torch.from_dlpack(pg.copy(x))[2].item())
    """
    printed = output_of(program, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1)
    assert printed.split() == ["1048576.0", "3.0"] * 2


def test_the_other_cards_keep_their_numbers(monkeypatch):
    cards = [pg.Device(f"cuda:{k}", "cuda", "T4", "gpu") for k in (1, 2)]
    cuda = SimpleNamespace(current=lambda: 2, left_out=lambda: ["V100: install cuda12"])
    monkeypatch.setattr(registry, "devices_of", lambda _: cards)
    monkeypatch.setattr(registry, "load", lambda _: cuda)
    monkeypatch.setattr(registry, "runtime", lambda device: device)
    assert [*map(registry.for_host_inputs, ("cuda:1", "cuda:2", "cuda"))] == [*cards, cards[1]]
    with pytest.raises(pg.BackendUnavailableError, match=r"no device cuda:0.*cuda12"):
        registry.for_host_inputs("cuda:0")
    cuda.current = lambda: 0
    assert registry.for_host_inputs("cuda") == cards[0]


def test_a_card_that_is_older_than_nvrtc_is_left_out(monkeypatch):
    cupy = pytest.importorskip("cupy")
    import parallgo_cuda

    cards = [{"name": b"V100", "major": 7, "minor": 0}, {"name": b"T4", "major": 7, "minor": 5}]
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", cards.__len__)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", cards.__getitem__)
    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", lambda: (13, 0))
    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", lambda: (75, 80, 90))
    assert parallgo_cuda.devices() == [pg.Device("cuda:1", "cuda", "T4", "gpu")]
    (reason,) = parallgo_cuda.left_out()
    assert re.search("V100.*sm_70.*cuda12", reason)
    cards.pop()
    with pytest.raises(pg.BackendUnavailableError, match=r"V100.*cuda12"):
        parallgo_cuda.devices()
    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", lambda: (50, 70, 75))
    assert [device.id for device in parallgo_cuda.devices()] == ["cuda:0"]


def test_numba_device_arrays(cupy):
    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    x = cuda.to_device(np.arange(10.0**6), stream=stream)
    assert pg.scan(x, out=x) is x
    assert_same_bits(x.copy_to_host(), np.arange(10.0**6).cumsum())
    assert cuda.as_cuda_array(pg.arange(3, backend="cuda")).copy_to_host().tolist() == [0, 1, 2]


def test_an_exporter_with_dlpack_alone(cupy):
    class Exporter:
        native = cupy.arange(5.0)
        __dlpack__, __dlpack_device__ = native.__dlpack__, native.__dlpack_device__

    assert pg.reduce((Exporter(), Exporter())) == (10, 10)
    assert pg.histogram(Exporter(), 2)[0].backend == "cuda"


def test_waiting_groups_finish_while_other_streams_fill_the_device(cupy, rng):
    source = """extern "C" __global__ void spin() {
        for (long long end = clock64() + 300000; clock64() < end;);
    }"""
    spin, others = (
        cupy.RawKernel(source, "spin"),
        [cupy.cuda.Stream(non_blocking=True) for _ in range(4)],
    )
    x = random_array(rng, 2 * 10**7, "f4")
    resident, sums = pg.to_device(x, "cuda"), reference.prefix_sum(x)
    for _ in range(3):
        for stream in others * 20:
            spin((3000,), (256,), (), stream=stream)
        results = pg.scan(resident), pg.sort(resident), pg.copy_if(resident, lambda v: v > 0)
        for result, expected in zip(results, (sums, np.sort(x), x[x > 0]), strict=True):
            assert_same_bits(result, expected)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_finds_nothing(cupy, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    program = IMPORT + "work_out('cuda'); count_and_sort('cuda', (700, 25_000)); stream('cuda')"
    launcher = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    assert re.search(r"SUMMARY: 0 (errors|hazards)", output_of(program, launcher))


@pytest.mark.parametrize("rows", [1, 3000], ids=["small scratch", "pooled scratch"])
def test_scratch_outlives_the_wrap_of_its_epoch(cupy, monkeypatch, rows):
    monkeypatch.setattr("parallgo_gpu.runtime.LAST_EPOCH", 1)
    x = pg.full((rows, 10**5), 1, "f4", backend="cuda")
    for k in range(6):
        totals = pg.transform_reduce(lambda v, k=k: v * k, x, axis=1)
        assert set(np.asarray(totals)) == {k * 10**5}


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
def test_a_result_with_the_bits_of_an_empty_readback(cupy, dtype):
    from parallgo_cuda.readback import _EMPTY

    x = np.zeros(10**6, dtype)
    x[-1] = np.array([_EMPTY]).view(dtype)[0]
    assert pg.reduce(pg.to_device(x, "cuda"), dtype=dtype) == x[-1]
