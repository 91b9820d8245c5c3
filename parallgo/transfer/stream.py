"""What every task that runs in chunks shares: its transfers, and the launch of one chunk."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from parallgo.base.dtypes import DType
from parallgo.device.layout import View
from parallgo.device.protocol import Launch, Runtime
from parallgo.lowering.linking import Linked, Task, link
from parallgo.planning.plan import Addresses, Values
from parallgo.transfer.host_elements import HostElements
from parallgo.transfer.pipeline import Pipeline, Transfer


@dataclass(frozen=True)
class Stream(ABC):
    """A step of a plan. `streamed` has the stored type of each host array that goes in chunks."""

    runtime: Runtime
    task: Task
    streamed: Mapping[int, DType]
    # For a long task: the elements of its first chunk.
    first_chunk: int | None

    @abstractmethod
    def __call__(self, values: Values, addresses: Addresses) -> None: ...

    def transfers(
        self, views: Sequence[View], addresses: Addresses, is_output: bool
    ) -> list[Transfer]:
        return [
            Transfer(HostElements(v, addresses[v.position], self.streamed[v.position]), is_output)
            for v in views
            if v.position in self.streamed
        ]

    def least_chunk(self, pipeline: Pipeline) -> int:
        """Chunks that overlap are all as large as they can be. Others may start small, and grow."""
        return pipeline.capacity if pipeline.overlaps else self.first_chunk or pipeline.capacity

    def windowed(self, view: View, window: range) -> View:
        """As the launch of a chunk sees it."""
        if view.position in self.streamed:
            return dense(view.position, view.dtype, len(window))
        return view.window(window.start, window.stop)

    def sample(self) -> Task:
        """A chunk that is the whole, which raises what any chunk's launch would."""
        whole = range(self.task.extent.size)
        tables, reads, writes = (
            tuple(self.windowed(v, whole) if v.position in self.streamed else v for v in views)
            for views in (self.task.tables, self.task.reads, self.task.writes)
        )
        return replace(self.task, tables=tables, reads=reads, writes=writes)

    def launch(self, chunk: Task, values: Values, addresses: Addresses) -> None:
        start, (_, places, scalars) = _bound(self.runtime, chunk)
        numbers = [each(values) if callable(each) else each for each in scalars]
        start(*[addresses[at] + offset for at, offset in places], *numbers)


@lru_cache(maxsize=256)
def dense(position: int, dtype: DType, length: int, skipped: int = 0) -> View:
    return View(position, dtype, (length,), (dtype.itemsize,), skipped * dtype.itemsize)


@lru_cache(maxsize=1024)
def _bound(runtime: Runtime, chunk: Task) -> tuple[Launch, Linked]:
    linked = link(runtime, chunk)
    return linked.program.bind(chunk.extent), linked
