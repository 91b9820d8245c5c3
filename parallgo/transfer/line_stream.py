"""A map, a reduce or a scan in chunks: of whole rows where they fit, and else of subtrees."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from parallgo.base.locks import cached_property
from parallgo.device.layout import View
from parallgo.ir.graph import walk
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import Map, Reduce, Scan
from parallgo.lowering import partials
from parallgo.lowering.linking import Addresses, Task, Values, inputs_of, launch
from parallgo.lowering.spec import KernelSpec
from parallgo.transfer import line_specs
from parallgo.transfer.line_specs import Position, has_carry
from parallgo.transfer.pace import Pace
from parallgo.transfer.pipeline import Pipeline, exclusive_if_short
from parallgo.transfer.stream import Stream, dense

# A flat scan's kernel is compiled for a multiple of this many tree levels, to need fewer kernels.
LEVELS_AT_ONCE = 8
# A chunk has at least this many elements of each column, so that the totals take little room.
LEAST_DEPTH = 64
# A launch of this many first chunks takes about a second.
MOST_CHUNKS_PER_SLAB = 256


class _Chunk(NamedTuple):
    extent: Extent
    position: Position
    # The lines that it finishes.
    lines: range
    is_whole: bool = True
    # The level that takes its total, if it is not the last of its lines.
    level: int | None = None

    @property
    def elements(self) -> range:
        return range(self.position.start, self.position.start + self.extent.size)


def takes_columns(spec: KernelSpec, extent: Extent, capacity: int, first_chunk: int | None) -> bool:
    """Whether lines that lie in several columns can go in chunks of `capacity` elements."""
    if has_carry(spec):
        return _is_one_slab(extent, capacity, first_chunk)
    return extent.columns * min(extent.length, LEAST_DEPTH) <= capacity


def _is_one_slab(extent: Extent, capacity: int, first_chunk: int | None) -> bool:
    """A scan down columns is slow in chunks, so it is cut only if it is too large or too long."""
    return extent.length * extent.columns <= min(
        capacity, MOST_CHUNKS_PER_SLAB * (first_chunk or capacity)
    )


class LineStream(Stream):
    def __call__(self, values: Values, addresses: Addresses) -> None:
        task, runtime = self.task, self.runtime
        transfers = self.transfers(task.reads, addresses, False)
        transfers += self.transfers(task.writes, addresses, True)
        with exclusive_if_short(runtime):
            self._transfer(Pipeline(runtime, transfers, task.extent.size), values, addresses)

    def _transfer(self, pipeline: Pipeline, values: Values, addresses: Addresses) -> None:
        task, runtime, (_, length, columns, _) = self.task, self.runtime, self._shape
        least, floor = self.least_chunk(pipeline), self._indivisible(pipeline.capacity)
        pace = Pace(task.extent.size, max(least, floor), most := max(pipeline.capacity, floor))
        lines = min(max(most // length, columns), task.extent.lines)
        rooms = [lines if is_of_lines else most for _, is_of_lines in self._streamed_views]

        unit = partials.largest_subtree(0, pace.least // columns)
        levels = (length // unit).bit_length() if length * columns > pace.least else 0
        levels += -levels % (LEVELS_AT_ONCE if columns == 1 else 2)
        kept = [
            runtime.allocate(levels * columns * source.dtype.itemsize)
            for source in (line_specs.tables(task.spec) if levels else ())
        ]
        values, addresses = [*values, *kept, None], [*addresses, *(k.address for k in kept), 0]
        with pace, pipeline.running(rooms):
            for chunk in self._chunks(pace, unit):
                windows = [chunk.lines if by else chunk.elements for _, by in self._streamed_views]
                pipeline.send(windows, partial(self._work, chunk, levels, values, addresses))
                pace.advance(chunk.extent.size)

    @cached_property
    def _shape(self) -> Extent:
        extent = self.task.extent
        return Extent(extent.size, 1, 1) if isinstance(self.task.spec.primitive, Map) else extent

    @cached_property
    def _of_lines(self) -> set[int]:
        """The positions of the views that have an element for each line."""
        task = self.task
        if not isinstance(task.spec.primitive, Reduce):
            return set()
        loaded = inputs_of(walk(task.spec.load))
        return {view.position for view in (*task.reads, *task.writes)} - loaded

    @cached_property
    def _streamed_views(self) -> list[tuple[int, bool]]:
        positions = (view.position for view in (*self.task.reads, *self.task.writes))
        return [(at, at in self._of_lines) for at in positions if at in self.streamed]

    def _indivisible(self, capacity: int) -> int:
        """The elements of the smallest chunk."""
        spec, (_, length, columns, _) = self.task.spec, self._shape
        is_whole = has_carry(spec) or _is_one_slab(self._shape, capacity, self.first_chunk)
        is_scan = isinstance(spec.primitive, Scan)
        return columns * length if columns > 1 and is_scan and is_whole else columns

    def _chunks(self, pace: Pace, unit: int) -> Iterator[_Chunk]:
        (rows, length, columns, _), whole_length = self._shape, self.task.extent.length
        row = along = 0
        while row < rows:
            start, line = (row * length + along) * columns, row * columns
            if not along and (count := min(pace.size // (length * columns), rows - row)):
                is_map = isinstance(self.task.spec.primitive, Map)
                extent = flat(count) if is_map else Extent(count, length, columns)
                lines = range(line, line + extent.lines)
                yield _Chunk(extent, Position(start, whole_length), lines)
                row += count
                continue
            step = min(partials.largest_subtree(along, pace.size // columns), length)
            before, after = along // unit, (along + step) // unit
            position = Position(start, whole_length, before, before & ~after)
            if along + step < length:
                level = (after & -after).bit_length() - 1
                yield _Chunk(Extent(1, step, columns), position, range(0), False, level)
                along += step
            else:
                extent = Extent(1, length - along, columns)
                yield _Chunk(extent, position, range(line, line + columns), False)
                row, along = row + 1, 0

    def _work(
        self, chunk: _Chunk, levels: int, values: Values, addresses: Addresses, slots: list[int]
    ) -> None:
        values[-1] = chunk.position
        for (position, _), address in zip(self._streamed_views, slots, strict=True):
            addresses[position] = address
        task, columns, elements = self.task, chunk.extent.columns, chunk.elements
        spec, kept = line_specs.shifted(task.spec), line_specs.tables(task.spec)

        def start(spec: KernelSpec, reads: list[View], writes: list[View]) -> None:
            rows = (dense(s.position, s.dtype, levels * columns) for s in kept)
            tables = tuple(v for v in (*task.tables, *rows) if v.position in spec.tables)
            own = Task(spec, chunk.extent, tuple(reads), tuple(writes), tables, task.flag)
            launch(self.runtime, own, values, addresses)

        windows = dict.fromkeys(self._of_lines, chunk.lines)
        reads = [self.windowed(view, windows.get(view.position, elements)) for view in task.reads]
        writes = [self.windowed(view, windows.get(view.position, elements)) for view in task.writes]
        # The total comes first, since a scan may overwrite its input.
        if chunk.level is not None:
            totals = [dense(s.position, s.dtype, columns, chunk.level * columns) for s in kept]
            loaded = [view for view in reads if view.position not in self._of_lines]
            start(line_specs.chunk_total(spec), loaded, totals)
        if chunk.is_whole or (has_carry(spec) and not chunk.position.before):
            start(spec, reads, writes)
        elif isinstance(spec.primitive, Scan):
            start(line_specs.continuing(spec, levels, columns > 1), reads, writes)
        elif chunk.level is None:
            start(line_specs.finishing(spec), reads, writes)
