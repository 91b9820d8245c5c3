"""A tally in pieces. `histogram` gives it a formula that adds each one's counts to those so far."""

from dataclasses import replace
from functools import partial

from parallgo.plan import Addresses, Values
from parallgo.streaming.conveyor import Conveyor, turn
from parallgo.streaming.pace import Pace
from parallgo.streaming.stream import Stream


class TallyStream(Stream):
    def __call__(self, values: Values, addresses: Addresses) -> None:
        cargoes, size = self.cargoes(self.task.reads, addresses, False), self.task.extent.size
        with turn(self.runtime):
            conveyor = Conveyor(self.runtime, cargoes, size)
            most, start = conveyor.capacity, 0
            pace = Pace(size, self.least_piece(conveyor), most)
            with pace, conveyor.running([most] * len(cargoes)):
                while piece := range(start, min(start + pace.size, size)):
                    work = partial(self._work, piece, values, addresses[:])
                    conveyor.send([piece] * len(cargoes), work)
                    pace.advance(len(piece))
                    start = piece.stop

    def _work(self, piece: range, values: Values, addresses: Addresses, berths: list[int]) -> None:
        task = self.task
        carried = (view.position for view in task.reads if view.position in self.carried)
        for position, address in zip(carried, berths, strict=True):
            addresses[position] = address
        reads = tuple(self.windowed(view, piece) for view in task.reads)
        own = replace(task, extent=task.extent._replace(length=len(piece)), reads=reads)
        self.launch(own, values, addresses)
