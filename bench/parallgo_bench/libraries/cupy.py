"""CuPy. Its element-wise work is one fused kernel, which is twice as fast as `a * x + y`."""

import cupy

from parallgo_bench.libraries import Library
from parallgo_bench.places import Cuda

_SAXPY = cupy.ElementwiseKernel("T a, T x, T y", "T out", "out = a * x + y", "saxpy")
_TRIGONOMETRY = cupy.ElementwiseKernel(
    "T x, T y", "T out", "out = cos(sin(x)) + sin(cos(y))", "trigonometry"
)


class Cupy(Library):
    def __init__(self, place: Cuda, dtype: str, size: int) -> None:
        super().__init__(place, dtype, size)
        landing = cupy.empty((), dtype).get()
        # Given `out`, a sum would launch a second kernel to copy its total there.
        self.sum = lambda x: x.sum().get(out=landing)[()]
        self.scan = lambda x, out: x.cumsum(out=out)
        self.saxpy, self.trigonometry = _SAXPY, _TRIGONOMETRY

    @classmethod
    def prepare(cls, place: Cuda) -> str:
        return str(cupy.__version__)
