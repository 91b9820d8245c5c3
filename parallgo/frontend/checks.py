"""Run-time checks: the conditions under which a traced function raises.

They become one `check` node on the result. They are kept in Python's order of evaluation, so an
element reports its first failure.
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
    """A loop has reached its iteration limit."""


class IterationLimit(NamedTuple):
    """A limit on iterations: a counter falls from `most` by `step`, and 0 raises `Unfinished`."""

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
    """The checks of one trace. `path` returns the path condition of the current instruction."""

    def __init__(self, path: Callable[[], Node], location: Callable[[], str]) -> None:
        self.path, self.location = path, location
        # A further condition, set by `only_where`.
        self.guard = TRUE
        self.outcome = Outcome()
        # A token for the innermost loop being traced.
        self.loop = object()
        # The conditions of the function's own branches, whose costly sides may be skipped.
        self.tests: set[Node] = set()
        self._numbers: dict[Failure, Node] = {}
        self._on_host: list[Node] = []

    @property
    def reached(self) -> Node:
        return self.path() & self.guard

    def record(self, condition: Node, kind: type[Exception], message: str) -> None:
        if (failed := self.reached & condition) is FALSE:
            return
        failure = Failure(kind, message + self.location())
        if failed.op is Op.SCALAR and self.outcome.failed is FALSE:
            # Every element would fail alike, so the host raises, and the call need not wait.
            self._on_host.append(_raising(failed.literal, failure))
            return
        number = self._numbers.setdefault(failure, const(len(self._numbers), NUMBER))
        self.outcome = self.outcome.then(Outcome(failed, number))

    def attached(self, result: Node) -> Node:
        """`result`, made to depend on every recorded check."""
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
    outer = checks.guard
    checks.guard = outer & condition
    yield
    checks.guard = outer


@contextmanager
def on_path(path: Callable[[], Node]) -> Iterator[Checks]:
    """Overrides the path condition, for code traced between instructions, as at a join."""
    checks = current()
    outer, checks.path = checks.path, path
    yield checks
    checks.path = outer


@contextmanager
def separately() -> Iterator[Checks]:
    """Records the checks of a loop's body separately."""
    checks = current()
    outer = checks.outcome, checks.guard, checks.loop
    checks.outcome, checks.guard, checks.loop = Outcome(), TRUE, object()
    yield checks
    checks.outcome, checks.guard, checks.loop = outer
