"""How quickly each device works on host arrays: measured once, and kept beside the kernels."""

import struct
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from parallgo import kernel_cache, registry
from parallgo.backend import Device

_STORED = struct.Struct("3d")
_COPIED_BYTES = 1 << 26
_ELEMENTS = {"cpu": 1 << 23, "gpu": 1 << 28}
_TURNS = 32


class Rates(NamedTuple):
    """The seconds of the smallest call; and what a second holds, transfers included."""

    latency: float
    bytes: float
    operations: float
    is_measured: bool = True


_GUESSES = {"cpu": Rates(5e-6, 3e10, 1e11, False), "gpu": Rates(1e-4, 1e10, 5e12, False)}
_known: dict[Device, Rates] = {}


def guess(kind: str) -> Rates:
    return _GUESSES[kind]


def of(device: Device) -> Rates:
    if device not in _known:
        stored = kernel_cache.load(_key(device))
        _known[device] = Rates(*_STORED.unpack(stored)) if stored else guess(device.kind)
    return _known[device]


def measure(device: Device) -> Rates:
    """Starts the device, and takes about a second."""
    from parallgo.algorithms.moves import copy
    from parallgo.algorithms.reduce import transform_reduce

    x, out = np.ones((2, _COPIED_BYTES // 4), np.uint32)
    count = _ELEMENTS[device.kind]
    _known[device] = rates = Rates(
        _seconds(lambda: copy(x[:4], out=out[:4], backend=device)),
        2 * x.nbytes / _seconds(lambda: copy(x, out=out, backend=device)),
        2
        * _TURNS
        * count
        / _seconds(lambda: transform_reduce(_busy, range(count), backend=device)),
    )
    kernel_cache.store(_key(device), _STORED.pack(*rates[:3]))
    return rates


def _key(device: Device) -> tuple[object, ...]:
    """A GPU's transfers depend on the host too."""
    return ("rates", _STORED.format, device, registry.devices_of(registry.HOST))


def _busy(index: Any) -> Any:
    x = y = np.float32(np.int32(index) & 1)
    for _ in range(_TURNS // 2):
        x, y = x * 0.5 + 0.25, y * 0.25 + 0.5
    return x + y


def _seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(4))
