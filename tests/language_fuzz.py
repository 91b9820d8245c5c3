"""Writes random functions in the supported language.

Each variable keeps one type, and both arms of a choice have one, so that the function means
exactly what it means on NumPy scalars. Casts are written `to_i1(x)`: compiled, that is NumPy's
type; on scalars it is the documented rule, where NumPy leaves the result to the platform.
"""

import math
import random

import numpy as np

from language_checks import on_scalars

TYPES = {np.dtype(code).str[1:]: np.dtype(code) for code in "?bBhHiIqQefd"}
_BINARY = [*"+-*+-*/%&|^<>", "//", "<<", ">>", "<=", ">=", "==", "!="]
_FUNCTIONS = "abs({})|-{}|~{}|np.sign({})|np.floor({})|np.sqrt({})|np.square({})|np.rint({})"
_OF_TWO = "np.fmod({}, {})|np.gcd({}, {})|divmod({}, {})[1]|np.logical_xor({}, {})|mix({}, y={})"
_WEAK = ["0", "1", "2", "3", "7", "100", "0.5", "0.1", "True", "count", "rate", "(count + 1) // 2"]


def _exact_cast(dtype):
    def cast(x):
        if isinstance(x, float | np.floating) and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            return dtype.type(0 if x != x else int(min(max(float(x), limits.min), limits.max)))
        return np.asarray(x).astype(dtype)[()]

    return cast


def _mix(x, y, weight=3):
    if x > y:
        return x * weight + y
    return y - x * weight


def scope(compiled):
    casts = {f"to_{n}": t.type if compiled else _exact_cast(t) for n, t in TYPES.items()}
    table = np.arange(8, dtype=np.int16) ** 5
    captured = {"count": 5, "rate": 0.3, "table": table, "weights": (0.25, -1.5, 0.1)}
    return {"np": np, "math": math, "mix": _mix, **casts, **captured}


class Writer:
    def __init__(self, seed, parameters):
        """`parameters` maps names to keys of TYPES."""
        self.random = random.Random(seed)
        self.parameters = parameters
        self.types = dict(parameters)
        self.counters = []
        self.loops = 0

    def function(self):
        pick = self.random.choice
        self.result = [pick(list(TYPES)), pick(list(self.parameters.values()))]
        lines = []
        for name in "uvw":
            kind = pick([*TYPES, *self.parameters.values()])
            lines.append(f"{name} = {self.typed(kind, 2)}")
            self.types[name] = kind
        lines += [*self.block(3, False), *self.block(3, False), self.returning()]
        return "\n".join([f"def f({', '.join(self.parameters)}):", *_indented(lines)])

    def returning(self):
        members = [self.typed(kind, 2) for kind in self.result]
        return f"return {', '.join(members)}, (u, v, w)"

    def type_of(self, source):
        ones = {name: TYPES[kind].type(1) for name, kind in self.types.items()}
        names = scope(compiled=False) | ones | dict.fromkeys(self.counters, 1)
        try:
            (value,) = on_scalars(lambda _: eval(source, names), [0])
        except TypeError:
            return None
        return value.dtype.str[1:] if isinstance(value, np.generic) else None

    def typed(self, kind, depth):
        source = self.expression(depth)
        return source if self.type_of(source) == kind else f"to_{kind}({source})"

    def expression(self, depth):
        while self.type_of(source := self.candidate(depth)) is None:
            pass
        return source

    def candidate(self, depth):
        pick, roll = self.random.choice, self.random.random()
        if depth <= 0 or roll < 0.1:
            return pick(list(self.types))
        first, second = self.expression(depth - 1), self.expression(depth - 1)
        if roll < 0.6:
            pair = [first, pick([second, second, pick(_WEAK + self.counters)])]
            self.random.shuffle(pair)
            return f"({pair[0]} {pick(_BINARY)} {pair[1]})"
        if roll < 0.7:
            return f"({pick(_FUNCTIONS.split('|')).format(first)})"
        if roll < 0.78:
            return pick(_OF_TWO.split("|")).format(first, second)
        if roll < 0.83:
            return pick(
                [f"table[to_i1({first}) >> 4]", f"({second} * weights[to_u1({first}) % 3])"]
            )
        second = self.typed(self.type_of(first), depth - 1)
        forms = ["({} if {c} else {})", "min({}, {})", "max({}, {})", "({} or {})", "({} and {})"]
        return pick(forms).format(first, second, c=self.condition(depth - 1))

    def condition(self, depth):
        pick = self.random.choice
        a, b, c = (self.expression(depth - 1) for _ in range(3))
        simple = [f"{a} < {b}", f"{a} >= {pick(_WEAK)}", f"{a} != {b}", f"{a} <= {b} < {c}", a]
        simple += [f"{a} in (0, 1, 3)", f"to_u1({a}) & 1", *(f"{i} == 1" for i in self.counters)]
        if depth > 0 and self.random.random() < 0.4:
            joint = pick(["{} and {}", "{} or {}", "not ({} and {})", "({} or not {})"])
            return joint.format(pick(simple), self.condition(depth - 1))
        return pick(simple)

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        pick, roll = self.random.choice, self.random.random()
        name, other = self.random.sample(list(self.types), 2)
        kind = self.types[name]
        if depth <= 0 or roll < 0.4:
            if roll < 0.1:
                return [f"{name}, {other} = to_{kind}({other}), {self.typed(self.types[other], 1)}"]
            update = pick(["=", "=", "+=", "*="])
            return [f"{name} {update} {self.typed(kind, 2)}"]
        if roll < 0.75:
            lines = []
            for head in ["if", "elif", "else"][:: pick([1, 2, 3])]:
                lines.append(f"{head} {self.condition(2)}:" if head != "else" else "else:")
                endings = [self.returning(), *["break", "continue"] * (2 * in_loop)]
                ending = [pick(endings)] * (head != "else" and self.random.random() < 0.4)
                lines += _indented(self.block(depth - 2, in_loop) + ending)
            return lines
        return self.loop(depth, in_loop)

    def loop(self, depth, in_loop):
        pick = self.random.choice
        self.loops += 1
        counter, some = f"i{self.loops}", f"to_u1({self.expression(1)}) % 5"
        ranges = [some, "count", "2", "20", f"1, {some}", f"{some}, 0, -2", "0, count, 3"]
        head = pick(
            [
                [f"for {counter} in range({pick(ranges)}):"],
                [f"for {counter} in {pick(['(2, 5)', 'reversed(range(count))'])}:"],
                [f"{counter} = 0", f"while {counter} < 4 and ({self.condition(1)}):"],
                [f"{counter} = 0", f"while {counter} < 1 or {counter} < {some}:"],
                [f"{counter} = 0", "while True:"],
            ]
        )
        body = [f"{counter} += 1"] * (len(head) > 1)
        body += [f"if {counter} > 3:", "    break"] * ("True:" in head[-1][-5:])
        self.counters.append(counter)
        body += self.block(depth - 1, True)
        self.counters.pop()
        otherwise = ["else:", *_indented(self.block(0, in_loop))] * (self.random.random() < 0.3)
        return [*head, *_indented(body), *otherwise]


def _indented(lines):
    return [f"    {line}" for line in lines]


def random_function(seed, parameters):
    """Its source, the function to compile, and the one to call on scalars."""
    source = Writer(seed, parameters).function()
    scopes = scope(compiled=True), scope(compiled=False)
    for names in scopes:
        exec(source, names)
    return source, scopes[0]["f"], scopes[1]["f"]
