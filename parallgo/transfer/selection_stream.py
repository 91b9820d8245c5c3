"""A selection in chunks. Each selects by itself, and the host joins what they keep."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.dtypes import INT64
from parallgo.ir.kernel import flat
from parallgo.lowering.linking import Addresses, Values, launch
from parallgo.transfer.host_elements import Pair, elements_of
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, Transfer, exclusive_if_short
from parallgo.transfer.stream import Stream, dense


class _Count:
    """Receives the number of elements that a chunk keeps, which is downloaded before them."""

    dtype = INT64
    address: int | None = None

    def __init__(self, total: int, halo: int, most: int) -> None:
        self.total, self._halo, self._most = total, halo, most
        self._is_first = True

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        first = 0 if self._is_first else self._halo
        # A partition's two passes can both keep an element that another thread writes meanwhile.
        self.kept = slice(first, min(int(run[0]), first + self._most - self.total))
        self.start, self._is_first = self.total, False
        self.total += self.kept.stop - self.kept.start
        return ()


class _Selected:
    """Receives the elements that a chunk keeps. A new result is grown if it lacks the room."""

    address: int | None = None

    def __init__(self, target: NDArray[Any], count: _Count) -> None:
        self._target, self._count = target, count
        self.dtype = dtypes.checked(target.dtype)

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        if self._count.total > self._target.size:
            self._target.resize(self._count.total * 5 // 4, refcheck=False)
        return elements_of(self._target).paired(self._count.start, run[self._count.kept])


@dataclass(frozen=True)
class SelectionStream(Stream):
    """All its writes are streamed. The last is a list, of the result's length after each pass.

    A chunk also reads the `halo` elements before it, which its kernel must always keep.
    """

    halo: int = 0

    def __call__(self, values: Values, addresses: Addresses) -> None:
        *outs, counts = (values[view.position] for view in self.task.writes)
        count = _Count(counts[-1], self.halo, self.task.extent.length)
        inputs = self.transfers(self.task.reads, addresses, False)
        outputs = [Transfer(_Selected(out, count), True) for out in outs]
        transfers, length = [*inputs, Transfer(count, True), *outputs], self.task.extent.length
        with exclusive_if_short(self.runtime):
            most = (pipeline := Pipeline(self.runtime, transfers, length)).capacity
            rooms = [most] * len(inputs) + [1] + [most] * len(outputs)
            least = max(self.least_chunk(pipeline), 2 * self.halo)
            done, addresses = 0, list(addresses)
            with Pace(length, least, most) as pace, pipeline.running(rooms):
                while done < length:
                    start = max(done - self.halo, 0)
                    window = range(start, min(start + pace.size, length))
                    windows = [window] * len(inputs) + [range(1)] + [window] * len(outputs)
                    pipeline.send(windows, partial(self._work, window, values, addresses))
                    pace.advance(window.stop - done)
                    done = window.stop
        counts.append(count.total)

    def _work(self, window: range, values: Values, addresses: Addresses, slots: list[int]) -> None:
        task = self.task
        *outs, count = task.writes
        staged = (*self.streamed_among(task.reads), count, *outs)
        for view, address in zip(staged, slots, strict=True):
            addresses[view.position] = address
        reads = {view.position: self.windowed(view, window) for view in task.reads}
        chunk = task._replace(
            extent=flat(len(window)),
            tables=tuple(reads.get(view.position, view) for view in task.tables),
            reads=tuple(reads.values()),
            writes=(*(dense(out.position, out.dtype, len(window)) for out in outs), count),
        )
        launch(self.runtime, chunk, values, addresses)
