"""A stack machine for the instructions that do not jump."""

from dataclasses import dataclass, replace
from typing import Any

from parallgo.base.errors import OperatorError
from parallgo.frontend import checks, refusals
from parallgo.frontend.host import constant
from parallgo.frontend.library import Invoke, sequences
from parallgo.frontend.library.attributes import attribute, literal
from parallgo.frontend.reading.outline import outline_of
from parallgo.frontend.refusals import Text, Unusable, usable
from parallgo.frontend.tracer.functions import Function, plain
from parallgo.frontend.tracer.paths import IS_SET, Condition, Variables, unset_flag
from parallgo.frontend.values import truth


@dataclass(frozen=True)
class _TupleBuilder(Unusable):
    """The temporary list with which CPython builds `(*a, b)`. Any other use of it is refused."""

    items: tuple[Any, ...]


class Machine:
    """The stack and variables of one call. `do_x` executes the instruction `x`."""

    def __init__(self, function: Function, invoke: Invoke) -> None:
        self.function, self.invoke = function, invoke
        self.condition: Condition = ()
        self.variables: Variables = {}
        self.stack: list[Any] = []
        # The variables that a loop sets. Each has a flag, for where it has no value yet.
        in_loops = (block for head in function.outline.blocks for block in head.loop)
        self.set_by_loops = {name for block in in_loops for name in block.assigned}

    def take(self, count: int) -> list[Any]:
        cut = len(self.stack) - count
        taken = self.stack[cut:]
        del self.stack[cut:]
        return taken

    def read(self, name: str) -> Any:
        if name not in self.variables:
            raise OperatorError(f"{name} may be unset here; give it a value on every path")
        value = usable(self.variables[name])
        if (is_unset := self.variables.get(unset_flag(name), IS_SET)) is not IS_SET:
            problem = f"{name} has no value, since no loop has set it; give it one before the loop"
            checks.raise_if(truth(is_unset), UnboundLocalError, problem)
        return value

    def do_const(self, value: Any) -> None:
        self.stack.append(literal(value))

    def do_load(self, name: str) -> None:
        self.stack.append(self.read(name))

    def do_outer(self, key: tuple[str, bool]) -> None:
        value = self.function.outer(key)
        self.stack.append(value if isinstance(value, Text) else usable(value))

    def do_store(self, name: str) -> None:
        self.variables[name] = usable(self.stack.pop())
        if name in self.set_by_loops:
            self.variables[unset_flag(name)] = IS_SET

    def do_delete(self, name: str) -> None:
        self.variables.pop(name, None)

    def do_pop(self, _: None) -> None:
        self.stack.pop()

    def do_copy(self, depth: int) -> None:
        self.stack.append(self.stack[-depth])

    def do_swap(self, depth: int) -> None:
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]

    def do_attribute(self, name: str) -> None:
        self.stack.append(attribute(usable(self.stack.pop()), name))

    def do_operate(self, operation: tuple[Any, int]) -> None:
        function, count = operation
        self.stack.append(self.invoke(function, self.take(count), {}))

    def do_call(self, shape: tuple[int, tuple[str, ...]]) -> None:
        count, names = shape
        keywords = dict(zip(names, self.take(len(names)), strict=True))
        function, *args = self.take(1 + count - len(names))
        self.stack.append(self.invoke(function, args, keywords))

    def do_keywords(self, names: tuple[str, ...] | None) -> None:
        """The keywords of `f(*args, name=value)`. Without `names`, each precedes its value."""
        items = self.stack.pop()
        if names is None:
            names, items = tuple(name.text for name in items[::2]), items[1::2]
        self.stack.append(dict(zip(names, items, strict=True)))

    def do_call_starred(self, with_keywords: bool) -> None:
        keywords = usable(self.stack.pop()) if with_keywords else {}
        if type(keywords) is not dict:
            raise OperatorError(refusals.DICT)
        function, args = self.take(2)
        self.stack.append(self.invoke(function, self.members(args), keywords))

    def members(self, value: Any) -> tuple[Any, ...]:
        return sequences.as_tuple(plain(value, deep=False), "unpacked")

    def do_tuple(self, count: int) -> None:
        self.stack.append(sequences.bounded(tuple(self.take(count))))

    def do_slice(self, count: int) -> None:
        self.stack.append(slice(*self.take(count)))

    def do_unpack(self, count: int) -> None:
        value = plain(self.stack.pop(), deep=False)
        self.stack += sequences.unpacked(value, count)[::-1]

    def do_unpack_starred(self, counts: int) -> None:
        after, before = divmod(counts, 256)
        items = self.members(self.stack.pop())
        if (end := len(items) - after) < before:
            raise OperatorError(f"a tuple of {len(items)} has too few items for these names")
        self.stack += (*items[:before], items[before:end], *items[end:])[::-1]

    def do_tuple_to_list(self, _: None) -> None:
        self.stack.append(_TupleBuilder(refusals.LIST, self.stack.pop()))

    def do_extend(self, _: None) -> None:
        builder, more = self.take(2)
        if not isinstance(builder, _TupleBuilder):
            raise OperatorError(refusals.LIST)
        items = sequences.bounded(builder.items + self.members(more))
        self.stack.append(replace(builder, items=items))

    def do_list_to_tuple(self, _: None) -> None:
        if not isinstance(builder := self.stack.pop(), _TupleBuilder):
            raise OperatorError(refusals.LIST)
        self.stack.append(builder.items)

    def do_iterate(self, _: None) -> None:
        value = self.stack.pop()
        if not (type(value) is tuple and len(value) == 2 and isinstance(value[0], Iteration)):
            sequence = sequences.as_sequence(plain(value, deep=False), "iterated")
            value = (Iteration(sequence), constant(0))
        self.stack.append(value)

    def do_function(self, _: None) -> None:
        def outer(key: tuple[str, bool]) -> Any:
            is_local = key[1] and key[0] not in self.function.outline.code.co_freevars
            return self.read(key[0]) if is_local else self.function.outer(key)

        self.stack.append(Function(outline_of(self.stack.pop()), outer))

    def do_set_defaults(self, flag: int) -> None:
        """Gives a new function its defaults. Its closure and annotations are not needed."""
        given = self.stack.pop(-2)
        if flag == 1:
            self.stack[-1].defaults = given


@dataclass(frozen=True, eq=False)
class Iteration:
    """A `for` loop's iterator. Its state on the stack is the pair of this and a position."""

    sequence: sequences.LazySequence
