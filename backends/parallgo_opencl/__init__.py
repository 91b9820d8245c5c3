"""The opencl backend: PyOpenCL for memory and queues, and the shared kernels."""

from contextlib import suppress
from functools import cache
from typing import Any

import pyopencl as cl

from parallgo import registry
from parallgo.array import Array, foreign_array
from parallgo.backend import Device, Runtime
from parallgo.errors import BackendUnavailableError
from parallgo.layout import Layout
from parallgo.locks import SETUP
from parallgo_opencl import addresses
from parallgo_opencl.runtime import OpenclRuntime


@cache
def _found() -> dict[Any, Device]:
    found, cause = [], "no platform has a device"
    try:
        for platform in cl.get_platforms():
            # A platform whose hardware is absent must not hide the others.
            with suppress(cl.Error):
                found += [d for d in platform.get_devices() if d.available and d.compiler_available]
    except cl.Error as error:
        cause = str(error)
    if not found:
        raise BackendUnavailableError(
            f"OpenCL finds no device: {cause}. Install your GPU's OpenCL driver, or a CPU device: "
            f'`pip install "pyopencl[pocl]"`'
        )
    kinds = ["cpu" if device.type & 0b1110 == cl.device_type.CPU else "gpu" for device in found]
    return {
        device: Device(f"opencl:{k}", "opencl", device.name.strip(), kinds[k])
        for k, device in enumerate(found)
    }


def devices() -> list[Device]:
    return list(_found().values())


def start(device: Device) -> Runtime:
    native = next(native for native, known in _found().items() if known == device)
    return OpenclRuntime(device, native, cl.Context([native]))


@cache
def _guest(context: Any, native: Any) -> OpenclRuntime:
    if native not in _found():
        raise ValueError(f"the array's device, {native.name}, is a sub-device or cannot compile")
    runtime = OpenclRuntime(_found()[native], native, context, is_guest=True)
    registry.GUESTS.append(runtime)
    return runtime


def adopt(foreign: Any) -> Array:
    if not hasattr(foreign, "base_data"):
        raise TypeError(f"a {type(foreign).__name__} has no shape; wrap it in a pyopencl array")
    memory, context, queue = foreign.base_data, foreign.context, foreign.queue
    if memory is not None and not isinstance(memory, cl.MemoryObjectHolder):
        raise TypeError("PyOpenCL arrays in shared virtual memory are not supported; use a buffer")
    with SETUP:
        runtime = _guest(context, queue.device if queue else context.devices[0])
    runtime.queues.take_over(queue, foreign.events)
    if memory is None:
        address, writable = 0, True
    else:
        address = addresses.of(memory) + foreign.offset
        writable = not memory.flags & cl.mem_flags.READ_ONLY
    layout = Layout(runtime, foreign.dtype, foreign.shape, foreign.strides, writable)
    return foreign_array(layout, address, foreign)
