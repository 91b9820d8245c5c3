"""OpenCL source to kernels that can be launched, by way of the kernel cache."""

from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from parallgo.base import kernel_cache
from parallgo.base.locks import exclusively
from parallgo.base.miscompilation import may_be_miscompiled
from parallgo.base.recording import PENDING, recorded
from parallgo.device.protocol import Launch
from parallgo_gpu.source import KernelParams
from parallgo_gpu.steps import Start
from parallgo_opencl import drivers
from parallgo_opencl.addresses import OFFSET_BITS, OFFSET_MASK
from parallgo_opencl.bound_kernel import BoundKernel
from parallgo_opencl.queues import Queues

_DIALECT = (files("parallgo_opencl") / "dialect.h").read_text()


def _built(program: Any, device: Any, options: list[str]) -> Any:
    """Bypasses `Program.build`, which warns of any compiler output, and NVIDIA's always has some.

    No warning can be silenced for one thread alone.
    """
    try:
        program._build(options=" ".join(options).encode(), devices=[device])
    except cl.Error as error:
        error.add_note(program.get_build_info(device, cl.program_build_info.LOG))
        raise
    return cl.Program(program)


def _fetched(context: Any, device: Any, source: str, options: list[str]) -> tuple[Any, bytes]:
    """The built program, and its binary."""
    built = []

    def build() -> bytes:
        built.append(_built(cl._cl._Program(context, source), device, options))
        return bytes(built[0].binaries[built[0].devices.index(device)])

    versions = (device.name, device.driver_version, device.platform.version)
    binary = kernel_cache.fetch((source, options, *versions), build)
    if not built:
        built.append(_built(cl._cl._Program(context, [device], [binary]), device, options))
    return built[0], binary


def _kernels_of(program: Any) -> dict[str, Any]:
    kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
    for kernel in kernels.values():
        kernel.set_scalar_arg_dtypes([np.void, *[None] * (kernel.num_args - 1)])
    return kernels


class OpenclModule:
    def __init__(
        self, context: Any, device: Any, queues: Queues, source: str, options: list[str]
    ) -> None:
        source, options = _DIALECT + source, [*drivers.build_options(device), *options]
        program, binary = _fetched(context, device, source, options)
        if not drivers.is_gpu(device) and may_be_miscompiled(binary):
            program, _ = _fetched(context, device, source, [*options, "-cl-opt-disable"])
        self._queues = queues
        # PyOpenCL generates Python code for each kernel, which is not thread-safe.
        self._kernels = exclusively(_kernels_of, _kernels_of, program)
        most = cl.kernel_work_group_info.WORK_GROUP_SIZE
        limits = [kernel.get_work_group_info(most, device) for kernel in self._kernels.values()]
        self.most_threads: int = min(*limits, device.max_work_item_sizes[0])

    def launcher(self, name: str, groups: int, threads: int, params: KernelParams) -> Launch:
        kernel, queues, (header, tail, pointers) = self._kernels[name], self._queues, params
        items, group, buffer_of = (groups * threads,), (threads,), cl.Buffer.from_int_ptr
        pack, set_args = tail.pack, kernel.set_args

        def bound(*arguments: Any) -> BoundKernel:
            fields, places = list(arguments), arguments[1 : 1 + pointers]
            fields[1 : 1 + pointers] = (place & OFFSET_MASK for place in places)
            buffers = [place >> OFFSET_BITS for place in places]
            return BoundKernel(kernel, header + pack(*fields), buffers, groups, threads)

        def launch(*arguments: Any) -> None:
            if PENDING and recorded(Start(bound, arguments)):
                return
            fields, buffers = list(arguments), []
            for k in range(1, 1 + pointers):
                place = fields[k]
                buffers.append(buffer_of(place >> OFFSET_BITS) if place else None)
                fields[k] = place & OFFSET_MASK
            with queues.lock:
                set_args(header + pack(*fields), *buffers)
                queues.start(kernel, items, group)

        return launch
