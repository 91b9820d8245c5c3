"""What reduce and scan share: the operator, the one type that it works in, and `init`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from parallgo.algorithms.arguments import Cast, mapped
from parallgo.algorithms.associativity import Operation, along, spot_check
from parallgo.algorithms.lines import Lines, lines_for
from parallgo.algorithms.ordering import beats
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import BOOL, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import broadcasts_to
from parallgo.frontend import builtin, ufuncs, values
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.elements import Element, WeakElement, as_params, members, stored
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Number, Strong, cast
from parallgo.ir.primitives import Fold, Order
from parallgo.lowering import expression
from parallgo.lowering.expression import Convert, Input, Mapped, Source, weak_element_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import AsReduction
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.plan import Once

Operator: TypeAlias = str | Callable[[Any, Any], Any]

# Combines two elements, and converts the result to NumPy's types.
_Combine: TypeAlias = Callable[[Element, Element, Convert], Element]


@dataclass(frozen=True)
class Reduction:
    """A reduce or a scan, with what its callers need beside its kernel."""

    spec: KernelSpec
    # A map that stores the total of no elements: `init`, else the identity, if there is one.
    empty_result: KernelSpec | None = None
    # Whether NumPy would give that for an empty input.
    reduces_empty: bool = False
    # For a user's operator.
    operation: Operation | None = None

    def spot_check(self, call: Call, x: Input, sampling: Once) -> None:
        if self.operation:
            spot_check(call, self.operation, x, sampling)


def describe(op: Operator, operands: list[Any]) -> Signature:
    """A built-in operator's ufunc; else the function's signature, as `capture` gives it."""
    try:
        ufunc = builtin.BUILT_IN.get(op)
    except TypeError:
        ufunc = None
    if ufunc is None:
        builtin.check_custom(op)
        return capture(op, operands)
    return ufunc


def mapped_input(f: Callable[..., Any], inputs: tuple[Any, ...]) -> Composite:
    """`mapped`, for a call whose `op` is easily passed as one more input."""
    if inputs and callable(f) and (type(last := inputs[-1]) is str or callable(last)):
        raise TypeError(f"the last input is {last!r}; after f and its inputs, pass it as op=")
    return mapped(f, inputs)


def fold_lines(
    call: Call, reduction: Reduction, x: Input, init: Input | None, axis: Any, reverse: bool = False
) -> Lines:
    """The lines that a reduce or a scan runs along. Checks `init` and the operator for them."""
    call.outs.allow_counts(reduction.spec)
    lines = lines_for(call, reduction.spec, x, axis)
    for view in call.views(init):
        if not broadcasts_to(view.shape, lines.reduced_shape):
            raise ValueError(
                f"init has shape {view.shape}, which does not broadcast to the reduced shape "
                f"{lines.reduced_shape}"
            )
    reduction.spot_check(call, x, Once(along, lines.shape, lines.along, reverse))
    return lines


def reduction_of(
    primitive: Callable[..., Fold],
    x: Input,
    init: Input | None = None,
    captured: tuple[Source, ...] = (),
    op: Signature = np.add,
    dtype: DType | None = None,
    factors: tuple[Input, ...] = (),
) -> Reduction:
    """If `x` is a product, its `factors` are multiplied in the type in which it is summed."""
    element = expression.applied(x, Cast(dtype)) if type(x) is Mapped else expression.element_of(x)
    start = None if init is None else weak_element_of(init)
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
    # Results have `types`, but the running totals may be wider, as those of float16 are.
    inner = trees.mapped(partial(builtin.accumulator, ufunc), types)

    def entered(given: WeakElement) -> Element:
        return trees.mapped(cast, trees.mapped(cast, given, types), inner)

    def combine(left: Element, right: Element) -> Element:
        return apply(left, right, lambda result: trees.mapped(cast, result, inner))

    element = entered(element)
    if factors:
        a, b = (entered(weak_element_of(factor)) for factor in factors)
        element = _built_in(np.multiply, a, b)
    left, right = as_params(element), as_params(element, len(members(element)))
    total = left if start is None else combine(entered(start), left)
    is_one_element = all(source.ndim is None for source in expression.sources(init))
    first = members(entered(start)) if start is not None and is_one_element else ()
    if start is not None:
        start = trees.mapped(cast, start, types)
    is_whole = type(op) is builtin.Lexicographic and type(element) is tuple
    order = builtin.order(ufunc, trees.leaves(types)) if ufunc and not is_whole else Order.TREE
    fold = primitive(members(element), members(combine(left, right)), order)
    spec = KernelSpec(fold, trees.mapped(cast, total, types))
    reduces_empty = start is not None or (ufunc is not None and ufunc.identity is not None)
    if start is None and ufunc:
        start = trees.mapped(lambda t: cast(values.constant(builtin.identity(ufunc, t)), t), types)
    key = (op, types, tuple(source.type for source in captured))
    operation = None if ufunc else Operation(spec, element, key, first)
    return Reduction(spec, None if start is None else map_spec(start), reduces_empty, operation)


def dask_rule(kind: Callable[..., Fold]) -> AsReduction:
    """For a planner that takes `init`, `x` and `*captured`, with the options `op` and `dtype`."""
    return AsReduction(
        lambda init, x, *captured, op, dtype, **_: reduction_of(kind, x, init, captured, op, dtype)
    )


def _applying(
    op: Signature, element: Element, captured: Sequence[Source]
) -> tuple[np.ufunc | None, _Combine]:
    """The ufunc of a built-in operator, and what combines two elements."""
    if type(op) is builtin.Lexicographic and type(element) is tuple:
        return op.ufunc, partial(_better, op.better)
    ufunc = op.ufunc if type(op) is builtin.Lexicographic else op
    if isinstance(ufunc, np.ufunc):
        return ufunc, partial(_built_in, ufunc)
    return None, partial(_custom, op, expression.as_captured(captured))


def _built_in(ufunc: np.ufunc, left: Element, right: Element, convert: Convert = stored) -> Element:
    return convert(trees.mapped(partial(ufuncs.apply, ufunc), left, right))


def _better(better: np.ufunc, left: Element, right: Element, convert: Convert) -> Element:
    return convert(trees.mapped(partial(values.pick, beats(better, right, left)), right, left))


def _custom(
    op: Signature, captured: Sequence[Any], left: Element, right: Element, convert: Convert
) -> Element:
    result: Element = trace(op, captured, (left, right), convert, is_operator=True)
    return result


def _working_types(
    ufunc: np.ufunc | None, apply: _Combine, element: Element, start: WeakElement | None
) -> Tree[DType]:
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
