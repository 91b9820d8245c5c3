"""Where a traced function would raise. Its checks become one `check` node, on its result.

They are recorded in the order in which Python would meet them, so an element reports its first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from parallgo.base.dtypes import BOOL
from parallgo.ir import failures
from parallgo.ir.failures import NUMBER, Failure
from parallgo.ir.graph import FALSE, TRUE, Node, const, select
from parallgo.ir.ops import Op


class Unfinished(Exception):
    """A loop has used up the turns that it was allowed."""


class TurnLimit(NamedTuple):
    """A loop counts down from `most` by `step`, which may be 0. At 0 it is `Unfinished`."""

    most: Node
    step: Node


class Outcome(NamedTuple):
    """Whether a check has failed, and if so the number of the first that did."""

    failed: Node = FALSE
    number: Node = const(0, NUMBER)

    def then(self, later: Outcome) -> Outcome:
        if FALSE in (self.failed, later.failed):
            return later if self.failed is FALSE else self
        return Outcome(self.failed | later.failed, select(self.failed, self.number, later.number))


class Checks:
    """Those of one trace. `path` gives the condition that leads to the current step."""

    def __init__(self, path: Callable[[], Node], place: Callable[[], str]) -> None:
        self.path, self.place = path, place
        # What must hold besides, while a part of one step is traced.
        self.narrowing = TRUE
        self.outcome = Outcome()
        # Stands for the innermost loop that is being traced.
        self.loop = object()
        self._numbers: dict[Failure, Node] = {}
        self._on_host: list[Node] = []

    @property
    def reached(self) -> Node:
        return self.path() & self.narrowing

    def record(self, condition: Node, kind: type[Exception], message: str) -> None:
        if (failed := self.reached & condition) is FALSE:
            return
        failure = Failure(kind, message + self.place())
        if failed.op is Op.SCALAR and self.outcome.failed is FALSE:
            # Every element would fail alike, so the host raises, and the call need not wait.
            self._on_host.append(_raising(failed.literal, failure))
            return
        number = self._numbers.setdefault(failure, const(len(self._numbers), NUMBER))
        self.outcome = self.outcome.then(Outcome(failed, number))

    def attached(self, result: Node) -> Node:
        """`result`, which cannot be computed without making the checks."""
        for flag in self._on_host:
            result = Node(Op.SELECT, result.dtype, (flag, result, result))
        if self.outcome.failed is FALSE:
            return result
        return failures.checked_for(result, *self.outcome, tuple(self._numbers))


def _raising(read: Callable[[Sequence[Any]], Any], failure: Failure) -> Node:
    def check(operands: Sequence[Any]) -> bool:
        if read(operands):
            raise failure.exception()
        return False

    return Node(Op.SCALAR, BOOL, literal=check)


_current: ContextVar[Checks] = ContextVar("parallgo.checks")
current = _current.get


def are_recorded() -> bool:
    return _current.get(None) is not None


@contextmanager
def recording(checks: Checks) -> Iterator[Checks]:
    token = _current.set(checks)
    try:
        yield checks
    finally:
        _current.reset(token)


def raise_if(condition: Node, kind: type[Exception], message: str) -> None:
    """Fails the call, if `condition` holds for an element that gets here."""
    if condition is not FALSE:
        current().record(condition, kind, message)


@contextmanager
def only_where(condition: Node) -> Iterator[None]:
    """The checks and loops that are traced inside take effect only where `condition` holds."""
    checks = current()
    outer = checks.narrowing
    checks.narrowing = outer & condition
    yield
    checks.narrowing = outer


@contextmanager
def on_path(path: Callable[[], Node]) -> Iterator[Checks]:
    """For what is traced between the steps, as where two paths join."""
    checks = current()
    outer, checks.path = checks.path, path
    yield checks
    checks.path = outer


@contextmanager
def apart() -> Iterator[Checks]:
    """For a loop's body, which has an outcome of its own."""
    checks = current()
    outer = checks.outcome, checks.narrowing, checks.loop
    checks.outcome, checks.narrowing, checks.loop = Outcome(), TRUE, object()
    yield checks
    checks.outcome, checks.narrowing, checks.loop = outer
