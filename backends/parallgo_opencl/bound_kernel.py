"""A launch of a recorded program: a kernel object of its own, with its arguments set once.

It calls OpenCL directly. PyOpenCL takes 150 microseconds to make a kernel object, and asks for an
event at each launch, which slows NVIDIA's by a sixth.
"""

from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_void_p, sizeof
from functools import cache
from typing import Any

import pyopencl as cl

from parallgo.base import system


class BoundKernel:
    def __init__(
        self, model: Any, by_value: bytes, buffers: Sequence[int], groups: int, threads: int
    ) -> None:
        """`buffers` are handles, or 0 for none. Whoever runs it must keep those alive."""
        program, name = c_void_p(model.program.int_ptr), model.function_name.encode()
        kernel = c_void_p(
            _function("clCreateKernel", c_void_p)(program, name, byref(status := c_int()))
        )
        _check(status.value)
        system.finalize(self, _function("clReleaseKernel"), kernel)
        set_argument = _function("clSetKernelArg")
        _check(set_argument(kernel, 0, c_size_t(len(by_value)), by_value))
        for k, handle in enumerate(map(c_void_p, buffers), 1):
            _check(set_argument(kernel, k, c_size_t(sizeof(handle)), byref(handle)))
        sizes = byref(c_size_t(groups * threads)), byref(c_size_t(threads))
        self._arguments = (kernel, 1, None, *sizes, 0, None, None)
        self._enqueue = _function("clEnqueueNDRangeKernel")

    def __call__(self, queue: c_void_p) -> None:
        if status := self._enqueue(queue, *self._arguments):
            _check(status)


@cache
def _function(name: str, returns: Any = c_int) -> Any:
    function = system.function_used_by(cl._cl.__file__, name)
    function.restype = returns
    return function


def _check(status: int) -> None:
    if status:
        reason = cl.status_code.to_string(status, "error %d")
        raise RuntimeError(f"OpenCL refused a recorded launch: {reason}")
