"""A loop with a data-dependent trip count, traced into one `loop` node.

The body is retraced until its variables' types reach a fixed point. Values needed after the loop
get variables of their own. The loop stops at its first failed check, since it might then never end.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from parallgo.base import trees
from parallgo.base.dtypes import BOOL
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks
from parallgo.frontend.checks import IterationLimit, Outcome
from parallgo.frontend.library.sequences import CapturedArray
from parallgo.frontend.reading.flow import BasicBlock
from parallgo.frontend.refusals import UNSET, Unusable, described
from parallgo.frontend.tracer import variables
from parallgo.frontend.tracer.paths import Path, Variables, holds
from parallgo.frontend.values import Number
from parallgo.ir import graph
from parallgo.ir.branching import with_branches
from parallgo.ir.graph import FALSE, Node

# One scalar of a loop's state: its variable, its initial value and its update.
StateRow: TypeAlias = tuple[Node, Node, Node]
Exits: TypeAlias = dict[BasicBlock, Path]
# Traces the body once. Returns the path of the back edge, if any, and the exits.
BodyTracer: TypeAlias = Callable[[Path], tuple[Path | None, Exits]]


def traced(
    entry: Path,
    changing: Sequence[str | int],
    trace_body: BodyTracer,
    iteration_limit: IterationLimit | None,
) -> Exits:
    """The paths that leave the loop. Its body assigns to the variables named in `changing`."""
    names = [name for name in changing if name in entry.variables]
    initial = tuple(entry.variables[name] for name in names)
    state, widening = variables.first(initial), variables.Widening()
    running = graph.variable(BOOL)
    while True:
        with checks.separately() as inside:
            start = entry.variables | dict(zip(names, state, strict=True))
            again, exits = trace_body(Path(((running, True),), start))
            latest = tuple(again.variables.get(name, UNSET) for name in names) if again else state
            if (wider := widening.next((), state, initial, latest)) is not state:
                state = wider
                continue
            goes_on = holds(again.condition) if again else FALSE
            with checks.on_path(partial(Node.__and__, running, goes_on)):
                updates = variables.flattened(latest, state)
            outcome = inside.outcome
            break
    with checks.on_path(partial(holds, entry.condition)) as outside:
        firsts = variables.flattened(initial, state)
        starts = outside.reached & ~outside.outcome.failed
    goes_on &= ~outcome.failed
    rows = [*zip(variables.flattened(state, state), firsts, updates, strict=True)]
    if iteration_limit:
        left = graph.variable(iteration_limit.most.dtype)
        rows.append((left, iteration_limit.most, fewer := left - iteration_limit.step))
        # The check after the loop reports that the limit was reached.
        goes_on &= fewer.ne(0)
    closed, moved = _closed(entry, [(running, starts, goes_on), *rows], exits, outcome)
    # A loop that did not start leaves its variables as they were at first.
    failed = Outcome(moved(outcome.failed) & starts, moved(outcome.number))
    outside.outcome = outside.outcome.then(failed)
    if iteration_limit:
        with checks.on_path(lambda: starts):
            checks.raise_if(moved(fewer).eq(0), checks.Unfinished, "")
    return closed


def _closed(
    entry: Path, rows: list[StateRow], exits: Exits, outcome: Outcome
) -> tuple[Exits, Callable[[Node], Node]]:
    """Builds the loop node. Returns the exits, and a map from body nodes to their final values."""
    if not exits:
        raise OperatorError("this loop never ends; give it a condition, a break or a return")
    taken = [holds(path.condition) for path in exits.values()][:-1]
    leaving = [value for path in exits.values() for value in _leaves(path.variables)]
    nodes_leaving = [node for value in leaving for node in _nodes(value)]
    needed = dict.fromkeys([*taken, *outcome, *nodes_leaving])
    varying = graph.dependents([row[0] for row in rows], [*needed, *(row[-1] for row in rows)])
    # Extra variables carry these values out of the last iteration.
    updates = {update for *_, update in rows}
    kept = [node for node in needed if node in varying and node not in updates]
    rows += [(graph.variable(node.dtype), node.like(0), node) for node in kept]
    state, firsts, lasts = zip(*rows, strict=True)
    results = graph.loop(state, firsts, with_branches(lasts, checks.current().tests, state))
    pairs = zip(rows, results, strict=True)
    after = {update: result for (*_, update), result in pairs if update in varying}
    from_outside = {id(value) for value in _leaves(entry.variables)}

    def moved(node: Node) -> Node:
        return after.get(node, node)

    def outside(value: Any) -> Any:
        if value is None or id(value) in from_outside or isinstance(value, Unusable):
            return value
        if isinstance(value, CapturedArray):
            indices = tuple(index._replace(node=moved(index.node)) for index in value.indices)
            return replace(value, indices=indices)
        if isinstance(value, Number):
            return branches.with_nodes(value, moved)
        return Unusable(f"{described(value)} from a loop cannot be used after it; keep numbers")

    closed, condition = {}, entry.condition
    for k, (target, path) in enumerate(exits.items()):
        left = {name: trees.mapped(outside, value) for name, value in path.variables.items()}
        if k == len(taken):
            closed[target] = Path(condition, left)
        else:
            closed[target] = Path((*condition, (moved(taken[k]), True)), left)
            condition += ((moved(taken[k]), False),)
    return closed, moved


def _leaves(variables: Variables) -> list[Any]:
    return trees.leaves(tuple(variables.values()))


def _nodes(value: Any) -> Sequence[Node]:
    if isinstance(value, CapturedArray):
        return [index.node for index in value.indices]
    return branches.nodes_of(value) if isinstance(value, Number) else ()
