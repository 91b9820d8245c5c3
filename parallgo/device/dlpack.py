"""DLPack's read-only flag, which CuPy neither sets nor reads."""

import ctypes
from typing import Any

from parallgo.base import system

_VERSIONED = b"dltensor_versioned"
_READ_ONLY = 1


class _Header(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def has_flags(max_version: tuple[int, int] | None) -> bool:
    """Whether a consumer that asks for this version is given any."""
    return max_version is not None and max_version[0] >= 1


def is_read_only(capsule: Any) -> bool:
    return bool(system.is_capsule(capsule, _VERSIONED) and _header(capsule).flags & _READ_ONLY)


def mark_read_only(capsule: Any) -> None:
    _header(capsule).flags |= _READ_ONLY


def _header(capsule: Any) -> _Header:
    return _Header.from_address(system.capsule_pointer(capsule, _VERSIONED))
