"""OpenCL source to kernels that can be launched, by way of the kernel cache."""

import warnings
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from parallgo.base import kernel_cache
from parallgo.device.protocol import Launch
from parallgo_gpu.source import Record
from parallgo_opencl import drivers
from parallgo_opencl.addresses import OFFSET_BITS, OFFSET_MASK
from parallgo_opencl.queues import Queues

_DIALECT = (files("parallgo_opencl") / "dialect.h").read_text()


class OpenclModule:
    def __init__(
        self, context: Any, device: Any, queues: Queues, source: str, options: list[str]
    ) -> None:
        source, options = _DIALECT + source, [*drivers.build_options(device), *options]
        built = []

        def build() -> bytes:
            built.append(cl.Program(context, source).build(options, [device], cache_dir=False))
            return bytes(built[0].binaries[built[0].devices.index(device)])

        versions = (device.name, device.driver_version, device.platform.version)
        # NVIDIA's compiler always has something to say.
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            binary = kernel_cache.fetch((source, options, *versions), build)
            program = built[0] if built else cl.Program(context, [device], [binary]).build(options)
        self._queues = queues
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        for kernel in self._kernels.values():
            kernel.set_scalar_arg_dtypes([np.void, *[None] * (kernel.num_args - 1)])
        most = cl.kernel_work_group_info.WORK_GROUP_SIZE
        limits = [kernel.get_work_group_info(most, device) for kernel in self._kernels.values()]
        self.most_threads: int = min(*limits, device.max_work_item_sizes[0])

    def launcher(self, name: str, groups: int, threads: int, record: Record) -> Launch:
        kernel, queues, (header, tail, pointers) = self._kernels[name], self._queues, record
        items, group, buffer_of = (groups * threads,), (threads,), cl.Buffer.from_int_ptr
        pack, set_args = tail.pack, kernel.set_args

        def launch(*arguments: Any) -> None:
            fields, buffers = list(arguments), []
            for k in range(1, 1 + pointers):
                place = fields[k]
                buffers.append(buffer_of(place >> OFFSET_BITS) if place else None)
                fields[k] = place & OFFSET_MASK
            with queues.lock:
                set_args(header + pack(*fields), *buffers)
                queues.start(kernel, items, group)

        return launch
