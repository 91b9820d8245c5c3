"""Shapes and strides: where an array's elements lie, and in what order a kernel meets them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from parallgo.base.dtypes import DType
from parallgo.memory import host_memory

Shape: TypeAlias = tuple[int, ...]

_SOME_ADDRESS = 1 << 60


class View(NamedTuple):
    """The elements of the call's array at `position`, as a launch is to see them.

    Strides and offset are in bytes, or for a range in its steps. A launch starts `skipped` elements
    into the view's C order.
    """

    position: int
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    is_range: bool = False
    skipped: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored(self) -> int:
        """How many elements it has in memory, where a broadcast axis has one."""
        axes = zip(self.shape, self.strides, strict=True)
        return 0 if self.is_range else math.prod(n if stride else min(n, 1) for n, stride in axes)

    def broadcast(self, shape: Shape) -> View:
        own = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(own)), *own))

    def transposed(self, axes: Sequence[int]) -> View:
        shape = tuple(self.shape[axis] for axis in axes)
        return self._replace(shape=shape, strides=tuple(self.strides[axis] for axis in axes))

    def flipped(self) -> View:
        """The view with every axis reversed, which reverses its C order."""
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self._replace(strides=tuple(-s for s in self.strides), offset=self.offset + last)

    def sliced(self, axis: int, start: int, stop: int) -> View:
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def window(self, start: int, stop: int) -> View:
        """The view for a launch over these positions of its C order."""
        (_, stride), *outer = self.runs()
        if outer:
            return self._replace(skipped=self.skipped + start)
        flat = self._replace(shape=(self.size,), strides=(stride,))
        return flat.sliced(0, start, min(stop, self.size))

    def runs(self) -> list[tuple[int, int]]:
        """The fewest (length, stride) pairs that give the view's C order, innermost first."""
        merged: list[tuple[int, int]] = []
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if merged and stride == merged[-1][0] * merged[-1][1]:
                merged[-1] = (merged[-1][0] * length, merged[-1][1])
            elif length != 1:
                merged.append((length, stride))
        return merged or [(1, self.dtype.itemsize)]

    def span(self) -> tuple[int, int]:
        """The first byte and the one past the last, from the operand's address."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    def overlaps_itself(self) -> bool:
        """Whether elements share memory: some axis steps by less than the finer ones span."""
        reach = self.dtype.itemsize
        for stride, n in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if n > 1 and stride < reach:
                return True
            reach += (n - 1) * stride
        return False

    def is_dense(self) -> bool:
        """Whether the elements are adjacent in C order."""
        return not self.is_range and self.runs() == [(self.size, self.dtype.itemsize)]

    def repeats_elements(self) -> bool:
        return any(n > 1 and not s for n, s in zip(self.shape, self.strides, strict=True))


def windows(views: Sequence[View], start: int, stop: int) -> list[View]:
    return [view.window(start, stop) for view in views]


@lru_cache(maxsize=1024)
def share_memory(a: View, b: View, gap: int) -> bool:
    """Whether two views share a byte, if the operand of `b` lies `gap` past that of `a`."""
    # NumPy's exact solver reads no element, so any address will do.
    x, y = (
        host_memory.view(None, _SOME_ADDRESS + at + v.offset, v.shape, v.dtype, v.strides)
        for v, at in ((a, 0), (b, gap))
    )
    return np.shares_memory(x, y)


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """As NumPy's, but it works on symbolic sizes."""
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        lengths = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        result.append(lengths[0] if lengths else 1)
    if (
        not all(broadcasts_to(shape, tuple(result)) for shape in shapes)
        or math.prod(result) >= 2**63
    ):
        names = ", ".join(map(str, shapes))
        raise ValueError(f"the inputs' shapes {names} do not broadcast together")
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (wanted, 1) for n, wanted in pairs)


def memory_order(strides: Shape) -> list[int]:
    """The axes from the widest stride to the narrowest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def dense_strides(shape: Shape, dtype: DType, axes: Sequence[int] | None = None) -> Shape:
    """The strides of a new array whose memory order is `axes`, by default C's."""
    strides = [0] * len(shape)
    stride = dtype.itemsize
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return tuple(strides)
