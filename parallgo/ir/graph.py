"""The IR: a graph of machine operations.

There are no jumps. A branch becomes a select, and a loop is one node, as is a costly branch. So the
same graph is emitted as scalar C for a GPU thread and as vectors for a CPU core.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from parallgo.base.dtypes import BOOL, INT64, DType
from parallgo.ir.ops import Op

Term: TypeAlias = "Node | int | float"
Nodes: TypeAlias = "tuple[Node, ...]"

next_serial = count().__next__


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    op: Op
    dtype: DType
    args: tuple[Node, ...] = ()
    literal: Any = None
    # A node is made after its arguments, so a search for dependents can stop at older ones.
    serial: int = field(default_factory=next_serial, init=False)

    def like(self, term: Term) -> Node:
        """`term` as a node of this node's type."""
        node = term if isinstance(term, Node) else const(term, self.dtype)
        assert node.dtype == self.dtype, f"{node.dtype} meets {self.dtype}; cast one of them"
        return node

    def apply(self, op: Op, *others: Term) -> Node:
        args = (self, *map(self.like, others))
        if self.dtype == BOOL and op in (Op.AND, Op.OR, Op.XOR):
            return _logical(op, *args)
        return Node(op, self.dtype, args)

    def __add__(self, other: Term) -> Node:
        return self.apply(Op.ADD, other)

    def __sub__(self, other: Term) -> Node:
        return self.apply(Op.SUB, other)

    def __mul__(self, other: Term) -> Node:
        return self.apply(Op.MUL, other)

    def __truediv__(self, other: Term) -> Node:
        return self.apply(Op.DIV, other)

    def __and__(self, other: Term) -> Node:
        return self.apply(Op.AND, other)

    def __or__(self, other: Term) -> Node:
        return self.apply(Op.OR, other)

    def __xor__(self, other: Term) -> Node:
        return self.apply(Op.XOR, other)

    def __lshift__(self, other: Term) -> Node:
        return self.apply(Op.SHL, other)

    def __rshift__(self, other: Term) -> Node:
        return self.apply(Op.SHR, other)

    def __neg__(self) -> Node:
        return self.apply(Op.NEG)

    def __invert__(self) -> Node:
        return self ^ const(~self.dtype.type(0), self.dtype)

    def __lt__(self, other: Term) -> Node:
        return Node(Op.LT, BOOL, (self, self.like(other)))

    def __le__(self, other: Term) -> Node:
        return Node(Op.LE, BOOL, (self, self.like(other)))

    def __gt__(self, other: Term) -> Node:
        return self.like(other) < self

    def __ge__(self, other: Term) -> Node:
        return self.like(other) <= self

    def eq(self, other: Term) -> Node:
        return Node(Op.EQ, BOOL, (self, self.like(other)))

    def ne(self, other: Term) -> Node:
        return Node(Op.NE, BOOL, (self, self.like(other)))

    def cast(self, dtype: DType) -> Node:
        return self if dtype == self.dtype else Node(Op.CAST, dtype, (self,))

    def bitcast(self, dtype: DType) -> Node:
        return self if dtype == self.dtype else Node(Op.BITCAST, dtype, (self,))


# The only two constants of their type, so they can be told by identity.
TRUE, FALSE = (Node(Op.CONST, BOOL, literal=np.bool_(truth)) for truth in (True, False))


def const(value: Any, dtype: DType) -> Node:
    if dtype == BOOL:
        return TRUE if value else FALSE
    return Node(Op.CONST, dtype, literal=dtype.type(value))


def _logical(op: Op, a: Node, b: Node) -> Node:
    """Constants are folded, which shows when a check can never fail."""
    a, b = (b, a) if a.op is Op.CONST else (a, b)
    if b is (TRUE if op is Op.AND else FALSE):
        return a
    if b.op is Op.CONST and op is not Op.XOR:
        return b
    return const(a is FALSE, BOOL) if a.op is Op.CONST else Node(op, BOOL, (a, b))


INDEX = Node(Op.INDEX, INT64)
LENGTH = Node(Op.LENGTH, INT64)
COLUMNS = Node(Op.COLUMNS, INT64)
# Tests for the ends of a flat launch. Their literal lets a backend drop them from its inner loop.
AT_AN_END = "at an end"
IS_FIRST = Node(Op.EQ, BOOL, (INDEX, const(0, INT64)), AT_AN_END)
IS_LAST = Node(Op.EQ, BOOL, (INDEX, LENGTH - 1), AT_AN_END)


def select(condition: Node, yes: Term, no: Term) -> Node:
    typed = yes if isinstance(yes, Node) else no
    assert isinstance(typed, Node) and condition.dtype == BOOL, "select takes a bool and a node"
    yes, no = typed.like(yes), typed.like(no)
    if condition.op is Op.CONST:
        return yes if condition.literal else no
    if yes.op == no.op is Op.CONST and yes.dtype == BOOL:
        return yes if yes.literal == no.literal else condition if yes.literal else ~condition
    return yes if yes is no else Node(Op.SELECT, typed.dtype, (condition, yes, no))


def either(condition: Node, yes: Iterable[Node], no: Iterable[Node]) -> Nodes:
    """`select`, for each member of two elements."""
    return tuple(select(condition, *pair) for pair in zip(yes, no, strict=True))


def least(a: Node, b: Term) -> Node:
    return select(a < b, a, b)


def greatest(a: Node, b: Term) -> Node:
    return select(a > b, a, b)


def fma(a: Node, b: Term, c: Term) -> Node:
    return a.apply(Op.FMA, b, c)


# Marks a division that cannot overflow or underflow, so a backend may skip those cases.
MODERATE = "moderate"


def moderate_quotient(a: Node, b: Node) -> Node:
    """`a / b`, for operands that are far from the ends of float32's range, or NaN.

    `b` is from 1/2 to 2**60. `a` is +0 or of a size from 2**-60 to 2**60; if `b` is 1, any size.
    """
    return Node(Op.DIV, a.dtype, (a, a.like(b)), MODERATE)


@dataclass(frozen=True, eq=False)
class Body:
    """A loop's `updates`, in terms of `leaves` alone: its variables, then its constant inputs."""

    leaves: tuple[Node, ...]
    updates: tuple[Node, ...]
    # Whether it is a branch that few elements take.
    is_rare: bool = False

    @property
    def is_branch(self) -> bool:
        """Whether it runs at most once."""
        return self.updates[0] is FALSE


def variable(dtype: DType) -> Node:
    return Node(Op.VARIABLE, dtype)


def loop(
    variables: Sequence[Node],
    initial: Sequence[Node],
    updates: Sequence[Node],
    is_rare: bool = False,
) -> tuple[Node, ...]:
    """The variables' values once the first of them, a bool, is false.

    Until then all are replaced at once by `updates`. On a CPU the lanes that have finished still
    compute the body, so a check or a loop inside it must be conditional on the first variable.
    """
    varying = dependents(variables, updates)
    used = [arg for node in _since(variables, updates) if node in varying for arg in node.args]
    outer = [node for node in (*used, *updates) if node not in varying and node.op is not Op.CONST]
    inputs = {node: variable(node.dtype) for node in outer}
    body = Body((*variables, *inputs.values()), substitute(updates, known=inputs), is_rare)
    whole = Node(Op.LOOP, BOOL, (*initial, *inputs), body)
    return tuple(Node(Op.RESULT, v.dtype, (whole,), k) for k, v in enumerate(variables))


def repeat(
    goes_on: Callable[..., Node], step: Callable[..., Sequence[Node]], *initial: Node
) -> tuple[Node, ...]:
    """`while goes_on(*state): state = step(*state)`. It must end, whatever the state."""
    return repeat_masked(goes_on, lambda _, *state: step(*state), *initial)


def repeat_masked(
    goes_on: Callable[..., Node], step: Callable[..., Sequence[Node]], *initial: Node
) -> Nodes:
    """The same, but `step` is first given whether its lane is still running.

    In scalar code that is always so, and what depends on it costs nothing.
    """
    variables = [variable(BOOL), *(variable(node.dtype) for node in initial)]
    updates = step(*variables)
    return loop(variables, [goes_on(*initial), *initial], [goes_on(*updates), *updates])[1:]


def branch(
    condition: Node,
    otherwise: Sequence[Node],
    compute: Callable[..., Sequence[Node]],
    *inputs: Node,
    is_rare: bool = False,
) -> Nodes:
    """`compute(*inputs) if condition else otherwise`, as a loop of at most one iteration.

    Unlike a select, it skips the work where no lane needs it.
    """
    # Unless the inputs change in the loop, compilers lift the work on them out of it.
    changing = {node: variable(node.dtype) for node in inputs if node.op is not Op.CONST}
    variables = [variable(node.dtype) for node in (condition, *otherwise)]
    results = compute(*(changing.get(node, node) for node in inputs))
    updates = (FALSE, *results, *(node.like(0) for node in changing))
    initial = (condition, *otherwise, *changing)
    return loop([*variables, *changing.values()], initial, updates, is_rare)[1 : len(variables)]


def rarely(condition: Node, usual: Node, compute: Callable[..., Node], *inputs: Node) -> Node:
    """A `branch` with one result, which few elements take."""
    return branch(condition, [usual], lambda *args: [compute(*args)], *inputs, is_rare=True)[0]


def dependents(leaves: Sequence[Node], results: Iterable[Node]) -> set[Node]:
    """`leaves`, and the nodes that depend on them among those that `results` need."""
    found = set(leaves)
    for node in _since(leaves, results):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def _since(leaves: Sequence[Node], results: Iterable[Node]) -> list[Node]:
    oldest = min(leaf.serial for leaf in leaves)
    return toposort(results, lambda node: node.serial < oldest)


def is_zero_or_one(node: Node) -> bool:
    """Whether it is such a constant, or a choice of two."""
    sides = node.args[1:] if node.op is Op.SELECT else (node,)
    return all(side.op is Op.CONST and side.literal in (0, 1) for side in sides)


def bits_of(node: Node) -> int:
    """A constant's bit pattern, which is how it is written exactly in any language."""
    return int(np.array(node.literal).view(f"u{node.dtype.itemsize}"))


def toposort(results: Iterable[Node], is_leaf: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node that `results` need, each after its arguments. It does not look past a leaf."""
    order: dict[Node, None] = {}
    pending = list(results)[::-1]
    while pending:
        waiting = [arg for arg in pending[-1].args if arg not in order]
        if waiting and not (is_leaf and is_leaf(pending[-1])):
            pending += waiting[::-1]
        else:
            order[pending.pop()] = None
    return list(order)


def walk(results: Iterable[Node]) -> list[Node]:
    """`toposort`, and the nodes inside loops too."""
    nodes = toposort(results)
    return nodes + [n for node in nodes if node.op is Op.LOOP for n in walk(node.literal.updates)]


def params(dtypes: Iterable[DType], first: int = 0) -> Nodes:
    """The members of an element that a combine or a store is given, numbered from `first`."""
    return tuple(Node(Op.PARAM, dtype, literal=k) for k, dtype in enumerate(dtypes, first))


def renumbered(nodes: Sequence[Node]) -> Callable[[Node], Node]:
    """For `substitute`: puts these in place of the params."""
    return lambda node: nodes[node.literal] if node.op is Op.PARAM else node


def substitute(
    results: Iterable[Node],
    swap: Callable[[Node], Node] = lambda node: node,
    known: Mapping[Node, Node] | None = None,
) -> tuple[Node, ...]:
    """The same graph with `known[node]`, or else `swap(node)`, in place of each node."""
    results = tuple(results)
    new = dict(known or {})
    for node in toposort(results, new.__contains__ if known else None):
        if node not in new:
            args = tuple(new[arg] for arg in node.args)
            changed = node if args == node.args else replace(node, args=args)
            if changed.op is Op.LOOP:
                body = replace(node.literal, updates=substitute(node.literal.updates, swap))
                changed = replace(changed, literal=body)
            new[node] = swap(changed)
    return tuple(new[result] for result in results)
