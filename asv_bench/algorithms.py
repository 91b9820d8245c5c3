"""reduce, scan and saxpy beside a plain copy, on every backend, from 10^3 to 10^8 elements."""

from collections.abc import Callable
from typing import ClassVar

from . import workloads
from .workloads import BACKENDS, SIZES, Call, Data


class _Grid:
    params: ClassVar = [BACKENDS, ["float32", "float64"], SIZES]
    param_names: ClassVar = ["backend", "dtype", "size"]
    work: ClassVar[Callable[[Data], Call]]

    def setup(self, backend: str, dtype: str, size: int) -> None:
        data = workloads.resident(backend, dtype, size)
        self.call = data.waited(type(self).work(data))

    def time_call(self, *_: object) -> None:
        self.call()


class Reduce(_Grid):
    work = workloads.reduce


class Scan(_Grid):
    work = workloads.scan


class Saxpy(_Grid):
    work = workloads.saxpy


class KernelCopy(_Grid):
    work = workloads.kernel_copy


class NativeCopy(_Grid):
    work = workloads.native_copy
