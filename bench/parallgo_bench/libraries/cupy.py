"""CuPy. Its element-wise work is one fused kernel, which is twice as fast as `a * x + y`."""

import cupy

from parallgo_bench.drivers import CudaDriver
from parallgo_bench.libraries import Library

_SAXPY = cupy.ElementwiseKernel("T a, T x, T y", "T out", "out = a * x + y", "saxpy")
_TRIGONOMETRY = cupy.ElementwiseKernel(
    "T x, T y", "T out", "out = cos(sin(x)) + sin(cos(y))", "trigonometry"
)


class Cupy(Library):
    def __init__(self, driver: CudaDriver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        on_host = cupy.empty((), dtype).get()
        # Given `out`, a sum would launch a second kernel to copy its total there.
        self.sum = lambda x: x.sum().get(out=on_host)[()]
        self.scan = lambda x, out: x.cumsum(out=out)
        self.saxpy, self.trigonometry = _SAXPY, _TRIGONOMETRY

    @classmethod
    def prepare(cls, driver: CudaDriver) -> str:
        return str(cupy.__version__)
