"""Inputs that a call's results could overwrite before they are read."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from parallgo.base import dtypes
from parallgo.device.layout import View
from parallgo.device.protocol import Runtime
from parallgo.transfer import staging


class Hazard(NamedTuple):
    """An input that the call would overwrite if `out` lay between `low` and `high` past it."""

    source: View
    # Whose memory the input lies in.
    home: Runtime
    out_position: int
    low: int
    high: int
    # The one distance at which each element is read just before its own place is written.
    harmless: int | None
    # Whether they interleave at a distance without sharing a byte, as a table's columns do.
    interleaves: Callable[[int], bool]

    def set_aside(self, gap: int, values: list[Any], addresses: list[int]) -> None:
        if not self.interleaves(gap):
            at, home = self.source.position, self.home
            allocation, addresses[at] = staging.duplicate(self.source, home, home, addresses[at])
            values.append(allocation)


def hazard_of(source: View, home: Runtime, read: View, write: View, in_step: bool) -> Hazard:
    """`read` is a view of `source`, and `in_step` if each element is read before it is written."""
    (read_low, read_high), (write_low, write_high) = read.span(), write.span()
    alike = in_step and read.runs() == write.runs() and _width(read) == _width(write)
    return Hazard(
        source,
        home,
        write.position,
        read_low - write_high,
        read_high - write_low,
        read.offset - write.offset if alike else None,
        partial(_interleave, read, write),
    )


def _interleave(read: View, write: View, gap: int) -> bool:
    period = math.gcd(*(stride for view in (read, write) for _, stride in view.runs()))
    phase = (gap + write.offset - read.offset) % max(period, 1)
    return read.dtype.itemsize <= phase <= period - write.dtype.itemsize


def _width(view: View) -> tuple[int, ...]:
    return tuple(part.itemsize for part in dtypes.storage(view.dtype))
