"""A map, a reduce or a scan in pieces: of whole rows where they fit, and else of subtrees."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from parallgo.formula import Formula
from parallgo.kernel import Extent, Order, flat
from parallgo.layout import View
from parallgo.linking import Task
from parallgo.operators.graph import walk
from parallgo.plan import Addresses, Values
from parallgo.streaming import subtrees
from parallgo.streaming.conveyor import Conveyor, turn
from parallgo.streaming.pace import Pace
from parallgo.streaming.stream import Stream, dense
from parallgo.streaming.subtrees import Position

# A flat scan's kernel is compiled for a multiple of this many levels, which cost it little.
LEVELS_AT_ONCE = 8
# A piece has at least this many elements of each column, so that the totals take little room.
LEAST_DEPTH = 64
# So many first pieces take about a second.
PATIENCE = 256


class _Piece(NamedTuple):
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


def takes_columns(formula: Formula, extent: Extent, capacity: int, first_piece: int | None) -> bool:
    """Whether lines with so many columns can go in pieces of `capacity` elements."""
    if _is_folded(formula):
        return extent.columns == 1 or _is_one_slab(extent, capacity, first_piece)
    return extent.columns == 1 or extent.columns * min(extent.length, LEAST_DEPTH) <= capacity


def _is_one_slab(extent: Extent, capacity: int, first_piece: int | None) -> bool:
    """A scan down columns is slow in pieces, so it is cut only for want of room or of patience."""
    return extent.length * extent.columns <= min(capacity, PATIENCE * (first_piece or capacity))


def _is_folded(formula: Formula) -> bool:
    return formula.primitive == "scan" and formula.order is Order.TREE


class LineStream(Stream):
    def __call__(self, values: Values, addresses: Addresses) -> None:
        task, runtime = self.task, self.runtime
        cargoes = self.cargoes(task.reads, addresses, False)
        cargoes += self.cargoes(task.writes, addresses, True)
        with turn(runtime):
            self._convey(Conveyor(runtime, cargoes, task.extent.size), values, addresses)

    def _convey(self, conveyor: Conveyor, values: Values, addresses: Addresses) -> None:
        task, runtime, (_, length, columns, _) = self.task, self.runtime, self._shape
        least, floor = self.least_piece(conveyor), self._indivisible(conveyor.capacity)
        pace = Pace(task.extent.size, max(least, floor), most := max(conveyor.capacity, floor))
        lines = min(max(most // length, columns), task.extent.lines)
        rooms = [lines if is_of_lines else most for _, is_of_lines in self._carried_views]

        unit = _power_below(pace.least // columns)
        levels = (length // unit).bit_length() if length * columns > pace.least else 0
        levels += -levels % (LEVELS_AT_ONCE if columns == 1 else 2)
        kept = [
            runtime.allocate(levels * columns * np.dtype(source.type).itemsize)
            for source in subtrees.kept(task.formula) * bool(levels)
        ]
        values, addresses = [*values, *kept, None], [*addresses, *(k.address for k in kept), 0]
        with pace, conveyor.running(rooms):
            for piece in self._pieces(pace, unit):
                windows = [piece.lines if by else piece.elements for _, by in self._carried_views]
                conveyor.send(windows, partial(self._work, piece, levels, values, addresses))
                pace.advance(piece.extent.size)

    @cached_property
    def _shape(self) -> Extent:
        extent = self.task.extent
        return Extent(extent.size, 1, 1) if self.task.formula.primitive == "map" else extent

    @cached_property
    def _of_lines(self) -> set[int]:
        """The positions of the views that have an element for each line."""
        task = self.task
        if task.formula.primitive != "reduce":
            return set()
        loaded = {node.literal[0] for node in walk(task.formula.load) if node.op == "input"}
        return {view.position for view in (*task.reads, *task.writes)} - loaded

    @cached_property
    def _carried_views(self) -> list[tuple[int, bool]]:
        positions = (view.position for view in (*self.task.reads, *self.task.writes))
        return [(at, at in self._of_lines) for at in positions if at in self.carried]

    def _indivisible(self, capacity: int) -> int:
        """The elements of the smallest piece."""
        formula, (_, length, columns, _) = self.task.formula, self._shape
        is_whole = _is_folded(formula) or _is_one_slab(self._shape, capacity, self.first_piece)
        return columns * (length if columns > 1 and formula.primitive == "scan" and is_whole else 1)

    def _pieces(self, pace: Pace, unit: int) -> Iterator[_Piece]:
        (rows, length, columns, _), whole_length = self._shape, self.task.extent.length
        row = along = 0
        while row < rows:
            start, line = (row * length + along) * columns, row * columns
            if not along and (count := min(pace.size // (length * columns), rows - row)):
                is_map = self.task.formula.primitive == "map"
                extent = flat(count) if is_map else Extent(count, length, columns)
                yield _Piece(
                    extent, Position(start, whole_length), range(line, line + extent.lines)
                )
                row += count
                continue
            step = min(_power_below(pace.size // columns), along & -along or length)
            before, after = along // unit, (along + step) // unit
            position = Position(start, whole_length, before, before & ~after)
            if along + step < length:
                level = (after & -after).bit_length() - 1
                yield _Piece(Extent(1, step, columns), position, range(0), False, level)
                along += step
            else:
                extent = Extent(1, length - along, columns)
                yield _Piece(extent, position, range(line, line + columns), False)
                row, along = row + 1, 0

    def _work(
        self, piece: _Piece, levels: int, values: Values, addresses: Addresses, berths: list[int]
    ) -> None:
        values[-1] = piece.position
        for (position, _), address in zip(self._carried_views, berths, strict=True):
            addresses[position] = address
        task, columns, elements = self.task, piece.extent.columns, piece.elements
        formula, kept = subtrees.shifted(task.formula), subtrees.kept(task.formula)

        def launch(formula: Formula, reads: list[View], writes: list[View]) -> None:
            rows = (dense(s.position, s.type, levels * columns) for s in kept)
            tables = tuple(v for v in (*task.tables, *rows) if v.position in formula.tables)
            own = Task(formula, piece.extent, tables, tuple(reads), tuple(writes), task.flag)
            self.launch(own, values, addresses)

        reads, writes = (
            [
                self.windowed(v, piece.lines if v.position in self._of_lines else elements)
                for v in views
            ]
            for views in (task.reads, task.writes)
        )
        # First, since a scan may overwrite its input.
        if piece.level is not None:
            totals = [dense(s.position, s.type, columns, piece.level * columns) for s in kept]
            loaded = [view for view in reads if view.position not in self._of_lines]
            launch(subtrees.totalling(formula), loaded, totals)
        if piece.is_whole or (_is_folded(formula) and not piece.position.before):
            launch(formula, reads, writes)
        elif formula.primitive == "scan":
            launch(subtrees.continuing(formula, levels, columns > 1), reads, writes)
        elif piece.level is None:
            launch(subtrees.finishing(formula), reads, writes)


def _power_below(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)
