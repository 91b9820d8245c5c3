"""The formulas that give the pieces of a line the bits of one pass.

Each piece but the last is an aligned power of two, and so a whole subtree. The totals of the
subtrees before it are kept on the device, in a row for each level: one for each set bit of its
position, counted in the smallest pieces. A scan in the tree order keeps their running folds too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from parallgo.dtypes import INT64, DType
from parallgo.formula import Formula, Source, element_at, members, with_members
from parallgo.kernel import Order
from parallgo.operators.effects import only_where
from parallgo.operators.graph import (
    COLUMNS,
    INDEX,
    LENGTH,
    Node,
    const,
    repeat,
    select,
    substitute,
)
from parallgo.operators.numerics.integers import bit_count
from parallgo.operators.values import strong

Members: TypeAlias = Sequence[Node]


class Position(NamedTuple):
    """What a piece's launches are passed, as the last of the call's values."""

    start: int
    whole_length: int
    # A bit for the level of each subtree before it, and of each that it is to join.
    before: int = 0
    joined: int = 0


def _passed(field: str) -> Node:
    read = attrgetter(field)
    return Node("scalar", INT64, literal=lambda values: read(values[-1]))


_START, _WHOLE_LENGTH, _BEFORE, _JOINED = map(_passed, Position._fields)


def kept(formula: Formula) -> tuple[Source, ...]:
    """The arrays of the totals and then of the folds, which lie before the `Position`."""
    has_folds = formula.primitive == "scan" and formula.order is Order.TREE
    types: list[DType] = [node.dtype for node in formula.load] * (1 + has_folds)
    return tuple(Source(k - len(types) - 1, dtype, 1) for k, dtype in enumerate(types))


@lru_cache(maxsize=1024)
def shifted(formula: Formula) -> Formula:
    """With its indices counted from the start of the whole. Only loads use any."""
    if {INDEX, LENGTH}.isdisjoint(formula.nodes):
        return formula
    known = {INDEX: INDEX + _START, LENGTH: _WHOLE_LENGTH}
    results = with_members(formula.results, substitute(members(formula.results), known=known))
    return replace(formula, load=substitute(formula.load, known=known), results=results)


@lru_cache(maxsize=1024)
def totalling(formula: Formula) -> Formula:
    """A reduce, whose results are one level's row of each of the `kept` arrays."""
    totals, folds = _split(formula)
    results = [*_after(formula, totals, _JOINED, formula.params())]
    rest = _BEFORE ^ _JOINED
    if folds and formula.carry:
        nearest = zip(members(element_at(folds, _lowest_level(rest))), formula.carry, strict=True)
        results += formula.combined([select(rest.ne(0), *pair) for pair in nearest], results)
    elif folds:
        results += _after(formula, folds, rest & -rest, results)
    outputs = tuple(map(strong, results))
    return Formula("reduce", formula.load, outputs, formula.combine, formula.order)


@lru_cache(maxsize=1024)
def finishing(formula: Formula) -> Formula:
    """A reduce of a line's last piece, which gives the results of the whole line."""
    return formula.storing(_after(formula, kept(formula), _BEFORE, formula.params()))


@lru_cache(maxsize=1024)
def continuing(formula: Formula, levels: int, has_columns: bool) -> Formula:
    """A scan of a piece. In the tree order it must be flat, and not the first."""
    totals, folds = _split(formula)
    if folds:
        return replace(formula, carry=members(element_at(folds, _lowest_level(_BEFORE))))
    # Not a loop, since it runs on every element.
    prefix: Members = formula.params()
    for level in range(levels):
        at = COLUMNS * level + INDEX.apply("rem", COLUMNS) if has_columns else const(level, INT64)
        longer = formula.combined(members(element_at(totals, at)), prefix)
        is_there = (_BEFORE & 1 << level).ne(0)
        prefix = [select(is_there, *pair) for pair in zip(longer, prefix, strict=True)]
    return formula.storing(prefix)


def _split(formula: Formula) -> tuple[tuple[Source, ...], tuple[Source, ...]]:
    arrays, count = kept(formula), len(formula.load)
    return arrays[:count], arrays[count:]


def _lowest_level(levels: Node) -> Node:
    return select(levels.eq(0), 0, bit_count((levels & -levels) - 1).cast(INT64))


def _after(formula: Formula, rows: tuple[Source, ...], levels: Node, total: Members) -> Members:
    """In a reduce's store: `total`, with its column of these levels on its left, lowest first."""

    def step(levels: Node, *total: Node) -> Members:
        left = members(element_at(rows, _lowest_level(levels) * COLUMNS + INDEX))
        return levels & levels - 1, *only_where(levels.ne(0), formula.combined(left, total))

    return repeat(lambda levels, *_: levels.ne(0), step, levels, *total)[1:]
