"""The specs that give the chunks of a line the bits of one pass.

Each chunk but the last is an aligned power of two, and so a whole subtree. The totals of the
subtrees before it are kept on the device, in a row for each level: one for each set bit of its
position, counted in the smallest chunks. A scan in the tree order keeps their running folds too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from parallgo.base.dtypes import INT64, DType
from parallgo.frontend.elements import members, with_members
from parallgo.frontend.numerics.integers import bit_count
from parallgo.frontend.values import strong
from parallgo.ir.effects import only_where
from parallgo.ir.graph import COLUMNS, INDEX, LENGTH, Node, const, repeat, select, substitute
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Reduce, Scan
from parallgo.lowering.spec import KernelSpec, Source, element_at

Members: TypeAlias = Sequence[Node]


class Position(NamedTuple):
    """What a chunk's launches are passed, as the last of the call's values."""

    start: int
    whole_length: int
    # A bit for the level of each subtree before it, and of each that it is to join.
    before: int = 0
    joined: int = 0


def _passed(field: str) -> Node:
    read = attrgetter(field)
    return Node(Op.SCALAR, INT64, literal=lambda values: read(values[-1]))


_START, _WHOLE_LENGTH, _BEFORE, _JOINED = map(_passed, Position._fields)


def kept(spec: KernelSpec) -> tuple[Source, ...]:
    """The arrays of the totals and then of the folds, which lie before the `Position`."""
    has_folds = isinstance(spec.primitive, Scan) and spec.fold.order is Order.TREE
    types: list[DType] = [node.dtype for node in spec.load] * (1 + has_folds)
    return tuple(Source(k - len(types) - 1, dtype, 1) for k, dtype in enumerate(types))


@lru_cache(maxsize=1024)
def shifted(spec: KernelSpec) -> KernelSpec:
    """With its indices counted from the start of the whole. Only loads use any."""
    if {INDEX, LENGTH}.isdisjoint(spec.nodes):
        return spec
    known = {INDEX: INDEX + _START, LENGTH: _WHOLE_LENGTH}
    results = with_members(spec.results, substitute(members(spec.results), known=known))
    return KernelSpec(replace(spec.primitive, load=substitute(spec.load, known=known)), results)


@lru_cache(maxsize=1024)
def totalling(spec: KernelSpec) -> KernelSpec:
    """A reduce, whose results are one level's row of each of the `kept` arrays."""
    totals, folds = _split(spec)
    results = [*_after(spec, totals, _JOINED, spec.fold.params())]
    rest = _BEFORE ^ _JOINED
    if isinstance(spec.primitive, Scan) and (carry := spec.primitive.carry):
        nearest = zip(members(element_at(folds, _lowest_level(rest))), carry, strict=True)
        results += spec.fold.combined([select(rest.ne(0), *pair) for pair in nearest], results)
    elif folds:
        results += _after(spec, folds, rest & -rest, results)
    outputs = tuple(map(strong, results))
    return KernelSpec(Reduce(spec.load, spec.fold.combine, spec.fold.order), outputs)


@lru_cache(maxsize=1024)
def finishing(spec: KernelSpec) -> KernelSpec:
    """A reduce of a line's last chunk, which gives the results of the whole line."""
    return spec.storing(_after(spec, kept(spec), _BEFORE, spec.fold.params()))


@lru_cache(maxsize=1024)
def continuing(spec: KernelSpec, levels: int, has_columns: bool) -> KernelSpec:
    """A scan of a chunk. In the tree order it must be flat, and not the first."""
    totals, folds = _split(spec)
    if folds:
        carry = members(element_at(folds, _lowest_level(_BEFORE)))
        return replace(spec, primitive=Scan(spec.load, spec.fold.combine, spec.fold.order, carry))
    # Not a loop, since it runs on every element.
    prefix: Members = spec.fold.params()
    for level in range(levels):
        at = COLUMNS * level + INDEX.apply(Op.REM, COLUMNS) if has_columns else const(level, INT64)
        longer = spec.fold.combined(members(element_at(totals, at)), prefix)
        is_there = (_BEFORE & 1 << level).ne(0)
        prefix = [select(is_there, *pair) for pair in zip(longer, prefix, strict=True)]
    return spec.storing(prefix)


def _split(spec: KernelSpec) -> tuple[tuple[Source, ...], tuple[Source, ...]]:
    arrays, count = kept(spec), len(spec.load)
    return arrays[:count], arrays[count:]


def _lowest_level(levels: Node) -> Node:
    return select(levels.eq(0), 0, bit_count((levels & -levels) - 1).cast(INT64))


def _after(spec: KernelSpec, rows: tuple[Source, ...], levels: Node, total: Members) -> Members:
    """In a reduce's store: `total`, with its column of these levels on its left, lowest first."""

    def step(levels: Node, *total: Node) -> Members:
        left = members(element_at(rows, _lowest_level(levels) * COLUMNS + INDEX))
        return levels & levels - 1, *only_where(levels.ne(0), spec.fold.combined(left, total))

    return repeat(lambda levels, *_: levels.ne(0), step, levels, *total)[1:]
