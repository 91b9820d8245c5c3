"""One call of a function, traced by if-conversion.

Every basic block is visited under its path condition. Where paths join, each variable becomes a
select among their values.
"""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.frontend import values
from parallgo.frontend.host import is_constant
from parallgo.frontend.library import Invoke, python_functions
from parallgo.frontend.library.sequences import COLLECTING, ItemFold, LazySequence
from parallgo.frontend.operations import add, is_less
from parallgo.frontend.reading.bytecode import Instruction
from parallgo.frontend.reading.flow import BasicBlock
from parallgo.frontend.refusals import UNSET, require_number, usable
from parallgo.frontend.tracer import loops
from parallgo.frontend.tracer.functions import Function, plain
from parallgo.frontend.tracer.limits import MOST_COPIES, SHORT_LOOP, Budget
from parallgo.frontend.tracer.machine import Machine
from parallgo.frontend.tracer.paths import IS_SET, Condition, Path, Variables, joined, unset_flag
from parallgo.ir.graph import FALSE, Node
from parallgo.ir.ops import Op

# The variable for the return value, or a generator's fold state. No identifier has this name.
_RESULT = "<result>"


class Frame(Machine):
    """One call. For a generator, `fold` consumes the items that it yields."""

    def __init__(
        self,
        function: Function,
        invoke: Invoke,
        budget: Budget,
        fold: ItemFold | None,
        is_outermost: bool,
    ) -> None:
        super().__init__(function, invoke)
        self.budget, self.fold, self.is_outermost = budget, fold, is_outermost
        self.code = function.outline.code
        self.line = self.code.co_firstlineno
        self.arriving: dict[BasicBlock, list[Path]] = {}
        self.returning: list[Path] = []
        # The block to which a generator jumps when its fold ends early.
        self.stop = BasicBlock([Instruction("return", None, self.line)])

    def location(self) -> str:
        return f'{self.code.co_name}, "{self.code.co_filename}", line {self.line}'

    def run(self, args: Sequence[Any], keywords: dict[str, Any], condition: Condition) -> Any:
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise OperatorError("an async function is not supported; use a plain def")
        if self.code.co_flags & inspect.CO_GENERATOR and not self.fold:
            raise OperatorError("a generator is not supported; return a value, and do not yield")
        blocks = self.function.outline.blocks
        arguments = self.function.bound(args, keywords)
        variables: Variables = {}
        for name in sorted(self.set_by_loops):
            variables[name] = UNSET
            variables[unset_flag(name)] = IS_SET if name in arguments else values.constant(True)
        variables.update(arguments.items())
        variables[_RESULT] = self.fold and self.fold.start
        self.arriving[blocks[0]] = [Path(condition, variables)]
        self.visit([*blocks, self.stop])
        # An inner function that is returned goes on reading these.
        self.variables = joined(self.returning).variables
        return self.read(_RESULT)

    def visit(self, blocks: list[BasicBlock]) -> None:
        for block in blocks:
            if block in self.arriving:
                self.line = block.steps[0].line
                if path := self.entered(block):
                    (self.run_loop if block.loop else self.run_block)(block, path)

    def entered(self, block: BasicBlock) -> Path | None:
        """Joins the paths into a block. At a `for` loop, those with no next item leave."""
        path = joined(self.arriving.pop(block))
        if not _is_for_loop(block):
            return path
        self.follow(path)
        return Path(self.condition, path.variables) if self.has_next(block) else None

    def has_next(self, block: BasicBlock) -> bool:
        """Whether some elements may have a next item. The path goes on with those alone."""
        iteration, position = self.stack[-1]
        more = is_less(position, iteration.sequence.length)
        has_next = False
        for target, condition in self.sides(block, more):
            if target is block.successors[0]:
                has_next, self.condition = True, condition
            else:
                self.leave(target, condition, [*self.stack[:-1], None, None])
        return has_next

    def follow(self, path: Path) -> None:
        self.condition, self.variables = path.condition, dict(path.variables)
        self.stack = [self.variables.pop(k) for k in range(_depth(path))]

    def run_block(self, block: BasicBlock, path: Path) -> None:
        self.follow(path)
        for op, arg, line in block.steps:
            self.line = line
            self.budget.step()
            getattr(self, f"do_{op}")(block if op in ("jump", "branch", "next") else arg)

    def do_refuse(self, problem: str) -> None:
        raise OperatorError(problem)

    def do_jump(self, block: BasicBlock) -> None:
        self.leave(block.successors[0], self.condition, self.stack)

    def do_branch(self, block: BasicBlock) -> None:
        for target, condition in self.sides(block, python_functions.truth(plain(self.stack.pop()))):
            self.leave(target, condition, self.stack)

    def do_next(self, block: BasicBlock) -> None:
        # Loops are rotated: the test for a next item comes at the end of each iteration.
        if not _is_for_loop(block) and not self.has_next(block):
            return
        iteration, position = self.stack.pop()
        state = (iteration, add(position, 1))
        item = iteration.sequence.item(position)
        self.leave(block.successors[0], self.condition, [*self.stack, state, item])

    def do_collect(self, _: None) -> None:
        assert self.fold
        state = self.fold.step(self.read(_RESULT), plain(self.stack.pop()))
        self.variables[_RESULT] = state
        if self.fold.is_done and (is_done := self.fold.is_done(state)) is not FALSE:
            self.leave(self.stop, (*self.condition, (is_done, True)), [])
            self.condition += ((is_done, False),)
            self.variables[_RESULT] = self.fold.start

    def do_return(self, _: None) -> None:
        result = self.read(_RESULT) if self.fold else usable(self.stack.pop())
        if result is None:
            raise OperatorError("a path returns nothing; return a number on every path")
        if self.is_outermost:
            for member in trees.leaves(plain(result)):
                require_number(member, "returned")
        shared: Variables = {n: v for n, v in self.variables.items() if n in self.code.co_cellvars}
        self.returning.append(Path(self.condition, {**shared, _RESULT: result}))

    def sides(self, block: BasicBlock, test: Node) -> list[tuple[BasicBlock, Condition]]:
        if test.op is Op.CONST:
            return [(block.successors[0 if test.literal else 1], self.condition)]
        pairs = zip(block.successors, (True, False), strict=True)
        return [(target, (*self.condition, (test, outcome))) for target, outcome in pairs]

    def leave(self, target: BasicBlock, condition: Condition, stack: list[Any]) -> None:
        kept: Variables = dict(enumerate(stack))
        live = {_RESULT, *target.live, *map(unset_flag, target.live & self.set_by_loops)}
        kept.update((name, value) for name, value in self.variables.items() if name in live)
        self.arriving.setdefault(target, []).append(Path(condition, kept))

    def run_loop(self, head: BasicBlock, entry: Path) -> None:
        trace_body, top = partial(self.trace_body, head, self.line), _depth(entry) - 1
        is_for = _is_for_loop(head)
        sequence = entry.variables[top][0].sequence if is_for else None
        copies = self.copies_of(sequence) if sequence else 0
        exits = []
        with self.budget.nested(copies or 1):
            if copies:
                again: Path | None = entry
                while again:
                    again, leaving = trace_body(again)
                    exits.append(leaving)
            else:
                self.budget.loop()
                assigned = sorted({n for block in head.loop for n in block.assigned} & head.live)
                flags = [
                    f for f in map(unset_flag, assigned) if entry.variables.get(f) is not IS_SET
                ]
                changing: list[str | int] = [*assigned, *flags, _RESULT, *([top] if is_for else [])]
                is_short = sequence and values.interval_of(sequence.length).high <= SHORT_LOOP
                iteration_limit = None if is_short else self.budget.iteration_limit
                exits.append(loops.traced(entry, changing, trace_body, iteration_limit))
        for leaving in exits:
            for target, path in leaving.items():
                self.arriving.setdefault(target, []).append(path)

    def copies_of(self, sequence: LazySequence) -> int:
        """How many times to unroll a `for` loop; 0 if it stays a loop."""
        length, makes_tuple = sequence.length, self.fold is COLLECTING
        if is_constant(length):
            short = length.value * self.budget.copies <= MOST_COPIES
            return max(int(length.value), 1) if short or sequence.from_tuple or makes_tuple else 0
        if makes_tuple:
            raise OperatorError(
                "only sum, math.prod, min, max, any and all take a generator whose length is not "
                "a constant; write a for loop"
            )
        return 0

    def trace_body(
        self, head: BasicBlock, line: int, path: Path
    ) -> tuple[Path | None, loops.Exits]:
        outside, self.arriving = self.arriving, {}
        self.run_block(head, path)
        self.visit(head.loop[1:])
        self.line = line
        again = self.entered(head) if head in self.arriving else None
        exits = {target: joined(paths) for target, paths in self.arriving.items()}
        self.arriving = outside
        return again, exits


def _is_for_loop(block: BasicBlock) -> bool:
    """False for a `for` whose body always breaks or returns."""
    return bool(block.loop) and block.steps[0].op == "next"


def _depth(path: Path) -> int:
    return sum(type(name) is int for name in path.variables)
