"""The thread's floating-point mode: how it rounds, and whether it flushes subnormals to zero.

A call runs in the default mode. So do the threads that it starts, which inherit the mode.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from parallgo.base import system

# A subnormal that is 3/8 of the gap between two neighbouring floats. They are given as bits, since
# the mode at import may be any.
TINY: float
BELOW: float
ABOVE: float
TINY, BELOW, ABOVE = struct.unpack("3d", struct.pack("3Q", 3, 4 << 52, (4 << 52) + 1))


def is_unusual() -> bool:
    """In the default mode alone, adding 6/8 of the gap rounds up, and then 3/8 rounds down."""
    return TINY + TINY + BELOW + TINY != ABOVE


@contextmanager
def default() -> Iterator[None]:
    """Sets the default mode, and puts the thread's own back afterwards."""
    if not is_unusual():
        yield
        return
    with system.default_float_environment():
        if is_unusual():
            raise RuntimeError(
                "this thread flushes subnormals or does not round to nearest, and the C library "
                "cannot undo that; restore the default floating-point mode before the call"
            )
        yield
