"""The cpu backend: explicit vector loops through Numba's LLVM, on a thread pool of its own."""

from importlib import import_module

from parallgo.base.shielding import shielded
from parallgo.device.protocol import Device, Runtime

# An import of these that has been interrupted cannot be repeated.
for _library in ("numba", "loky"):
    shielded(import_module, _library)


def devices() -> list[Device]:
    native = shielded(import_module, f"{__name__}.native")
    threads = shielded(import_module, f"{__name__}.thread_pool").THREADS
    return [Device("cpu:0", "cpu", f"{native.CPU}, {threads} threads", "cpu")]


def start(device: Device) -> Runtime:
    runtime: Runtime = shielded(import_module, f"{__name__}.runtime").CpuRuntime(device)
    return runtime
