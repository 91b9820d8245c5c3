"""The launches that a reduce or a scan is taken apart into, each from the whole one's spec.

Their calls have the whole call's operands, and then their own. A total is a tuple of arrays, one
for each member of the spec's element, with a value for each line of the block. For one line on
the host they are numbers, which Dask moves more quickly.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from parallgo.algorithms.associativity import along
from parallgo.algorithms.fold import Reduction, fold
from parallgo.algorithms.lines import Lines, lines_for
from parallgo.base import trees
from parallgo.base.dtypes import BOOL, INT64
from parallgo.base.trees import Tree
from parallgo.device.layout import Shape, View, dense_strides
from parallgo.dispatch.request import streaming
from parallgo.frontend.elements import members
from parallgo.frontend.values import strong
from parallgo.ir.effects import only_where
from parallgo.ir.graph import INDEX, Node, const, repeat, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Order, Reduce, Scan
from parallgo.lowering.spec import KernelSpec, Source, integer, map_spec, traced
from parallgo.planning.call import Call


class Recipe(NamedTuple):
    """How a call's operands give its spec. They start with `init` if it has one."""

    make: Callable[[Any, Tree], KernelSpec]
    options: Hashable
    has_init: bool
    inputs: int

    def spec(self, operands: Sequence[Tree]) -> KernelSpec:
        return self.make(self.options, tuple(operands))

    def starts(self, call: Call) -> Tree:
        return call.operands[: self.has_init]

    def elements(self, call: Call) -> Tree:
        return call.operands[self.has_init : self.has_init + self.inputs]


def fold_of(options: Any, operands: Tree) -> Reduction:
    """That of `reduce` or `scan`."""
    return fold(*options, operands[0], operands[1:])


@streaming
def plan_total(call: Call, options: tuple[Recipe, Shape, Shape]) -> None:
    """With `steps`, the last input is a range of one index, which rises so along each axis."""
    recipe, axes, steps = options
    spec, elements = _totalling(recipe.spec(call.operands)), recipe.elements(call)
    lines, reads = lines_for(call, spec, elements, axes), call.views(elements)
    if steps:
        reads[-1] = replace(reads[-1], shape=lines.shape, strides=steps)
    is_number = call.is_on_host and not lines.reduced_shape
    totals = call.results.declare(lines.reduced_shape, spec.dtypes, lines.reduced_order, is_number)
    call.launch(spec, lines.extent, lines.of_elements(reads), lines.of_lines(totals))


@streaming
def plan_spot_check(call: Call, options: tuple[Recipe, int]) -> None:
    """Only checks a user's operator, on the neighbours along an axis."""
    recipe, axis = options
    folded, elements = fold_of(recipe.options, call.operands), recipe.elements(call)
    shape = call.shape(elements)
    folded.spot_check(call, elements, along(shape, [axis % len(shape)]))
    call.results.finish = lambda *_: None


@streaming
def plan_chain(call: Call, options: tuple[Recipe, Shape]) -> None:
    """Joins the rows of a table in turn, each on the left if its bit of `lefts` is set."""
    (*operands, table, lefts), (recipe, shape) = call.operands, options
    spec = _chaining(recipe.spec(operands), table, lefts)
    writes = call.results.declare(shape, spec.dtypes, scalar=call.is_on_host and not shape)
    call.launch(spec, flat(math.prod(shape)), [], writes)


@streaming
def plan_finish(call: Call, recipe: Recipe) -> None:
    """The results that a total of whole lines gives."""
    *operands, total = call.operands
    spec, sources = _finishing(recipe.spec(operands), total), (recipe.starts(call), total)
    shape = call.shape(sources)
    writes = call.results.declare(shape, spec.dtypes, scalar=not shape)
    reads = [view.broadcast(shape) for view in call.views(sources)]
    call.launch(spec, flat(math.prod(shape)), reads, writes)


@streaming
def plan_chunk(call: Call, options: tuple[Recipe, int, int]) -> None:
    """A scan of one subtree, after a table with `depth` rows of the totals before it."""
    (*operands, table), (recipe, axis, depth) = call.operands, options
    spec, elements = recipe.spec(operands), recipe.elements(call)
    lines, numbers = lines_for(call, spec, elements, axis), None
    each_line = call.views(recipe.starts(call))
    if depth and (count := lines.extent.lines) > 1:
        (view,), shape = call.views(numbers := call.indices(count)), lines.reduced_shape
        each_line.append(replace(view, shape=shape, strides=dense_strides(shape, BOOL)))
    spec = _continuing(spec, table, depth, numbers) if depth else spec
    _scan(call, spec, lines, call.views(elements), each_line)


@streaming
def plan_led_chunk(call: Call, options: tuple[Recipe, int]) -> None:
    """The same for several lines in the tree order, whose kernels take a carry for only one.

    The subtree is scanned as the right half of one twice as long, along `axis` and the one before.
    Each element of the left half is the `lead`, the fold of the earlier totals.
    """
    (*operands, lead, is_real), (recipe, axis) = call.operands, options
    spec = _led(recipe.spec(operands), lead, is_real)
    elements = (recipe.elements(call), lead, is_real)
    lines = lines_for(call, spec, elements, (axis - 1, axis))
    _scan(call, spec, lines, call.views(elements), call.views(recipe.starts(call)))


def _scan(
    call: Call, spec: KernelSpec, lines: Lines, elements: list[View], each_line: list[View]
) -> None:
    writes = call.results.declare(lines.shape, spec.dtypes, lines.layout or lines.order)
    reads = lines.of_elements(elements) + lines.repeated(each_line)
    call.launch(spec, lines.extent, reads, lines.of_elements(writes))


def _total(nodes: Sequence[Node]) -> Tree:
    return tuple(map(strong, nodes))


@lru_cache(maxsize=1024)
def _totalling(whole: KernelSpec) -> KernelSpec:
    return KernelSpec(
        Reduce(whole.load, whole.fold.combine, whole.fold.order), _total(whole.fold.params())
    )


def _row(table: Tree, number: Node, line: Node) -> tuple[Node, ...]:
    return members(trees.mapped(lambda source: source.captured().inside((number, line)), table))


@lru_cache(maxsize=1024)
def _chaining(whole: KernelSpec, table: Tree, lefts: Source) -> KernelSpec:
    count, first = table[0].captured().length(), const(0, INT64)

    def step(number: Node, *total: Node) -> tuple[Node, ...]:
        at = select(is_due := number < count, number, 0)
        other, is_left = _row(table, at, INDEX), (integer(lefts) >> at & 1).ne(0)
        left = [select(is_left, *pair) for pair in zip(other, total, strict=True)]
        right = [select(is_left, *pair) for pair in zip(total, other, strict=True)]
        return number + 1, *only_where(is_due, whole.fold.combined(left, right))

    state = repeat(lambda number, *_: number < count, step, first + 1, *_row(table, first, INDEX))
    return map_spec(_total(state[1:]))


@lru_cache(maxsize=1024)
def _finishing(whole: KernelSpec, total: Tree) -> KernelSpec:
    return map_spec(whole.storing(members(traced(total))).results)


@lru_cache(maxsize=1024)
def _continuing(whole: KernelSpec, table: Tree, depth: int, numbers: Source | None) -> KernelSpec:
    line = integer(numbers) if numbers else const(0, INT64)
    rows = [_row(table, const(k, INT64), line) for k in range(depth)]
    if whole.fold.order is Order.TREE:
        return replace(
            whole, primitive=Scan(whole.load, whole.fold.combine, whole.fold.order, rows[0])
        )
    prefix = whole.fold.params()
    for row in rows:
        prefix = whole.fold.combined(row, prefix)
    return whole.storing(prefix)


@lru_cache(maxsize=1024)
def _led(whole: KernelSpec, lead: Tree, is_real: Source) -> KernelSpec:
    """The last member tells a real element from the lead, which combined with itself is itself."""
    (real,), count = members(is_real.traced()), len(whole.load)
    load = (*map(select, [real] * count, whole.load, members(traced(lead))), real)
    left, (*right, is_right_real) = (
        whole.fold.params(),
        replace(whole.fold, load=load).params(count + 1),
    )
    joined = only_where(is_right_real, whole.fold.combined(left, right))
    combine = (*map(select, [is_right_real] * count, joined, left), is_right_real)
    return replace(whole, primitive=Scan(load, combine, whole.fold.order))
