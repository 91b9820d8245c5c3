"""The element types, and how each lies in memory."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_REFUSED_KINDS = {
    "O": "Python objects (None, integers past 64 bits and mixed types give them)",
    "S": "strings",
    "U": "strings",
    "T": "strings",
    "V": "structured and raw records",
}


def checked(requested: DTypeLike) -> DType:
    """The native form of a supported type; a TypeError that names the cause for any other."""
    return _checked(np.dtype(requested))


@cache
def _checked(dtype: DType) -> DType:
    if dtype.char in "gG":
        raise TypeError(f"long doubles are not supported (got {dtype}); convert to float64")
    if dtype.kind not in "biufcmM":
        is_other_number = dtype.kind == "V" and dtype.type is not np.void
        cause = _REFUSED_KINDS.get("" if is_other_number else dtype.kind, "such elements")
        raise TypeError(f"{cause} are not supported (got dtype {dtype}); pass numbers")
    return np.dtype(dtype.newbyteorder("=").str)


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def storage(dtype: DType) -> tuple[DType, ...]:
    """The machine numbers that make up one element in memory."""
    if dtype == np.complex64:
        # As one word, it can be loaded and stored in vectors.
        return (UINT64,)
    return (UINT16,) if dtype == FLOAT16 else working(dtype)


def are_whole_words(dtype: DType, *offsets: int) -> bool:
    """Whether these distances in bytes are whole numbers of the type's machine numbers."""
    return not any(offset % storage(dtype)[0].itemsize for offset in offsets)


def working(dtype: DType) -> tuple[DType, ...]:
    """The machine numbers that hold one element while a kernel computes with it."""
    if dtype.kind == "c":
        return (real_part(dtype),) * 2
    if is_time(dtype):
        return (INT64,)
    return (FLOAT32,) if dtype == FLOAT16 else (dtype,)


def real_part(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def unsigned(dtype: DType) -> DType:
    """The unsigned integer type of the same width."""
    return np.dtype(f"u{dtype.itemsize}")
