"""Paths through a function, and how they are joined."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks
from parallgo.frontend.host import constant
from parallgo.frontend.refusals import UNSET, Unusable, described
from parallgo.frontend.values import Number
from parallgo.ir.graph import TRUE, Node

# A path condition: the tests taken so far, each with its outcome.
Condition: TypeAlias = tuple[tuple[Node, bool], ...]
# Keyed by a local variable's name, or by a stack slot's index.
Variables: TypeAlias = dict[str | int, Any]


# The value of an `unset_flag` once its variable has one.
IS_SET = constant(False)


def unset_flag(name: str) -> str:
    """The name of the hidden bool that is true where a variable has no value yet."""
    return f"{name}?"


@dataclass(frozen=True)
class Path:
    condition: Condition
    variables: Variables


def holds(condition: Condition) -> Node:
    return reduce(_narrowed, condition, TRUE)


# Conditions share their first tests. Without shared nodes, n branches would cost n * n of them.
@lru_cache(maxsize=4096)
def _narrowed(so_far: Node, step: tuple[Node, bool]) -> Node:
    test = step[0] if step[1] else ~step[0]
    return test if so_far is TRUE else so_far & test


def mismatch(first: Any, second: Any) -> Unusable:
    for value in (first, second):
        if isinstance(value, Unusable):
            return value
    return Unusable(
        f"a value is {described(first)} on one path and {described(second)} on another; "
        f"only numbers, and tuples of one form, can be chosen while the function runs"
    )


def are_alike_tuples(a: Any, b: Any) -> bool:
    are_tuples = isinstance(a, tuple) and isinstance(b, tuple)
    return are_tuples and len(a) == len(b) and not trees.are_named_apart(a, b)


def either(test: Node, yes: Any, no: Any) -> Any:
    if yes is no or no is UNSET:
        return yes
    if yes is UNSET:
        return no
    if are_alike_tuples(yes, no):
        return tuple.__new__(trees.kind(yes, no), map(partial(either, test), yes, no))
    if not isinstance(yes, Number) or not isinstance(no, Number):
        return mismatch(yes, no)
    try:
        return branches.either(test, yes, no)
    except OperatorError as error:
        return Unusable(str(error))


def joined(paths: list[Path]) -> Path:
    """Joins mutually exclusive paths. A variable that one of them lacks is dropped."""
    if len(paths) == 1:
        return paths[0]
    # Join the innermost branches first, which keeps the conditions short.
    numbers: dict[tuple[Node, bool], int] = {}
    paths = sorted(paths, key=lambda p: [numbers.setdefault(t, len(numbers)) for t in p.condition])
    shared = list(map(_shared_tests, paths, paths[1:]))
    while shared:
        k = max(range(len(shared)), key=lambda k: (shared[k], k))
        paths[k : k + 2] = [_pair_joined(paths[k], paths[k + 1], shared.pop(k))]
    return paths[0]


def _shared_tests(first: Path, second: Path) -> int:
    pairs = list(zip(first.condition, second.condition, strict=False))
    return next((k for k, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _pair_joined(first: Path, second: Path, shared: int) -> Path:
    condition = first.condition[:shared]
    own, other = first.condition[shared:], second.condition[shared:]
    opposite = bool(own and other) and own[0][0] is other[0][0]
    if not (opposite and len(own) == len(other) == 1):
        condition += ((holds(own) | holds(other), True),)
    test = own[0][0] if opposite else holds(own)
    yes, no = (second, first) if opposite and not own[0][1] else (first, second)
    names = [name for name in yes.variables if name in no.variables]
    with checks.on_path(lambda: holds(condition)) as trace:
        trace.tests.add(test)
        variables = {name: either(test, yes.variables[name], no.variables[name]) for name in names}
    return Path(condition, variables)
