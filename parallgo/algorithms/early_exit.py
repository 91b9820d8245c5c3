"""How a search stops at its first event: a hit, or an element for which its predicate raises.

It launches stretch after stretch. Python would never run the elements past the event, so a loop
that never ends on one of those must not hold the search up. Loops therefore have a limit on their
turns. If the first event is that of running out, the search goes on from there with a higher limit
and a narrower window, so that what is spent past the hit stays bounded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from time import perf_counter

import numpy as np

from parallgo.base.dtypes import INT64, UINT32
from parallgo.device.layout import View, windows
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.checks import TurnLimit, Unfinished
from parallgo.ir.effects import only_where
from parallgo.ir.failures import Failure
from parallgo.ir.graph import INDEX, Node, least, schedule, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.spec import KernelSpec, folding
from parallgo.planning.call import Call
from parallgo.planning.plan import Addresses, Values

# The stretches grow, so a search reads at most about GROWTH times as far as its hit.
FIRST_STRETCH = 1 << 18
GROWTH = 8
FIRST_TURNS = 1 << 10
# The turns of nested loops multiply, so such a search starts with a window.
FIRST_NESTED_WIDTH = 1 << 8
# A window that took less than this has not needed its limit.
QUICK_SECONDS = 0.01
_NOTHING = np.iinfo(INT64).max


@dataclass(slots=True)
class _Progress:
    """Of one call. The window is so many elements of the current stretch, from `first` on."""

    most_turns: int
    # The limit sinks back to this, which rises with each element that runs out.
    usual_turns: int
    found: int | None = None
    first: int = 0
    width: int = 1 << 62
    has_run_out: bool = False
    last_launch: float = 0

    def narrow(self, first: int, length: int) -> None:
        if first != self.first or not self.has_run_out:
            self.usual_turns *= GROWTH
        self.first, self.has_run_out, self.last_launch = first, True, perf_counter()
        self.width = max(min(self.width, length - first) // GROWTH, 1)
        self.most_turns *= GROWTH

    def advance(self, length: int) -> bool:
        """To the next window. Whether that is in the same stretch."""
        self.first = self.first + self.width if self.first + self.width < length else 0
        self.has_run_out, is_usual = False, self.most_turns <= self.usual_turns
        if not is_usual:
            before, self.last_launch = self.last_launch, perf_counter()
            if self.last_launch - before < QUICK_SECONDS:
                self.most_turns //= 2
        self.width = min(self.width * (GROWTH if is_usual else 2), 1 << 62)
        return self.first > 0


@dataclass(frozen=True)
class Events:
    """The least of a stretch: an index, above the number of one of the `failures` or of a hit."""

    spec: KernelSpec
    failures: Sequence[Failure] = ()
    is_nested: bool = False


def new_progress(call: Call) -> int:
    """The position of each call's own."""
    return call.workspace.made(lambda: (_Progress(FIRST_TURNS, FIRST_TURNS), 0))


@cache
def turn_limit(progress: int) -> TurnLimit:
    """32 bits are quicker to count in vectors, and a limit that passes them is lifted."""

    def passed(change: Callable[[int], int]) -> Node:
        return Node(Op.SCALAR, UINT32, literal=lambda values: change(values[progress].most_turns))

    return TurnLimit(passed(lambda n: min(n, 2**32 - 1)), passed(lambda n: int(n < 2**32)))


def events(hit: Node, progress: int | None = None) -> Events:
    """`hit` may be the `check` node of a predicate whose loops have the `turn_limit`."""
    if hit.op is not Op.CHECK:
        return Events(folding(Reduce, select(hit, INDEX, _NOTHING), least))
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
    return Events(folding(Reduce, event, least), failures, is_nested)


def _inputs(loop: Node) -> Sequence[Node]:
    """What its body takes from outside. Only a loop within it has a use for the limit."""
    return loop.args[len(loop.literal.updates) :]


def search(
    call: Call,
    progress: int,
    sought: Events,
    length: int,
    reads: list[View],
    otherwise: int | None = None,
) -> None:
    """The call gives the index of the first hit, or else `otherwise`."""

    def finish(values: Values, _: Addresses) -> np.int64 | None:
        found = values[progress].found
        index = otherwise if found is None else found
        return None if index is None else np.int64(index)

    call.results.finish = finish
    if length <= 0:
        return
    (first_event, read), new_readback = call.workspace.number(INT64), call.runtime.readback
    failures, kinds = sought.failures, 1 << len(sought.failures).bit_length()

    def is_undecided(start: int, stop: int, values: Values, addresses: Addresses) -> bool:
        state: _Progress = values[progress]
        if (event := int(read(values, addresses))) == _NOTHING:
            repeats = state.advance(stop - start)
        else:
            index, kind = divmod(event, kinds)
            if kind == len(failures):
                state.found = start + index
                return False
            if failures[kind].kind is not Unfinished:
                raise failures[kind].exception()
            state.narrow(index, stop - start)
            repeats = True
        if repeats or stop < length:
            values[first_event.position] = readback = new_readback()
            addresses[first_event.position] = readback.address
        return repeats

    def has_hit(values: Values, _: Addresses) -> bool:
        return values[progress].found is not None

    def begin(values: Values, _: Addresses) -> bool:
        values[progress].width = FIRST_NESTED_WIDTH
        return True

    start, stop = 0, FIRST_STRETCH
    while start < length:
        stop = length if length < 2 * stop else stop
        extent, stretch = flat(stop - start), windows(reads, start, stop)
        again = partial(is_undecided, start, stop)
        before = begin if sought.is_nested and not start else None
        call.launch(sought.spec, extent, stretch, [first_event], has_hit, before, again)
        start, stop = stop, stop * GROWTH
