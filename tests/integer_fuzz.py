"""Writes random functions of integers: NumPy's at their extremes, and Python's in loops.

`a` and `b` are of one NumPy type, `p` and `q` are Python's, and `m` is either by its branch. Plain
Python is the reference. There `seen` notes whether any Python integer has outgrown int64.
"""

import math
import random

import numpy as np

_OPERATORS = [*"+-*+-*%&|^", "//"]
_SMALL = ["0", "1", "2", "3", "7", "100", "count"]
_LARGE = ["-1", "-1000", "2**31", "2**62", "-(2**63)", "2**63 - 1", "0x9E3779B97F4A7C15", "mask"]
_OF_PYTHONS = [
    *("-{}", "abs({})", "~{}", "({}) & (2**64 - 1)", "({}) % 2**32", "({}) & mask", "({}) % 1009"),
    *("({}) << ({}) % 70", "({}) >> ({}) % 70", "({}) ** (({}) % 5)", "min({}, {})"),
    *("math.gcd({}, {})", "math.factorial(({}) % 23)", "math.isqrt({})", "round({}, -1)"),
]
_OF_NUMPYS = ["-{}", "abs({})", "~{}", "({}) ** (({}) & 3)", "min({}, {})", "max({}, {})"]


class TooLarge(ArithmeticError):
    """Python itself would take too long."""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def function(self):
        lines = ["p, q = py(a), py(b) % 9", f"m = {self.random.choice(_SMALL)}"]
        lines += [*self.block(2), *self.block(2)]
        results = [self.python(1), "q", "py(m)", f"py({self.numpy(2)})", f"py({self.numpy(1)})"]
        lines.append(f"return {', '.join(f'seen({each}) % 2**63' for each in results)}")
        return "\n".join(["def f(a, b):", *_indented(lines)])

    def python(self, depth):
        pick, roll = self.random.choice, self.random.random()
        if depth <= 0:
            return pick(["p", "q", "q", "seen(int(a))", "py(b)", "py(m)", *self.counters])
        first, second = self.python(depth - 1), self.python(depth - 1)
        if roll < 0.6:
            pair = [first, pick([second, second, pick(_SMALL), f"seen({pick(_LARGE)})"])]
            self.random.shuffle(pair)
            return f"seen({pair[0]} {pick(_OPERATORS)} {pair[1]})"
        if roll < 0.9:
            return f"seen({pick(_OF_PYTHONS).format(first, second)})"
        return f"({first} if {self.condition()} else {second})"

    def numpy(self, depth):
        """A NumPy integer, or a Python one that does not widen it."""
        pick, roll = self.random.choice, self.random.random()
        if depth <= 0:
            return pick(["a", "b", "a", "b", "m"])
        first, second = self.numpy(depth - 1), self.numpy(depth - 1)
        if roll < 0.55:
            pair = [first, pick([second, second, pick(_SMALL + self.counters), "py(q)"])]
            self.random.shuffle(pair)
            return f"seen({pair[0]} {pick(_OPERATORS)} {pair[1]})"
        if roll < 0.85:
            return f"seen({pick(_OF_NUMPYS).format(first, second)})"
        return f"({first} if {self.condition()} else {pick([second, *_SMALL[:-1], '-1', '300'])})"

    def condition(self):
        pick = self.random.choice
        sides = (pick([self.python, self.numpy])(pick([0, 0, 1])) for _ in range(2))
        return pick(["{} < {}", "{} != {}", "{} >= 0", "{} & 1"]).format(*sides)

    def block(self, depth):
        return [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]

    def statement(self, depth):
        pick, roll = self.random.choice, self.random.random()
        if depth <= 0 or roll < 0.4:
            name = pick("abpqqmm")
            if name in "ab":
                # Adding a NumPy zero makes it NumPy's.
                return [f"{name} = (a & 0) + {self.numpy(2)}"]
            return [f"{name} = {(self.numpy if name == 'm' else self.python)(pick([1, 2]))}"]
        if roll < 0.6:
            return [f"if {self.condition()}:", *_indented(self.block(depth - 1))]
        counter = f"i{len(self.counters)}"
        ends = pick(["3", "20", "count", "py(a) % 7", "py(b) % 9, 0, -2"])
        head = pick(
            [
                [f"for {counter} in range({ends}):"],
                [f"{counter} = 0", f"while {counter} < 4 + py(a) % 3:", f"    {counter} += 1"],
            ]
        )
        self.counters.append(counter)
        body = self.block(depth - 1)
        if self.random.random() < 0.3:
            body += [f"if {self.condition()}:", "    break"]
        self.counters.pop()
        return [*head, *_indented(body)]


def _indented(lines):
    return [f"    {line}" for line in lines]


def integer_function(seed, dtype):
    """Its source, the function to compile, and the one to call on scalars."""
    source = Writer(f"{seed} {dtype}").function()
    shared = {"np": np, "math": math, "count": 5, "mask": 2**32 - 1}

    def seen(x):
        if type(x) is int and x.bit_length() > 9999:
            raise TooLarge
        plain["f"].has_outgrown |= type(x) is int and not -(2**63) <= x < 2**63
        return x

    compiled = shared | {"py": lambda x: int(x).item(), "seen": lambda x: x}
    plain = shared | {"py": lambda x: seen(int(x)), "seen": seen}
    for names in (compiled, plain):
        exec(source, names)
    return source, compiled["f"], plain["f"]
