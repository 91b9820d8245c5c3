"""A loop whose turns depend on the data, traced into one `loop` node.

Its body is traced on variables, and again until their types have stopped widening. Whatever is
needed after the loop is carried out in variables of its own.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from parallgo import dtypes, trees
from parallgo.dtypes import BOOL
from parallgo.errors import OperatorError
from parallgo.operators import graph, values
from parallgo.operators.graph import FALSE, Node
from parallgo.operators.library.sequences import CapturedArray
from parallgo.operators.reading.flow import Block
from parallgo.operators.refusals import UNSET, Unusable, described
from parallgo.operators.tracer.paths import Path, Variables, holds, mismatch
from parallgo.operators.values import Computed, Number, Strong, cast, zero_like

# One machine number of a loop's state: its variable, its first value and its next.
Row: TypeAlias = tuple[Node, Node, Node]
Exits: TypeAlias = dict[Block, Path]
# Traces the body once. Gives the path that goes round again, if any, and those that leave.
Turn: TypeAlias = Callable[[Path], tuple[Path | None, Exits]]


def traced(entry: Path, changing: Sequence[str | int], turn: Turn) -> Exits:
    """The paths that leave the loop. Its body assigns to the variables named in `changing`."""
    initial = {name: entry.variables[name] for name in changing if name in entry.variables}
    state = {name: trees.mapped(_variable, value) for name, value in initial.items()}
    while True:
        running = graph.variable(BOOL)
        again, exits = turn(Path(((running, True),), entry.variables | state))
        latest = state if again is None else again.variables
        wider = {name: _widened(old, latest.get(name, UNSET)) for name, old in state.items()}
        if all(wider[name] is state[name] for name in state):
            break
        state = wider
    rows = [(running, holds(entry.condition), FALSE if again is None else holds(again.condition))]
    for name, value in state.items():
        rows += _carried(value, initial[name], latest.get(name, UNSET))
    return _closed(entry, rows, exits)


def _variable(value: Any) -> Any:
    if isinstance(value, Strong):
        return Strong(value.dtype, tuple(map(graph.variable, dtypes.working(value.dtype))))
    if isinstance(value, values.Weak):
        return Computed(value.kind, _variable(Strong(np.dtype(value.kind), ())))
    return value


def _widened(old: Any, new: Any) -> Any:
    """`old` itself if it can hold `new`, else a variable that can hold both."""
    if old is new or new is UNSET or (isinstance(old, Unusable) and old is not UNSET):
        return old
    if old is UNSET:
        return trees.mapped(_variable, new)
    if type(old) is type(new) is tuple and len(old) == len(new):
        members = tuple(map(_widened, old, new))
        return old if all(a is b for a, b in zip(old, members, strict=True)) else members
    if not isinstance(old, Number) or not isinstance(new, Number):
        return mismatch(old, new)
    if isinstance(old, Strong) or isinstance(new, Strong):
        dtype = values.common_type(old, new)
        holds_it = isinstance(old, Strong) and old.dtype == dtype
        return old if holds_it else _variable(Strong(dtype, ()))
    kind = values.widest_kind(old, new)
    return old if kind is old.kind else _variable(values.constant(kind()))


def _carried(state: Any, initial: Any, update: Any) -> list[Row]:
    initial, update = (zero_like(state) if value is UNSET else value for value in (initial, update))
    if type(state) is tuple:
        return [
            row for parts in zip(state, initial, update, strict=True) for row in _carried(*parts)
        ]
    if not isinstance(state, Number):
        return []
    typed = (cast(number, values.dtype_of(state)) for number in (state, initial, update))
    return list(zip(*(number.parts for number in typed), strict=True))


def _closed(entry: Path, rows: list[Row], exits: Exits) -> Exits:
    if not exits:
        raise OperatorError("this loop never ends; give it a condition, a break or a return")
    taken = [holds(path.condition) for path in exits.values()][:-1]
    leaving = [value for path in exits.values() for value in _leaves(path.variables)]
    needed = dict.fromkeys([*taken, *(node for value in leaving for node in _nodes(value))])
    varying = graph.dependents([row[0] for row in rows], needed)
    # The last turn leaves in these what it had at its exit.
    kept = [node for node in needed if node in varying]
    rows += [(graph.variable(node.dtype), graph.const(0, node.dtype), node) for node in kept]
    results = graph.loop(*zip(*_stopping_at_failure(rows), strict=True))
    after = dict(zip(kept, results[len(rows) - len(kept) :], strict=False))
    from_outside = {id(value) for value in _leaves(entry.variables)}

    def moved(node: Node) -> Node:
        return after.get(node, node)

    def outside(value: Any) -> Any:
        if value is None or id(value) in from_outside or isinstance(value, Unusable):
            return value
        if isinstance(value, CapturedArray):
            return replace(value, indices=tuple(map(moved, value.indices)))
        if isinstance(value, Number):
            return values.with_nodes(value, moved)
        return Unusable(f"{described(value)} from a loop cannot be used after it; keep numbers")

    closed, condition = {}, entry.condition
    for k, (target, path) in enumerate(exits.items()):
        variables = {name: trees.mapped(outside, v) for name, v in path.variables.items()}
        if k == len(taken):
            closed[target] = Path(condition, variables)
        else:
            closed[target] = Path((*condition, (after[taken[k]], True)), variables)
            condition += ((after[taken[k]], False),)
    return closed


def _stopping_at_failure(rows: list[Row]) -> list[Row]:
    """A failed lookup gives some other element, on which a loop might never end.

    A loop with lookups inside gains a last variable, which tells whether one failed.
    """
    (running, starts, goes_on), *others = rows
    _, initial, updates = zip(*rows, strict=True)
    before, during = _failure(initial), _failure(updates)
    starts = starts if before is FALSE else starts & ~before
    if during is FALSE:
        return [(running, starts, goes_on), *others]
    return [(running, starts, goes_on & ~during), *others, (graph.variable(BOOL), FALSE, during)]


def _failure(results: Sequence[Node]) -> Node:
    """Whether a lookup that `results` depend on has failed."""
    signs = []
    for node in graph.schedule(results):
        if node.op == "check":
            signs.append(node.args[0])
        elif node.op == "loop" and any(n.op == "check" for n in graph.walk(node.literal.updates)):
            signs.append(Node("result", BOOL, (node,), len(node.literal.updates) - 1))
    return reduce(operator.or_, signs) if signs else FALSE


def _leaves(variables: Variables) -> list[Any]:
    return trees.leaves(tuple(variables.values()))


def _nodes(value: Any) -> tuple[Node, ...]:
    if isinstance(value, CapturedArray):
        return value.indices
    return values.nodes_of(value) if isinstance(value, Number) else ()
