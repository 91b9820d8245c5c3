"""The opencl backend: PyOpenCL for memory and queues, and the shared kernels."""

from functools import cache
from typing import Any

import pyopencl as cl

from parallgo.base.errors import BackendUnavailableError
from parallgo.base.locks import once
from parallgo.device import registry
from parallgo.device.array import foreign_layout
from parallgo.device.protocol import Device, Layout, Runtime
from parallgo_opencl import addresses, drivers
from parallgo_opencl.runtime import OpenclRuntime

# The runtime for each (context, device) of a caller's PyOpenCL arrays.
_guests: dict[tuple[Any, Any], OpenclRuntime] = {}


@cache
def _listed() -> tuple[list[Any], list[str]]:
    """The usable devices, and the reason for leaving out each other device or platform."""
    usable, reasons = [], []
    for platform in cl.get_platforms():
        # A platform whose hardware is absent must not hide the others.
        try:
            problems = {device: drivers.why_unusable(device) for device in platform.get_devices()}
        except cl.Error as error:
            reasons.append(f"{platform.name}: {error}")
            continue
        if not problems:
            reasons.append(f"{platform.name}: the platform has no device")
        for device, problem in problems.items():
            if problem:
                reasons.append(f"{device.name.strip()}: {problem}")
            else:
                usable.append(device)
    # A driver that is registered twice lists its devices twice.
    return list(dict.fromkeys(usable)), list(dict.fromkeys(reasons))


@cache
def _found() -> dict[Any, Device]:
    try:
        usable, reasons = _listed()
    except cl.Error as error:
        usable, reasons = [], [str(error)]
    if not usable:
        raise BackendUnavailableError(
            f"OpenCL finds no device: {'; '.join(reasons) or 'there is no platform'}. "
            f"Install your GPU's OpenCL driver, or a CPU device: "
            f'`pip install "pyopencl[pocl]"`'
        )
    found = {}
    # Accelerators come last, so that "opencl" means one only if there is nothing else.
    for k, native in enumerate(sorted(usable, key=drivers.is_accelerator)):
        kind = "gpu" if drivers.is_gpu(native) else "cpu"
        found[native] = Device(f"opencl:{k}", "opencl", native.name.strip(), kind)
    return found


def devices() -> list[Device]:
    return list(_found().values())


def left_out() -> list[str]:
    return _listed()[1]


def native_device(device: Device) -> Any:
    return next(native for native, known in _found().items() if known == device)


def start(device: Device) -> Runtime:
    native = native_device(device)
    return OpenclRuntime(device, native, cl.Context([native]))


def _start_guest(context: Any, native: Any) -> OpenclRuntime:
    if native not in _found():
        reason = drivers.why_unusable(native) or "it is a sub-device"
        raise ValueError(
            f"the array's device, {native.name}, cannot be used: {reason}; "
            f"pass the array's `.get()`, or make it on a device that `parallgo info` lists"
        )
    runtime = OpenclRuntime(_found()[native], native, context, is_guest=True)
    registry.GUESTS.append(runtime)
    return runtime


def locate(native: Any) -> tuple[Layout, int]:
    if not hasattr(native, "base_data"):
        raise TypeError(f"a {type(native).__name__} has no shape; wrap it in a PyOpenCL array")
    memory, context, queue, dtype = native.base_data, native.context, native.queue, native.dtype
    if memory is not None and not isinstance(memory, cl.MemoryObjectHolder):
        raise TypeError("PyOpenCL arrays in shared virtual memory are not supported; use a buffer")
    key = context, queue.device if queue else context.devices[0]
    runtime = once(_guests, key, lambda: _start_guest(*key))
    runtime.queues.take_over(queue, native.events)
    # An empty array has no buffer.
    address = 0 if memory is None else addresses.of(memory) + native.offset
    writable = memory is None or not memory.flags & cl.mem_flags.READ_ONLY
    layout = foreign_layout(runtime, dtype, native.shape, native.strides, address % 8, writable)
    return layout, address


def adopt(foreign: Any) -> tuple[Layout, int, Any]:
    return *locate(foreign), foreign
