"""NVIDIA's cuda.compute, through objects that its `make_*` functions build ahead of the calls."""

from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import Any

import cupy
import numpy as np
from cuda import compute
from cuda.compute.op import RawOp, make_op_adapter
from cuda.core import Program, ProgramOptions

from parallgo_bench.drivers import CudaDriver
from parallgo_bench.libraries import Kernel, Library

_PLUS = make_op_adapter(compute.OpKind.PLUS)
# A compiled operator is quicker to call than a Python function, which is inspected at each call.
_OPERATOR = """
using T = {type};
extern "C" __device__ void apply(const T *a, const T *x, const T *y, T *out) {{ *out = {value}; }}
"""


@cache
def _compiled(value: str, dtype: np.dtype[Any], capability: str) -> bytes:
    source = _OPERATOR.format(type="float" if dtype == np.float32 else "double", value=value)
    options = ProgramOptions(
        arch=f"sm_{capability}", relocatable_device_code=True, link_time_optimization=True
    )
    return bytes(Program(source, "c++", options=options).compile("ltoir").code)


class CudaCompute(Library):
    def __init__(self, driver: CudaDriver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        # An object is built for the type of its arrays, and takes any others of that type.
        self._like = cupy.empty(1, dtype)

    @classmethod
    def prepare(cls, driver: CudaDriver) -> str:
        return version("cuda-cccl")

    @cached_property
    def sum(self) -> Kernel:  # type: ignore[override]
        """The kernel writes the total to page-locked memory, so no copy follows it."""
        total, wait = self.driver.pinned(1, self.dtype), self.driver.wait
        memory = cupy.cuda.UnownedMemory(total.ctypes.data, total.nbytes, total, self.driver.gpu.id)
        fixed = {"d_out": self.driver.array(memory, 1, self.dtype), "op": _PLUS, "h_init": None}
        reduce = self._with_scratch(compute.make_reduce_into, **fixed)

        def call(x: Any) -> Any:
            reduce(d_in=x)
            wait()
            return total[0]

        return call

    @cached_property
    def scan(self) -> Kernel:  # type: ignore[override]
        fixed = {"d_out": self._like, "op": _PLUS, "init_value": None}
        scan = self._with_scratch(compute.make_inclusive_scan, **fixed)
        return lambda x, out: scan(d_in=x, d_out=out)

    @cached_property
    def saxpy(self) -> Kernel:  # type: ignore[override]
        scaled = cache(partial(self._transform, "*a * *x + *y"))
        return lambda a, x, y, out: scaled(a)(d_in1=x, d_in2=y, d_out=out)

    @cached_property
    def trigonometry(self) -> Kernel:  # type: ignore[override]
        transform = self._transform("cos(sin(*x)) + sin(cos(*y))", 0)
        return lambda x, y, out: transform(d_in1=x, d_in2=y, d_out=out)

    def _with_scratch(self, make: Kernel, **fixed: Any) -> Kernel:
        built = make(d_in=self._like, **fixed)
        call = partial(built, d_in=self._like, num_items=self.size, **fixed)
        return partial(call, temp_storage=self.driver.empty(call(temp_storage=None), np.uint8))

    def _transform(self, value: str, a: float) -> Kernel:
        code = _compiled(value, self.dtype, self.driver.gpu.compute_capability)
        state = self.dtype.type(a).tobytes()
        op = RawOp(ltoir=code, name="apply", state=state, state_alignment=len(state))
        like = self._like
        built = compute.make_binary_transform(d_in1=like, d_in2=like, d_out=like, op=op)
        return partial(built, op=op, num_items=self.size)
