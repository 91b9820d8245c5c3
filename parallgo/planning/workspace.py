"""What each call takes for itself, at the positions that follow its operands."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from parallgo.base.dtypes import INT64, DType
from parallgo.device.layout import Shape, View, dense_strides, share_memory
from parallgo.device.protocol import Readback, Runtime
from parallgo.memory.pooling import Allocation
from parallgo.planning.plan import Addresses, Finish, Prepare, Values


class Workspace:
    def __init__(self, runtime: Runtime, operands: int, preparations: list[Prepare]) -> None:
        self.runtime = runtime
        self._operands = self._next_position = operands
        self._preparations = preparations

    def holds(self, view: View) -> bool:
        return view.position >= self._operands

    def array(self, shape: Shape, dtype: DType, axes: Sequence[int] | None = None) -> View:
        """A new array whose memory order is `axes`."""
        position = self.memory(self.runtime.allocator(math.prod(shape) * dtype.itemsize))
        return View(position, dtype, shape, dense_strides(shape, dtype, axes))

    def number(self, dtype: DType) -> tuple[View, Finish]:
        """Room for a number that a launch writes, and what waits for it and reads it, once."""
        position = self.memory(self.runtime.readback)
        return View(position, dtype, (), ()), lambda values, _: values[position].collect(dtype)

    def count(self, elements: int) -> tuple[View, Finish]:
        """A number of the elements. If there are none, no launch writes it."""
        if elements:
            return self.number(INT64)
        return View(0, INT64, (), ()), lambda *_: np.int64(0)

    def variable(self, initial: object) -> int:
        """The position of a Python value."""

        def prepare(values: Values, addresses: Addresses) -> None:
            values.append(initial)
            addresses.append(0)

        return self.appended_by(prepare)

    def made(self, make: Callable[[], tuple[object, int]]) -> int:
        """The position of a value that is made for each call, with its address."""

        def prepare(values: Values, addresses: Addresses) -> None:
            value, address = make()
            values.append(value)
            addresses.append(address)

        return self.appended_by(prepare)

    def alias(self, at: int) -> int:
        """Another position for the operand at this one."""

        def prepare(values: Values, addresses: Addresses) -> None:
            values.append(values[at])
            addresses.append(addresses[at])

        return self.appended_by(prepare)

    def require_apart(self, outs: Sequence[View]) -> None:
        """Refuses each call in which two of these arrays share a byte."""
        pairs = [
            (a.position, b.position, a.span()[0] - b.span()[1], a.span()[1] - b.span()[0], a, b)
            for a, b in combinations([out for out in outs if out.size], 2)
        ]

        def prepare(values: Values, addresses: Addresses) -> None:
            for first, second, low, high, a, b in pairs:
                gap = addresses[second] - addresses[first]
                if low < gap < high and share_memory(a, b, gap):
                    raise ValueError(
                        "out has arrays that overlap each other; give each memory of its own"
                    )

        if pairs:
            self._preparations.append(prepare)

    def memory(self, take: Callable[[], Allocation | Readback]) -> int:
        def prepare(values: Values, addresses: Addresses) -> None:
            values.append(memory := take())
            addresses.append(memory.address)

        return self.appended_by(prepare)

    def appended_by(self, prepare: Prepare) -> int:
        """The position of what `prepare` appends to each call's values and addresses."""
        self._preparations.append(prepare)
        self._next_position += 1
        return self._next_position - 1
