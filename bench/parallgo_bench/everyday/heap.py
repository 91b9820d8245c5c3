"""A heap whose pages are mapped already, for the results of the peers on a cpu.

glibc reuses blocks of under 32 MiB, but its heap grows and shrinks by chance. A PyTorch call would
then take several times as long in some runs, for its page faults.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# glibc raises its mmap threshold up to this by itself, and its trim threshold to twice this.
_LARGEST_REUSED = 32 << 20
_MAPPED_BYTES = 512 << 20


@contextmanager
def mapped() -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
    mallopt(_M_TRIM_THRESHOLD, 4 * _MAPPED_BYTES)
    block = _LARGEST_REUSED // 2
    blocks = [np.ones(block, np.uint8) for _ in range(_MAPPED_BYTES // block)]
    del blocks
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)
