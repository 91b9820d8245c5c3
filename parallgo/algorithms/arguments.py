"""Arguments, checked and in the form that keys a plan."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from parallgo.base import trees
from parallgo.base.dtypes import DType
from parallgo.base.errors import OperatorError
from parallgo.base.trees import Tree
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.checks import TurnLimit
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Strong, strong, truth
from parallgo.ir.graph import Node
from parallgo.lowering.spec import as_captured
from parallgo.planning.call import Call

Test: TypeAlias = Callable[[Any], Any]


def require_function(f: Any, inputs: int) -> None:
    if not callable(f):
        raise TypeError(f"f must be a function, not {type(f).__name__}; it comes before the inputs")
    if not inputs:
        raise TypeError("f needs at least one input")


def one_type(dtype: DTypeLike | None) -> DType | None:
    if dtype is None:
        return None
    if isinstance(dtype, tuple):
        raise TypeError("dtype is one type for all members; cast each in the function instead")
    return np.dtype(dtype)


def exact(axis: Any) -> Any:
    """`axis` in integers, so that 1.0 or True never finds the plan of 1."""
    if axis is None:
        return None
    return tuple(map(_index, axis)) if isinstance(axis, tuple) else _index(axis)


def _index(axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis must be an integer, not {type(axis).__name__}")
    return operator.index(axis)


class Predicate(NamedTuple):
    """A function's signature, which is followed among the operands by what it captures."""

    function: Signature
    wanted: bool

    def of(self, element: Tree, captured: Tree, turn_limit: TurnLimit | None = None) -> Node:
        """If it can fail, this is a `check` node."""
        arguments = as_captured(captured), (element,)
        result: Strong = trace(self.function, *arguments, self._truth, turn_limit=turn_limit)
        return result.node

    def _truth(self, result: Tree) -> Strong:
        if type(result) is tuple:
            raise OperatorError("pred must return one truth value, not a tuple")
        return strong(truth(result) if self.wanted else ~truth(result))


def predicate(pred: Any, operands: list[Any], wanted: bool = True) -> Predicate:
    if not callable(pred):
        raise TypeError(
            f"pred must be a function, not {type(pred).__name__}; it comes after x. To select by "
            f"a mask, write copy_if(x, bool, stencil=mask)"
        )
    return Predicate(capture(pred, operands), wanted)


def length_of(call: Call, **inputs: Tree) -> int:
    """The one length of these inputs, each of whose members must have one dimension."""
    lengths = {}
    for argument, sources in inputs.items():
        for number, source in enumerate(trees.leaves(sources)):
            name = f"member {number} of {argument}" if type(sources) is tuple else argument
            if source is None:
                raise TypeError(f"{name} must be an array, not None")
            if source.ndim != 1:
                raise ValueError(f"{name} must have one dimension, not {source.ndim or 0}")
            lengths[call.views(source)[0].size] = name
    if len(lengths) > 1:
        found = " and ".join(f"{length} in {name}" for length, name in lengths.items())
        raise ValueError(f"the lengths must be equal, but there are {found}")
    return next(iter(lengths))


def require_integers(call: Call, name: str, source: Tree) -> None:
    # An empty list is float64.
    if type(source) is tuple or (source.type.kind not in "iu" and call.views(source)[0].size):
        given = "tuples" if type(source) is tuple else source.type
        advice = "; copy_if(x, bool, stencil=mask) selects by a mask" * (str(given) == "bool")
        raise TypeError(f"{name} must be integers, not {given}{advice}")
