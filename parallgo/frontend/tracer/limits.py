"""Limits on a function's size, which are checked as it is traced."""

from collections.abc import Iterator
from contextlib import contextmanager

from parallgo.base.errors import OperatorError
from parallgo.frontend.checks import IterationLimit
from parallgo.ir.graph import next_serial

MOST_STEPS = 50_000
MOST_NODES = 50_000
MOST_LOOPS = 200
DEEPEST_NESTING = 32
# A loop over a constant range is unrolled if that makes at most this many copies of its body.
MOST_COPIES = 16
# A `for` loop with at most this many iterations needs no iteration limit.
SHORT_LOOP = 1024


class Budget:
    """Counts one trace against the limits. `iteration_limit`, if any, bounds its loops."""

    def __init__(self, iteration_limit: IterationLimit | None) -> None:
        self.iteration_limit = iteration_limit
        self.copies = 1
        self._steps = self._loops = self._nesting = 0
        self._first_node = next_serial()

    def step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _too_large(f"{MOST_STEPS} steps")
        # Not every node is kept, since a loop's body may be traced again with wider types.
        check_nodes((next_serial() - self._first_node) // 4)

    def loop(self) -> None:
        self._loops += 1
        if self._loops > MOST_LOOPS:
            raise _too_large(f"{MOST_LOOPS} loops")

    @contextmanager
    def nested(self, copies: int = 1) -> Iterator[None]:
        """Inside a call, or a loop that is unrolled `copies` times."""
        if self._nesting == DEEPEST_NESTING:
            raise OperatorError(
                f"calls and loops are nested more than {DEEPEST_NESTING} deep; flatten them"
            )
        self._nesting, self.copies = self._nesting + 1, self.copies * copies
        yield
        self._nesting, self.copies = self._nesting - 1, self.copies // copies


def check_nodes(count: int) -> None:
    if count > MOST_NODES:
        raise _too_large(f"{MOST_NODES} machine operations")


def _too_large(limit: str) -> OperatorError:
    return OperatorError(
        f"the function is too large: over {limit}, with its calls inlined; "
        f"use loops in place of repeated code"
    )
