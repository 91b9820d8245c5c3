"""The cuda backend: CuPy for memory and streams, NVRTC for the shared GPU kernels."""

from functools import cache, lru_cache
from typing import Any, cast

import cupy

from parallgo.base.dtypes import DType
from parallgo.base.errors import BackendUnavailableError
from parallgo.device import dlpack, ownership, registry, tensors
from parallgo.device.array import foreign_layout
from parallgo.device.layout import Shape
from parallgo.device.protocol import Device, Layout, Runtime, layout_of
from parallgo_cuda.capture import LEGACY_STREAM, pytorch_stream, refuse_capture
from parallgo_cuda.runtime import CudaRuntime
from parallgo_cuda.streams import PER_THREAD

_OLDEST_IN_CUDA_12 = 50


def devices() -> list[Device]:
    """Ids are CUDA's device numbers, so an unusable GPU leaves a gap."""
    if not (usable := [device for device, problem in _cards() if not problem]):
        raise BackendUnavailableError(f"CUDA's GPUs are all left out. {'. '.join(left_out())}")
    return usable


def left_out() -> list[str]:
    return [f"{device.name} ({device.id}): {problem}" for device, problem in _cards() if problem]


def _cards() -> list[tuple[Device, str]]:
    """Every GPU, with why it is unusable, or ""."""
    runtime = cupy.cuda.runtime
    try:
        cards = [runtime.getDeviceProperties(k) for k in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        raise BackendUnavailableError(
            f"CUDA finds no usable GPU: {error}. It needs an NVIDIA GPU, and a driver for CuPy's "
            f"version of CUDA; `nvidia-smi` shows both"
        ) from error
    try:
        version, _ = cupy.cuda.nvrtc.getVersion()
    except RuntimeError as error:
        remedy = registry.TABLE["cuda"][1]
        raise BackendUnavailableError(f"NVRTC is missing: {error}. Install it: {remedy}") from error
    return [
        (Device(f"cuda:{k}", "cuda", card["name"].decode(), "gpu"), _problem(card, version))
        for k, card in enumerate(cards)
    ]


def _problem(card: dict[str, Any], nvrtc_version: int) -> str:
    capability = 10 * card["major"] + card["minor"]
    oldest = min(cupy.cuda.nvrtc.getSupportedArchs())
    if capability >= oldest:
        return ""
    remedy = "install parallgo's cuda12 extra in place of cuda13"
    return (
        f"it is sm_{capability}, and NVRTC {nvrtc_version} starts at "
        f"sm_{oldest}; {remedy if capability >= _OLDEST_IN_CUDA_12 else 'use the opencl backend'}"
    )


def start(device: Device) -> Runtime:
    return CudaRuntime(device)


def current() -> int:
    return int(cupy.cuda.runtime.getDevice())


@cache
def _runtime(number: int) -> CudaRuntime:
    device, problem = _cards()[number]
    if problem:
        raise BackendUnavailableError(f"the array is on {device.id}, which is left out: {problem}")
    return cast(CudaRuntime, registry.runtime(device))


def locate(native: Any) -> tuple[Layout, int]:
    try:
        data = native.data
        address = data.ptr
        layout = _layout(data.device_id, native.dtype, native.shape, native.strides, address % 8)
    except AttributeError:
        raise TypeError(f"a {type(native).__name__} is not a dense CuPy array") from None
    return layout, address


@lru_cache(maxsize=1024)
def _layout(number: int, dtype: DType, shape: Shape, strides: Shape, skew: int) -> Layout:
    return foreign_layout(_runtime(number), dtype, shape, strides, skew)


class _Exporter:
    """Wraps a DLPack exporter for CuPy, to change the stream and see the read-only flag."""

    def __init__(self, foreign: Any, device: tuple[int, int]) -> None:
        self._foreign, self._device = foreign, device
        self.is_read_only = False

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        # PyTorch refuses the per-thread default stream, which always follows the legacy one.
        stream = LEGACY_STREAM if stream == PER_THREAD else stream
        capsule = self._foreign.__dlpack__(stream=stream, **options)
        self.is_read_only = dlpack.is_read_only(capsule)
        return capsule


def adopt(foreign: Any) -> tuple[Layout, int, Any]:
    if ownership.native_backend(foreign):
        return *locate(foreign), foreign
    device = foreign.__dlpack_device__() if hasattr(foreign, "__dlpack__") else None
    number = device[1] if device else current()
    refuse_capture(cupy.cuda.get_current_stream(number).ptr, number)
    if tensors.is_tensor(foreign):
        foreign, is_read_only = tensors.resolved(foreign), False
    else:
        is_read_only = getattr(foreign, "__cuda_array_interface__", {"data": (0, False)})["data"][1]
    # Both ways make the current stream wait for the exporter's.
    if device:
        native = cupy.from_dlpack(exporter := _Exporter(foreign, device))
        is_read_only = is_read_only or exporter.is_read_only
    else:
        native = cupy.asarray(foreign)
    layout, address = locate(native)
    layout = layout_of(layout.runtime, layout.dtype, layout.shape, layout.strides, not is_read_only)
    return layout, address, native


def hand_back(foreign: Any) -> None:
    stream: int | None
    if tensors.is_tensor(foreign):
        number = foreign.device.index
        stream = pytorch_stream(number)
    else:
        number = adopt(foreign)[0].runtime.dlpack_device[1]
        stream = getattr(foreign, "__cuda_array_interface__", {}).get("stream")
    runtime = _runtime(number)
    if stream is None:
        # The stream that will next write or reuse its memory is unknown.
        runtime.synchronize()
    else:
        runtime.lead(stream)
