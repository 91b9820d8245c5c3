"""The opencl backend: PyOpenCL for memory and queues, and the shared kernels."""

from contextlib import suppress
from functools import cache
from typing import Any

import pyopencl as cl

from parallgo import registry
from parallgo.array import Array, foreign_layout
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
    # A driver that is registered twice lists its devices twice.
    found = list(dict.fromkeys(found))
    kinds = ["cpu" if device.type & 0b1110 == cl.device_type.CPU else "gpu" for device in found]
    return {
        device: Device(f"opencl:{k}", "opencl", device.name.strip(), kinds[k])
        for k, device in enumerate(found)
    }


def devices() -> list[Device]:
    return list(_found().values())


def native_device(device: Device) -> Any:
    return next(native for native, known in _found().items() if known == device)


def start(device: Device) -> Runtime:
    native = native_device(device)
    return OpenclRuntime(device, native, cl.Context([native]))


@cache
def _guest(context: Any, native: Any) -> OpenclRuntime:
    if native not in _found():
        raise ValueError(f"the array's device, {native.name}, is a sub-device or cannot compile")
    runtime = OpenclRuntime(_found()[native], native, context, is_guest=True)
    registry.GUESTS.append(runtime)
    return runtime


def locate(native: Any) -> tuple[Layout, int]:
    if not hasattr(native, "base_data"):
        raise TypeError(f"a {type(native).__name__} has no shape; wrap it in a PyOpenCL array")
    memory, context, queue, dtype = native.base_data, native.context, native.queue, native.dtype
    if memory is not None and not isinstance(memory, cl.MemoryObjectHolder):
        raise TypeError("PyOpenCL arrays in shared virtual memory are not supported; use a buffer")
    with SETUP:
        runtime = _guest(context, queue.device if queue else context.devices[0])
    runtime.queues.take_over(queue, native.events)
    # An empty array has no buffer.
    address = 0 if memory is None else addresses.of(memory) + native.offset
    writable = memory is None or not memory.flags & cl.mem_flags.READ_ONLY
    layout = foreign_layout(runtime, dtype, native.shape, native.strides, address % 8, writable)
    return layout, address


def adopt(foreign: Any) -> Array:
    return Array(*locate(foreign), foreign)
