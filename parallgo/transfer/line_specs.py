"""The kernels for the chunks of one line, which keep the partial aggregates on the device.

The aggregates lie in a table with a row for each level of the tree. The rows in use are the set
bits of the chunk's position, as in a binary counter. A scan in the tree order keeps a second
table, of the running folds of those aggregates.
"""

from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from parallgo.base.dtypes import INT64
from parallgo.frontend.elements import members, with_members
from parallgo.ir.graph import COLUMNS, INDEX, LENGTH, Node, Nodes, const, either, substitute
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Scan
from parallgo.lowering import partials
from parallgo.lowering.expression import Source, element_at
from parallgo.lowering.spec import KernelSpec


class Position(NamedTuple):
    """Where a chunk lies. Its launches read this as the last of the call's values."""

    start: int
    whole_length: int
    # A bit for the level of each subtree before it, and of each that it is to join.
    before: int = 0
    joined: int = 0


def _passed(field: str) -> Node:
    read = attrgetter(field)
    return Node(Op.SCALAR, INT64, literal=lambda values: read(values[-1]))


_START, _WHOLE_LENGTH, _BEFORE, _JOINED = map(_passed, Position._fields)


def has_carry(spec: KernelSpec) -> bool:
    """Whether it is a scan in the tree order, which continues from one running fold."""
    return isinstance(spec.primitive, Scan) and spec.fold.order is Order.TREE


def tables(spec: KernelSpec) -> tuple[Source, ...]:
    """An array for each member of the aggregates, then of the folds. They precede `Position`."""
    types = [node.dtype for node in spec.load] * (2 if has_carry(spec) else 1)
    return tuple(Source(k - len(types) - 1, dtype, 1) for k, dtype in enumerate(types))


@lru_cache(maxsize=1024)
def shifted(spec: KernelSpec) -> KernelSpec:
    """With its indices counted from the start of the whole launch."""
    if {INDEX, LENGTH}.isdisjoint(spec.nodes):
        return spec
    known = {INDEX: INDEX + _START, LENGTH: _WHOLE_LENGTH}
    results = with_members(spec.results, substitute(members(spec.results), known=known))
    return KernelSpec(replace(spec.primitive, load=substitute(spec.load, known=known)), results)


@lru_cache(maxsize=1024)
def chunk_total(spec: KernelSpec) -> KernelSpec:
    """Reduces a chunk, joins its siblings, and stores one row of each table."""
    count, rest = len(spec.load), _BEFORE ^ _JOINED
    row = _after(spec, tables(spec)[:count], _JOINED, spec.fold.params())
    if isinstance(spec.primitive, Scan) and spec.primitive.carry:
        nearest = members(element_at(tables(spec)[count:], partials.lowest_bit(rest)))
        row += spec.fold.combined(either(rest.ne(0), nearest, spec.primitive.carry), row)
    elif has_carry(spec):
        row += _after(spec, tables(spec)[count:], rest & -rest, row)
    return partials.totalling(spec.fold, row)


@lru_cache(maxsize=1024)
def finishing(spec: KernelSpec) -> KernelSpec:
    """Reduces a line's last chunk, and stores the results of the whole line."""
    total = _after(spec, tables(spec), _BEFORE, spec.fold.params())
    return replace(spec, results=spec.results_for(total))


@lru_cache(maxsize=1024)
def continuing(spec: KernelSpec, levels: int, has_columns: bool) -> KernelSpec:
    """Scans a chunk that is not the first of its line."""
    if has_carry(spec):
        fold = element_at(tables(spec)[len(spec.load) :], partials.lowest_bit(_BEFORE))
        return partials.continued(spec, [members(fold)])
    places = (
        COLUMNS * level + INDEX.apply(Op.REM, COLUMNS) if has_columns else const(level, INT64)
        for level in range(levels)
    )
    earlier = [members(element_at(tables(spec), at)) for at in places]
    return partials.continued(spec, earlier, _BEFORE)


def _after(spec: KernelSpec, table: tuple[Source, ...], levels: Node, total: Nodes) -> Nodes:
    """In a reduce's store: `total`, after its column's aggregates at these levels."""

    def row(level: Node) -> Nodes:
        return members(element_at(table, level * COLUMNS + INDEX))

    return partials.joined(spec.fold, total, row, levels)
