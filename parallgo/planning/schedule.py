"""A call's launches: which of them run in chunks, and what their writes could overwrite."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from parallgo.auto.estimates import Work
from parallgo.base import trees
from parallgo.device import registry
from parallgo.device.layout import View
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import Bincount, Map, Scan, Sort
from parallgo.lowering.linking import Linked, Task, link
from parallgo.lowering.spec import KernelSpec, with_times_in
from parallgo.memory.pooling import needs
from parallgo.planning.hazards import Hazard, hazard_of
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.plan import Finish, Step, Values
from parallgo.planning.results import Results
from parallgo.planning.workspace import Workspace
from parallgo.transfer import line_stream, pace, pipeline
from parallgo.transfer.bincount_stream import BincountStream
from parallgo.transfer.selection_stream import SelectionStream
from parallgo.transfer.stream import Stream


class _Launch(NamedTuple):
    task: Task
    linked: Linked
    stream: Stream | None
    is_last: Finish | None = None
    only_if: Finish | None = None
    repeats_if: Finish | None = None


class Schedule:
    """If the intake `streams`, maps, reduces, bincounts and scans with no `places` run in chunks
    when they are long, or have streamed arrays. Only a call that `waits` for its device can time its
    chunks.
    """

    def __init__(
        self, workspace: Workspace, intake: InputStaging, results: Results, waits: bool
    ) -> None:
        self._runtime, self._workspace = workspace.runtime, workspace
        self._intake, self._results, self._waits = intake, results, waits
        self._launches: list[_Launch] = []
        self._written: list[View] = []
        self.hazards: dict[tuple[View, View, bool], Hazard] = {}

    def launch(
        self,
        spec: KernelSpec,
        extent: Extent,
        reads: list[View],
        writes: list[View],
        is_last: Finish | None = None,
        only_if: Finish | None = None,
        repeats_if: Finish | None = None,
    ) -> None:
        """Runs `spec` over the views, each in its own C order. `Step` explains the rest."""
        if not extent.size:
            return
        task, stream = self._task(spec, extent, reads, writes), None
        spec = task.spec
        if not spec.places and self._is_in_chunks(task):
            kind = (
                BincountStream if isinstance(spec.primitive, Bincount) else line_stream.LineStream
            )
            stream = kind(self._runtime, task, self._intake.streamed, self._first_chunk(task))
        linked = link(self._runtime, stream.sample() if stream else task)
        self._launches.append(_Launch(task, linked, stream, is_last, only_if, repeats_if))
        own_places = spec.places or [None] * len(writes)
        is_streamed = isinstance(spec.primitive, Map | Scan)
        guarded = () if isinstance(spec.primitive, Sort) else zip(writes, own_places, strict=True)
        pairs = [(r, w, is_streamed and not place) for r, (w, place) in product(reads, guarded)]
        self._guard(task, task.tables, pairs)

    def runs_in_chunks(
        self, spec: KernelSpec, extent: Extent, reads: list[View], writes: list[View]
    ) -> bool:
        return self._is_in_chunks(Task(spec, extent, (), tuple(reads), tuple(writes), None))

    def selects_in_chunks(self, spec: KernelSpec, length: int, reads: list[View]) -> bool:
        """Whether to `select`, in place of a launch of this spec."""
        runtime, types = self._runtime, trees.leaves(spec.dtypes[0])
        nbytes = length * sum(dtype.itemsize for dtype in types)
        if runtime.is_host:
            # Its result is first written whole, and then copied.
            is_large = self._intake.streams and 2 * nbytes > pipeline.room_in(runtime.pool)
        else:
            is_large = self._intake.carries(nbytes)
        is_large = is_large or self.runs_in_chunks(spec, flat(length), reads, [])
        return length > 0 and (is_large or self._results.outs.has_streamed())

    def select(
        self, passes: Sequence[KernelSpec], length: int, reads: list[View], overlap: int = 0
    ) -> None:
        """Gives what each spec keeps, one after another; and how many the first one does."""
        writes = self._results.declare_selection(length, passes[0].dtypes[0])
        for spec in passes:
            task, streamed = self._task(spec, flat(length), reads, writes), self._intake.streamed
            stream = SelectionStream(
                self._runtime, task, streamed, self._first_chunk(task), overlap
            )
            self._launches.append(_Launch(task, link(self._runtime, stream.sample()), stream))
            # What is kept lands behind what has been read. An overlap is read again, and so may
            # only be overwritten with itself.
            alike = [
                (r, w)
                for r, w in zip(reads, writes, strict=False)
                if streamed.get(r.position, r.dtype) == streamed.get(w.position)
            ]
            pairs = [
                (*pair, len(passes) == 1 and (not overlap or pair in alike))
                for pair in product(reads, writes)
            ]
            self._guard(task, [table for table in task.tables if table not in reads], pairs)

    def takes_columns(self, spec: KernelSpec, extent: Extent, reads: list[View]) -> bool:
        """False if the lines must be taken as rows instead, for their chunks to fit."""
        runtime, stored = self._runtime, self._intake.streamed
        streamed = [view for view in reads if view.position in stored]
        is_direct = all(view.is_dense() and stored[view.position].isnative for view in streamed)
        is_staged = self._results.outs.has_streamed() or not (is_direct and runtime.borrows)
        has_transfer = streamed or self._results.outs.has_streamed()
        room = pipeline.least_slot(runtime) if is_staged and has_transfer else runtime.largest_block
        types = [view.dtype for view in reads] + trees.leaves(spec.dtypes)
        capacity = room // sum(dtype.itemsize for dtype in types) if has_transfer else extent.size
        first = self._first_chunk(Task(spec, extent, (), tuple(reads), (), None))
        return line_stream.takes_columns(spec, extent, capacity, first)

    def work(self) -> Work:
        is_search = self._intake.streams and any(each.is_last for each in self._launches)
        return Work([each.task for each in self._launches], is_search)

    def read_numbers(self, values: Values) -> None:
        """As its launches would, which refuses an integer that does not fit its type."""
        for each in self._launches:
            for number in filter(callable, each.linked.scalars):
                number(values)

    def source(self) -> str:
        sources = (each.linked.program.source(each.task.extent) for each in self._launches)
        return "\n".join(dict.fromkeys(sources))

    def steps(self) -> tuple[list[Step], int]:
        """Compiles. Also gives the most bytes of scratch that one of them takes."""
        steps, scratch = [], 0
        for task, (program, places, scalars), stream, *conditions in self._launches:
            with needs() as own:
                launch = stream or program.bind(task.extent)
            steps.append(Step(launch, *((None, ()) if stream else (places, scalars)), *conditions))
            scratch = max(scratch, sum(own))
            self._runtime.specs.add(task.spec)
        return steps, scratch

    def _task(
        self, spec: KernelSpec, extent: Extent, reads: list[View], writes: list[View]
    ) -> Task:
        spec = with_times_in(spec, tuple(view.dtype for view in writes))
        intake, streamed = self._intake, {view.position for view in reads}
        for position in intake.streamed.keys() & set(spec.tables) - streamed:
            intake.upload_whole(position)
        tables = tuple(intake.views[position] for position in spec.tables)
        flag = self._results.failure_flag(spec.failures) if spec.can_fail else None
        return Task(spec, extent, tables, tuple(reads), tuple(writes), flag)

    def _first_chunk(self, task: Task) -> int | None:
        is_timed = self._intake.streams and self._waits
        return pace.first_chunk(self._runtime, task) if is_timed else None

    def _is_in_chunks(self, task: Task) -> bool:
        positions = {view.position for view in (*task.reads, *task.writes)}
        return bool(self._first_chunk(task) or positions & self._intake.streamed.keys())

    def _guard(
        self, task: Task, tables: Sequence[View], pairs: list[tuple[View, View, bool]]
    ) -> None:
        """`pairs` has each of the task's reads with each of its writes, and if they are in step."""
        pairs += product(task.reads, self._written, [False])
        self._written += task.writes
        pairs += product(tables, self._written, [False])
        for read, write, in_step in pairs:
            intake, at = self._intake, read.position
            if not (read.counted or at in intake.private or self._workspace.holds(write)):
                is_streamed = at in intake.streamed
                home = registry.for_host_inputs(registry.HOST) if is_streamed else self._runtime
                hazard = hazard_of(intake.views[at], home, read, write, in_step)
                self.hazards[read, write, in_step] = hazard
