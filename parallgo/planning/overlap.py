"""Arrays that share memory: an `out` that overlaps an input, or another array of `out`."""

import math
from collections.abc import Sequence
from itertools import combinations

from parallgo.base import dtypes
from parallgo.device.layout import View, share_memory
from parallgo.planning.plan import Duplicate, Overlap


def guard(read: View, write: View, same_index: bool, copy_input: Duplicate) -> Overlap:
    """`same_index` says that the launch reads each element before it writes that index."""
    (read_low, read_high), (write_low, write_high) = read.span(), write.span()
    alike = same_index and read.runs() == write.runs() and _width(read) == _width(write)
    in_place_gap = read.offset - write.offset if alike else None
    return Overlap(
        read, write, read_low - write_high, read_high - write_low, in_place_gap, copy_input
    )


def interleave(read: View, write: View, gap: int) -> bool:
    """Whether they share no byte although their spans meet, as the columns of a matrix do."""
    period = math.gcd(*(stride for view in (read, write) for _, stride in view.runs()))
    phase = (gap + write.offset - read.offset) % max(period, 1)
    return read.dtype.itemsize <= phase <= period - write.dtype.itemsize


def pairs_of(outs: Sequence[View]) -> list[tuple[int, int, int, int, View, View]]:
    """Each pair's numbers, the gaps between which their spans meet, and their views."""
    return [
        (i, j, a.span()[0] - b.span()[1], a.span()[1] - b.span()[0], a, b)
        for (i, a), (j, b) in combinations(enumerate(outs), 2)
    ]


def require_apart(pairs: Sequence[tuple[int, int, int, int, View, View]], *addresses: int) -> None:
    for i, j, low, high, a, b in pairs:
        if low < (gap := addresses[j] - addresses[i]) < high and share_memory(a, b, gap):
            raise ValueError("out has arrays that overlap each other; give each memory of its own")


def _width(view: View) -> tuple[int, ...]:
    return tuple(part.itemsize for part in dtypes.storage(view.dtype))
