"""CuPy's and other libraries' CUDA arrays are used in place, in order with the current stream."""

import importlib
from contextlib import contextmanager

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available
from reference import assert_same_bits, random_array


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


@pytest.mark.parametrize("rows", [1, 3000], ids=["standing scratch", "pooled scratch"])
def test_scratch_outlives_the_wrap_of_its_tag(cupy, monkeypatch, rows):
    monkeypatch.setattr("parallgo_gpu.runtime.MOST_TAGS", 1)
    x = pg.full((rows, 10**5), 1, "f4", backend="cuda")
    for k in range(6):
        totals = pg.transform_reduce(lambda v, k=k: v * k, x, axis=1)
        assert set(np.asarray(totals)) == {k * 10**5}


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
def test_a_result_with_the_bits_of_an_empty_mailbox(cupy, dtype):
    from parallgo_cuda.mailbox import _EMPTY

    x = np.zeros(10**6, dtype)
    x[-1] = np.array([_EMPTY]).view(dtype)[0]
    assert pg.reduce(pg.to_device(x, "cuda"), dtype=dtype) == x[-1]
