"""Totals within runs: by adjacent keys, or between offsets.

Each is one scan of pairs of a value and a count of the runs that start. An element that starts a
run ignores all that is on its left.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import length_of, one_type
from parallgo.algorithms.associativity import within_runs
from parallgo.algorithms.fold import INIT, UNMAPPED, Operator, Reduction, describe, fold
from parallgo.algorithms.select import counter, filled, packed, starts_run
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT32, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import members, with_members
from parallgo.frontend.values import strong
from parallgo.ir.effects import only_where
from parallgo.ir.graph import INDEX, IS_LAST, Node, renumbered, select, substitute
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Scan
from parallgo.lowering.spec import KernelSpec, Place, Source, element_at, traced
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range


class Totalling(NamedTuple):
    op: Signature
    dtype: DType | None
    exclusive: bool = False

    def fold(self, init: Tree, values: Tree, captured: list[Any]) -> Reduction:
        if any(source and source.ndim for source in trees.leaves(init)):
            raise ValueError("init must be one element, which is applied to each run")
        folded = fold(Scan, UNMAPPED, self.op, self.dtype, init, (values, *captured))
        if self.exclusive and not folded.nothing:
            raise ValueError("an exclusive scan with your own function needs init to start with")
        return folded


def reduce_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The first key of each run of equal neighbours, and the total of the run's values.

    Examples:
        >>> pg.reduce_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        (array([7, 2, 7]), array([3, 3, 4]))
        >>> keys, (counts, sums) = pg.reduce_by_key([7, 7, 2], (1, [0.5, 2.0, 4.0]))
        >>> sums / counts
        array([1.25, 4.  ])
    """
    operands = [out, init, keys, values]
    options = Totalling(describe(op, operands), one_type(dtype))
    return filled(run(_plan_reduce, options, operands, backend, INIT), out)


def scan_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """A scan of `values` that starts again at each run of equal neighbours in `keys`.

    Examples:
        >>> pg.scan_by_key([7, 7, 2, 7], [1, 2, 3, 4])
        array([1, 3, 3, 4])
    """
    operands = [out, init, keys, values]
    options = Totalling(describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_plan_scan, options, operands, backend, INIT)


def run_length_encode(x: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """The first element of each run of equal neighbours, and the run's length.

    Examples:
        >>> pg.run_length_encode([7, 7, 2, 7])
        (array([7, 2, 7]), array([2, 1, 1]))
    """
    return filled(run(_plan_lengths, None, [out, x, np.int64(1)], backend), out)


def _length(call: Call, keys: Tree, values: Tree) -> int:
    """A number in a tuple of values is the same for each key."""
    arrays = tuple(s for s in trees.leaves(values) if s is None or s.ndim is not None)
    return length_of(call, keys=keys, values=arrays if type(values) is tuple else values)


def _plan_reduce(call: Call, options: Totalling) -> None:
    init, keys, values, *captured = call.operands
    length = _length(call, keys, values)
    folded = options.fold(init, values, captured)
    folded.spot_check(call, values, within_runs(keys, length))
    _reduce_runs(call, keys, folded, length, (values, init))


def _plan_lengths(call: Call, _: None) -> None:
    x, one = call.operands
    length = length_of(call, x=x)
    _reduce_runs(call, x, Totalling(np.add, None).fold(None, one, []), length, ())
    for lengths in call.outs.views()[-1:]:
        require_range(lengths, length, "a count")


def _reduce_runs(call: Call, keys: Tree, folded: Reduction, length: int, others: Tree) -> None:
    spec = _reducing(keys, folded.spec, counter(length))
    call.outs.allow_counts(folded.spec, first=len(trees.leaves(keys)))
    writes = call.results.declare_prefix(length, spec.dtypes[0])
    call.launch(spec, flat(length), call.stretched((keys, others), length), writes)


def _plan_scan(call: Call, options: Totalling) -> None:
    init, keys, values, *captured = call.operands
    length = _length(call, keys, values)
    folded = options.fold(init, values, captured)
    folded.spot_check(call, values, within_runs(keys, length))
    scan_runs(call, KeyedRuns(keys), folded, options.exclusive, length, (keys, values), init)


@dataclass(frozen=True)
class KeyedRuns:
    keys: Tree

    def starts(self) -> Node:
        return starts_run(self.keys)

    def next_starts(self, following: Node) -> Node:
        return ~ordering.same_key(traced(self.keys), element_at(self.keys, following))


@dataclass(frozen=True)
class MarkedRuns:
    """`marks` is true where a run starts."""

    marks: Source

    def starts(self) -> Node:
        return traced(self.marks).node  # type: ignore[no-any-return]

    def next_starts(self, following: Node) -> Node:
        return element_at(self.marks, following).node  # type: ignore[no-any-return]


Runs = KeyedRuns | MarkedRuns


def ends(runs: Runs) -> Node:
    return IS_LAST | runs.next_starts(select(IS_LAST, INDEX, INDEX + 1))


def scan_runs(
    call: Call,
    runs: Runs,
    folded: Reduction,
    exclusive: bool,
    length: int,
    inputs: Tree,
    init: Tree,
) -> None:
    call.outs.allow_counts(folded.spec)
    writes = call.results.declare((length,), folded.spec.dtypes)
    reads, first = call.stretched((inputs, init), length), folded.nothing if exclusive else None
    spec = _scanning(runs, folded.spec, first)
    if not first:
        call.launch(spec, flat(length), reads, writes)
    elif length:
        # Each total is written one place on, and so the first place is left.
        call.launch(spec, flat(length - 1), reads, windows(writes, 1, length))
        call.launch(first, flat(1), call.stretched(init, 1), windows(writes, 0, 1))


def in_runs(
    plain: KernelSpec, starts: Node, dtype: DType = UINT32, counts: bool = False
) -> KernelSpec:
    """A scan's spec, with a last member that tells whether any run `starts`, or `counts` them.

    It is never a bool, since vectors of those are slow to shuffle.
    """
    count, load = len(plain.load), (*plain.load, starts.cast(dtype))
    params = [Node(Op.PARAM, node.dtype, literal=k) for k, node in enumerate(load * 2)]
    (*left, left_starts), (*right, right_starts) = params[: count + 1], params[count + 1 :]
    is_open = right_starts.eq(0)
    joined = only_where(is_open, plain.fold.combined(left, right))
    values = (select(is_open, *pair) for pair in zip(joined, right, strict=True))
    both = left_starts + right_starts if counts else left_starts | right_starts
    return KernelSpec(Scan(load, (*values, both), Order.TREE), plain.results)


def where(condition: Node, results: Tree) -> Tree:
    """Results that are needed only where `condition` holds, and must not fail elsewhere."""
    return with_members(results, only_where(condition, members(results)))


@lru_cache(maxsize=1024)
def _scanning(runs: Runs, plain: KernelSpec, nothing: KernelSpec | None) -> KernelSpec:
    if nothing is None:
        return in_runs(plain, runs.starts())
    restarts, first = runs.next_starts(INDEX + 1), value_of(nothing)
    # A run's last element is in none of its results, and so is never combined.
    spec = in_runs(plain, runs.starts() | restarts)
    pairs = zip(members(first), members(where(~restarts, plain.results)), strict=True)
    return replace(spec, results=with_members(first, (select(restarts, *p) for p in pairs)))


def value_of(constant: KernelSpec) -> Tree:
    """The results of a map, in terms of its inputs."""
    nodes = substitute(members(constant.results), renumbered(constant.load))
    return with_members(constant.results, nodes)


@lru_cache(maxsize=1024)
def _reducing(keys: Tree, plain: KernelSpec, dtype: DType) -> KernelSpec:
    runs = KeyedRuns(keys)
    starts, is_end = runs.starts(), ends(runs)
    count = Node(Op.PARAM, dtype, literal=len(plain.load)).cast(INT64)

    firsts = [packed(count, starts)] * len(trees.leaves(keys))
    totals = [Place(count - 1, is_end, is_packed=True)] * len(trees.leaves(plain.results))
    places = (*firsts, *totals, Place(INDEX, IS_LAST))
    results = ((traced(keys), where(is_end, plain.results)), strong(count))
    return replace(in_runs(plain, starts, dtype, counts=True), results=results, places=places)
