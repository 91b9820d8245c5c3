"""Which library another array comes from, and which backend it belongs to."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from parallgo.device.protocol import Backend
from parallgo.device.registry import CUDA_ARRAY_INTERFACE, DLPACK_DEVICE_TYPES, NATIVE_ARRAYS, load

_Answer = TypeVar("_Answer")


def per_type(question: Callable[[type], _Answer]) -> Callable[[type], _Answer]:
    return lru_cache(maxsize=256)(question)


@per_type
def packages(kind: type) -> tuple[str, ...]:
    """The top-level packages that define the class and its bases."""
    return tuple(base.__module__.partition(".")[0] for base in kind.__mro__)


def has_own_ufuncs(kind: type) -> bool:
    override = getattr(kind, "__array_ufunc__", None)
    return override is not None and override is not np.ndarray.__array_ufunc__


def native_backend(array: Any) -> str | None:
    """The backend whose native array type this is, such as cuda for CuPy's."""
    return _native_backend(type(array))


@per_type
def _native_backend(kind: type) -> str | None:
    return next((NATIVE_ARRAYS[name] for name in packages(kind) if name in NATIVE_ARRAYS), None)


def owner_of(foreign: Any) -> Backend | None:
    """The backend in whose memory another library's array lies; None for the host's."""
    name = native_backend(foreign)
    if name is None and hasattr(foreign, "__dlpack_device__"):
        # Arrow raises this for the columns that it cannot export.
        with suppress(TypeError):
            name = DLPACK_DEVICE_TYPES.get(foreign.__dlpack_device__()[0])
    elif name is None and hasattr(foreign, "__cuda_array_interface__"):
        name = CUDA_ARRAY_INTERFACE
    return load(name) if name else None
