"""The cpu backend: explicit vector loops through Numba's LLVM, on a team of its own threads."""

from importlib import import_module

from parallgo.base.shielding import shielded
from parallgo.device.protocol import Device, Runtime

# An import of these that has been interrupted cannot be repeated.
for _library in ("numba", "loky"):
    shielded(import_module, _library)


def devices() -> list[Device]:
    native, team = (shielded(import_module, f"{__name__}.{name}") for name in ("native", "team"))
    return [Device("cpu:0", "cpu", f"{native.CPU}, {team.THREADS} threads", "cpu")]


def start(device: Device) -> Runtime:
    runtime: Runtime = shielded(import_module, f"{__name__}.runtime").CpuRuntime(device)
    return runtime
