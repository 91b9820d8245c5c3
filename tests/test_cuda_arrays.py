"""CuPy's and other libraries' CUDA arrays are used in place, in order with the current stream."""

import importlib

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


def stall(cupy):
    """Keeps the current stream busy for some 50 ms."""
    spin = "long long end = clock64() + 100000000; while (clock64() < end);"
    cupy.RawKernel(f'extern "C" __global__ void stall() {{ {spin} }}', "stall")((1,), (1,), ())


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


def test_calls_are_ordered_across_streams(cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    x, out = cupy.zeros(2**20, "f4"), pg.empty(2**20, "f4", backend="cuda")
    x.fill(0)
    pg.reduce(pg.scan(x, out=out))
    with first:
        stall(cupy)
        x.fill(1)
        pg.scan(x, out=out)
        assert not first.done
    with second:
        assert pg.reduce(out[-1:]) == 2**20


def test_a_result_is_not_reused_while_its_stream_reads_it(cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    ones, copy = cupy.ones(2**20, "f4"), cupy.empty(2**20, "f4")
    cupy.cuda.Device().synchronize()
    with first:
        result = pg.saxpy(1.0, ones, ones)
    with second:
        pg.reduce(ones)
    with first:
        stall(cupy)
        copy[:] = result
    del result
    with second:
        pg.saxpy(5.0, ones, ones)
    first.synchronize()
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


def test_scratch_outlives_the_wrap_of_its_tag(cupy):
    x, pool = pg.to_device(np.ones(10**6, "f4"), "cuda"), pg.pool("cuda")
    pg.scan(x, out=(out := pg.scan(x)))
    pool.stats()
    for block in pool._by_age:
        block.uses = 2**32 - 3
    for k in range(6):
        assert np.asarray(pg.scan(pg.saxpy(float(k), x, x, out=out))[-1]) == (k + 1) * 10**6
