"""Which backend another library's array belongs to."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from parallgo.backend import Backend
from parallgo.registry import CUDA_ARRAY_INTERFACE, DLPACK_DEVICE_TYPES, NATIVE_ARRAYS, load


def native_backend(array: Any) -> str | None:
    """The backend whose library's own array this is."""
    return _native_backend(type(array).__mro__)


@lru_cache(maxsize=256)
def _native_backend(lineage: tuple[type, ...]) -> str | None:
    roots = (kind.__module__.partition(".")[0] for kind in lineage)
    return next((NATIVE_ARRAYS[root] for root in roots if root in NATIVE_ARRAYS), None)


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
