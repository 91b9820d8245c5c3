"""The cuda backend: CuPy for memory and streams, NVRTC for the shared GPU kernels."""

import sys
from functools import cache
from typing import Any, cast

import cupy

from parallgo import ownership, registry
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


def current() -> int:
    return int(cupy.cuda.runtime.getDevice())


@cache
def _runtime(number: int) -> CudaRuntime:
    return cast(CudaRuntime, registry.runtime(registry.devices_of("cuda")[number]))


def locate(native: Any) -> tuple[Layout, int]:
    try:
        data, dtype = native.data, native.dtype
        runtime, address = _runtime(data.device_id), data.ptr
    except AttributeError:
        raise TypeError(f"a {type(native).__name__} is not a dense CuPy array") from None
    return foreign_layout(runtime, dtype, native.shape, native.strides, address % 8), address


def adopt(foreign: Any) -> Array:
    if ownership.native_backend(foreign):
        return Array(*locate(foreign), foreign)
    # Both ways make the current stream wait for the exporter's.
    native = (cupy.from_dlpack if hasattr(foreign, "__dlpack__") else cupy.asarray)(foreign)
    read_only = getattr(foreign, "__cuda_array_interface__", {"data": (0, False)})["data"][1]
    layout, address = locate(native)
    layout = layout_of(layout.runtime, layout.dtype, layout.shape, layout.strides, not read_only)
    return Array(layout, address, native)


def hand_back(foreign: Any) -> None:
    torch, interface = sys.modules.get("torch"), getattr(foreign, "__cuda_array_interface__", {})
    if torch and isinstance(foreign, torch.Tensor):
        number, stream = foreign.device.index, torch.cuda.current_stream(foreign.device).cuda_stream
    else:
        number, stream = adopt(foreign).__dlpack_device__()[1], interface.get("stream")
    runtime = _runtime(number)
    if stream is None:
        # Nothing tells on which stream it will next be written, or its memory reused.
        runtime.synchronize()
    else:
        runtime.lead(stream)
