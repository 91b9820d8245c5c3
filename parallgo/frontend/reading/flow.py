"""The control-flow graph: basic blocks, their order, natural loops and live variables."""

from dataclasses import dataclass, field
from types import CodeType

from parallgo.frontend.reading import bytecode
from parallgo.frontend.reading.bytecode import Instruction

_ENDINGS = ("jump", "branch", "next", "return", "refuse")


@dataclass(eq=False)
class BasicBlock:
    steps: list[Instruction]
    successors: list["BasicBlock"] = field(default_factory=list)
    # The variables whose values on entry may still be read.
    live: set[str] = field(default_factory=set)
    # If a loop starts here: its blocks in order, of which this is the first.
    loop: list["BasicBlock"] = field(default_factory=list)

    @property
    def assigned(self) -> set[str]:
        return {step.arg for step in self.steps if step.op in ("store", "delete")}


def blocks_of(code: CodeType) -> list[BasicBlock]:
    """The reachable basic blocks, in reverse postorder."""
    blocks = _in_order(_split(bytecode.steps(code)))
    _find_loops(blocks)
    _find_live_variables(blocks, set(code.co_cellvars))
    return blocks


def _targets(step: Instruction) -> tuple[int, ...]:
    return (step.arg,) if step.op == "jump" else step.arg if step.op in ("branch", "next") else ()


def _split(steps: list[Instruction]) -> BasicBlock:
    wanted = {label for step in steps for label in _targets(step)}
    entry = current = BasicBlock([])
    labelled: dict[int, BasicBlock] = {}
    for step in steps:
        is_open = not current.steps or current.steps[-1].op not in _ENDINGS
        if step.op != "label":
            if is_open:
                current.steps.append(step)
        elif step.arg in wanted:
            if is_open:
                current.steps.append(Instruction("jump", step.arg, step.line))
            current = labelled[step.arg] = BasicBlock([])
    for block in (entry, *labelled.values()):
        block.successors = [labelled[label] for label in _targets(block.steps[-1])]
        if block.steps[-1][:2] == ("refuse", bytecode.RAISING):
            # Or the exception's message would be refused first, as a string.
            del block.steps[:-1]
    return entry


def _in_order(entry: BasicBlock) -> list[BasicBlock]:
    finished, seen = [], {entry}
    pending = [(entry, reversed(entry.successors))]
    while pending:
        _, successors = pending[-1]
        if (unseen := next((each for each in successors if each not in seen), None)) is None:
            finished.append(pending.pop()[0])
        else:
            seen.add(unseen)
            pending.append((unseen, reversed(unseen.successors)))
    return finished[::-1]


def _find_loops(blocks: list[BasicBlock]) -> None:
    place = {block: k for k, block in enumerate(blocks)}
    before: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            before[successor].append(block)
    for head in blocks:
        pending = [block for block in before[head] if place[block] >= place[head]]
        members = {head} if pending else set()
        while pending:
            if (block := pending.pop()) not in members:
                members.add(block)
                pending += before[block]
        head.loop = sorted(members, key=place.__getitem__)
        assert not members or head.loop[0] is head, "Python's loops have one way in"


def _find_live_variables(blocks: list[BasicBlock], shared: set[str]) -> None:
    """Backward liveness analysis. Inner functions may read the `shared` variables at any time."""
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = set().union(*(successor.live for successor in block.successors))
            for step in reversed(block.steps):
                if step.op == "load":
                    live.add(step.arg)
                elif step.op in ("store", "delete"):
                    live.discard(step.arg)
            changed |= live | shared != block.live
            block.live = live | shared
