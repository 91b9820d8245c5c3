"""Runs a function's blocks once on traced numbers, which leaves its typed form.

Every block is visited, under the condition that leads to it. Where paths join, each variable
becomes a selection among the values that they bring.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from parallgo import trees
from parallgo.errors import OperatorError
from parallgo.operators import library, values
from parallgo.operators.bytecode import read_blocks
from parallgo.operators.capture import OPERAND, Signature, Unusable, outer_names
from parallgo.operators.graph import TRUE, Node

_CONSTRUCTS = {
    "build_list": "a list is not supported; use a tuple",
    "build_map": "a dict is not supported; use variables or a tuple",
    "build_set": "a set is not supported; use comparisons",
    "getiter": "a loop is not supported yet",
    "make_function": "a nested function or comprehension is not supported; define it outside",
    "Raise": "raise and assert are not supported; return a marker such as NaN",
    "SetItem": "assigning to an item is not supported; return the value",
    "SetAttr": "assigning to an attribute is not supported; return the value",
    "Yield": "a generator is not supported; return one value",
}


@dataclass(frozen=True)
class Function:
    """A Python function whose captured numbers are traced ones."""

    code: CodeType
    outer: dict[str, Any]
    # Never run: it is there to bind arguments as Python does.
    stand_in: FunctionType

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        try:
            bound = inspect.signature(self.stand_in).bind(*args, **keywords)
        except TypeError as error:
            message = f"{self.code.co_name} cannot be called with {len(args)} arguments: {error}"
            raise _Located(message, self.code, self.code.co_firstlineno) from None
        bound.apply_defaults()
        return _Frame(self, bound.arguments).run()


class _Located(OperatorError):
    """An OperatorError that already says where it arose."""

    def __init__(self, message: str, code: CodeType, line: int) -> None:
        super().__init__(f'{message} (in {code.co_name}, "{code.co_filename}", line {line})')


def revive(signature: Any, numbers: Iterator[Any]) -> Any:
    """What `capture` described, with the next of `numbers` for each of its operands."""
    if signature == OPERAND:
        return next(numbers)
    match signature:
        case ("namespace", members):
            return SimpleNamespace(**{name: revive(member, numbers) for name, member in members})
        case ("tuple", items):
            return tuple(revive(item, numbers) for item in items)
        case ("partial", names, parts):
            function, args, keywords = revive(parts, numbers)
            return partial(_invoke, function, *args, **dict(zip(names, keywords, strict=True)))
        case ("function", code, captured, defaults):
            names = [name for name, _, _ in outer_names(code)]
            outer = {name: revive(s, numbers) for name, s in zip(names, captured, strict=True)}
            stand_in = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
            if defaults:
                stand_in.__defaults__, keywords = revive(defaults[1], numbers)
                stand_in.__kwdefaults__ = dict(zip(defaults[0], keywords, strict=True))
            return Function(code, outer, stand_in)
    return signature[1]


def trace(signature: Signature, captured: Sequence[Any], args: Sequence[Any]) -> Any:
    """The number, or tuple of numbers, that the described function gives for `args`."""
    try:
        result = _invoke(revive(signature, iter(captured)), *args)
    except _Located as error:
        raise OperatorError(*error.args) from None
    return result


def _invoke(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(_usable(function), Function | partial):
        return function(*args, **keywords)
    return library.call(function, args, keywords)


def _usable(value: Any) -> Any:
    if isinstance(value, Unusable):
        raise OperatorError(value.problem)
    return value


def _literal(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_literal, value))
    if type(value) in values.WEAK_KINDS:
        return values.constant(value)
    if isinstance(value, str | bytes):
        raise OperatorError("a string is not supported; use numbers")
    return value


def _either(condition: Node, yes: Any, no: Any) -> Any:
    if yes is no:
        return yes
    if trees.form(yes) != trees.form(no):
        raise OperatorError("the branches give tuples of different forms; give them the same one")
    if type(yes) is tuple:
        return trees.mapped(partial(_either, condition), yes, no)
    yes, no = (library.require_number(arm, "chosen by a condition") for arm in (yes, no))
    return values.either(condition, yes, no)


@dataclass(frozen=True)
class _Path:
    condition: Node
    variables: dict[str, Any]


def _joined(paths: list[_Path]) -> _Path:
    whole = paths[-1]
    for path in paths[:-1]:
        shared = [name for name in path.variables if name in whole.variables]
        variables = {
            name: _either(path.condition, path.variables[name], whole.variables[name])
            for name in shared
        }
        whole = _Path(path.condition | whole.condition, variables)
    return whole


class _Frame:
    def __init__(self, function: Function, arguments: dict[str, Any]) -> None:
        self.function = function
        self.arguments = arguments
        self.line = function.code.co_firstlineno
        self.arriving: dict[int | None, list[_Path]] = {}
        self.variables: dict[str, Any] = {}

    def run(self) -> Any:
        try:
            blocks = read_blocks(self.function.code)
            self.arriving[next(iter(blocks))] = [_Path(TRUE, {})]
            for label in self.in_order(blocks):
                if label in self.arriving:
                    self.line = blocks[label][0].loc.line
                    path = _joined(self.arriving.pop(label))
                    self.variables = dict(path.variables)
                    for statement in blocks[label]:
                        self.line = statement.loc.line
                        self.execute(statement, path.condition)
            return _joined(self.arriving[None]).variables["result"]
        except _Located:
            raise
        except OperatorError as error:
            raise _Located(str(error), self.function.code, self.line) from None

    def in_order(self, blocks: dict[int, list[Any]]) -> list[int]:
        successors = {label: body[-1].get_targets() for label, body in blocks.items()}
        try:
            return list(TopologicalSorter(successors).static_order())[::-1]
        except CycleError as error:
            self.line = blocks[min(error.args[1])][-1].loc.line
            raise OperatorError(_CONSTRUCTS["getiter"]) from None

    def leave(self, target: int | None, condition: Node, variables: dict[str, Any]) -> None:
        self.arriving.setdefault(target, []).append(_Path(condition, variables))

    def execute(self, statement: Any, condition: Node) -> None:
        match type(statement).__name__:
            case "Assign":
                self.variables[statement.target.name] = self.evaluate(statement.value)
            case "Del":
                self.variables.pop(statement.value, None)
            case "Jump":
                self.leave(statement.target, condition, self.variables)
            case "Branch":
                test = values.truth(library.require_number(self.read(statement.cond), "tested"))
                if test.op != "const" or test.literal:
                    self.leave(statement.truebr, condition & test, self.variables)
                if test.op != "const" or not test.literal:
                    self.leave(statement.falsebr, condition & ~test, self.variables)
            case "Return":
                result = self.read(statement.value)
                if result is None:
                    raise OperatorError("a path returns nothing; return a number on every path")
                for member in trees.leaves(result):
                    library.require_number(member, "returned")
                self.leave(None, condition, {"result": result})
            case other:
                raise _unsupported(other.removeprefix("Static").removeprefix("Dynamic"))

    def read(self, variable: Any) -> Any:
        if variable.name not in self.variables:
            name = variable.name.partition(".")[0]
            raise OperatorError(f"{name} may be unset here; give it a value on every path")
        return _usable(self.variables[variable.name])

    def evaluate(self, value: Any) -> Any:
        match type(value).__name__:
            case "Arg":
                return self.arguments[value.name]
            case "Const":
                return _literal(value.value)
            case "Var":
                return self.read(value)
            case "Global" | "FreeVar":
                # Numba adds globals of its own, such as the `bool` before each branch.
                return _usable(self.function.outer.get(value.name, value.value))
            case "Expr":
                return self.expression(value)
            case other:
                raise _unsupported(other)

    def expression(self, node: Any) -> Any:
        match node.op:
            case "binop" | "inplace_binop":
                function = node.fn if node.op == "binop" else node.immutable_fn
                return _invoke(function, self.read(node.lhs), self.read(node.rhs))
            case "unary":
                return _invoke(node.fn, self.read(node.value))
            case "cast":
                return self.read(node.value)
            case "call" if node.vararg is None and node.varkwarg is None:
                keywords = {name: self.read(value) for name, value in node.kws}
                return _invoke(self.read(node.func), *map(self.read, node.args), **keywords)
            case "getattr":
                return self.attribute(self.read(node.value), node.attr)
            case "build_tuple":
                return tuple(map(self.read, node.items))
            case "exhaust_iter":
                items = self.read(node.value)
                if type(items) is not tuple or len(items) != node.count:
                    raise OperatorError(f"only a tuple of {node.count} can be unpacked here")
                return items
            case "static_getitem":
                return self.item(self.read(node.value), _literal(node.index))
            case "getitem":
                return self.item(self.read(node.value), self.read(node.index))
            case other:
                raise _unsupported(other)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, SimpleNamespace | ModuleType) and hasattr(owner, name):
            return _literal(_usable(getattr(owner, name)))
        raise OperatorError(f"the attribute {name} is not supported")

    def item(self, items: Any, index: Any) -> Any:
        if type(items) is not tuple or not getattr(index, "constant", False):
            raise OperatorError("only a tuple can be indexed, and only by a constant")
        try:
            return items[index.read(())]
        except (IndexError, TypeError) as error:
            raise OperatorError(str(error)) from None


def _unsupported(construct: str) -> OperatorError:
    return OperatorError(_CONSTRUCTS.get(construct, f"{construct} is not supported"))
