"""What reduce and scan share: the operator, the one type that it works in, and `init`."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.algorithms.arguments import require_function
from parallgo.algorithms.associativity import Operation, Sampling, along, spot_check
from parallgo.algorithms.extremes import beats
from parallgo.algorithms.lines import Lines, lines_for
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import BOOL, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import View, broadcasts_to
from parallgo.frontend import builtin, ufuncs, values
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.elements import as_params, members, stored
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Number, Strong, cast
from parallgo.ir.primitives import Fold, Order
from parallgo.lowering.spec import KernelSpec, as_captured, map_spec, traced, types_of
from parallgo.planning.call import Call

Operator: TypeAlias = str | Callable[[Any, Any], Any]

Convert: TypeAlias = Callable[[Tree], Tree]
# Combines two elements, and converts the result to NumPy's types.
Apply: TypeAlias = Callable[[Tree, Tree, Convert], Tree]

# The position of `init` among the operands.
INIT = (1,)


@dataclass(frozen=True)
class Reduction:
    spec: KernelSpec
    # What stands for no elements: `init`, else the identity, if there is one.
    nothing: KernelSpec | None
    # Whether NumPy would give that for an empty input.
    reduces_empty: bool
    # For a user's operator.
    operation: Operation | None

    def spot_check(self, call: Call, x: Tree, sampling: Sampling) -> None:
        if self.operation:
            spot_check(call, self.operation, x, sampling)


def describe(op: Operator, operands: list[Any]) -> Signature:
    """The entry of a built-in operator; else the function's signature, as `capture` gives it."""
    try:
        ufunc = builtin.BUILT_IN.get(op)
    except TypeError:
        ufunc = None
    if ufunc is None:
        builtin.check_custom(op)
        return capture(op, operands)
    return ufunc


class Mapping(NamedTuple):
    """The function that gives the elements, if any, and how many operands follow `init` for it."""

    function: Signature
    inputs: int
    captured: int
    # Whether it is the product of two inputs, to be taken in the type in which it is summed.
    is_product: bool = False


UNMAPPED = Mapping(None, 1, 0)
PRODUCTS = Mapping(capture(operator.mul, []), 2, 0, is_product=True)


def mapping(f: Callable[..., Any], operands: list[Any]) -> Mapping:
    count = len(operands)
    require_function(f, count - 2)
    if type(last := operands[-1]) is str or callable(last):
        raise TypeError(f"the last input is {last!r}; after f and its inputs, pass it as op=")
    return Mapping(capture(f, operands), count - 2, len(operands) - count)


def unpacked(
    call: Call,
    primitive: Callable[..., Fold],
    mapped: Mapping,
    op: Signature,
    dtype: DType | None,
    axis: Any,
    reverse: bool = False,
) -> tuple[Reduction, Lines, list[View], list[View]]:
    """What to compute, along which lines, and the views of the inputs and of `init`."""
    init, *rest = call.operands
    inputs = tuple(rest[: mapped.inputs])
    folded = fold(primitive, mapped, op, dtype, init, tuple(rest))
    call.outs.allow_counts(folded.spec)
    lines = lines_for(call, folded.spec, inputs, axis)
    for view in call.views(init):
        if not broadcasts_to(view.shape, lines.reduced_shape):
            raise ValueError(
                f"init has shape {view.shape}, which does not broadcast to the reduced shape "
                f"{lines.reduced_shape}"
            )
    folded.spot_check(call, inputs, along(lines.shape, lines.along, reverse))
    return folded, lines, call.views(inputs), call.views(init)


@lru_cache(maxsize=1024)
def fold(
    primitive: Callable[..., Fold],
    mapped: Mapping,
    op: Signature,
    dtype: DType | None,
    init: Tree,
    rest: Tree,
) -> Reduction:
    inputs, rest = traced(rest[: mapped.inputs]), rest[mapped.inputs :]
    given, captured = inputs[0], rest[mapped.captured :]
    if mapped.function is not None:
        convert = partial(trees.mapped, partial(_converted, dtype))
        given = trace(mapped.function, as_captured(rest[: mapped.captured]), inputs, convert)
    element = stored(given)
    start = None if init is None else traced(init)
    if start is not None and trees.form(start) != trees.form(element):
        what = f"a tuple of {len(element)}" if type(element) is tuple else "one number"
        raise ValueError(f"init must be {what}, to match the elements")
    ufunc, apply = _applying(op, element, captured)
    if dtype is not None:
        types = trees.mapped(lambda _: dtypes.checked(dtype), element)
        element = trees.mapped(cast, element, types)
    else:
        types = _working_types(ufunc, apply, element, start)
    if ufunc in builtin.LOGICAL:
        element = trees.mapped(lambda number: cast(number, BOOL), element)
    inner = trees.mapped(partial(builtin.accumulator, ufunc), types)

    def entered(given: Tree) -> Tree:
        return trees.mapped(cast, trees.mapped(cast, given, types), inner)

    def combine(left: Tree, right: Tree) -> Tree:
        return apply(left, right, lambda result: trees.mapped(cast, result, inner))

    element = entered(element)
    if mapped.is_product:
        element = ufuncs.apply(np.multiply, *map(entered, inputs))
    left, right = as_params(element), as_params(element, len(members(element)))
    total = left if start is None else combine(entered(start), left)
    is_one_element = start is not None and all(each.ndim is None for each in trees.leaves(init))
    first = members(entered(start)) if is_one_element else ()
    if start is not None:
        start = trees.mapped(cast, start, types)
    is_whole = type(op) is builtin.Lexicographic and type(element) is tuple
    order = builtin.order(ufunc, trees.leaves(types)) if ufunc and not is_whole else Order.TREE
    folded = primitive(members(element), members(combine(left, right)), order)
    spec = KernelSpec(folded, trees.mapped(cast, total, types))
    reduces_empty = start is not None or (ufunc is not None and ufunc.identity is not None)
    if start is None and ufunc:
        start = trees.mapped(lambda t: cast(values.constant(builtin.identity(ufunc, t)), t), types)
    key = (op, types, types_of(captured))
    operation = None if ufunc else Operation(spec, element, key, first)
    return Reduction(spec, None if start is None else map_spec(start), reduces_empty, operation)


def _converted(dtype: DType | None, number: Number) -> Strong:
    return values.stored(number) if dtype is None else cast(number, dtypes.checked(dtype))


def _applying(op: Signature, element: Tree, captured: Tree) -> tuple[np.ufunc | None, Apply]:
    """The ufunc of a built-in operator, and what combines two elements."""
    if type(op) is builtin.Lexicographic and type(element) is tuple:
        return op.ufunc, partial(_better, op.better)
    ufunc = op.ufunc if type(op) is builtin.Lexicographic else op
    if isinstance(ufunc, np.ufunc):
        return ufunc, partial(_built_in, ufunc)
    return None, partial(_custom, op, as_captured(captured))


def _built_in(ufunc: np.ufunc, left: Tree, right: Tree, convert: Convert) -> Tree:
    return convert(trees.mapped(partial(ufuncs.apply, ufunc), left, right))


def _better(better: np.ufunc, left: Tree, right: Tree, convert: Convert) -> Tree:
    return convert(trees.mapped(partial(values.pick, beats(better, right, left)), right, left))


def _custom(op: Signature, captured: Tree, left: Tree, right: Tree, convert: Convert) -> Tree:
    return trace(op, captured, (left, right), convert, is_operator=True)


def _working_types(ufunc: np.ufunc | None, apply: Apply, element: Tree, start: Tree) -> Tree:
    """The operator's result type, promoted with `init` and until the operator keeps it."""

    def of_type(dtype: DType) -> Strong:
        return values.passed_scalar(dtype, lambda _: None)

    def promoted(*numbers: Number) -> Strong:
        return of_type(values.common_type(*numbers))

    if ufunc:
        element = trees.mapped(lambda n: of_type(builtin.widened(ufunc, n.dtype)), element)
    state = trees.mapped(lambda n: of_type(values.dtype_of(n)), apply(element, element, stored))
    if start is not None:
        state = trees.mapped(promoted, state, start)
    while True:
        types = trees.mapped(values.dtype_of, state)
        state = trees.mapped(promoted, state, apply(state, state, stored))
        if trees.mapped(values.dtype_of, state) == types:
            return types
