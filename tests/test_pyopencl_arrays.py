"""PyOpenCL's arrays are used in place, in their own context and in order with their queue."""

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available
from parallgo.device import registry
from reference import assert_same_bits, random_array

cl = pytest.importorskip("pyopencl")
cl_array = pytest.importorskip("pyopencl.array")


@pytest.fixture(scope="module")
def queue():
    device = pg.empty(0, backend=available("opencl")).device
    context = cl.Context([registry.load("opencl").native_device(device)])
    # On Intel's CPU driver, a queue does not keep its context valid.
    yield cl.CommandQueue(context)


def test_results_are_of_the_same_kind(queue, rng):
    x = random_array(rng, 100_000, "f4")
    native = cl_array.to_device(queue, x)
    result = pg.scan(native[3:])
    assert type(result) is cl_array.Array
    assert result.queue == queue
    view = result[5:]
    del result
    pg.scan(native[2:-1])
    assert_same_bits(view.get(), reference.prefix_sum(x[3:])[5:])
    assert_same_bits(pg.reduce(native[::2]), reference.tree(x[::2], np.add)[0])
    assert_same_bits(pg.to_host(native), x)
    assert pg.scan(cl_array.empty(queue, 0, "f4")).shape == (0,)


def test_out_may_be_an_overlapping_sub_buffer(queue, rng):
    x = random_array(rng, 2**18, "f4")
    native = cl_array.to_device(queue, x)
    memory = native.data.get_sub_region(4096, x.nbytes - 4096)
    out = cl_array.Array(queue, len(x) - 1024, "f4", data=memory)
    assert pg.scan(native[:-1024], out=out) is out
    assert_same_bits(native.get()[1024:], reference.prefix_sum(x[:-1024]))


def test_arrays_of_two_contexts_mix(queue, rng):
    x, y = random_array(rng, (2, 5000), "f4")
    native, ours = cl_array.to_device(queue, x), pg.to_device(y, "opencl")
    result = pg.saxpy(0.1, native, ours)
    assert type(result) is pg.Array
    assert_same_bits(result, 0.1 * x + y)
    assert_same_bits(pg.saxpy(0.1, native, result, out=ours), 0.1 * x + (0.1 * x + y))


@pytest.mark.parametrize("in_order", [True, False])
def test_work_waits_for_the_arrays_queue_and_that_for_it(queue, in_order):
    flags = 0 if in_order else cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    other = cl.CommandQueue(queue.context, properties=flags)
    x, out = (cl_array.to_device(on, np.zeros(2**20, "f4")) for on in (other, queue))
    pg.scan(x, out=out)
    pg.synchronize()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_fill_buffer(other, x.data, np.float32(1), 0, x.nbytes, wait_for=[gate])
    pg.scan(x, out=out)
    cl.enqueue_fill_buffer(other, x.data, np.float32(9), 0, x.nbytes)
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert_same_bits(out.get(), np.arange(1, 2**20 + 1, dtype="f4"))
    other.finish()


def test_what_no_kernel_can_read(queue):
    memory = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 64)
    with pytest.raises(TypeError, match="no shape"):
        pg.reduce(memory)
    with pytest.raises(ValueError, match="not aligned"):
        pg.reduce(cl_array.Array(queue, 3, "f4", data=memory, offset=1))
    with pytest.raises(ValueError, match="read-only"):
        pg.scan(np.ones(3, "f4"), out=cl_array.Array(queue, 3, "f4", data=memory))
    with pytest.raises(ValueError, match="to_device"):
        pg.reduce(cl_array.empty(queue, 3, "f4"), backend="cpu")


def test_interleaved_outputs_in_another_context(queue):
    x, table = np.arange(4, dtype="f4"), pg.zeros((4, 2), "f4", backend="opencl")
    pg.transform(lambda v: (v, -v), cl_array.to_device(queue, x), out=(table[:, 0], table[:, 1]))
    assert_same_bits(table, np.stack([x, -x], 1))


def test_results_count_in_the_devices_pool(queue):
    native, pool = cl_array.to_device(queue, np.ones(2**18, "f4")), pg.pool("opencl")
    before = pool.stats().in_use
    result = pg.scan(native)
    assert pool.stats().in_use == before + result.nbytes


def test_host_input_streams_into_the_callers_context(queue, rng):
    x = random_array(rng, 3_000_001, "f4")
    out = cl_array.zeros(queue, len(x), "f4")
    assert pg.scan(x, out=out) is out
    assert_same_bits(out.get(), reference.prefix_sum(x))
