"""What every task that runs in pieces shares: its cargoes, and the launch of one piece."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from parallgo.backend import Launch, Runtime
from parallgo.dtypes import DType
from parallgo.layout import View
from parallgo.linking import Linked, Task, link
from parallgo.locks import SETUP
from parallgo.plan import Addresses, Values
from parallgo.streaming.conveyor import Cargo, Conveyor
from parallgo.streaming.host_elements import HostElements


@dataclass(frozen=True)
class Stream(ABC):
    """A step of a plan. `carried` has the stored type of each host array that goes in pieces."""

    runtime: Runtime
    task: Task
    carried: Mapping[int, DType]
    # For a long task: the elements of its first piece.
    first_piece: int | None

    @abstractmethod
    def __call__(self, values: Values, addresses: Addresses) -> None: ...

    def cargoes(self, views: Sequence[View], addresses: Addresses, is_output: bool) -> list[Cargo]:
        return [
            Cargo(HostElements(v, addresses[v.position], self.carried[v.position]), is_output)
            for v in views
            if v.position in self.carried
        ]

    def least_piece(self, conveyor: Conveyor) -> int:
        """Pieces that overlap are all as large as they can be. Others may start small, and grow."""
        return conveyor.capacity if conveyor.overlaps else self.first_piece or conveyor.capacity

    def windowed(self, view: View, window: range) -> View:
        """As the launch of a piece sees it."""
        if view.position in self.carried:
            return dense(view.position, view.dtype, len(window))
        return view.window(window.start, window.stop)

    def sample(self) -> Task:
        """A piece that is the whole, which raises what any piece's launch would."""
        whole = range(self.task.extent.size)
        tables, reads, writes = (
            tuple(self.windowed(v, whole) if v.position in self.carried else v for v in views)
            for views in (self.task.tables, self.task.reads, self.task.writes)
        )
        return replace(self.task, tables=tables, reads=reads, writes=writes)

    def launch(self, piece: Task, values: Values, addresses: Addresses) -> None:
        start, (_, places, scalars) = _bound(self.runtime, piece)
        numbers = [each(values) if callable(each) else each for each in scalars]
        start(*[addresses[at] + offset for at, offset in places], *numbers)


@lru_cache(maxsize=256)
def dense(position: int, dtype: DType, length: int, skipped: int = 0) -> View:
    return View(position, dtype, (length,), (dtype.itemsize,), skipped * dtype.itemsize)


@lru_cache(maxsize=1024)
def _bound(runtime: Runtime, piece: Task) -> tuple[Launch, Linked]:
    with SETUP:
        linked = link(runtime, piece)
        return linked.program.bind(piece.extent), linked
