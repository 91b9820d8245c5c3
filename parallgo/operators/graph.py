"""The typed form: a graph of machine operations, each total and with one meaning everywhere.

There are no jumps. A branch becomes `select`, so the same graph is emitted as scalar C for a GPU
thread and as vectors for a CPU core. Whatever NumPy means beyond these operations (floor division,
wide shifts, mixed signs) is spelled out with them, once, in `arithmetic`.

    const      `literal`, a NumPy scalar
    scalar     a number passed at each launch; `literal` reads it from the call's operands
    index      the position of the element, as int64
    param      member `literal` of the element that a combine or a store is given
    input      an operand's element, until `assembly` replaces it with one of the next two
    element    what the streamed array in slot `literal` holds at this position
    gather     what the array in slot `literal` holds at the offset `args[0]`
    lookup     a captured array's element at the offset `args[0]`; `assembly` makes it a gather
    extent     a captured array's length along an axis; `assembly` makes it a scalar
    stride     likewise, its stride in machine numbers
    length     the extent's length; `assembly` makes it a scalar
    columns    likewise, its columns
    check      `args[1]`; where `args[0]` holds, the call fails with the code `args[2] + args[3]`

    loop       see `loop`, whose values are its `result` nodes
    variable   a leaf of a loop's body

    add sub mul neg        integers wrap
    div rem                IEEE division and C's fmod; integers truncate, and the divisor must be
                           neither 0 nor, if signed, -1
    mulhi                  the upper half of a uint64 product
    and or xor             on integers and bool
    shl shr                the count must be below the width
    lt le eq ne            give bool
    select                 `args[1] if args[0] else args[2]`
    cast                   never to bool; from a float to an integer, the value must fit
    bitcast
    abs sqrt floor         on floats, exactly rounded
    libm                   the C library's function named `literal`
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from parallgo.dtypes import BOOL, INT64, DType

Term: TypeAlias = "Node | int | float"

next_serial = count().__next__


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    op: str
    dtype: DType
    args: tuple[Node, ...] = ()
    literal: Any = None
    # A node is made after its arguments, so a search for dependents can stop at older ones.
    serial: int = field(default_factory=next_serial, init=False)

    def like(self, term: Term) -> Node:
        """`term` as a node of this node's type."""
        node = term if isinstance(term, Node) else const(term, self.dtype)
        assert node.dtype == self.dtype, (node.dtype, self.dtype)
        return node

    def apply(self, op: str, *others: Term) -> Node:
        args = (self, *map(self.like, others))
        if self.dtype == BOOL and op in ("and", "or", "xor"):
            return _logical(op, *args)
        return Node(op, self.dtype, args)

    def __add__(self, other: Term) -> Node:
        return self.apply("add", other)

    def __sub__(self, other: Term) -> Node:
        return self.apply("sub", other)

    def __mul__(self, other: Term) -> Node:
        return self.apply("mul", other)

    def __truediv__(self, other: Term) -> Node:
        return self.apply("div", other)

    def __and__(self, other: Term) -> Node:
        return self.apply("and", other)

    def __or__(self, other: Term) -> Node:
        return self.apply("or", other)

    def __xor__(self, other: Term) -> Node:
        return self.apply("xor", other)

    def __lshift__(self, other: Term) -> Node:
        return self.apply("shl", other)

    def __rshift__(self, other: Term) -> Node:
        return self.apply("shr", other)

    def __neg__(self) -> Node:
        return self.apply("neg")

    def __invert__(self) -> Node:
        return self ^ const(~self.dtype.type(0), self.dtype)

    def __lt__(self, other: Term) -> Node:
        return Node("lt", BOOL, (self, self.like(other)))

    def __le__(self, other: Term) -> Node:
        return Node("le", BOOL, (self, self.like(other)))

    def __gt__(self, other: Term) -> Node:
        return self.like(other) < self

    def __ge__(self, other: Term) -> Node:
        return self.like(other) <= self

    def eq(self, other: Term) -> Node:
        return Node("eq", BOOL, (self, self.like(other)))

    def ne(self, other: Term) -> Node:
        return Node("ne", BOOL, (self, self.like(other)))

    def cast(self, dtype: DType) -> Node:
        return self if dtype == self.dtype else Node("cast", dtype, (self,))

    def bitcast(self, dtype: DType) -> Node:
        return self if dtype == self.dtype else Node("bitcast", dtype, (self,))


# The only two constants of their type, so they can be told by identity.
TRUE, FALSE = (Node("const", BOOL, literal=np.bool_(truth)) for truth in (True, False))


def const(value: Any, dtype: DType) -> Node:
    if dtype == BOOL:
        return TRUE if value else FALSE
    return Node("const", dtype, literal=dtype.type(value))


def _logical(op: str, a: Node, b: Node) -> Node:
    """Constants are folded, which shows when a check can never fail."""
    a, b = (b, a) if a.op == "const" else (a, b)
    if b is (TRUE if op == "and" else FALSE):
        return a
    if b.op == "const" and op != "xor":
        return b
    return const(a is FALSE, BOOL) if a.op == "const" else Node(op, BOOL, (a, b))


INDEX = Node("index", INT64)
LENGTH = Node("length", INT64)
COLUMNS = Node("columns", INT64)
# For flat launches. The mark lets a backend leave these out of the loop between the two ends.
AT_AN_END = "at an end"
IS_FIRST = Node("eq", BOOL, (INDEX, const(0, INT64)), AT_AN_END)
IS_LAST = Node("eq", BOOL, (INDEX, LENGTH - 1), AT_AN_END)


def select(condition: Node, yes: Term, no: Term) -> Node:
    typed = yes if isinstance(yes, Node) else no
    assert isinstance(typed, Node)
    yes, no = typed.like(yes), typed.like(no)
    if condition.op == "const":
        return yes if condition.literal else no
    if yes.op == no.op == "const" and yes.dtype == BOOL:
        return yes if yes.literal == no.literal else condition if yes.literal else ~condition
    return yes if yes is no else Node("select", typed.dtype, (condition, yes, no))


def least(a: Node, b: Term) -> Node:
    return select(a < b, a, b)


def greatest(a: Node, b: Term) -> Node:
    return select(a > b, a, b)


def libm(name: str, *args: Node) -> Node:
    return Node("libm", args[0].dtype, args, name)


@dataclass(frozen=True, eq=False)
class Body:
    """A loop's `updates`, in terms of `leaves` alone: its variables, then its constant inputs."""

    leaves: tuple[Node, ...]
    updates: tuple[Node, ...]


def variable(dtype: DType) -> Node:
    return Node("variable", dtype)


def loop(
    variables: Sequence[Node], initial: Sequence[Node], updates: Sequence[Node]
) -> tuple[Node, ...]:
    """The variables' values once the first of them, a bool, is false.

    Until then all are replaced at once by `updates`. On a CPU the lanes that have finished still
    compute the body, so a check or a loop inside it must be conditional on the first variable.
    """
    varying = dependents(variables, updates)
    used = [arg for node in _since(variables, updates) if node in varying for arg in node.args]
    outer = [node for node in (*used, *updates) if node not in varying and node.op != "const"]
    inputs = {node: variable(node.dtype) for node in outer}
    body = Body((*variables, *inputs.values()), substitute(updates, known=inputs))
    whole = Node("loop", BOOL, (*initial, *inputs), body)
    return tuple(Node("result", v.dtype, (whole,), k) for k, v in enumerate(variables))


def repeat(
    goes_on: Callable[..., Node], step: Callable[..., Sequence[Node]], *initial: Node
) -> tuple[Node, ...]:
    """`while goes_on(*state): state = step(*state)`. It must end, whatever the state."""
    state = [variable(node.dtype) for node in initial]
    updates = step(*state)
    first, again = goes_on(*initial), goes_on(*updates)
    return loop([variable(BOOL), *state], [first, *initial], [again, *updates])[1:]


def rarely(condition: Node, usual: Node, compute: Callable[..., Node], *inputs: Node) -> Node:
    """`compute(*inputs) if condition else usual`, as a loop of one turn, which a device skips."""

    def turn(_: Node, __: Node, *inputs: Node) -> tuple[Node, ...]:
        # Unless the inputs change, compilers lift the work on them out of the loop.
        return FALSE, compute(*inputs), *(node.like(0) for node in inputs)

    return repeat(lambda is_due, *_: is_due, turn, condition, usual, *inputs)[1]


def dependents(leaves: Sequence[Node], results: Iterable[Node]) -> set[Node]:
    """`leaves`, and the nodes that depend on them among those that `results` need."""
    found = set(leaves)
    for node in _since(leaves, results):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def _since(leaves: Sequence[Node], results: Iterable[Node]) -> list[Node]:
    oldest = min(leaf.serial for leaf in leaves)
    return schedule(results, lambda node: node.serial < oldest)


def bits_of(node: Node) -> int:
    """A constant's bit pattern, which is how it is written exactly in any language."""
    return int(np.array(node.literal).view(f"u{node.dtype.itemsize}"))


def schedule(results: Iterable[Node], is_leaf: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node that `results` need, each after its arguments. It stops wherever `is_leaf`."""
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
    """`schedule`, and the nodes inside loops too."""
    nodes = schedule(results)
    return nodes + [n for node in nodes if node.op == "loop" for n in walk(node.literal.updates)]


def renumbered(params: Sequence[Node]) -> Callable[[Node], Node]:
    """For `substitute`: puts these in place of the params."""
    return lambda node: params[node.literal] if node.op == "param" else node


def substitute(
    results: Iterable[Node],
    swap: Callable[[Node], Node] = lambda node: node,
    known: Mapping[Node, Node] | None = None,
) -> tuple[Node, ...]:
    """The same graph with `known[node]`, or else `swap(node)`, in place of each node."""
    results = tuple(results)
    new = dict(known or {})
    for node in schedule(results, new.__contains__ if known else None):
        if node not in new:
            args = tuple(new[arg] for arg in node.args)
            changed = node if args == node.args else replace(node, args=args)
            if changed.op == "loop":
                body = Body(node.literal.leaves, substitute(node.literal.updates, swap))
                changed = replace(changed, literal=body)
            new[node] = swap(changed)
    return tuple(new[result] for result in results)
