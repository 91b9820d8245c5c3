"""The cuda backend: CuPy for memory and streams, NVRTC for the shared GPU kernels."""

from functools import cache
from typing import Any

import cupy

from parallgo import registry
from parallgo.array import Array, foreign_layout
from parallgo.backend import Device, Runtime
from parallgo.errors import BackendUnavailableError
from parallgo.layout import Layout, layout_of
from parallgo_cuda.runtime import CudaRuntime


def devices() -> list[Device]:
    runtime = cupy.cuda.runtime
    try:
        names = [runtime.getDeviceProperties(k)["name"] for k in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        raise BackendUnavailableError(
            f"CUDA finds no usable GPU: {error}. It needs an NVIDIA GPU, and a driver for CuPy's "
            f"version of CUDA; `nvidia-smi` shows both"
        ) from error
    try:
        cupy.cuda.nvrtc.getVersion()
    except RuntimeError as error:
        remedy = registry.TABLE["cuda"][1]
        raise BackendUnavailableError(f"NVRTC is missing: {error}. Install it: {remedy}") from error
    return [Device(f"cuda:{k}", "cuda", name.decode(), "gpu") for k, name in enumerate(names)]


def start(device: Device) -> Runtime:
    return CudaRuntime(device)


@cache
def _runtime(number: int) -> Runtime:
    return registry.runtime(registry.devices_of("cuda")[number])


def locate(native: Any) -> tuple[Layout, int]:
    try:
        data, dtype = native.data, native.dtype
        runtime, address = _runtime(data.device_id), data.ptr
    except AttributeError:
        raise TypeError(f"a {type(native).__name__} is not a dense CuPy array") from None
    return foreign_layout(runtime, dtype, native.shape, native.strides, address % 8), address


def adopt(foreign: Any) -> Array:
    if registry.native_backend(foreign):
        return Array(*locate(foreign), foreign)
    # Both ways make the current stream wait for the exporter's.
    if hasattr(foreign, "__dlpack__"):
        native, read_only = cupy.from_dlpack(foreign), False
    else:
        native, read_only = cupy.asarray(foreign), foreign.__cuda_array_interface__["data"][1]
    layout, address = locate(native)
    layout = layout_of(layout.runtime, layout.dtype, layout.shape, layout.strides, not read_only)
    return Array(layout, address, native)
