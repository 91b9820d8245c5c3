"""The cached analysis of a code object: its basic blocks, and the outer names that it reads."""

from functools import lru_cache
from types import CodeType
from typing import TypeAlias

from parallgo.frontend.reading.bytecode import Instruction
from parallgo.frontend.reading.flow import blocks_of

# The attributes that a function reads from one object, and theirs in turn.
Attributes: TypeAlias = dict[str, "Attributes"]
# A key of `Attributes` that means that the object is also used as a whole.
ITSELF = ""


class Outline:
    """Replaces the code object in a signature, since it is far quicker to hash."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.blocks = blocks_of(code)
        # By name, and by whether it is a closure variable rather than a global.
        self.outer: dict[tuple[str, bool], Attributes] = {}
        # The attributes read from the first argument, which is a method's `self`.
        self.of_self: Attributes = {}
        for block in self.blocks:
            self._note_reads(block.steps)
        self.reads = [
            (name, code.co_freevars.index(name) if in_cell else None, attributes)
            for (name, in_cell), attributes in self.outer.items()
        ]

    def _note_reads(self, steps: list[Instruction]) -> None:
        reading: Attributes | None = None
        for op, arg, _ in steps:
            if op == "attribute" and reading is not None:
                reading = reading.setdefault(arg, {})
                continue
            if reading is not None:
                reading[ITSELF] = {}
            reading = self._attributes_of(arg) if op in ("outer", "load") else None
            if op == "const" and type(arg) is CodeType:
                for (name, in_cell), attributes in outline_of(arg).outer.items():
                    is_local = in_cell and name not in self.code.co_freevars
                    known = self._attributes_of(name if is_local else (name, in_cell))
                    _merge({} if known is None else known, attributes)

    def _attributes_of(self, variable: str | tuple[str, bool]) -> Attributes | None:
        if isinstance(variable, tuple):
            return self.outer.setdefault(variable, {})
        return self.of_self if (variable,) == self.code.co_varnames[:1] else None


def _merge(known: Attributes, more: Attributes) -> None:
    for name, nested in more.items():
        _merge(known.setdefault(name, {}), nested)


def outline_of(code: CodeType) -> Outline:
    # Code objects from two files can be equal, and errors must name the right one.
    return _outline(code, code.co_filename)


@lru_cache(maxsize=4096)
def _outline(code: CodeType, _: str) -> Outline:
    return Outline(code)
