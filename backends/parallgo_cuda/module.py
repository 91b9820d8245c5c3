"""Launches through the driver's own call, since CuPy takes microseconds to convert arguments."""

import ctypes
from ctypes import c_void_p
from functools import partial
from typing import Any

import cupy
from cupy.cuda import driver, get_current_stream
from cupy.cuda.runtime import getDevice

from parallgo.base.recording import PENDING, recorded
from parallgo.device.protocol import Launch
from parallgo_cuda.capture import refuse_capture
from parallgo_cuda.graph import KernelNode
from parallgo_cuda.streams import Streams, require_context
from parallgo_gpu.source import KernelParams
from parallgo_gpu.steps import Start

_NO_GUARD = c_void_p()


class CudaModule:
    # Launch bounds make every kernel fit the group that it was compiled for.
    most_threads = 1024

    def __init__(self, streams: Streams, binary: bytes) -> None:
        self._streams = streams
        self._functions: dict[str, Any] = {}
        streams.refuse_capture()
        # Loading may compile PTX, so it must not hold the lock that launches need.
        with cupy.cuda.Device(streams.number):
            self._module = cupy.cuda.Module()
            self._module.load(binary)

    def launcher(self, name: str, groups: int, threads: int, params: KernelParams) -> Launch:
        streams, (header, tail, _) = self._streams, params
        lock, number = streams.lock, streams.number
        if name not in self._functions:
            with streams:
                self._functions[name] = self._module.get_function(name)
        by_value = ctypes.create_string_buffer(header, len(header) + tail.size)
        write = partial(tail.pack_into, by_value, len(header))
        parameters = (c_void_p * 2)(ctypes.addressof(by_value), ctypes.addressof(_NO_GUARD))
        shape = (groups, 1, 1, threads, 1, 1, 0)
        start = partial(driver.launchKernel, self._functions[name].ptr, *shape)

        def node(*arguments: Any) -> KernelNode:
            function = self._functions[name].ptr
            return KernelNode(function, groups, threads, header + tail.pack(*arguments))

        def launch(*arguments: Any) -> None:
            if PENDING and recorded(Start(node, arguments)):
                return
            with lock:
                write(*arguments)
                # A fast path for an unchanged stream and device, at a third of `with streams`.
                stream = get_current_stream(number)
                if stream is streams.unchanged and getDevice() == number:
                    refuse_capture(handle := stream.ptr, number)
                    try:
                        start(handle, ctypes.addressof(parameters), 0)
                        return
                    except driver.CUDADriverError:
                        # A new thread has no context until it has called CUDA's runtime.
                        pass
                with streams as stream:
                    require_context()
                    start(stream.ptr, ctypes.addressof(parameters), 0)

        return launch
