"""Reduce and scan down columns, with a pack's lanes across them.

To the driver, a panel of neighbouring columns is one row, and an element of that row is a slice
across the panel. A node holds the number of the panel's packs, then the packs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from llvmlite import ir

from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Order, Reduce
from parallgo_cpu import trees
from parallgo_cpu.kernels import each_row, is_heavy
from parallgo_cpu.memory import I8, I64, Elements, Value, register_type
from parallgo_cpu.routine import PACK, Routine, routine

# Wide enough for the prefetcher, and narrow enough that the stack stays in the nearest cache.
PANEL_BYTES = 4096
NODE_HEADER = 8


def pack_bytes(kernel: Kernel) -> int:
    return PACK * sum(member.itemsize for member in kernel.members)


def panel_packs(kernel: Kernel) -> int:
    return max(PANEL_BYTES // pack_bytes(kernel), 1)


def _places(r: Routine, base: Value, pack: Value) -> list[Value]:
    """Where the members of a pack lie, in a slice that starts at the address `base`."""
    start = r.builder.add(base, r.builder.mul(pack, I64(pack_bytes(r.kernel))))
    offsets = accumulate((PACK * member.itemsize for member in r.kernel.members), initial=0)
    kinds = (ir.VectorType(register_type(member), PACK) for member in r.kernel.members)
    return [r.pointer(r.plus(start, at), kind) for kind, at in zip(kinds, offsets, strict=False)]


def _read(r: Routine, base: Value, pack: Value) -> Elements:
    return [r.builder.load(place, align=1) for place in _places(r, base, pack)]


def _write(r: Routine, base: Value, pack: Value, x: Elements) -> None:
    for place, member in zip(_places(r, base, pack), x, strict=True):
        r.builder.store(member, place, align=1)


def _node_packs(r: Routine, node: Value) -> Value:
    return r.plus(node, NODE_HEADER)


class Panel(trees.Stack):
    """The panel with this number. It has a stack of subtrees for each of its packs."""

    def __init__(self, r: Routine, number: Value) -> None:
        super().__init__(r)
        builder, columns, widest = r.builder, r.header["columns"], PACK * panel_packs(r.kernel)
        panels = builder.udiv(r.plus(columns, widest - 1), I64(widest))
        self.number, self.row = number, builder.udiv(number, panels)
        self.column = builder.mul(builder.urem(number, panels), I64(widest))
        self.width = r.least(builder.sub(columns, self.column), I64(widest))
        self._slice_bytes = panel_packs(r.kernel) * pack_bytes(r.kernel)
        slices = r.reserve(I8, trees.DEEPEST * self._slice_bytes)
        slices.align = 64
        self._slices = builder.ptrtoint(slices, I64)
        self.pack: Value = None

    def _slice(self, level: Value) -> Value:
        return self.r.builder.add(self._slices, self.r.builder.mul(level, I64(self._slice_bytes)))

    def at(self, level: Value, width: int = 1) -> Elements:
        return _read(self.r, self._slice(level), self.pack)

    def put(self, level: Value, total: Elements) -> None:
        _write(self.r, self._slice(level), self.pack, total)

    @contextmanager
    def across(self) -> Iterator[tuple[Value, Value]]:
        """Each pack's first column and count of lanes, with that pack's stack as the current."""
        r, depth = self.r, self.depth.value
        with r.packs(r.variable(I64(0)), self.width) as (column, lanes):
            self.pack = r.builder.udiv(column, I64(PACK))
            self.depth.set(depth)
            yield r.builder.add(self.column, column), lanes

    def index(self, position: Value, column: Value) -> Value:
        """The kernel's index of a column, at a position along the driver's rows."""
        builder, length = self.r.builder, self.r.header["length"]
        along = builder.add(position, builder.mul(builder.sub(self.row, self.number), length))
        return builder.add(builder.mul(along, self.r.header["columns"]), column)

    @contextmanager
    def runs(self, start: Value, stop: Value, height: int) -> Iterator[tuple[Any, ...]]:
        """Each run of `height` packs from the position `start` on: its indices, lanes and packs."""
        r = self.r
        with r.blocks(r.variable(start), stop, height) as position, self.across() as (at, lanes):
            indices = [self.index(r.plus(position, k), at) for k in range(height)]
            siblings = r.blocks_between(start, position, height)
            yield indices, lanes, [r.load(index, PACK, lanes) for index in indices], siblings


def _stretches(r: Routine, start: Value, count: Value) -> list[tuple[Value, Value, int]]:
    """Several rows at a time, which saves work on the stack; then the rest one by one."""
    height = 2 if is_heavy(r.kernel) else 8
    middle = r.builder.add(start, r.builder.and_(count, I64(-height)))
    return [(start, middle, height), (middle, r.builder.add(start, count), 1)]


def _subtrees(r: Routine, run: list[Elements]) -> list[Elements]:
    """The largest subtree that ends at each place in the run."""
    ending, span = list(run), 1
    while span < len(run):
        for k in range(2 * span - 1, len(run), 2 * span):
            ending[k] = r.combine(ending[k - span], ending[k])
        span *= 2
    return ending


def _scanned(r: Routine, stack: Panel, run: list[Elements]) -> tuple[list[Elements], Elements]:
    """The prefixes that end in the run, and its own total."""
    if r.kernel.fold.order is not Order.TREE:
        sums, span = list(run), 1
        while span < len(run):
            for k in range(len(run)):
                if k & span:
                    sums[k] = r.combine(sums[k & -span ^ span | span - 1], sums[k])
            span *= 2
        return stack.added_to(*sums), sums[-1]
    ending, present = _subtrees(r, run), r.nonzero(stack.depth.value)
    before = [stack.left_fold(run[0])]

    def extended(k: int, x: Elements) -> Elements:
        combined = r.combine(before[k], x)
        return combined if k else trees.chosen(r, present, combined, x)

    for k in range(1, len(run)):
        before.append(extended(k & k - 1, ending[k - 1]))
    return [extended(k, x) for k, x in enumerate(run)], ending[-1]


def down_columns(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "total", 3) as r:
        start, count, node = r.args
        panel = Panel(r, r.builder.udiv(start, r.header["length"]))
        for stretch in _stretches(r, start, count):
            with panel.runs(*stretch) as (_, _, run, siblings):
                panel.push(_subtrees(r, run)[-1], siblings)
        with panel.across():
            _write(r, _node_packs(r, node), panel.pack, panel.pop_total())
            r.builder.store(r.plus(panel.pack, 1), r.pointer(node, I64))
    with routine(module, kernel, "merge", 2) as r:
        left, right = (_node_packs(r, node) for node in r.args)
        with r.each(I64(0), r.builder.load(r.pointer(r.args[0], I64))) as pack:
            _write(r, right, pack, r.combine(_read(r, left, pack), _read(r, right, pack)))
    (_reduce if isinstance(kernel.primitive, Reduce) else _scan)(module, kernel)


def node_bytes(kernel: Kernel, columns: int) -> int:
    return NODE_HEADER + pack_bytes(kernel) * min(-(-columns // PACK), panel_packs(kernel))


def _reduce(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "finish", 2) as r:
        number, node = r.args
        panel = Panel(r, number)
        with panel.across() as (column, lanes):
            line = r.builder.add(r.builder.mul(panel.row, r.header["columns"]), column)
            r.store(line, _read(r, _node_packs(r, node), panel.pack), None, lanes)
    with each_row(module, kernel) as (r, number, start):
        widest = node_bytes(kernel, PACK * panel_packs(kernel))
        node = r.builder.ptrtoint(r.reserve(I64, widest // 8), I64)
        r.call("total", start, r.header["length"], node)
        r.call("finish", number, node)


def _scan(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "scan", 5) as r:
        start, count, nodes, chunk, _ = r.args
        builder, panel = r.builder, Panel(r, r.builder.udiv(start, r.header["length"]))
        with trees.earlier_subtrees(r, chunk) as last, panel.across():
            node = builder.add(nodes, builder.mul(last, r.header["node_size"]))
            panel.push(_read(r, _node_packs(r, node), panel.pack), I64(0))
        ragged = r.nonzero(builder.and_(r.header["columns"], I64(PACK - 1)))
        first = panel.index(start, panel.column)
        with r.nontemporal(first, PACK, builder.not_(ragged)) as nontemporal:
            for stretch in _stretches(r, start, count):
                with panel.runs(*stretch) as (indices, lanes, run, siblings):
                    scanned, total = _scanned(r, panel, run)
                    for index, x in zip(indices, scanned, strict=True):
                        r.store(index, x, nontemporal, lanes)
                    panel.push(total, siblings)
    with each_row(module, kernel) as (r, _, start):
        r.call("scan", start, r.header["length"], I64(0), I64(0), I64(0))
