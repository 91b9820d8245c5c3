"""What reduce and scan share: the operator, the one type that it works in, and `init`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from parallgo.algorithms.arguments import Cast, mapped
from parallgo.algorithms.associativity import Operation, along, spot_check
from parallgo.algorithms.lines import Lines, lines_for
from parallgo.algorithms.operators import PerMember, require_matching, require_one_each
from parallgo.algorithms.ordering import beats
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import BOOL, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import View, broadcasts_to
from parallgo.frontend import builtin, ufuncs, values
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import (
    Element,
    WeakElement,
    as_params,
    members,
    stored,
    with_members,
)
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Number, Strong, cast
from parallgo.ir.graph import Node, params, renumbered, substitute, walk
from parallgo.ir.primitives import Fold, Order
from parallgo.lowering import expression
from parallgo.lowering.expression import Convert, Input, Mapped, Source, weak_element_of
from parallgo.lowering.linking import inputs_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import AsReduction
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.plan import Once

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
    # The user's operators among those of the members.
    operations: tuple[Operation, ...] = ()
    # For each member of its load, whether the built-in sum combines it, where that rounds.
    are_summed: tuple[bool, ...] = ()
    # Each number of its load, with the ufunc that combines it apart from the others, if any.
    terms: tuple[tuple[np.ufunc | None, Strong], ...] = ()

    def spot_check(self, call: Call, x: Input, sampling: Once) -> None:
        for operation in self.operations:
            spot_check(call, operation, x, sampling)

    def of_nothing(self) -> Element:
        """The results of `empty_result`, which it must have."""
        assert self.empty_result
        return self.empty_result.results_for(self.empty_result.load)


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
    finish: Mapped | None = None,
    outs: Sequence[View] = (),
    factors: tuple[Input, ...] = (),
) -> Reduction:
    """The Python integers that `finish` gives must fit the `outs`.

    If `x` is a product, its `factors` are multiplied in the type in which it is summed.
    """
    element = expression.applied(x, Cast(dtype)) if type(x) is Mapped else expression.element_of(x)
    start = None if init is None else weak_element_of(init)
    if start is not None:
        require_matching(start, element)
        # Plain tuples take the names of `init`.
        element = trees.mapped(lambda own, _: own, element, start)
    pair = tuple(map(weak_element_of, factors))
    reduction = _of_elements(primitive, element, start, captured, op, dtype, pair)
    return _finished(reduction, finish, Cast.into(outs)) if finish else reduction


def _finished(reduction: Reduction, finish: Mapped, convert: Convert) -> Reduction:
    spec, captured = reduction.spec, expression.as_captured(finish.captured)
    results: Element = trace(finish.function, captured, [as_params(spec.results)], convert)

    def applied(total: Element) -> Element:
        return with_members(results, substitute(members(results), renumbered(members(total))))

    empty_result = reduction.empty_result and map_spec(applied(reduction.of_nothing()))
    spec = replace(spec, results=applied(spec.results))
    return replace(reduction, spec=spec, empty_result=empty_result)


def _side_by_side(parts: Sequence[Reduction], model: tuple[Any, ...]) -> Reduction:
    """One reduction of tuples, from one for each member."""
    load = tuple(node for part in parts for node in part.spec.load)
    lefts, rights = (iter(params([n.dtype for n in load], first)) for first in (0, len(load)))
    combine, results = list[Node](), []
    for part in parts:
        left, right = (list(islice(side, len(part.spec.load))) for side in (lefts, rights))
        combine += part.spec.fold.combined(left, right)
        results.append(part.spec.results_for(left))
    order = max((part.spec.fold.order for part in parts), key=list(Order).index)
    fold = replace(parts[0].spec.fold, load=load, combine=tuple(combine), order=order)
    has_empty = all(part.empty_result for part in parts)
    return Reduction(
        KernelSpec(fold, trees.like(model, results)),
        map_spec(trees.like(model, map(Reduction.of_nothing, parts))) if has_empty else None,
        all(part.reduces_empty for part in parts),
        tuple(operation for part in parts for operation in part.operations),
        tuple(is_summed for part in parts for is_summed in part.are_summed),
        tuple(term for part in parts for term in part.terms),
    )


def _of_elements(
    primitive: Callable[..., Fold],
    element: Any,
    start: Any,
    captured: tuple[Source, ...],
    op: Signature,
    dtype: DType | None,
    factors: tuple[WeakElement, ...] = (),
) -> Reduction:
    if type(op) is PerMember:
        require_one_each(op.operators, element, op.kind)
        parts = [
            _of_elements(primitive, element[k], start and start[k], own, each, dtype)
            for k, (each, own) in enumerate(op.split(captured))
        ]
        return _side_by_side(parts, element)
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
        a, b = map(entered, factors)
        element = _built_in(np.multiply, a, b)
    left, right = as_params(element), as_params(element, len(members(element)))
    total = left if start is None else combine(entered(start), left)
    first = () if start is None else members(entered(start))
    # The spot check can use `init` only if that is one element for all lines.
    first = () if inputs_of(walk(first)) else first
    if start is not None:
        start = trees.mapped(cast, start, types)
    is_whole = type(op) is builtin.Lexicographic and isinstance(element, tuple)
    order = builtin.order(ufunc, trees.leaves(types)) if ufunc and not is_whole else Order.TREE
    fold = primitive(members(element), members(combine(left, right)), order)
    spec = KernelSpec(fold, trees.mapped(cast, total, types))
    reduces_empty = start is not None or (ufunc is not None and ufunc.identity is not None)
    if start is None and ufunc:
        start = trees.mapped(lambda t: cast(values.constant(builtin.identity(ufunc, t)), t), types)
    key = (op, types, tuple(source.type for source in captured))
    operations = () if ufunc else (Operation(spec, element, key, first),)
    empty_result = None if start is None else map_spec(start)
    are_summed = (order is Order.PREFIX_SUM,) * len(fold.load)
    terms = tuple((None if is_whole else ufunc, number) for number in trees.leaves(element))
    return Reduction(spec, empty_result, reduces_empty, operations, are_summed, terms)


def dask_rule(kind: Callable[..., Fold]) -> AsReduction:
    """For a planner of `init`, `x`, `finish` and `*captured`, with the options `op` and `dtype`."""

    def reduction(init: Any, x: Any, finish: Any, *captured: Any, **options: Any) -> Reduction:
        return reduction_of(kind, x, init, captured, options["op"], options["dtype"], finish)

    return AsReduction(reduction)


def _applying(
    op: Signature, element: Element, captured: Sequence[Source]
) -> tuple[np.ufunc | None, _Combine]:
    """The ufunc of a built-in operator, and what combines two elements."""
    if type(op) is builtin.Lexicographic and isinstance(element, tuple):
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
