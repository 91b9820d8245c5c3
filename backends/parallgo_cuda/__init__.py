"""The cuda backend: CuPy for memory and streams, NVRTC for the shared GPU kernels."""

from typing import Any

import cupy

from parallgo import registry
from parallgo.array import Array, foreign_array
from parallgo.backend import Device, Runtime
from parallgo.errors import BackendUnavailableError
from parallgo.layout import Layout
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


def adopt(foreign: Any) -> Array:
    array, writable = foreign, True
    if not isinstance(foreign, cupy.ndarray):
        # Both ways make the current stream wait for the exporter's.
        if hasattr(foreign, "__dlpack__"):
            array = cupy.from_dlpack(foreign)
        else:
            array, writable = cupy.asarray(foreign), not foreign.__cuda_array_interface__["data"][1]
    runtime = registry.runtime(registry.devices_of("cuda")[array.data.device_id])
    layout = Layout(runtime, array.dtype, array.shape, array.strides, writable)
    return foreign_array(layout, array.data.ptr, array)
