"""The `op` and `finish` arguments, in the forms in which plans take them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from parallgo.base import trees
from parallgo.base.trees import Tree
from parallgo.frontend import builtin
from parallgo.frontend.capture import Signature, capture
from parallgo.lowering.expression import Source
from parallgo.planning.operands import Composite

Operator: TypeAlias = str | Callable[[Any, Any], Any] | tuple["Operator", ...]
Finish: TypeAlias = Callable[[Any], Any] | None


class PerMember(NamedTuple):
    """The signature of a tuple of operators."""

    operators: tuple[Signature, ...]
    # How many values each captures.
    counts: tuple[int, ...]
    # Its class, which may be a named tuple.
    kind: type

    def split(self, captured: Sequence[Source]) -> list[tuple[Signature, tuple[Source, ...]]]:
        """Each operator, with its own captured values."""
        each = zip(self.operators, accumulate(self.counts), self.counts, strict=True)
        return [(op, tuple(captured[stop - count : stop])) for op, stop, count in each]


def describe(op: Operator, operands: list[Any]) -> Signature:
    """A built-in operator's ufunc; else the function's signature, as `capture` gives it."""
    try:
        ufunc = builtin.BUILT_IN.get(op)
    except TypeError:
        ufunc = None
    if ufunc is not None:
        return ufunc
    if not (isinstance(op, tuple) and op and not any(isinstance(each, Integral) for each in op)):
        builtin.check_custom(op)
        return capture(op, operands)
    operators, counts = [], []
    for each in op:
        before = len(operands)
        operators.append(describe(each, operands))
        counts.append(len(operands) - before)
    return PerMember(tuple(operators), tuple(counts), trees.kind(op))


def require_one_each(operators: Sequence[object], element: Tree[object], kind: type) -> None:
    if len({kind, own := trees.kind(element), tuple}) > 2:
        raise ValueError(f"op is a {kind.__name__}, but the elements are of {own.__name__}")
    if not isinstance(element, tuple) or len(element) != len(operators):
        what = f"tuples of {len(element)}" if isinstance(element, tuple) else "numbers"
        raise ValueError(
            f"op is a tuple of {len(operators)}, but the elements are {what}; give one operator "
            f'for each member, as in reduce((x, x), op=("sum", "max"))'
        )


def require_matching(init: Tree[object], element: Tree[object]) -> None:
    if trees.form(init) != trees.form(element) or trees.clash(init, element):
        is_tuple = isinstance(element, tuple)
        what = f"a {trees.kind(element).__name__} of {len(element)}" if is_tuple else "one number"  # type: ignore[arg-type]
        raise ValueError(f"init must be {what}, to match the elements")


def finishing(finish: Finish) -> Composite | None:
    """The operand for `finish`: a mapped function that has no inputs yet."""
    if finish is None:
        return None
    if not callable(finish):
        raise TypeError(f"finish must be a function of one total, not {type(finish).__name__}")
    captured: list[Any] = []
    return Composite(capture(finish, captured), 0, captured)
