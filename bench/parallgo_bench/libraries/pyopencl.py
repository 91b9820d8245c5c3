"""PyOpenCL's own reduction, scan and element-wise kernels, with scratch from its memory pool."""

import warnings
from functools import cache, cached_property, partial
from typing import Any

import pyopencl as cl
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import InclusiveScanKernel
from pyopencl.tools import ImmediateAllocator, MemoryPool, dtype_to_ctype

from parallgo_bench.drivers import OpenclDriver
from parallgo_bench.libraries import Kernel, Library

# NVIDIA's compiler always has something to say.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)


@cache
def _built(kind: Any, *arguments: Any, **keywords: Any) -> Any:
    return kind(*arguments, **keywords)


class Pyopencl(Library):
    def __init__(self, driver: OpenclDriver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        self._context, self._type = driver.queue.context, dtype_to_ctype(self.dtype)
        self._pool = MemoryPool(ImmediateAllocator(driver.queue))

    @classmethod
    def prepare(cls, driver: OpenclDriver) -> str:
        return str(cl.VERSION_TEXT)

    @cached_property
    def sum(self) -> Kernel:  # type: ignore[override]
        arguments = f"const {self._type} *in"
        kernel = _built(ReductionKernel, self._context, self.dtype, "0", "a + b", None, arguments)
        queue, pool = self.driver.queue, self._pool
        return lambda x: kernel(x, queue=queue, allocator=pool).get()[()]

    @cached_property
    def scan(self) -> Kernel:  # type: ignore[override]
        kernel = _built(InclusiveScanKernel, self._context, self.dtype, "a + b", "0")
        return partial(kernel, queue=self.driver.queue, allocator=self._pool)

    @cached_property
    def saxpy(self) -> Kernel:  # type: ignore[override]
        return self._elementwise(f"{self._type} a, ", "a * x[i] + y[i]")

    @cached_property
    def trigonometry(self) -> Kernel:  # type: ignore[override]
        return self._elementwise("", "cos(sin(x[i])) + sin(cos(y[i]))")

    def _elementwise(self, scalars: str, value: str) -> Kernel:
        arguments = f"{scalars}const {self._type} *x, const {self._type} *y, {self._type} *out"
        kernel = _built(ElementwiseKernel, self._context, arguments, f"out[i] = {value}")
        return partial(kernel, queue=self.driver.queue)
