"""How a search stops at its first event: a hit, or an element for which its predicate raises.

It launches one reduce for each stretch of the input. Python would never run the elements past the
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
from parallgo.frontend.checks import TurnLimit, Unfinished
from parallgo.ir.effects import only_where
from parallgo.ir.failures import Failure
from parallgo.ir.graph import INDEX, Node, least, schedule, select
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.spec import KernelSpec, fold_spec
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply, Assign, Value

# The stretches grow, so a search reads at most about GROWTH times as far as its hit.
FIRST_STRETCH = 1 << 18
GROWTH = 8
FIRST_ITERATIONS = 1 << 10
# The iterations of nested loops multiply, so such a search starts with a narrow window.
FIRST_NESTED_WIDTH = 1 << 8
# A window that took less than this has not needed its limit.
QUICK_SECONDS = 0.01
_NOTHING = np.iinfo(INT64).max


@dataclass(slots=True)
class _Progress:
    """One search's state. Its window is `width` elements of the current stretch, from `first`."""

    width: int
    most_iterations: int
    # The limit sinks back to this, which rises with each element that runs out.
    usual_iterations: int
    # Where the current stretch starts, or -1 once there is a hit.
    stretch: int = 0
    found: int | None = None
    first: int = 0
    has_run_out: bool = False
    last_launch: float = 0

    def take(self, event: np.int64, length: int, failures: Sequence[Failure]) -> None:
        """Moves on from the first event of a stretch of this length."""
        index, kind = divmod(int(event), 1 << len(failures).bit_length())
        if int(event) == _NOTHING:
            if not self.advance(length):
                self.stretch += length
        elif kind == len(failures):
            self.found, self.stretch = self.stretch + index, -1
        elif failures[kind].kind is Unfinished:
            self.narrow(index, length)
        else:
            raise failures[kind].exception()

    def result(self, otherwise: int | None) -> np.int64 | None:
        index = otherwise if self.found is None else self.found
        return None if index is None else np.int64(index)

    def narrow(self, first: int, length: int) -> None:
        if first != self.first or not self.has_run_out:
            self.usual_iterations *= GROWTH
        self.first, self.has_run_out, self.last_launch = first, True, perf_counter()
        self.width = max(min(self.width, length - first) // GROWTH, 1)
        self.most_iterations *= GROWTH

    def advance(self, length: int) -> bool:
        """Moves to the next window, and gives whether that is in the same stretch."""
        self.first = self.first + self.width if self.first + self.width < length else 0
        self.has_run_out, is_usual = False, self.most_iterations <= self.usual_iterations
        if not is_usual:
            before, self.last_launch = self.last_launch, perf_counter()
            if self.last_launch - before < QUICK_SECONDS:
                self.most_iterations //= 2
        self.width = min(self.width * (GROWTH if is_usual else 2), 1 << 62)
        return self.first > 0


@dataclass(frozen=True)
class Events:
    """A reduce to the first event: its index, above the number of a failure or else of a hit."""

    spec: KernelSpec
    failures: Sequence[Failure] = ()
    is_nested: bool = False


@cache
def turn_limit(progress: int) -> TurnLimit:
    """`progress` is the position of the search's state.

    32 bits are quicker to count in vectors, and a limit that passes them is lifted.
    """

    def passed(change: Callable[[int], int]) -> Node:
        return Node(
            Op.SCALAR, UINT32, literal=lambda values: change(values[progress].most_iterations)
        )

    return TurnLimit(passed(lambda n: min(n, 2**32 - 1)), passed(lambda n: int(n < 2**32)))


def events(hit: Node, progress: int | None = None) -> Events:
    """`hit` may be the `check` node of a predicate whose loops have the `turn_limit`."""
    if hit.op is not Op.CHECK:
        return Events(fold_spec(Reduce, select(hit, INDEX, _NOTHING), least))
    failures, (failed, hit, number, _) = hit.literal.failures, hit.args
    is_nested = False
    if progress is not None and any(failure.kind is Unfinished for failure in failures):
        loops = (node for node in schedule([failed, hit]) if node.op is Op.LOOP)
        is_nested = any(turn_limit(progress).most in _inputs(loop) for loop in loops)
        first = Node(Op.SCALAR, INT64, literal=lambda values: values[progress].first)
        width = Node(Op.SCALAR, INT64, literal=lambda values: values[progress].width)
        is_inside = bits(INDEX - first) < bits(width)
        failed, hit, number = only_where(is_inside, (failed & is_inside, hit & is_inside, number))
    kind = select(failed, number.cast(INT64), len(failures))
    event = select(failed | hit, INDEX << len(failures).bit_length() | kind, _NOTHING)
    return Events(fold_spec(Reduce, event, least), failures, is_nested)


def _inputs(loop: Node) -> Sequence[Node]:
    """The nodes that its body takes from outside. The limit is one only if a loop is within it."""
    return loop.args[len(loop.literal.updates) :]


def search(
    call: Call,
    progress: int,
    sought: Events,
    length: int,
    reads: list[View],
    otherwise: int | None = None,
) -> None:
    """Makes the call give the index of the first hit, or else `otherwise`."""
    builder, state, start, stop = call.builder, Value(progress), 0, FIRST_STRETCH
    width = FIRST_NESTED_WIDTH if sought.is_nested else 1 << 62
    builder.body.append(Assign(state, Apply(_Progress, width, FIRST_ITERATIONS, FIRST_ITERATIONS)))
    while start < length:
        stop = length if length < 2 * stop else stop
        with builder.branch(
            Apply(lambda state, at: state.stretch == at, state, start), repeats=True
        ):
            event = call.reduced(sought.spec, stop - start, windows(reads, start, stop))
            builder.run(_Progress.take, state, event, stop - start, sought.failures)
        start, stop = stop, stop * GROWTH
    call.results.returned = Apply(_Progress.result, state, otherwise)
