"""Symbolic sizes with guards, which let one plan serve many lengths.

A planner is given a `Symbol` for each length, and uses it as an int. Arithmetic on it is recorded
as a line of Python, and each comparison as a guard. Together the lines make a template: a function
of the sizes, which gives their plan, or None where the planner would have decided otherwise.

Any other use of a symbol, such as `range(n)` or keeping it in a closure, raises `Escaped`. The call
is then planned again with plain ints, which is right too, but slower for each new length.
"""

import operator
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

# Takes the sizes, and gives a function, or None.
Template: TypeAlias = Callable[..., Callable[..., Any] | None]


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "truediv": "/", "mod": "%"}
_ARITHMETIC |= {"lshift": "<<", "rshift": ">>", "and": "&", "or": "|"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Escaped(Exception):
    """A symbol's value went where no guard can follow it."""


class Symbol:
    __slots__ = ("__weakref__", "name", "trace", "value")

    def __init__(self, trace: "Trace", name: str, value: float) -> None:
        self.trace, self.name, self.value = trace, name, value

    def __bool__(self) -> bool:
        return bool(self.trace.computed("{} != 0", bool, self))

    def __neg__(self) -> Any:
        return self.trace.computed("-{}", operator.neg, self)

    def __abs__(self) -> Any:
        return self.trace.computed("abs({})", abs, self)

    def bit_length(self) -> Any:
        return self.trace.computed("{}.bit_length()", int.bit_length, self)

    def _escape(self, *_: object) -> NoReturn:
        self.trace.has_escaped = True
        raise Escaped

    __getattr__ = __index__ = __hash__ = __repr__ = __format__ = __round__ = __invert__ = _escape
    __pow__ = __rpow__ = __divmod__ = __rdivmod__ = __xor__ = __rxor__ = __pos__ = _escape


def _operator(name: str, sign: str, is_reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if type(other) is int and (other, sign) in ((0, "+"), (1, "*")):
            return self
        if other is self and name in _COMPARISONS:
            return name in ("eq", "le", "ge")
        if type(other) not in (Symbol, int, bool, float):
            # NumPy's numbers, among others, could compare in ways that no guard would record.
            return NotImplemented if other is None else self._escape()
        operands = (other, self) if is_reflected else (self, other)
        return self.trace.computed(f"{{}} {sign} {{}}", getattr(operator, f"__{name}__"), *operands)

    return method


for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    setattr(Symbol, f"__{_name}__", _operator(_name, _sign))
for _name, _sign in _ARITHMETIC.items():
    setattr(Symbol, f"__r{_name}__", _operator(_name, _sign, is_reflected=True))


class Trace:
    """The source of a template. Unless it `is_symbolic`, its `sizes` are the plain ints."""

    def __init__(self, sizes: Sequence[int], is_symbolic: bool = False) -> None:
        self.has_escaped, self._is_symbolic = False, is_symbolic
        self._parameters = [f"n{k}" for k in range(len(sizes))]
        self._lines: list[str] = []
        self._constants: dict[int, tuple[str, object]] = {}
        self._known: dict[str, Any] = {}
        self._symbols: list[weakref.ref[Symbol]] = []
        self.sizes: list[int] = [*map(self._symbol, self._parameters, sizes)]

    def constant(self, value: object) -> str:
        """A name for any object. Only such names reach the source, never a caller's text."""
        return self._constants.setdefault(id(value), (f"c{len(self._constants)}", value))[0]

    def define(self, code: str) -> str:
        """A name for an expression, which is evaluated once for each set of sizes."""
        self._lines.append(f"{(name := f's{len(self._lines)}')} = {code}")
        return name

    def measured(self, measure: Callable[[], int]) -> Any:
        """A number that is taken anew for each set of sizes, such as a pool's free memory."""
        return self._symbol(self.define(f"{self.constant(measure)}()"), measure())

    def computed(self, pattern: str, function: Callable[..., Any], *operands: Any) -> Any:
        code = pattern.format(*(n.name if type(n) is Symbol else self._number(n) for n in operands))
        if code not in self._known:
            value = function(*(n.value if type(n) is Symbol else n for n in operands))
            if type(value) is bool:
                self._lines.append(f"if {'not ' if value else ''}({code}): return None")
            else:
                value = self._symbol(self.define(code), value)
            self._known[code] = value
        return self._known[code]

    def template(self, last_lines: Sequence[str]) -> Template:
        """Ends the trace. Whoever else held its symbols must have let go of them."""
        self._known.clear()
        self.sizes.clear()
        if self.has_escaped or any(symbol() is not None for symbol in self._symbols):
            raise Escaped
        names = ", ".join(name for name, _ in self._constants.values())
        body = "".join(f"  {line}\n" for line in (*self._lines, *last_lines))
        head = f"def make({names}):\n def template({', '.join(self._parameters)}):\n"
        make = _compiled(f"{head}{body} return template")
        return make(*(value for _, value in self._constants.values()))

    def _number(self, number: float) -> str:
        return f"({number:d})" if isinstance(number, int) else self.constant(number)

    def _symbol(self, name: str, value: float) -> Any:
        if not self._is_symbolic:
            return value
        self._symbols.append(weakref.ref(symbol := Symbol(self, name, value)))
        return symbol


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Callable[..., Template]:
    names: dict[str, Callable[..., Template]] = {}
    exec(source, {}, names)
    return names["make"]
