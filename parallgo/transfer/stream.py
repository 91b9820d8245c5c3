"""What every launch that runs in chunks shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parallgo.base.dtypes import DType
from parallgo.device.layout import View
from parallgo.device.protocol import Runtime
from parallgo.lowering.linking import Addresses, Task, Values
from parallgo.transfer.host_elements import HostElements
from parallgo.transfer.pipeline import Pipeline, Transfer


@dataclass(frozen=True)
class Stream(ABC):
    runtime: Runtime
    task: Task
    # By position: the host arrays that go in chunks, each with its type as it lies in memory.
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
            for v in self.streamed_among(views)
        ]

    def streamed_among(self, views: Sequence[View]) -> list[View]:
        return [view for view in views if view.position in self.streamed]

    def least_chunk(self, pipeline: Pipeline) -> int:
        """Chunks that overlap in time are all as large as can be. Others may start small."""
        return pipeline.capacity if pipeline.overlaps else self.first_chunk or pipeline.capacity

    def windowed(self, view: View, window: range) -> View:
        """A view as the launch of one chunk sees it."""
        if view.position in self.streamed:
            return dense(view.position, view.dtype, len(window))
        return view.window(window.start, window.stop)


def dense(position: int, dtype: DType, length: int, skipped: int = 0) -> View:
    return View(position, dtype, (length,), (dtype.itemsize,), skipped * dtype.itemsize)


def sample(task: Task, streamed: Mapping[int, DType]) -> Task:
    """The task as one chunk. Linking that raises what linking any chunk would."""
    reads, writes, tables = (
        tuple(
            dense(v.position, v.dtype, task.extent.size) if v.position in streamed else v
            for v in views
        )
        for views in (task.reads, task.writes, task.tables)
    )
    return task._replace(reads=reads, writes=writes, tables=tables)
