"""The small algorithms that a reduce or a scan is taken apart into, each from the whole's spec.

They take the whole call's operands, and then their own. A total is a tuple of arrays, one for each
member of the element, with a value for each line of the block. For one line on the host they are
numbers, which Dask moves more quickly.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from parallgo.algorithms.associativity import along
from parallgo.algorithms.fold import Reduction
from parallgo.algorithms.lines import Lines, lines_for
from parallgo.base.dtypes import BOOL, INT64
from parallgo.device.layout import Shape, View, dense_strides
from parallgo.frontend.elements import from_nodes, members
from parallgo.ir.effects import only_where
from parallgo.ir.graph import INDEX, Node, Nodes, const, either
from parallgo.ir.kernel import flat
from parallgo.lowering import partials
from parallgo.lowering.expression import Input, Source, element_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import Algorithm, AsReduction, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Once


class Recipe(NamedTuple):
    """The whole call, from which its kernel spec follows once the operands are known."""

    algorithm: Algorithm
    options: tuple[Any, ...]
    # Whether the index of any element fits 32 bits.
    is_short: bool

    @property
    def rule(self) -> AsReduction:
        assert isinstance(self.algorithm.dask, AsReduction)
        return self.algorithm.dask

    def reduction(self, operands: Sequence[Input]) -> Reduction:
        options = self.algorithm.named(self.options)
        if self.rule.is_indexed:
            options["is_short"] = self.is_short
        return self.rule.reduction(*operands, **options)  # type: ignore[no-any-return]

    def split(self, operands: Sequence[Input]) -> tuple[Input | None, Input]:
        """`init`, and the inputs, which end with the indices if it takes those."""
        named = dict(zip(self.algorithm.operands[1:], operands, strict=False))
        init = named.pop("init", None)
        return init, (*named.values(), *(operands[-1:] if self.rule.is_indexed else ()))


@algorithm(Streaming.ALWAYS)
def total(call: Call, *operands: Input, recipe: Recipe, axes: Shape, steps: Shape) -> None:
    """With `steps`, the last input is a range of one index, which rises by those along the axes."""
    spec, (_, x) = partials.totalling(recipe.reduction(operands).spec.fold), recipe.split(operands)
    lines, reads = lines_for(call, spec, x, axes), call.views(x)
    if steps:
        reads[-1] = reads[-1]._replace(shape=lines.shape, strides=steps)
    is_number = call.is_on_host and not lines.reduced_shape
    totals = call.results.declare(lines.reduced_shape, spec.dtypes, lines.reduced_order, is_number)
    call.launch(spec, lines.extent, lines.of_elements(reads), lines.of_lines(totals))


@algorithm(Streaming.ALWAYS)
def spot_check(call: Call, *operands: Input, recipe: Recipe, axis: int) -> None:
    """Only checks a user's operator, on the neighbours along an axis."""
    shape = call.shape(x := recipe.split(operands)[1])
    recipe.reduction(operands).spot_check(call, x, Once(along, shape, [axis % len(shape)]))


@algorithm(Streaming.ALWAYS)
def join(call: Call, *operands: Any, recipe: Recipe, shape: Shape) -> None:
    """Joins the rows of a table in turn, each on the left if its bit of `lefts` is set."""
    *own, table, lefts = operands
    first, later = const(0, INT64), (const(1, INT64) << table[0].table.length()) - 2
    fold, row = recipe.reduction(own).spec.fold, partial(_row, table, INDEX)
    spec = map_spec(from_nodes(partials.joined(fold, row(first), row, later, lefts.integer())))
    writes = call.results.declare(shape, spec.dtypes, scalar=call.is_on_host and not shape)
    call.launch(spec, flat(math.prod(shape)), [], writes)


@algorithm(Streaming.ALWAYS)
def finish(call: Call, *operands: Input, recipe: Recipe) -> None:
    """The call's results, from the total of whole lines."""
    *own, whole = operands
    spec = map_spec(recipe.reduction(own).spec.results_for(members(element_of(whole))))
    shape = call.shape(inputs := (recipe.split(own)[0], whole))
    writes = call.results.declare(shape, spec.dtypes, scalar=not shape)
    call.launch(spec, flat(math.prod(shape)), call.broadcast(inputs, shape), writes)


@algorithm(Streaming.ALWAYS)
def scan_subtree(call: Call, *operands: Any, recipe: Recipe, axis: int, depth: int) -> None:
    """A scan of one subtree, after a table with `depth` rows: the totals before it, by `mask`."""
    *own, table, mask = operands
    spec, (init, x) = recipe.reduction(own).spec, recipe.split(own)
    lines, each_line, line = lines_for(call, spec, x, axis), call.views(init), const(0, INT64)
    if depth and (count := lines.extent.lines) > 1:
        (view,), shape = call.views(numbers := call.indices(count)), lines.reduced_shape
        each_line.append(view._replace(shape=shape, strides=dense_strides(shape, BOOL)))
        line = numbers.integer()
    earlier = [_row(table, line, const(k, INT64)) for k in range(depth)]
    _scan(call, partials.continued(spec, earlier, mask.integer()), lines, call.views(x), each_line)


@algorithm(Streaming.ALWAYS)
def scan_with_carry_in(call: Call, *operands: Any, recipe: Recipe, axis: int) -> None:
    """The same for several lines in the tree order, whose kernels take a carry for only one.

    The subtree is scanned as the right half of one twice as long, along `axis` and the one before.
    Each element of the left half is the `lead`, the fold of the earlier totals. A last member tells
    a real element from the lead, which combined with itself is itself.
    """
    *own, lead, is_real = operands
    whole, (init, x), real = recipe.reduction(own).spec, recipe.split(own), is_real.node()
    led = replace(whole.fold, load=(*either(real, whole.load, members(element_of(lead))), real))
    left, (*right, is_right_real) = whole.fold.params(), led.params(len(led.load))
    joined = only_where(is_right_real, whole.fold.combined(left, right))
    led = replace(led, combine=(*either(is_right_real, joined, left), is_right_real))
    spec, inputs = replace(whole, primitive=led), (x, lead, is_real)
    lines = lines_for(call, spec, inputs, (axis - 1, axis))
    _scan(call, spec, lines, call.views(inputs), call.views(init))


def _scan(
    call: Call, spec: KernelSpec, lines: Lines, elements: list[View], each_line: list[View]
) -> None:
    writes = call.results.declare(lines.shape, spec.dtypes, lines.layout or lines.order)
    reads = lines.of_elements(elements) + lines.repeated(each_line)
    call.launch(spec, lines.extent, reads, lines.of_elements(writes))


def _row(table: tuple[Source, ...], line: Node, number: Node) -> Nodes:
    return members(tuple(source.at(number, line) for source in table))
