"""The thread's floating-point mode: how it rounds, and whether it flushes subnormals to zero.

A call runs in the default mode. So do the threads that it starts, which inherit the mode.
"""

import ctypes
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# All exact, whatever the mode at import.
_LARGER_STEP, _SMALLER_STEP = math.ldexp(3, -54), math.ldexp(1, -54)
_AFTER_ONE = 1 + sys.float_info.epsilon
_LEAST_NORMAL = sys.float_info.min
_NEARBY = _LEAST_NORMAL * 1.5
# More than any platform's fenv_t.
_SAVED_BYTES = 256


def is_unusual() -> bool:
    """Only rounding to nearest takes the first step and not the second."""
    return 1.0 + _LARGER_STEP + _SMALLER_STEP != _AFTER_ONE or _NEARBY - _LEAST_NORMAL == 0.0


@contextmanager
def default() -> Iterator[None]:
    """Sets the default mode, and puts the thread's own back afterwards."""
    libm, default_environment = _libm()
    saved = ctypes.create_string_buffer(_SAVED_BYTES)
    libm.fegetenv(saved)
    try:
        libm.fesetenv(default_environment)
        if is_unusual():
            raise RuntimeError(
                "this thread flushes subnormals or does not round to nearest, and the C library "
                "cannot undo that; restore the default floating-point mode before the call"
            )
        yield
    finally:
        libm.fesetenv(saved)


@cache
def _libm() -> tuple[Any, Any]:
    """The C library, and its FE_DFL_ENV."""
    libm = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return libm, ctypes.byref(ctypes.c_char.in_dll(libm, "_FE_DFL_ENV"))
    return libm, ctypes.c_void_p(-1)
