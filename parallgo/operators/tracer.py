"""Runs a function's blocks on traced numbers, which leaves its typed form.

Every block is visited, under the condition that leads to it. Where paths join, each variable
becomes a selection among the values that they bring.
"""

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

from parallgo import trees
from parallgo.errors import OperatorError
from parallgo.operators import library, loops, python_library, values
from parallgo.operators.capture import Signature
from parallgo.operators.flow import Block
from parallgo.operators.functions import Function, ItemGetter, Partial, revive
from parallgo.operators.graph import Node, walk
from parallgo.operators.machine import YIELDED, Machine, plain
from parallgo.operators.operations import operate
from parallgo.operators.paths import UNSET, Condition, Path, joined
from parallgo.operators.refusals import require_number, usable

MOST_STEPS = 50_000
MOST_NODES = 50_000
DEEPEST_NESTING = 32
# A loop over a constant range is written out if that copies its body no more often than this.
MOST_COPIES = 16

_RESULT = "<result>"
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Located(OperatorError):
    """An OperatorError that already says where it arose."""


def _place(code: CodeType, line: int) -> str:
    return f'{code.co_name}, "{code.co_filename}", line {line}'


def trace(signature: Signature, captured: Sequence[Any], args: Sequence[Any]) -> Any:
    """The number, or tuple of numbers, that the described function gives for `args`."""
    try:
        return _checked_result(_Trace().invoke(revive(signature, iter(captured), []), args, {}))
    except _Located as error:
        raise OperatorError(*error.args) from None


def _checked_result(result: Any) -> Any:
    members = trees.leaves(plain(result))
    if not members:
        raise OperatorError("an empty tuple cannot be returned; return a number")
    nodes = [n for member in members for n in values.nodes_of(require_number(member, "returned"))]
    if len(walk(nodes)) > MOST_NODES:
        raise OperatorError(
            f"the function is too large: over {MOST_NODES} machine operations; use loops"
        )
    return plain(result)


@dataclass
class _Trace(library.Caller):
    """What all the calls in one trace share."""

    frames: list["_Frame"] = field(default_factory=list)
    steps: int = 0
    nesting: int = 0
    copies: int = 1

    def invoke(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        function = usable(plain(function))
        caller: library.Caller = self.frames[-1] if self.frames else self
        if isinstance(function, Function):
            return _Frame(function, self).run(args, keywords)
        if isinstance(function, Partial):
            keywords = function.keywords | keywords
            return self.invoke(function.function, (*function.args, *args), keywords)
        if function is partial and args:
            return Partial(args[0], tuple(args[1:]), keywords)
        args = [plain(arg) for arg in args]
        if isinstance(function, ItemGetter):
            items = [caller.invoke(operator.getitem, (*args, i), {}) for i in function.indices]
            return tuple(items) if len(items) > 1 else items[0]
        if isinstance(function, partial):
            return function(*args, **keywords)
        return library.call(function, args, keywords, caller)


class _Frame(Machine):
    def __init__(self, function: Function, trace: _Trace) -> None:
        super().__init__(function)
        self.trace = trace
        self.code = function.outline.code
        self.line = self.code.co_firstlineno
        self.is_generator = bool(self.code.co_flags & inspect.CO_GENERATOR)
        self.arriving: dict[Block, list[Path]] = {}
        self.returning: list[Path] = []

    def invoke(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return self.trace.invoke(function, args, keywords)

    def run(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        callers = list(self.trace.frames)
        if any(frame.function is self.function for frame in callers):
            name = self.code.co_name
            raise OperatorError(f"recursion (of {name}) is not supported; write it as a loop")
        self.trace.frames.append(self)
        try:
            self.enter()
            result = self.result(args, keywords, callers[-1].condition if callers else ())
            if not callers:
                result = _checked_result(result)
        except _Located:
            raise
        except (OperatorError, OverflowError) as error:
            places = [_place(frame.code, frame.line) for frame in self.trace.frames[:-4:-1]]
            kind = _Located if isinstance(error, OperatorError) else OverflowError
            if kind is OverflowError and len(self.trace.frames) > len(callers) + 1:
                raise
            raise kind(f"{error} (in {'; called from '.join(places)})") from None
        self.trace.frames.pop()
        self.trace.nesting -= 1
        return result

    def enter(self) -> None:
        self.trace.nesting += 1
        if self.trace.nesting > DEEPEST_NESTING:
            raise OperatorError(
                f"calls and loops are nested more than {DEEPEST_NESTING} deep; flatten them"
            )

    def result(self, args: Sequence[Any], keywords: dict[str, Any], condition: Condition) -> Any:
        if self.code.co_flags & _ASYNCHRONOUS:
            raise OperatorError("an async function is not supported; use a plain def")
        if self.is_generator and len(self.trace.frames) == 1:
            raise OperatorError("a generator is not supported; return a value, and do not yield")
        blocks = self.function.outline.blocks
        in_loops = {name for head in blocks for block in head.loop for name in block.assigned}
        unset = dict.fromkeys(sorted(in_loops), UNSET) | {YIELDED: ()}
        variables: Any = unset | self.function.bound(args, keywords)
        self.arriving[blocks[0]] = [Path(condition, variables)]
        self.visit(blocks)
        # An inner function that is returned goes on reading these.
        self.variables = joined(self.returning).variables
        return self.read(_RESULT)

    def visit(self, blocks: list[Block]) -> None:
        for block in blocks:
            if block in self.arriving:
                self.line = block.steps[0].line
                path = joined(self.arriving.pop(block))
                (self.run_loop if block.loop else self.run_block)(block, path)

    def run_block(self, block: Block, path: Path) -> None:
        self.condition, self.variables = path.condition, dict(path.variables)
        self.stack = [self.variables.pop(k) for k in range(_depth(path))]
        self.trace.steps += len(block.steps)
        if self.trace.steps > MOST_STEPS:
            raise OperatorError(
                f"the function is too large: over {MOST_STEPS} steps, with its calls written out; "
                f"use loops"
            )
        for op, arg, self.line in block.steps[:-1]:
            getattr(self, f"do_{op}")(arg)
        op, arg, self.line = block.steps[-1]
        if op == "jump":
            self.leave(block.successors[0], self.condition, self.stack)
        elif op == "branch":
            test = python_library.truth(plain(self.stack.pop()))
            for target, condition in self.sides(block, test):
                self.leave(target, condition, self.stack)
        elif op == "next":
            self.advance(block)
        elif op == "return":
            self.finish(self.stack.pop())
        else:
            raise OperatorError(arg)

    def sides(self, block: Block, test: Node) -> list[tuple[Block, Condition]]:
        if test.op == "const":
            return [(block.successors[not test.literal], self.condition)]
        pairs = zip(block.successors, (True, False), strict=True)
        return [(target, (*self.condition, (test, outcome))) for target, outcome in pairs]

    def leave(self, target: Block, condition: Condition, stack: list[Any]) -> None:
        kept = {n: v for n, v in self.variables.items() if n in target.live or n == YIELDED}
        self.arriving.setdefault(target, []).append(Path(condition, kept | dict(enumerate(stack))))

    def advance(self, block: Block) -> None:
        iteration, position = self.stack.pop()
        series = iteration.series
        more = values.truth(operate(operator.lt, position, series.length))
        for target, self.condition in self.sides(block, more):
            pushed = [None, None]
            if target is block.successors[0]:
                state = (iteration, operate(operator.add, position, 1))
                pushed = [state, series.item(position, self.reached)]
            self.leave(target, self.condition, self.stack + pushed)

    def finish(self, result: Any) -> None:
        if self.is_generator:
            result = self.read(YIELDED)
        elif usable(result) is None:
            raise OperatorError("a path returns nothing; return a number on every path")
        elif len(self.trace.frames) == 1:
            for member in trees.leaves(plain(result)):
                require_number(member, "returned")
        shared = {n: v for n, v in self.variables.items() if n in self.code.co_cellvars}
        self.returning.append(Path(self.condition, shared | {_RESULT: result}))

    def run_loop(self, head: Block, entry: Path) -> None:
        line, copies, top = self.line, self.trace.copies, _depth(entry) - 1
        self.enter()
        is_for = head.steps[0].op == "next"
        turns = self.turns_to_write_out(entry.variables[top][0].series) if is_for else None
        if turns is None:
            assigned = {name for block in head.loop for name in block.assigned} & head.live
            changing = [*sorted(assigned), YIELDED, *[top] * is_for]
            exits = [loops.traced(entry, changing, partial(self.turn, head, line))]
        else:
            self.trace.copies *= max(turns, 1)
            exits, again = [], entry
            while again is not None:
                again, leaving = self.turn(head, line, again)  # type: ignore[assignment]
                exits.append(leaving)
        for leaving in exits:
            for target, path in leaving.items():
                self.arriving.setdefault(target, []).append(path)
        self.trace.copies = copies
        self.trace.nesting -= 1

    def turns_to_write_out(self, series: Any) -> int | None:
        """How many turns a `for` loop has, if each is to be traced with its own constants."""
        length = series.length
        if isinstance(length, values.Host) and length.constant:
            short = length.value * self.trace.copies <= MOST_COPIES
            if short or series.from_tuple or self.is_generator:
                return int(length.value)
        if self.is_generator:
            raise OperatorError("a generator needs a constant number of items; write a for loop")
        return None

    def turn(self, head: Block, line: int, path: Path) -> tuple[Path | None, loops.Exits]:
        outside, self.arriving = self.arriving, {}
        self.run_block(head, path)
        self.visit(head.loop[1:])
        self.line = line
        exits = {target: joined(paths) for target, paths in self.arriving.items()}
        self.arriving = outside
        return exits.pop(head, None), exits


def _depth(path: Path) -> int:
    return sum(type(name) is int for name in path.variables)
