"""The table of backends: which exist here, which one a call means, and their started devices."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

from parallgo.base import float_mode, recording, system
from parallgo.base.errors import BackendUnavailableError
from parallgo.base.locks import exclusively, once
from parallgo.base.recording import PENDING
from parallgo.base.shielding import shielded
from parallgo.device.protocol import Backend, Device, Runtime
from parallgo.memory.pooling import Pool

BackendName: TypeAlias = str | Device | None

HOST = "cpu"
# Each backend's package, and what installs the library that it needs.
TABLE = {
    "cpu": ("parallgo_cpu", "`pip install numba`"),
    "opencl": (
        "parallgo_opencl",
        '`pip install pyopencl`, or `pip install "pyopencl[pocl]"` for a CPU device as well',
    ),
    "cuda": (
        "parallgo_cuda",
        '`pip install "cupy-cuda13x[ctk]"`, or cupy-cuda12x for a CUDA 12 driver',
    ),
}
_ALIASES = {"numba": "cpu"}
_ACCELERATORS = ("cuda", "opencl")
# The backend that owns another library's arrays: by their DLPack device type, and by their package.
DLPACK_DEVICE_TYPES = {2: "cuda", 13: "cuda"}
NATIVE_ARRAYS = {"cupy": "cuda", "pyopencl": "opencl"}
CUDA_ARRAY_INTERFACE = "cuda"

_loaded: dict[str, Backend] = {}
_lost_to_fork: set[str] = set()
_runtimes: dict[Device, Runtime] = {}
# The runtimes that work in other libraries' contexts.
GUESTS: list[Runtime] = []
_chosen: ContextVar[BackendName] = ContextVar("parallgo.use", default=None)
chosen = _chosen.get


def refuse_if_forked(name: str) -> None:
    if name in _lost_to_fork:
        raise BackendUnavailableError(
            f"the {name} runtime was started before this process was forked, and does not survive "
            f'that; start workers with multiprocessing.get_context("spawn")'
        )


def load(name: str) -> Backend:
    refuse_if_forked(name)
    return _loaded.get(name) or shielded(_import_backend, name)


def _import_backend(name: str) -> Backend:
    package, remedy = TABLE[name]
    try:
        module: Any = importlib.import_module(package)
    except ImportError as error:
        raise BackendUnavailableError(
            f"the {name} backend cannot be loaded: {str(error).strip()}. Install it: {remedy}"
        ) from error
    return _loaded.setdefault(name, module)


@cache
def devices_of(name: str) -> list[Device]:
    # A driver's threads inherit the floating-point mode.
    with float_mode.default():
        return exclusively(("devices", name), _list_devices, name)


def _list_devices(name: str) -> list[Device]:
    backend = load(name)
    try:
        return backend.devices()
    except BackendUnavailableError:
        # Nothing has started, so a fork loses nothing.
        del _loaded[name]
        raise


def devices() -> list[Device]:
    """Every usable device.

    Examples:
        >>> pg.devices()[0].id
        'cpu:0'
    """
    found: list[Device] = []
    for name in TABLE:
        with suppress(BackendUnavailableError):
            found += devices_of(name)
    return found


def left_out(name: str) -> list[str]:
    """The devices that a usable backend does not list, each with its reason."""
    backend = load(name)
    return backend.left_out() if hasattr(backend, "left_out") else []


def loaded_devices() -> list[Device]:
    """The devices that can be listed without loading a driver."""
    usable = [name for name in TABLE if name in _loaded and name not in _lost_to_fork]
    return [device for name in usable for device in devices_of(name)]


def backends() -> list[str]:
    """The names of the usable backends.

    Examples:
        >>> "cpu" in pg.backends()
        True
    """
    return list(dict.fromkeys(device.backend for device in devices()))


def runtime(device: Device) -> Runtime:
    backend = load(device.backend)
    if started := _runtimes.get(device):
        return started
    with float_mode.default():
        return once(_runtimes, device, partial(backend.start, device))


def started(device: Device) -> Runtime | None:
    return _runtimes.get(device)


def parse(backend: BackendName) -> tuple[str, int | None]:
    """The backend's name, or "auto", and the device's number if one is given."""
    if isinstance(backend, Device):
        backend = backend.id
    if not isinstance(backend, str):
        raise TypeError(f"backend must be a name or a Device, not {type(backend).__name__}")
    return _parsed(backend)


@lru_cache(maxsize=256)
def _parsed(backend: str) -> tuple[str, int | None]:
    name, colon, number = backend.lower().partition(":")
    name = _ALIASES.get(name, name)
    if (name in TABLE and (number.isdecimal() or not colon)) or (name == "auto" and not colon):
        return name, int(number) if colon else None
    raise ValueError(
        f"unknown backend {backend!r}; use one of {', '.join([*TABLE, *_ALIASES])}, auto, "
        f"or a device id such as opencl:0"
    )


def default() -> BackendName:
    """What `backend=None` means for host inputs."""
    return chosen() or os.fsdecode(system.environment.get(system.BACKEND_VARIABLE, "")) or "auto"


def is_auto(backend: BackendName) -> bool:
    return parse(default() if backend is None else backend)[0] == "auto"


def allows(backend: BackendName, runtime: Runtime) -> bool:
    name, number = parse("auto" if backend is None else backend)
    if number is None:
        return name in ("auto", runtime.device.backend)
    return runtime.device.id == f"{name}:{number}"


def for_host_inputs(backend: BackendName) -> Runtime:
    name, number = parse(default() if backend is None else backend)
    return runtime(_find(HOST if name == "auto" else name, number))


def follower(backend: BackendName) -> Callable[[], Runtime] | None:
    """If `backend` means its library's current device: a function that gives that runtime."""
    name, number = parse(default() if backend is None else backend)
    return partial(for_host_inputs, name) if number is None and _has_current(name) else None


def for_new_arrays(backend: BackendName) -> Runtime:
    """In a `record` block it is the program's, unless `backend` names another device."""
    own: Runtime | None = block.runtime if PENDING and (block := recording.current()) else None
    if own and allows(backend, own):
        return own
    name, number = parse(default() if backend is None else backend)
    return _runtime_for_new_arrays(name, number)()


@cache
def _runtime_for_new_arrays(name: str, number: int | None) -> Callable[[], Runtime]:
    if name == "auto":
        name = gpu.backend if (gpu := default_gpu()) else HOST
    fixed = runtime(_find(name, number))
    return (number is None and follower(name)) or (lambda: fixed)


def default_gpu() -> Device | None:
    """A cuda GPU, or else an OpenCL one. Looking loads drivers, but starts no device."""
    name = _gpu_backend()
    return _find(name, None) if name else None


def has_looked_for_gpu() -> bool:
    """Whether `default_gpu` would load nothing new."""
    return _ACCELERATORS[0] in _loaded or bool(_gpu_backend.cache_info().currsize)


@cache
def _gpu_backend() -> str | None:
    for name in _ACCELERATORS:
        with suppress(BackendUnavailableError):
            if _find(name, None).kind == "gpu":
                return name
    return None


def _has_current(name: str) -> bool:
    return name != "auto" and len(devices_of(name)) > 1 and hasattr(load(name), "current")


def _find(name: str, number: int | None) -> Device:
    """Finds a device by its id, since one that is left out may leave a gap in the numbers."""
    found = devices_of(name)
    wanted = load(name).current() if number is None and _has_current(name) else number
    for device in found:
        if device.id == f"{name}:{wanted}":
            return device
    if number is None:
        return min(found, key=lambda device: device.kind != "gpu")
    reasons = "".join(f". Left out: {reason}" for reason in left_out(name))
    raise BackendUnavailableError(
        f"there is no device {name}:{number}, only {', '.join(d.id for d in found)}; "
        f"`parallgo info` lists them{reasons}"
    )


@contextmanager
def use(backend: str | Device) -> Iterator[None]:
    """Makes `backend` the default of this thread or task, for host inputs and new arrays.

    Examples:
        >>> with pg.use("cpu"):
        ...     pg.empty(3).backend
        'cpu'
    """
    for_host_inputs(backend)
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def pool(backend: BackendName = None) -> Pool:
    """The memory pool of a device.

    Examples:
        >>> pg.pool("cpu").stats()
        PoolStats(in_use=..., cached=..., peak=..., hits=..., misses=...)
    """
    return for_new_arrays(backend).pool


def synchronize(backend: BackendName = None) -> None:
    """Waits for a device's work, or for that of every started device. Starts none.

    Examples:
        >>> totals = pg.scan(pg.to_device([3, 1, 4]))
        >>> pg.synchronize()
    """
    name, number = parse("auto" if backend is None else backend)
    for started in _started(name, number, len(_runtimes) + len(GUESTS)):
        started.synchronize()


@lru_cache(maxsize=256)
def _started(name: str, number: int | None, count: int) -> list[Runtime]:
    """Runtimes are only ever added, so their `count` tells whether an answer is still good."""
    if name != "auto":
        _find(name, number)
    return [
        started
        for started in (*_runtimes.values(), *GUESTS)
        if name in ("auto", started.device.backend)
        and (number is None or started.device.id == f"{name}:{number}")
        and started.device.backend not in _lost_to_fork
    ]


def _after_fork() -> None:
    # The lost runtimes stay referenced: freeing their objects would call into the dead driver.
    _lost_to_fork.update(_loaded.keys() - {HOST})
    for answers in (devices_of, _gpu_backend, _runtime_for_new_arrays, _started):
        answers.cache_clear()


system.after_fork(_after_fork)
