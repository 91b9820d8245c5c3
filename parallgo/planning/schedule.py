"""A call's launches: which of them run in chunks, which can fail, and what they could overwrite."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import product

from parallgo.base import trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree
from parallgo.device import registry
from parallgo.device.layout import View
from parallgo.ir.failures import Failure
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import Map, Scan, SegmentedSort, Sort
from parallgo.lowering.linking import Task, link
from parallgo.lowering.spec import KernelSpec, with_times_in
from parallgo.planning import overlap, recorded_calls, splitting
from parallgo.planning.builder import Builder
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.outs import Outs
from parallgo.planning.plan import (
    Address,
    AllocateReadback,
    Apply,
    Assign,
    Branch,
    Duplicate,
    LaunchKernel,
    Once,
    Overlap,
    Step,
    Value,
)
from parallgo.transfer import line_stream, pace, pipeline, stream
from parallgo.transfer.accumulate_stream import AccumulateStream
from parallgo.transfer.selection_stream import SelectionStream


class Schedule:
    """In a call that can stream, a launch runs in chunks if it has streamed arrays or is long.

    Long launches are cut only in a call that `waits` for its device, since it can time them.
    """

    def __init__(self, builder: Builder, inputs: InputStaging, outs: Outs, waits: bool) -> None:
        self._builder, self._runtime = builder, builder.runtime
        self._inputs, self._outs, self._waits = inputs, outs, waits
        self._written: list[View] = []
        # By the positions of the input and of the array of `out`.
        self._guards: dict[tuple[int, int], list[Overlap]] = defaultdict(list)
        self._flag: View | None = None
        self._failures: dict[int, Failure] = {}
        # Pairs of a failure and the message to raise in place of its own, which may have sizes.
        self.messages: list[tuple[Failure, Apply]] = []

    def launch(
        self, spec: KernelSpec, extent: Extent, reads: list[View], writes: list[View]
    ) -> None:
        """Runs `spec` over the views, each in its own C order."""
        if extent.size:
            for part in splitting.split(spec, reads, writes):
                self._launch(part.spec, extent, part.reads, part.writes)

    def launch_rows(
        self, spec: KernelSpec, count: Value, width: int, reads: list[View], writes: list[View]
    ) -> None:
        """Runs a map over the first `count` rows of the views, none of which is streamed."""
        if size := writes[0].size:
            with self._builder.branch(count):
                for part in splitting.split(spec, reads, writes):
                    first = Apply(_first_rows, count, width)
                    self._launch(part.spec, flat(size), part.reads, part.writes, first)

    def _launch(
        self,
        spec: KernelSpec,
        extent: Extent,
        reads: list[View],
        writes: list[View],
        part: Apply | None = None,
    ) -> None:
        task = self._task(spec, extent, reads, writes)
        task.check()
        if not (spec.places or part) and self.runs_in_chunks(task):
            self._stream(AccumulateStream if extent.bins else line_stream.LineStream, task)
        else:
            self._builder.body.append(LaunchKernel(task, link(self._runtime, task), None, part))
        places = spec.places or [None] * len(writes)
        same_index = isinstance(spec.primitive, Map | Scan)
        # A sort reads all of its input before it writes.
        guarded = () if isinstance(spec.primitive, Sort) else zip(writes, places, strict=True)
        pairs = [(r, w, same_index and not place) for r, (w, place) in product(reads, guarded)]
        if isinstance(spec.primitive, SegmentedSort):
            # Each column may only be its own target.
            numbered = product(enumerate(reads), enumerate(writes))
            pairs = [(r, w, j == k) for (j, r), (k, w) in numbered]
        self._guard(task, task.tables, pairs)

    def runs_in_chunks(self, task: Task) -> bool:
        has_streamed = any(v.position in self._inputs.streamed for v in task.reads + task.writes)
        return has_streamed or bool(self._first_chunk(task))

    def selects_in_chunks(self, spec: KernelSpec, length: int, reads: list[View]) -> bool:
        """Whether to `select`, in place of a launch of this spec. Its last result is the count."""
        nbytes = length * sum(dtype.itemsize for dtype in trees.leaves(spec.dtypes)[:-1])
        if self._runtime.is_host:
            # Otherwise its result is first written whole, and then copied.
            is_large = self._inputs.can_stream and 2 * nbytes > self._inputs.room
        else:
            is_large = self._inputs.is_too_large(nbytes)
        is_large = is_large or self.runs_in_chunks(Task(spec, flat(length), tuple(reads), ()))
        return length > 0 and (is_large or self._outs.has_streamed())

    def has_streamed(self, types: Tree[DType], size: int) -> bool:
        """Whether any array goes in chunks, or new results of this size would have to."""
        nbytes = size * max(dtype.itemsize for dtype in trees.leaves(types))
        is_large = not self._runtime.is_host and self._inputs.is_too_large(nbytes)
        return is_large or bool(self._inputs.streamed) or self._outs.has_streamed()

    def select(
        self,
        passes: Sequence[KernelSpec],
        length: int,
        reads: list[View],
        writes: list[View],
        halo: int = 0,
    ) -> None:
        """Streams each pass of a selection in turn. A chunk also reads `halo` earlier elements."""
        for spec in passes:
            task, streamed = self._task(spec, flat(length), reads, writes), self._inputs.streamed
            self._stream(SelectionStream, task, halo)
            # One pass writes only behind what it has read. But a halo is read again, and so may be
            # overwritten only with its own bytes.
            alike = [
                (r, w)
                for r, w in zip(reads, writes, strict=False)
                if streamed.get(r.position, r.dtype) == streamed.get(w.position)
            ]
            pairs = [
                (*pair, len(passes) == 1 and (not halo or pair in alike))
                for pair in product(reads, writes)
            ]
            self._guard(task, [table for table in task.tables if table not in reads], pairs)

    def takes_columns(self, spec: KernelSpec, extent: Extent, reads: list[View]) -> bool:
        """False if the lines must be taken as rows instead, for their chunks to fit."""
        if extent.columns == 1:
            return True
        runtime, stored, capacity = self._runtime, self._inputs.streamed, extent.size
        streamed, has_outs = [v for v in reads if v.position in stored], self._outs.has_streamed()
        if streamed or has_outs:
            is_direct = all(v.is_dense() and stored[v.position].isnative for v in streamed)
            is_staged = has_outs or not (is_direct and runtime.borrows)
            room = pipeline.least_slot(self._inputs.room) if is_staged else runtime.largest_block
            types = [view.dtype for view in reads] + trees.leaves(spec.dtypes)
            capacity = room // sum(dtype.itemsize for dtype in types)
        first = self._first_chunk(Task(spec, extent, tuple(reads), ()))
        return line_stream.takes_columns(spec, extent, capacity, first)

    def raise_failures(self, steps: list[Step]) -> None:
        """If a launch so far can fail, ends `steps` by waiting for its flag, and raising.

        A recorded call goes on, and leaves that to its program's `run`.
        """
        flag, self._flag = self._flag, None
        if flag and not self._builder.is_recorded:
            self.raise_for(self._builder.wait(flag, steps), self._failures, steps)

    def raise_for(self, code: Value, failures: dict[int, Failure], steps: list[Step]) -> None:
        """Ends `steps` by raising the failure that has this code, unless it is 0."""
        raising = self._builder.assign(Apply(_raise, failures, self.messages, code))
        steps.append(Branch(code, [raising]))

    def _task(
        self, spec: KernelSpec, extent: Extent, reads: list[View], writes: list[View]
    ) -> Task:
        spec, inputs = with_times_in(spec, [view.dtype for view in writes]), self._inputs
        for at in inputs.streamed.keys() & set(spec.tables) - {view.position for view in reads}:
            inputs.upload_whole(at)
        self._failures |= spec.failures
        if spec.failures and not self._flag:
            self._flag = View(self._builder.variable(), INT64, (), ())
            self._builder.preparations.append(self._new_flag(self._flag.position))
        tables = tuple(inputs.views[at] for at in spec.tables)
        flag = self._flag.position if self._flag and spec.failures else None
        return Task(spec, extent, tuple(reads), tuple(writes), tables, flag)

    def _new_flag(self, at: int) -> Step:
        if not self._builder.is_recorded:
            return AllocateReadback(at, True)
        raising = Apply(partial, _raise, self._failures, self.messages)
        return Assign(Address(at), Apply(recorded_calls.flag_address, self._runtime, raising))

    def _stream(self, kind: type[stream.Stream], task: Task, *options: int) -> None:
        runtime, streamed = self._runtime, self._inputs.streamed
        make = Once(kind, runtime, task, streamed, self._first_chunk(task), *options)
        sample = link(runtime, stream.sample(task, streamed))
        self._builder.body.append(LaunchKernel(task, sample, make))

    def _first_chunk(self, task: Task) -> int | None:
        is_timed = self._inputs.can_stream and self._waits
        return pace.first_chunk(self._runtime, task) if is_timed else None

    def _guard(
        self, task: Task, tables: Sequence[View], pairs: list[tuple[View, View, bool]]
    ) -> None:
        """Copies an input first if `out` overlaps it. `pairs` are as `overlap.guard` takes them."""
        builder, inputs = self._builder, self._inputs
        pairs += product(task.reads, self._written, [False])
        self._written += task.writes
        pairs += product(tables, self._written, [False])
        for read, write, same_index in pairs:
            at = read.position
            if not (read.is_range or at in inputs.private or builder.is_temporary(write)):
                is_streamed = at in inputs.streamed
                home = registry.for_host_inputs(registry.HOST) if is_streamed else self._runtime
                step = overlap.guard(
                    read, write, same_index, Duplicate(inputs.views[at], home, home)
                )
                if step not in (alike := self._guards[at, write.position]):
                    alike.append(step)
                    builder.overlaps.append(step)


def _first_rows(count: int, width: int) -> Extent:
    return flat(int(count) * width)


def _raise(failures: dict[int, Failure], messages: list[tuple[Failure, str]], code: int) -> None:
    failure = failures[code]
    raise failure.kind(dict(messages).get(failure, failure.message))
