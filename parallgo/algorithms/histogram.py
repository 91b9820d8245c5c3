"""`histogram`, of one array or of several. A keyed accumulate gives its counts or sums."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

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
from parallgo.algorithms.histogram_axes import equal_axis, given_axis
from parallgo.algorithms.lazy import unzipped
from parallgo.algorithms.reduce import reduce
from parallgo.algorithms.transfer import to_host
from parallgo.algorithms.transform import copy, transform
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
from parallgo.frontend.values import Strong, cast, strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import TRUE, const
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, element_of, types_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.lazy import Lazy
from parallgo.planning.outs import require_range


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
    if density:
        totals, edges = histogram(x, bins, range, weights=weights, backend=backend)
        return _density(totals, edges, out, backend)
    if type(x) is Lazy:
        x = copy(x) if x._description.is_on_dask or not x.ndim else unzipped(x)
    arrays = x if (is_zipped := inputs.is_zipped(x)) else (x,)
    if any(map(inputs.holds_dask, ((*arrays, weights), bins, range))):
        if is_zipped or weights is not None:
            raise TypeError("on Dask, histogram takes one array and no weights; call .compute()")
        return on_dask("histogram").histogram_graph(x, bins, range, out, backend)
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
    operands = [out, x, weights, *(operand for _, own in axes for operand in own)]
    result = run(_histogram, (tuple(kind for kind, _ in axes),), operands, backend)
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
) -> tuple[EqualAxis | None, list[Any]]:
    """The option and the operands for one axis. Among several, `x` counts as of a `common` type."""
    bins, dtype = copy(bins) if type(bins) is Lazy else bins, x.dtype
    if inputs.is_zipped(bins):
        raise TypeError("bins must be an integer, or one array of edges; it is a tuple of arrays")
    if type(bins) is int or not np.ndim(bins):
        bins, dtype = checked_count(bins, dtype), dtype if common is None else common
        dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        ends = _range_of(x.array, dtype, backend) if ends is None else checked_range(ends)
        edge_type = dtype
        if common is not None:
            # There, NumPy takes the type of the edges from the ends alone.
            edge_type = np.result_type(*ends, 0.0)
            ends = tuple(map(edge_type.type, ends))
        is_held = np.can_cast(x.dtype, edge_type)
        if is_held and (equal := equal_bins(edge_type, bins, *ends, math.copysign(1, ends[1]))):
            return EqualAxis(bins, equal.dtype), [*ends, *equal.numbers]
        edges: Any = laid_out(edge_type, bins, *ends)
        table = constant(edges)
        outer = edges[::bins]
        ends = ends if ends[0] < ends[1] else tuple(outer)
    else:
        labels.require_same_zoning(x.given, bins)
        adopted = inputs.adopted(bins)
        check_edges(edges := adopted if type(adopted) is Array else np.asarray(adopted), dtype)
        # Edges that are on a device make the call run there, as any input does.
        table = bins if ownership.owner_of(bins) else edges
        if recording.current():
            # The edges may change between runs. With a scale of 0, every bin is found by a search.
            origin, _ = origin_and_scale(np.zeros(2, edges.dtype), 1, x.dtype)
            return None, [table, None, None, origin, type(origin)(0)]
        ends = tuple(outer := to_host(edges[:: len(edges) - 1]))
    return None, [table, *ends, *origin_and_scale(outer, len(edges) - 1, x.dtype)]


def _range_of(x: Any, dtype: DType, backend: BackendName) -> tuple[Any, Any]:
    if isinstance(backend, Question) or not (x.size if hasattr(x, "size") else len(x)):
        return 0, 1
    return finite_ends(*map(dtype.type, minmax(x, backend=backend)))


def _density(totals: Any, edges: Any, out: Any, backend: BackendName) -> Any:
    """Divides by each bin's width along each axis, and then by the sum."""
    axes, sides = edges if type(edges) is list else [edges], []
    if out is not None and trees.form(out) != trees.form((0, tuple(axes) if axes is edges else 0)):
        raise ValueError("out must be a tuple of 2, to match the densities and the edges")
    for k, own in enumerate(axes):
        column = (-1, *[1] * (len(axes) - 1 - k))
        sides.append((own[:-1].reshape(column), own[1:].reshape(column)))
    whole = reduce(totals, backend=backend)
    found = transform(_divided, totals, tuple(sides), whole, out=out and out[0], backend=backend)
    if out is None:
        return found, edges
    for own, target in zip(axes, trees.leaves(out[1]), strict=True):
        copy(own, out=target, backend=backend)
    return out


def _divided(total: Any, sides: Any, whole: Any) -> Any:
    for left, right in sides:
        total = total / np.float64(right - left)
    return total / whole


@algorithm(Streaming.ALWAYS, paired=("x", "weights"), compares=False)
def _histogram(
    call: Call,
    x: Input,
    weights: Input | None,
    *numbers: Source,
    kinds: tuple[EqualAxis | None, ...],
) -> None:
    """The `numbers` are the operands of each axis in turn."""
    shapes = [*shapes_of(call, "x", x), *(shapes_of(call, "weights", weights) if weights else ())]
    for name, shape in shapes:
        if shape != shapes[0][1]:
            raise ValueError(f"{name} has shape {shape}, but {shapes[0][0]} has {shapes[0][1]}")
    supply, axes, place, is_inside = iter(numbers), [], const(0, INT64), TRUE
    for kind, element in zip(kinds, trees.leaves(element_of(x)), strict=True):
        if kind:
            axes.append(axis := equal_axis(call, kind, tuple(islice(supply, 8))))
        else:
            axes.append(axis := given_axis(call, element.dtype, tuple(islice(supply, 5))))
        own, is_within = axis.bin_of(call, element)
        place = place * call.number(axis.bins).integer() + own if len(axes) > 1 else own
        is_inside &= is_within
    shape, size = tuple(axis.bins for axis in axes), math.prod(shapes[0][1])
    if (bins := math.prod(shape)) > MOST_BINS:
        raise ValueError(f"bins gives {bins} bins in all, but the limit is {MOST_BINS}")
    tables = Tables(
        call,
        Binning(place, is_inside, bins, size, call.views((x, weights))),
        tells_empty_bins=False,
    )
    total = _total(tables, weights, FLOAT64 if isinstance(x, tuple) else None)
    edge_types = trees.rebuilt(trees.form(x), [axis.edge_type for axis in axes])
    shapes_of_results = [shape, *((length + 1,) for length in shape)]
    dtype = total.dtype if not weights or isinstance(x, tuple) else _weight_type(weights)
    totals, *edges = call.results.declare_each(shapes_of_results, (dtype, edge_types))
    if not weights:
        require_range(totals, size, "a count")
    tables.launch()
    spec = map_spec(_fitted(total, totals) if weights else total)
    call.launch(spec, flat(bins), tables.views, [totals])
    for axis, own_edges in zip(axes, edges, strict=True):
        axis.store_edges(call, own_edges)


def _weight_type(weights: Input) -> DType:
    if isinstance(dtype := types_of(weights), tuple) or dtypes.is_time(dtype):
        given = "tuples" if isinstance(dtype, tuple) else dtype
        raise TypeError(f"weights must be one array of numbers, not {given}")
    return INT64 if dtype == BOOL else dtype


def _total(tables: Tables, weights: Input | None, dtype: DType | None) -> Strong:
    """A bin's count, or the sum of its weights: in `dtype`, or else in the type of a sum."""
    if weights is None:
        return cast(strong(tables.count().node()), dtype or INT64)
    if _weight_type(weights).kind == "c" and dtype:
        raise TypeError("weights must be real if x is a tuple of arrays")
    reduction = reduction_of(Reduce, weights, dtype=dtype)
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
