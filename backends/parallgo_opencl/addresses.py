"""Gives OpenCL's buffers integer addresses: `handle << OFFSET_BITS | offset`."""

from typing import Any

import pyopencl as cl

OFFSET_BITS = 48
OFFSET_MASK = (1 << OFFSET_BITS) - 1


def of(memory: Any) -> int:
    """A sub-buffer gets an address in its parent, so that their overlap can be seen."""
    parent = memory.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    if parent is None:
        return int(memory.int_ptr) << OFFSET_BITS
    return of(parent) + int(memory.get_info(cl.mem_info.OFFSET))


def split(address: int) -> tuple[Any, int]:
    return cl.Buffer.from_int_ptr(address >> OFFSET_BITS), address & OFFSET_MASK
