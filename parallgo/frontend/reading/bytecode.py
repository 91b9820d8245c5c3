"""Translates CPython's bytecode into steps: instructions that are the same in every version.

Unlike source, bytecode exists in a REPL and tells two lambdas on one line apart. The steps work on
a stack, as CPython's do, but without the NULL slots of its calls.

    label     marks the offset `arg`, for the steps that go there
    jump      to `arg`
    branch    pops a value, and goes to `arg[0]` if it is true, else to `arg[1]`
    next      pushes a loop's next item and goes to `arg[0]`; or pushes None, and goes to `arg[1]`
    refuse    an error, whose message is `arg`

The tracer's method `do_x` executes the step `x`.
"""

import dis
import operator
import sys
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from parallgo.frontend import refusals

NEWEST_PYTHON = (3, 15)
MOST_CODE_BYTES = 200_000
# The parameter of a comprehension's or a generator expression's function.
_ITERABLE = ".0"


class Instruction(NamedTuple):
    op: str
    arg: Any
    line: int


_OPERATORS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"},
    **{"**": "pow", "<<": "lshift", ">>": "rshift", "&": "and_", "|": "or_", "^": "xor"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    **{"@": "matmul", "[]": "getitem"},
}
_NOT, _TRUTH = (("operate", (function, 1)) for function in (operator.not_, operator.truth))
_POP, _NONE, _ITEM = ("pop", None), ("const", None), ("operate", (operator.getitem, 2))
# From 3.15 a loop's state takes two slots. The steps keep it in the upper one.
_LOOP_SLOTS = 1 if sys.version_info < (3, 15) else 2
_FIXED: dict[str, list[tuple[str, Any]]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "PUSH_NULL", "EXTENDED_ARG", "KW_NAMES")},
    **{name: [] for name in ("MAKE_CELL", "COPY_FREE_VARS", "NOT_TAKEN")},
    "POP_TOP": [_POP],
    "POP_ITER": [_POP] * _LOOP_SLOTS,
    "END_FOR": [_POP] * (2 if sys.version_info < (3, 13) else 1),
    "UNARY_NEGATIVE": [("operate", (operator.neg, 1))],
    "UNARY_POSITIVE": [("operate", (operator.pos, 1))],
    "UNARY_INVERT": [("operate", (operator.invert, 1))],
    "UNARY_NOT": [_NOT],
    "TO_BOOL": [_TRUTH],
    "BINARY_SUBSCR": [_ITEM],
    "BINARY_SLICE": [("slice", 2), _ITEM],
    "LIST_TO_TUPLE": [("list_to_tuple", None)],
    "LIST_APPEND": [("tuple", 1), ("extend", None)],
    "LIST_EXTEND": [("extend", None)],
    "RETURN_VALUE": [("return", None)],
    "RETURN_GENERATOR": [_NONE],
    "YIELD_VALUE": [("collect", None), _NONE],
    "LOAD_ASSERTION_ERROR": [_NONE],
}
_COMMON_CONSTANTS = {repr(value): value for value in ("", True, False, -1)}
_WITH_NUMBER = {
    "COPY": "copy",
    "SWAP": "swap",
    "BUILD_TUPLE": "tuple",
    "BUILD_SLICE": "slice",
    "UNPACK_SEQUENCE": "unpack",
    "UNPACK_EX": "unpack_starred",
    "SET_FUNCTION_ATTRIBUTE": "set_defaults",
}
RAISING = "raise and assert are not supported; return a marker, such as NaN, and test for it"
_HANDLING = "try and with are not supported; nothing raises here, so test the value with if"
_COMPREHENSION = "a list, set or dict comprehension is not supported; use tuple(... for ...)"
_TOO_NEW = "this Python's bytecode is not known; upgrade parallgo"
_TOO_LARGE = "the function is too large; use loops and captured arrays"
_REFUSED = {
    "RAISE": RAISING,
    "LOAD_FAST_AND_CLEAR": _COMPREHENSION,
    "MAP": refusals.DICT,
    "DICT": refusals.DICT,
    "BUILD_SET": refusals.SET,
    "FORMAT": refusals.STRING,
    "CONVERT_VALUE": refusals.STRING,
    "_SUBSCR": "assigning to an item is not supported; return the value",
    "STORE_SLICE": "assigning to a slice is not supported; return the value",
    "_ATTR": "assigning to an attribute is not supported; return the value",
    "_GLOBAL": "assigning to a global variable is not supported; return the value",
    "_DEREF": "assigning to a nonlocal variable is not supported; return the value",
    "IMPORT": "import is not supported inside the function; import outside it",
    "LOAD_BUILD_CLASS": "a class is not supported; use functions and tuples",
    "MATCH": "match on anything but numbers is not supported; use if, or unpack the tuple",
    "YIELD_FROM": "yield from is not supported; use a for loop",
}


def steps(code: CodeType) -> list[Instruction]:
    line = code.co_firstlineno
    if sys.version_info[:2] > NEWEST_PYTHON:
        return [Instruction("refuse", _TOO_NEW, line)]
    if len(code.co_code) > MOST_CODE_BYTES:
        return [Instruction("refuse", _TOO_LARGE, line)]
    instructions = [each for each in dis.Bytecode(code) if each.opname != "EXTENDED_ARG"]
    if any(each.opname == "PUSH_EXC_INFO" for each in instructions):
        return [Instruction("refuse", _HANDLING, _line_of_try(code, instructions))]
    found: list[Instruction] = []
    start, defining, comprehensions = 0, False, _comprehension_calls(instructions)
    for k, instruction in enumerate(instructions):
        line = (instruction.positions and instruction.positions.lineno) or line
        # A jump goes to the first of the prefixes that widen an instruction's argument.
        found.append(Instruction("label", start, line))
        start = _end_of(code, instruction)
        before, after = instructions[max(k - 2, 0) : k], instructions[k + 1 : k + 3]
        if type(instruction.argval) is CodeType:
            defining = instruction.argval.co_name.isidentifier()
        defining &= not instruction.opname.startswith("STORE")
        around = _Neighbours(code, before, after, start, defining, k in comprehensions)
        found += (Instruction(op, arg, line) for op, arg in _translated(instruction, around))
    return found


def _comprehension_calls(instructions: list[dis.Instruction]) -> set[int]:
    """The indices of the instructions that call a comprehension or a generator expression.

    From 3.15 such a call looks like any other. It is the one whose result takes that function's
    place on the stack.
    """
    offsets = [each.offset for each in instructions]
    calls: set[int] = set()
    # An instruction's number, and the depth of the stack before it, above the function.
    pending = [
        (k + 1, int(bool(each.argval.co_freevars)))
        for k, each in enumerate(instructions)
        if type(each.argval) is CodeType and each.argval.co_varnames[:1] == (_ITERABLE,)
    ]
    seen = set()
    while pending:
        k, depth = state = pending.pop()
        if state in seen:
            continue
        seen.add(state)
        each = instructions[k]
        if each.opcode in dis.hasjrel:
            jumped = depth + dis.stack_effect(each.opcode, each.arg, jump=True)
            pending.append((bisect_left(offsets, each.argval), jumped))
        depth += dis.stack_effect(each.opcode, each.arg, jump=False)
        if each.opname == "CALL" and depth == 0:
            calls.add(k)
        elif not each.opname.startswith(("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN", "RAISE")):
            pending.append((k + 1, depth))
    return calls


def _end_of(code: CodeType, instruction: dis.Instruction) -> int:
    end, raw = instruction.offset + 2, code.co_code
    while end < len(raw) and raw[end] == dis.opmap["CACHE"]:
        end += 2
    return end


def _line_of_try(code: CodeType, instructions: list[dis.Instruction]) -> int:
    first = min(entry.start for entry in dis.Bytecode(code).exception_entries)  # type: ignore[attr-defined]
    before = [each.positions for each in instructions if each.offset < first]
    return (before and before[-1] and before[-1].lineno) or code.co_firstlineno


class _Neighbours(NamedTuple):
    code: CodeType
    before: list[dis.Instruction]
    after: list[dis.Instruction]
    next_offset: int
    # Between a `def` and the storing of its name, where every call is of a decorator.
    defining: bool
    calls_comprehension: bool

    def previous(self) -> dis.Instruction:
        return self.before[-2 if self.before[-1].opname == "PRECALL" else -1]

    def keywords_are_next(self) -> bool:
        """Whether the next instruction is a starred call that takes keywords."""
        return self.after[0].opname == "CALL_FUNCTION_EX" and self.after[0].arg != 0


def _translated(instruction: dis.Instruction, around: _Neighbours) -> Iterator[tuple[str, Any]]:
    name, value, number = instruction.opname, instruction.argval, instruction.arg or 0
    name = instruction.argrepr.removeprefix("INTRINSIC_") if name == "CALL_INTRINSIC_1" else name
    free = around.code.co_freevars
    if name in _FIXED:
        yield from _FIXED[name]
    elif name in _WITH_NUMBER:
        yield _WITH_NUMBER[name], number
    elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"):
        yield "const", value
        if name == "RETURN_CONST":
            yield "return", None
    elif name == "LOAD_COMMON_CONSTANT":
        # CPython compares a name with this built-in to take a shortcut. None forces the usual call.
        yield "const", _COMMON_CONSTANTS.get(instruction.argrepr)
    elif name == "GET_ITER":
        yield from _iteration(around)
    elif name == "LOAD_GLOBAL" or (name == "LOAD_DEREF" and value in free):
        yield "outer", (value, name == "LOAD_DEREF")
    elif ("FAST" in name and "CLEAR" not in name) or name == "LOAD_CLOSURE":
        yield from _local_accesses(name, value, around.code)
    elif name.endswith("_DEREF") and value not in free:
        yield name.partition("_")[0].lower(), value
    elif name in ("LOAD_ATTR", "LOAD_METHOD"):
        yield "attribute", value
    elif "JUMP" in name or name == "FOR_ITER":
        yield from _jumps(name, value, around.next_offset)
    elif name in ("BINARY_OP", "COMPARE_OP"):
        symbol = value if name == "COMPARE_OP" else instruction.argrepr.removesuffix("=")
        yield "operate", (getattr(operator, _OPERATORS[symbol]), 2)
        if instruction.argrepr.startswith("bool"):
            yield _TRUTH
    elif name == "IS_OP":
        yield "operate", (operator.is_not if number else operator.is_, 2)
    elif name == "CONTAINS_OP":
        yield from (("swap", 2), ("operate", (operator.contains, 2)))
        if number:
            yield _NOT
    elif name == "BUILD_LIST":
        yield from (("tuple", number), ("tuple_to_list", None))
    elif name == "MAKE_FUNCTION":
        yield "function", None
        yield from (("set_defaults", flag) for flag in (8, 4, 2, 1) if number & flag)
    else:
        yield from _calls(name, number, around)


def _local_accesses(name: str, value: Any, code: CodeType) -> Iterator[tuple[str, Any]]:
    verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
    for verb, variable in zip(verbs, value if len(verbs) > 1 else [value], strict=True):
        # This loads the cell itself, which is unused: inner functions read the outer frame.
        is_cell = variable in code.co_cellvars + code.co_freevars
        yield _NONE if is_cell else (verb, variable)


def _iteration(around: _Neighbours) -> Iterator[tuple[str, Any]]:
    # A generator expression's caller has begun its iteration.
    previous = around.previous()
    if not ("FAST" in previous.opname and previous.argval == _ITERABLE):
        yield "iterate", None
    if _LOOP_SLOTS == 2:
        yield from (_NONE, ("swap", 2))


def _jumps(name: str, target: int, following: int) -> Iterator[tuple[str, Any]]:
    if name == "FOR_ITER" and sys.version_info < (3, 12):
        # Here the jump itself drops the iterator. Negative labels are no instruction's.
        yield from (("next", (following, -following)), ("label", -following), _POP, _POP)
        yield "jump", target
    elif name == "FOR_ITER":
        yield "next", (following, target)
    elif "_IF_" not in name:
        yield "jump", target
    elif name.endswith("_OR_POP"):
        yield "copy", 1
        yield "branch", (target, -following) if "TRUE" in name else (-following, target)
        yield from (("label", -following), _POP)
    else:
        if name.endswith("NONE"):
            yield from (_NONE, ("operate", (operator.is_, 2)))
        negated = name.endswith(("FALSE", "NOT_NONE"))
        yield "branch", (following, target) if negated else (target, following)


def _calls(name: str, count: int, around: _Neighbours) -> Iterator[tuple[str, Any]]:
    if name == "CALL":
        previous = around.previous()
        names = around.code.co_consts[previous.arg or 0] if previous.opname == "KW_NAMES" else ()
        if around.calls_comprehension and previous.opname != "GET_ITER":
            yield "iterate", None
        # A generator expression and a decorator take their argument where a method's owner goes.
        if around.calls_comprehension or around.defining:
            count += 1
        yield "call", (count, names)
    elif name == "CALL_KW":
        yield from (_POP, ("call", (count, around.previous().argval)))
    elif name == "CALL_FUNCTION_EX":
        with_keywords = count & 1 or around.previous().opname in ("DICT_MERGE", "BUILD_MAP")
        yield "call_starred", bool(with_keywords)
    elif name == "BUILD_MAP" and around.keywords_are_next():
        yield from (("tuple", 2 * count), ("keywords", None))
    elif name == "BUILD_CONST_KEY_MAP" and around.keywords_are_next():
        yield from (_POP, ("tuple", count), ("keywords", around.previous().argval))
    elif name == "BUILD_MAP" and not count and around.after[-1].opname == "DICT_MERGE":
        # Passing on `**keywords` copies them into an empty dict.
        yield _NONE
    elif name == "DICT_MERGE":
        yield from (("swap", 2), _POP)
    else:
        unknown = f"the instruction {name} is not supported; use plainer Python"
        yield "refuse", next((text for part, text in _REFUSED.items() if part in name), unknown)
