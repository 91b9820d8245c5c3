"""A selection in chunks. Each selects by itself, and the host joins what they keep."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.dtypes import INT64
from parallgo.ir.kernel import flat
from parallgo.planning.plan import Addresses, Values
from parallgo.transfer.host_elements import Pair, elements_of
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, Transfer, turn
from parallgo.transfer.stream import Stream, dense


class _Count:
    """Takes a chunk's count, which lands ahead of its elements."""

    dtype = INT64
    address: int | None = None

    def __init__(self, total: int, overlap: int, most: int) -> None:
        self.total, self._overlap, self._most = total, overlap, most
        self._is_first = True

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        first = 0 if self._is_first else self._overlap
        # A partition's two passes can both keep an element that another thread writes meanwhile.
        self.kept = slice(first, min(int(run[0]), first + self._most - self.total))
        self.start, self._is_first = self.total, False
        self.total += self.kept.stop - self.kept.start
        return ()


class _Kept:
    """One result. A new one starts with less room than it may need."""

    address: int | None = None

    def __init__(self, target: NDArray[Any], count: _Count) -> None:
        self._target, self._count = target, count
        self.dtype = dtypes.checked(target.dtype)

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        if self._count.total > len(self._target):
            self._target.resize(self._count.total * 5 // 4, refcheck=False)
        return elements_of(self._target).paired(self._count.start, run[self._count.kept])


@dataclass(frozen=True)
class SelectionStream(Stream):
    """Its writes are all streamed. The last is the count: a list, of the length after each pass.

    A chunk also reads so many elements before it, its `overlap`. Those must always be kept.
    """

    overlap: int = 0

    def __call__(self, values: Values, addresses: Addresses) -> None:
        *outs, counts = (values[view.position] for view in self.task.writes)
        count = _Count(counts[-1], self.overlap, self.task.extent.length)
        inputs = self.transfers(self.task.reads, addresses, False)
        outputs = [Transfer(_Kept(out, count), True) for out in outs]
        with turn(self.runtime):
            self._transfer(inputs, Transfer(count, True), outputs, values, addresses)
        counts.append(count.total)

    def _transfer(
        self,
        inputs: list[Transfer],
        count: Transfer,
        outputs: list[Transfer],
        values: Values,
        addresses: Addresses,
    ) -> None:
        length = self.task.extent.length
        pipeline = Pipeline(self.runtime, [*inputs, count, *outputs], length)
        most = pipeline.capacity
        rooms = [most] * len(inputs) + [1] + [most] * len(outputs)
        least = max(self.least_chunk(pipeline), 2 * self.overlap)
        done, addresses = 0, list(addresses)
        with Pace(length, least, most) as pace, pipeline.running(rooms):
            while done < length:
                start = max(done - self.overlap, 0)
                window = range(start, min(start + pace.size, length))
                windows = [window] * len(inputs) + [range(1)] + [window] * len(outputs)
                pipeline.send(windows, partial(self._work, window, values, addresses))
                pace.advance(window.stop - done)
                done = window.stop

    def _work(self, window: range, values: Values, addresses: Addresses, slots: list[int]) -> None:
        task = self.task
        *outs, count = task.writes
        streamed = [view for view in task.reads if view.position in self.streamed]
        for view, address in zip((*streamed, count, *outs), slots, strict=True):
            addresses[view.position] = address
        reads = {view.position: self.windowed(view, window) for view in task.reads}
        chunk = replace(
            task,
            extent=flat(len(window)),
            tables=tuple(reads.get(view.position, view) for view in task.tables),
            reads=tuple(reads.values()),
            writes=(*(dense(out.position, out.dtype, len(window)) for out in outs), count),
        )
        self.launch(chunk, values, addresses)
