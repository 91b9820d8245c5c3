"""A bincount in chunks. `histogram` gives it a spec that adds each one's counts to those so far."""

from dataclasses import replace
from functools import partial

from parallgo.planning.plan import Addresses, Values
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, turn
from parallgo.transfer.stream import Stream


class BincountStream(Stream):
    def __call__(self, values: Values, addresses: Addresses) -> None:
        transfers, size = self.transfers(self.task.reads, addresses, False), self.task.extent.size
        with turn(self.runtime):
            pipeline = Pipeline(self.runtime, transfers, size)
            most, start = pipeline.capacity, 0
            pace = Pace(size, self.least_chunk(pipeline), most)
            with pace, pipeline.running([most] * len(transfers)):
                while chunk := range(start, min(start + pace.size, size)):
                    work = partial(self._work, chunk, values, addresses[:])
                    pipeline.send([chunk] * len(transfers), work)
                    pace.advance(len(chunk))
                    start = chunk.stop

    def _work(self, chunk: range, values: Values, addresses: Addresses, slots: list[int]) -> None:
        task = self.task
        streamed = (view.position for view in task.reads if view.position in self.streamed)
        for position, address in zip(streamed, slots, strict=True):
            addresses[position] = address
        reads = tuple(self.windowed(view, chunk) for view in task.reads)
        own = replace(task, extent=task.extent._replace(length=len(chunk)), reads=reads)
        self.launch(own, values, addresses)
