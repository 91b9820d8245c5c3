"""`histogram`, of one array or of several. A keyed accumulate gives its counts or sums."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.algorithms.accumulation import Binning, Tables
from parallgo.algorithms.arguments import ResultPair, shapes_of
from parallgo.algorithms.binned_totals import accumulated
from parallgo.algorithms.bins import (
    MOST_BINS,
    EqualAxis,
    check_edges,
    checked_count,
    checked_range,
    equal_bins,
    finite_ends,
    laid_out,
    origin_and_scale,
)
from parallgo.algorithms.extremes import minmax
from parallgo.algorithms.fold import reduction_of
from parallgo.algorithms.histogram_axes import HistogramAxis, equal_axis, given_axis
from parallgo.algorithms.lazy import unzipped
from parallgo.algorithms.rows import columns
from parallgo.algorithms.transfer import to_host
from parallgo.algorithms.transform import copy
from parallgo.auto.explanation import Question
from parallgo.base import dtypes, float_mode, recording, trees
from parallgo.base.dtypes import BOOL, FLOAT64, INT64, DType
from parallgo.device import inputs, ownership
from parallgo.device.array import Array
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch import labels
from parallgo.dispatch.record import constant
from parallgo.dispatch.run import on_dask, run
from parallgo.frontend import ufuncs
from parallgo.frontend.values import Strong, cast, stored, strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, element_of, types_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import HOST_ARRAY, Call
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import Composite
from parallgo.planning.outs import require_range

# The option and the operands for one axis.
_Axis: TypeAlias = tuple[EqualAxis | None, list[Any]]


class _Sample(NamedTuple):
    """One array of `x`: as it was given, as this module reads it, and as the call is to take it."""

    given: Any
    array: Any
    operand: Any
    dtype: DType


def histogram(
    x: Any,
    bins: Any = 10,
    range: Any = None,
    *,
    weights: Any = None,
    density: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """`(counts, edges)`, as NumPy's. `bins` is the edges, or how many equal bins `range` has.

    With `weights`, each bin has the sum of its elements' weights. A tuple of arrays gives what
    `np.histogramdd` does.

    Examples:
        >>> pg.histogram([0.5, 1.0, 2.0, np.nan], 2, range=(0, 2))
        (array([1, 2]), array([0., 1., 2.]))
        >>> pg.histogram([0.5, 1.0, 2.0], 2, (0, 2), weights=[0.25, 1.0, 2.0])[0]
        array([0.25, 3.  ])
        >>> pg.histogram(([0, 0, 1], [0, 1, 1]), 2)[0]
        array([[1., 1.],
               [0., 1.]])
    """
    if float_mode.is_unusual():
        with float_mode.default():
            options = {"weights": weights, "density": density, "out": out, "backend": backend}
            return histogram(x, bins, range, **options)
    if type(x) is Lazy:
        x = copy(x) if x._description.is_on_dask or not x.ndim else unzipped(x)
    arrays = x if (is_zipped := inputs.is_zipped(x)) else (x,)
    if any(map(inputs.holds_dask, ((*arrays, weights), bins, range))):
        if is_zipped or weights is not None:
            raise TypeError("on Dask, histogram takes one array and no weights; call .compute()")
        return on_dask("histogram").histogram_graph(x, bins, range, bool(density), out, backend)
    if is_zipped or weights is not None:
        labels.require_agreement(_histogram, (), [None, x, weights])
    samples = [*map(_sample, arrays)]
    if is_zipped:
        common = np.result_type(*(s.dtype for s in samples if not dtypes.is_time(s.dtype)), bool)
        each = zip(samples, *_for_each_axis(bins, range, len(x)), strict=True)
        axes = [_axis(sample, own, ends, backend, common) for sample, own, ends in each]
        x = tuple(sample.operand for sample in samples)
    else:
        axes, x = [_axis(samples[0], bins, range, backend)], samples[0].operand
    operands = [out, x, weights, *(Composite(tuple, len(own), own) for _, own in axes)]
    result = run(_histogram, (tuple(kind for kind, _ in axes), bool(density)), operands, backend)
    return (result[0], list(result[1])) if is_zipped and out is None else result


def _sample(given: Any) -> _Sample:
    if given is None or inputs.is_zipped(given) or isinstance(getattr(given, "dtype", 0), tuple):
        found = "None" if given is None else "nested tuples"
        raise TypeError(f"x must be an array, or a tuple of arrays, not {found}")
    array = given
    if not (type(given) is Lazy or ownership.native_backend(given)):
        array = inputs.adopted(given)
        array = np.asarray(array) if np.isscalar(array) else array
    if (dtype := dtypes.checked(getattr(array, "dtype", INT64))).kind == "c":
        raise TypeError(f"x is {dtype}, which has no bins; take its real part or its abs")
    # Another library's device array is passed as it is, so that the call hands it back.
    return _Sample(given, array, given if type(array) is Array else array, dtype)


def _for_each_axis(bins: Any, ends: Any, count: int) -> Iterator[Sequence[Any]]:
    for name, given in (("bins", bins), ("range", ends)):
        is_one = isinstance(given, str) or not getattr(given, "ndim", hasattr(given, "__len__"))
        if not is_one and len(given) != count:
            raise ValueError(
                f"{name} has {len(given)} entries, but needs one for each of x's {count} arrays"
            )
        yield [given] * count if is_one else given


def _axis(
    x: _Sample, bins: Any, ends: Any, backend: BackendName, common: DType | None = None
) -> _Axis:
    """Among several arrays, `x` counts as of their `common` type."""
    if inputs.is_zipped(bins):
        raise TypeError("bins must be an integer, or one array of edges; it is a tuple of arrays")
    if type(bins) is Lazy:
        return _axis(x, copy(bins), ends, backend, common)
    if type(bins) is not int and np.ndim(bins):
        return _given_edges(x, bins)
    count, dtype = checked_count(bins, x.dtype), x.dtype if common is None else common
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    first, last = _range_of(x.array, dtype, backend) if ends is None else checked_range(ends)
    if common is None:
        return _equal_edges(x, count, dtype, first, last)
    # There, NumPy takes the type of the edges from the ends alone.
    edge_type = np.result_type(first, last, 0.0)
    return _equal_edges(x, count, edge_type, edge_type.type(first), edge_type.type(last))


def _equal_edges(x: _Sample, count: int, dtype: DType, first: Any, last: Any) -> _Axis:
    """The edges that NumPy gives data of this type."""
    is_held = np.can_cast(x.dtype, dtype)
    if is_held and (equal := equal_bins(dtype, count, first, last, math.copysign(1, last))):
        return EqualAxis(count, equal.dtype), [first, last, *equal.numbers]
    edges = laid_out(dtype, count, first, last)
    ends = (first, last) if first < last else edges[::count]
    return None, [constant(edges), *ends, *origin_and_scale(edges[::count], count, x.dtype)]


def _given_edges(x: _Sample, bins: Any) -> _Axis:
    labels.require_same_zoning(x.given, bins)
    adopted = inputs.adopted(bins)
    check_edges(edges := adopted if type(adopted) is Array else np.asarray(adopted), x.dtype)
    # Edges that are on a device make the call run there, as any input does.
    table = bins if ownership.owner_of(bins) else edges
    if recording.current():
        if type(edges) is not Array:
            raise TypeError(f"bins is on the host, but {HOST_ARRAY}")
        # The edges may change between runs. With a scale of 0, every bin is found by a search.
        origin, _ = origin_and_scale(np.zeros(2, edges.dtype), 1, x.dtype)
        return None, [table, None, None, origin, type(origin)(0)]
    ends = to_host(edges[:: len(edges) - 1])
    return None, [table, *ends, *origin_and_scale(ends, len(edges) - 1, x.dtype)]


def _range_of(x: Any, dtype: DType, backend: BackendName) -> tuple[Any, Any]:
    if isinstance(backend, Question) or not (x.size if hasattr(x, "size") else len(x)):
        return 0, 1
    if recording.current():
        raise RuntimeError("a recorded histogram cannot find its own ends; give range=(low, high)")
    return finite_ends(*map(dtype.type, minmax(x, backend=backend)))


@algorithm(Streaming.ALWAYS, paired=("x", "weights"), compares=False)
def _histogram(
    call: Call,
    x: Input,
    weights: Input | None,
    *operands: tuple[Source, ...],
    kinds: tuple[EqualAxis | None, ...],
    density: bool,
) -> None:
    """There are `operands` and a kind for each axis."""
    size, elements = _one_size(call, x, weights), trees.leaves(element_of(x))
    axes = [
        equal_axis(call, kind, own) if kind else given_axis(call, element.dtype, own)
        for kind, own, element in zip(kinds, operands, elements, strict=True)
    ]
    shape = tuple(axis.bins for axis in axes)
    if (bins := math.prod(shape)) > MOST_BINS:
        raise ValueError(f"bins gives {bins} bins in all, but the limit is {MOST_BINS}")
    binning = Binning(*_bin_of(call, axes, elements), bins, size, call.views((x, weights)))
    tables, is_float = (
        Tables(call, binning, tells_empty_bins=False),
        density or isinstance(x, tuple),
    )
    total = _total(tables, weights, is_float)
    dtype = _weight_type(weights) if weights and not is_float else total.dtype
    edge_types = trees.rebuilt(trees.form(x), [axis.edge_type for axis in axes])
    shapes = [shape, *((length + 1,) for length in shape)]
    totals, *edges = call.results.declare_each(shapes, (dtype, edge_types))
    if not (weights or density):
        require_range(totals, size, "a count")
    tables.launch()
    reads = tables.views
    if density:
        total, reads = _density(call, total, reads, axes)
    call.launch(map_spec(_fitted(total, totals) if weights else total), flat(bins), reads, [totals])
    for axis, own_edges in zip(axes, edges, strict=True):
        axis.store_edges(call, own_edges)


def _one_size(call: Call, x: Input, weights: Input | None) -> int:
    (first, expected), *others = shapes_of(call, "x", x)
    for name, shape in [*others, *(shapes_of(call, "weights", weights) if weights else ())]:
        if shape != expected:
            raise ValueError(f"{name} has shape {shape}, but {first} has {expected}")
    return math.prod(expected)


def _bin_of(call: Call, axes: list[HistogramAxis], elements: list[Strong]) -> tuple[Node, Node]:
    """The bin's number in C order, and whether the element lies inside on every axis."""
    place, is_inside = axes[0].bin_of(call, elements[0])
    for axis, element in zip(axes[1:], elements[1:], strict=True):
        own, is_within = axis.bin_of(call, element)
        place, is_inside = place * call.number(axis.bins).integer() + own, is_inside & is_within
    return place, is_inside


def _density(
    call: Call, total: Strong, reads: list[View], axes: list[HistogramAxis]
) -> tuple[Strong, list[View]]:
    """A total over its bin's width on each axis, and over the sum of all; and the views to read."""
    shape = tuple(axis.bins for axis in axes)
    totals, whole = call.temporary(shape, total.dtype), call.temporary((), total.dtype)
    extent, views = flat(math.prod(shape)), call.views(totals)
    call.launch(map_spec(total), extent, reads, views)
    call.launch(reduction_of(Reduce, totals).spec, extent, views, call.views(whole))
    indices, more = columns(call, (), shape)
    divisors = [*map(HistogramAxis.width_at, axes, indices), whole.at()]
    return reduce(
        partial(ufuncs.apply, np.divide), divisors, stored(totals.element())
    ), views + more


def _weight_type(weights: Input) -> DType:
    if isinstance(dtype := types_of(weights), tuple) or dtypes.is_time(dtype):
        given = "tuples" if isinstance(dtype, tuple) else dtype
        raise TypeError(f"weights must be one array of numbers, not {given}")
    return INT64 if dtype == BOOL else dtype


def _total(tables: Tables, weights: Input | None, is_float: bool) -> Strong:
    """A bin's count, or the sum of its weights: in float64, or else in the type of a sum."""
    if weights is None:
        return cast(strong(tables.count().node()), FLOAT64 if is_float else INT64)
    dtype = np.result_type(_weight_type(weights), FLOAT64)
    reduction = reduction_of(Reduce, weights, dtype=dtype if is_float else None)
    (total,) = trees.leaves(reduction.spec.results_for(accumulated(tables, reduction)))
    # The sum of no floats is -0.0.
    return Strong(total.dtype, tuple(part + 0 for part in total.parts))


def _fitted(total: Strong, totals: View) -> Strong:
    """A sum of integers must fit the narrower type that NumPy gives it."""
    if totals.dtype.kind not in "iu" or totals.dtype.itemsize == 8:
        return total
    message = f"the weights of a bin add up to more than {totals.dtype} holds; give them 64 bits"
    has_wrapped = total.node.cast(totals.dtype).cast(total.dtype).ne(total.node)
    return strong(checked(total.node, has_wrapped, Failure(OverflowError, message)))
