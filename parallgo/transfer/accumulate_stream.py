"""An accumulate in chunks, each of which goes on with the same tables."""

from functools import partial

from parallgo.lowering.linking import Addresses, Values, launch
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, exclusive_if_short
from parallgo.transfer.stream import Stream


class AccumulateStream(Stream):
    def __call__(self, values: Values, addresses: Addresses) -> None:
        transfers, size = self.transfers(self.task.reads, addresses, False), self.task.extent.size
        with exclusive_if_short(self.runtime):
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
        for view, address in zip(self.streamed_among(task.reads), slots, strict=True):
            addresses[view.position] = address
        reads = tuple(self.windowed(view, chunk) for view in task.reads)
        own = task._replace(extent=task.extent._replace(length=len(chunk)), reads=reads)
        launch(self.runtime, own, values, addresses)
