"""The spot check of a user's operator, on a few triples of neighbours from its first real input.

It catches common mistakes and proves nothing, so a triple that leaves any doubt is ignored.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parallgo.algorithms.transfer import to_host
from parallgo.algorithms.transform import copy
from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.device import inputs
from parallgo.device.layout import Shape
from parallgo.device.protocol import Device
from parallgo.dispatch.run import run
from parallgo.frontend.elements import Element, with_members
from parallgo.frontend.values import strong
from parallgo.ir.effects import failure_as_value
from parallgo.ir.graph import INDEX, Node, walk
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.lowering.expression import Input, Mapped, Source, moved_to
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.plan import Once

TRIPLES = 16
SEARCHED_KEYS = 1 << 12
MOST_REMEMBERED = 4096

# Rows of two or three positions in the input's C order.
Neighbours: TypeAlias = NDArray[np.int64]
# Takes the call's values, and the width of a row.
Sampling: TypeAlias = Callable[[Sequence[Any], int], Neighbours]

_passed: dict[Hashable, None] = {}


@dataclass(frozen=True, eq=False)
class Operation:
    """A user's operator: the spec that combines with it, and an `element` of its types."""

    spec: KernelSpec
    element: Element
    # The key under which a passed check is kept: the operator and its types.
    key: Hashable
    # The members of `init`, if it is one element for all lines.
    start: tuple[Node, ...]


def spot_check(call: Call, operation: Operation, x: Input, sampling: Once) -> None:
    """Makes the call check the operator first. `sampling` gives the `Sampling` for its sizes."""
    if operation.key not in _passed:
        arrays = tuple(view.position for view in call.views(x))
        check = Once(_checker, operation, arrays, call.shape(x), call.runtime.device, sampling)
        call.builder.check_operands(check)


def _checker(
    operation: Operation, arrays: tuple[int, ...], shape: Shape, device: Device, sampling: Sampling
) -> Callable[..., None]:
    is_due, used = True, {*arrays, *operation.spec.tables}

    def check(*values: Any) -> None:
        nonlocal is_due
        if not is_due or operation.key in _passed:
            return
        if not len(rows := sampling(values, 3)) and operation.start:
            # With only two elements to a line, `init` is the first of a triple.
            rows = sampling(values, 2)
        if len(rows):
            # The operands keep their positions, at which the spec reads them.
            operands = [v if at in used or _is_number(v) else None for at, v in enumerate(values)]
            for at in arrays:
                operands[at] = _sampled(values[at], shape, rows)
            results = run(_both_groupings, (operation, arrays, *rows.shape), operands, device)
            if _judge(operation, *results) and rows.shape[1] == 3:
                if len(_passed) >= MOST_REMEMBERED:
                    _passed.clear()
                _passed[operation.key] = None
        is_due = False

    return check


def along(shape: Shape, axes: list[int], reverse: bool = False) -> Sampling:
    """Neighbours spread over the lines that run along these axes."""

    def sampling(_: Sequence[Any], width: int) -> Neighbours:
        order = [k for k in range(len(shape)) if k not in axes] + axes
        size, length = math.prod(shape), math.prod(shape[k] for k in axes)
        if not size or (starts := length - width + 1) < 1:
            return np.empty((0, width), np.int64)
        line, first = np.divmod(spread(size // length * starts), starts)
        places = (line * length + first)[:, None] + np.arange(width)[:: -1 if reverse else 1]
        indices = np.unravel_index(places, [shape[k] for k in order])
        return np.asarray(np.ravel_multi_index([indices[k] for k in np.argsort(order)], shape))

    return sampling


def within_runs(keys: Input, length: int, device: Device) -> Sampling:
    """Neighbours with equal keys, since an operator is never given the values of two runs."""

    def sampling(values: Sequence[Any], width: int) -> Neighbours:
        rows = along((length,), [0])(values, width)
        read = partial(_sampled, shape=(length,), neighbours=rows)
        is_inside = np.ones(len(rows), bool)
        for own in trees.leaves(_computed(keys, values, read, device)) if len(rows) else ():
            is_inside &= (own.reshape(-1, width) == own[::width, None]).all(axis=1)
        return np.asarray(rows[is_inside])

    return sampling


def within_groups(keys: Input, length: int, device: Device) -> Sampling:
    """Neighbours among those of the first elements that have one key, wherever they lie."""

    def sampling(values: Sequence[Any], width: int) -> Neighbours:
        first = _computed(keys, values, _first_elements, device)
        own = [np.broadcast_to(key, min(length, SEARCHED_KEYS)) for key in trees.leaves(first)]
        rows = np.lexsort(own)[np.arange(max(len(own[0]) - width + 1, 0))[:, None] + range(width)]
        rows = rows[np.all([key[rows] == key[rows[:, :1]] for key in own], axis=(0, 2))]
        return np.asarray(rows[spread(len(rows))])

    return sampling


def _first_elements(value: Any) -> Any:
    array = inputs.adopted(value)
    return array[:SEARCHED_KEYS] if getattr(array, "ndim", 1) else array


def within_segments(offsets: Input, length: int, device: Device) -> Sampling:
    def sampling(values: Sequence[Any], width: int) -> Neighbours:
        edges = _computed(offsets, values, lambda array: array, device).astype(np.int64)
        rows = along((length,), [0])(values, width)
        first, *_, last = np.searchsorted(edges, rows, side="right").T
        is_valid = edges[0] >= 0 and edges[-1] <= length and (np.diff(edges) >= 0).all()
        return np.asarray(rows[is_valid & (first == last) & (first > 0) & (last < len(edges))])

    return sampling


def in_columns(of_rows: Sampling, count: int) -> Sampling:
    """Takes each of those neighbours from one of `count` columns."""

    def sampling(values: Sequence[Any], width: int) -> Neighbours:
        rows = of_rows(values, width)[: TRIPLES if count else 0]
        return rows * count + np.resize(spread(count), (len(rows), 1))

    return sampling


def _computed(x: Input, values: Sequence[Any], read: Callable[[Any], Any], device: Device) -> Any:
    """An input on the host, with `read` of each of its arrays in place of that array."""

    def on_host(own: Source | Mapped) -> Any:
        operand = _operand(values, read, own)
        return to_host(operand if type(own) is Source else copy(operand, backend=device))

    return trees.mapped(on_host, x)


def _operand(values: Sequence[Any], read: Callable[[Any], Any], x: Source | Mapped) -> Any:
    if isinstance(x, Source):
        return values[x.position] if x.ndim is None else read(values[x.position])
    parts = [trees.mapped(partial(_operand, values, read), each) for each in x.inputs]
    return Composite(x.function, len(parts), parts + [values[s.position] for s in x.captured])


def spread(count: int) -> NDArray[np.int64]:
    """Up to TRIPLES numbers below `count`, at golden-ratio steps, which match no period."""
    if count <= TRIPLES:
        return np.arange(count)
    return np.asarray(np.arange(TRIPLES) * (math.sqrt(5) - 1) / 2 % 1 * count, np.int64)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def _sampled(value: Any, shape: Shape, neighbours: Neighbours) -> NDArray[Any]:
    """The elements of an input that broadcasts to `shape`, in one row on the host."""
    array, places = inputs.adopted(value), neighbours.ravel()
    own = (len(array),) if type(array) is range else array.shape
    indices = np.unravel_index(places, shape)[len(shape) - len(own) :]
    rows = [
        tuple(int(k[row]) % n for k, n in zip(indices, own, strict=True))
        for row in range(len(places))
    ]
    if type(array) is range:
        return np.array([array[index] for (index,) in rows], np.int64)
    elements = [np.asarray(array[*row, ...]) for row in rows]
    return np.array(elements, array.dtype)


@algorithm()
def _both_groupings(
    call: Call,
    *operands: Source | None,
    operation: Operation,
    arrays: tuple[int, ...],
    count: int,
    width: int,
) -> None:
    """Gives whether each triple raises; then a, b, c, ab, bc, (ab)c and a(bc)."""
    spec, inputs = operation.spec, [each for each in operands if each and each.position in arrays]
    elements = [moved_to(INDEX * width + k, spec.load, inputs) for k in range(width)]
    (a, b, c), failed = failure_as_value([operation.start, *elements][-3:])
    combined = spec.fold.combined
    (ab, bc), failed = failure_as_value([combined(a, b), combined(b, c)], failed)
    totals, failed = failure_as_value([combined(ab, c), combined(a, bc)], failed)
    results = tuple(with_members(operation.element, each) for each in (a, b, c, ab, bc, *totals))
    # The triples are few, and code for one at a time is much quicker to compile.
    both = map_spec((strong(failed), results), diverges=True)
    call.launch(both, flat(count), [], call.results.declare((count,), both.dtypes))


def _judge(operation: Operation, failed: Any, results: Any) -> bool:
    """Raises if it is not associative. Gives whether any triple was evidence that it is."""
    # For each member, a row for each of the seven results and a column for each triple.
    by_member = zip(*map(trees.leaves, results), strict=True)
    tables = [np.array([*map(to_host, rows)]) for rows in by_member]
    floats = [table.astype(complex) for table in tables if table.dtype.kind in "fc"]
    is_valid = ~to_host(failed)
    # Times are compared as integers, so that NaT equals itself.
    counted = [table.view(np.int64) if table.dtype.kind in "mM" else table for table in tables]
    differs = np.any([table[-1] != table[-2] for table in counted], axis=0)
    # A triple of equal elements shows little.
    is_varied = np.any([(table[:3] != table[0]).any(axis=0) for table in counted], axis=0)
    if floats:
        is_valid &= np.isfinite(floats).all(axis=(0, 1))
        types = [table.dtype for table in tables]
        types += [node.dtype for node in walk(operation.spec.fold.combine)]
        epsilon = max(float(np.finfo(dtype).eps) for dtype in types if dtype.kind in "fc")
        with np.errstate(all="ignore"):
            gap = np.max([abs(table[-1] - table[-2]) for table in floats], axis=0)
            scale = np.abs(floats).max(axis=(0, 1), initial=_own_scale(operation.spec))
            is_far = gap > math.sqrt(epsilon) * scale
        # Rounding in a float can tip the choice of another member.
        differs &= is_far | (gap == 0)
        # It can also take a sum across a discontinuity, as of `% 1.0`, but only in a few triples.
        if 0 < 4 * (is_valid & differs).sum() < (is_valid & (is_varied | differs)).sum():
            return False
    if (is_valid & differs).any():
        triple = int(np.argmax(is_valid & differs))
        a, b, c, _, _, left, right = (
            trees.rebuilt(operation.element, [_shown(table[k, triple]) for table in tables])
            for k in range(7)
        )
        raise OperatorError(
            f"the operator is not associative: for the neighbours a = {a}, b = {b} and c = {c}, "
            f"op(op(a, b), c) is {left}, but op(a, op(b, c)) is {right}. Either operand may be the "
            f"total of many elements. Do each element's own work in f, and only combine in op, as "
            f'in transform_reduce(lambda v: v * v, x, op="sum"); for a recurrence, let '
            f"transform_scan compose tuples that describe its steps"
        )
    return bool((is_valid & is_varied).any())


def _own_scale(spec: KernelSpec) -> int:
    """1 if the operator adds a constant, as in `1 + a`, and so rounds at that scale. Else 0."""

    def is_own_term(node: Node) -> bool:
        return node.op is Op.SCALAR or (node.op is Op.CONST and bool(node.literal))

    return any(
        (node.op in (Op.ADD, Op.SUB) and any(map(is_own_term, node.args)))
        or (node.op is Op.FMA and is_own_term(node.args[2]))
        for node in walk(spec.fold.combine)
        if node.dtype.kind == "f"
    )


def _shown(number: Any) -> Any:
    """As a Python number with no more digits than its own type has."""
    kind = {"f": float, "c": complex}.get(number.dtype.kind)
    return kind(str(number)) if kind else number if number.dtype.kind in "mM" else number.item()
