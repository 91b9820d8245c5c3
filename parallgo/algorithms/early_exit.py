"""How a search stops at its first event: a hit, or an element for which its predicate raises.

It launches one reduce for each batch of the input. Python would never run the elements past the
event, so an endless loop on one of those must not hold the search up. Loops therefore have a limit
on their iterations. If the first event is that a loop ran out, the search goes on from there
with a higher limit and a narrower window, which bounds the work that is done past the hit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from time import perf_counter

import numpy as np

from parallgo.base.dtypes import INT64, UINT32
from parallgo.device.layout import View, windows
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.checks import IterationLimit, Unfinished
from parallgo.ir.effects import only_where
from parallgo.ir.failures import Failure
from parallgo.ir.graph import INDEX, Node, least, select, toposort
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.spec import KernelSpec, fold_spec
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply, Assign, Value

# The batches grow, so a search reads at most about GROWTH times as far as its hit.
FIRST_BATCH = 1 << 18
GROWTH = 8
FIRST_ITERATIONS = 1 << 10
# The iterations of nested loops multiply, so such a search starts with a narrow window.
FIRST_NESTED_WIDTH = 1 << 8
# A window that took less than this has not needed its limit.
QUICK_SECONDS = 0.01
_NOTHING, _WIDEST = np.iinfo(INT64).max, 1 << 62


@dataclass(slots=True)
class _Progress:
    """One search's state. Its window is `width` elements of the current batch, from `first`."""

    width: int
    limit: int
    # The limit sinks back to this, which rises with each element that runs out.
    usual_limit: int
    # Where the current batch starts, or -1 once there is a hit.
    batch: int = 0
    found: int | None = None
    first: int = 0
    has_run_out: bool = False
    last_launch: float = 0

    def take(self, event: np.int64, length: int, failures: Sequence[Failure]) -> None:
        """Moves on from the first event of a batch of this length."""
        index, kind = divmod(int(event), 1 << len(failures).bit_length())
        if int(event) == _NOTHING:
            if not self.advance(length):
                self.batch += length
        elif kind == len(failures):
            self.found, self.batch = self.batch + index, -1
        elif failures[kind].kind is Unfinished:
            self.narrow(index, length)
        else:
            raise failures[kind].exception()

    def result(self, otherwise: int | None) -> np.int64 | None:
        index = otherwise if self.found is None else self.found
        return None if index is None else np.int64(index)

    def narrow(self, first: int, length: int) -> None:
        if first != self.first or not self.has_run_out:
            self.usual_limit *= GROWTH
        self.first, self.has_run_out, self.last_launch = first, True, perf_counter()
        self.width = max(min(self.width, length - first) // GROWTH, 1)
        self.limit *= GROWTH

    def advance(self, length: int) -> bool:
        """Moves to the next window, and gives whether that is in the same batch."""
        self.first = self.first + self.width if self.first + self.width < length else 0
        self.has_run_out, is_usual = False, self.limit <= self.usual_limit
        if not is_usual:
            before, self.last_launch = self.last_launch, perf_counter()
            if self.last_launch - before < QUICK_SECONDS:
                self.limit //= 2
        self.width = min(self.width * (GROWTH if is_usual else 2), _WIDEST)
        return self.first > 0


@cache
def iteration_limit(progress: int) -> IterationLimit:
    """`progress` is the position of the search's state.

    32 bits are quicker to count in vectors, and a limit that passes them is lifted.
    """

    def passed(change: Callable[[int], int]) -> Node:
        return Node(Op.SCALAR, UINT32, literal=lambda values: change(values[progress].limit))

    return IterationLimit(passed(lambda n: min(n, 2**32 - 1)), passed(lambda n: int(n < 2**32)))


def search(
    call: Call,
    progress: int,
    hit: Node,
    length: int,
    reads: list[View],
    otherwise: int | None = None,
) -> None:
    """Makes the call give the index of the first `hit`, or else `otherwise`."""
    spec, failures, width = _first_event(hit, progress)
    builder, state, start, stop = call.builder, Value(progress), 0, FIRST_BATCH
    builder.body.append(Assign(state, Apply(_Progress, width, FIRST_ITERATIONS, FIRST_ITERATIONS)))
    while start < length:
        stop = length if length < 2 * stop else stop
        is_current = Apply(lambda state, at: state.batch == at, state, start)
        with builder.branch(is_current, repeats=True):
            event = call.reduced(spec, stop - start, windows(reads, start, stop))
            builder.run(_Progress.take, state, event, stop - start, failures)
        start, stop = stop, stop * GROWTH
    call.results.returned = Apply(_Progress.result, state, otherwise)


def _first_event(hit: Node, progress: int) -> tuple[KernelSpec, Sequence[Failure], int]:
    """A reduce to the first event, the failures that it may be, and the first window's width.

    An event is packed as `index << k | kind`, where the last kind is a hit and the rest fail.
    """
    if hit.op is not Op.CHECK:
        return fold_spec(Reduce, select(hit, INDEX, _NOTHING), least), (), _WIDEST
    failures, (failed, hit, number, _) = hit.literal.failures, hit.args
    is_nested = False
    if any(failure.kind is Unfinished for failure in failures):
        loops = (node for node in toposort([failed, hit]) if node.op is Op.LOOP)
        # A loop's body takes the limit as an input only if another loop is within it.
        inputs = (node for loop in loops for node in loop.args[len(loop.literal.updates) :])
        is_nested = iteration_limit(progress).most in inputs
        first = Node(Op.SCALAR, INT64, literal=lambda values: values[progress].first)
        width = Node(Op.SCALAR, INT64, literal=lambda values: values[progress].width)
        is_inside = bits(INDEX - first) < bits(width)
        failed, hit, number = only_where(is_inside, (failed & is_inside, hit & is_inside, number))
    kind = select(failed, number.cast(INT64), len(failures))
    event = select(failed | hit, INDEX << len(failures).bit_length() | kind, _NOTHING)
    return fold_spec(Reduce, event, least), failures, FIRST_NESTED_WIDTH if is_nested else _WIDEST
