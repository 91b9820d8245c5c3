"""The `out` argument: whether it can take a call's results, and how kernels reach it."""

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View
from parallgo.device.protocol import Runtime
from parallgo.frontend import times
from parallgo.ir.graph import Node
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold
from parallgo.lowering.linking import Values
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.input_staging import InputStaging


class Outs:
    """`views` has one for each array of `out`, and none if it is not given."""

    def __init__(
        self,
        runtime: Runtime,
        inputs: InputStaging,
        values: Values,
        positions: Tree[int],
        views: dict[int, View],
    ) -> None:
        self._runtime, self._inputs, self._values = runtime, inputs, values
        self.form, self._positions = trees.form(positions), positions
        given = [] if values[0] is None else trees.leaves(positions)
        self.views = [_writable(values[at], views.get(at)) for at in given]
        self._counts: list[int] = []

    def allow_counts(self, spec: KernelSpec, first: int = 0) -> None:
        """Lets unsigned arrays take a fold's sums of bools. `first` results precede the fold's."""
        results = enumerate(trees.leaves(spec.results), first)
        self._counts += [k for k, result in results if _is_count(spec.fold, result.parts[0])]

    def require_types(self, types: Tree[DType]) -> None:
        if self.form != (form := trees.form(types)):
            what = f"a tuple of {len(form)} arrays" if form else "one array"
            if form and any(form):
                what = f"nested as {form}".replace("None", "array")
            raise ValueError(f"out must be {what}, to match the result")
        if trees.clash(self._positions, types):
            raise ValueError("out is another named tuple than what is written to it")
        for number, (out, dtype) in enumerate(zip(self.views, trees.leaves(types), strict=True)):
            given = out.dtype
            if not (storable(dtype, given) or (given.kind == "u" and number in self._counts)):
                raise TypeError(f"cannot cast the {dtype} result to out's {given} as 'same_kind'")

    def is_direct(self, out: View) -> bool:
        """Whether kernels can write it where it lies."""
        if type(array := self._values[out.position]) is Array:
            return array._layout.runtime is self._runtime
        return self._inputs.is_usable_in_place(out, array)

    def is_streamed(self, out: View) -> bool:
        is_staged = type(self._values[out.position]) is np.ndarray and not self.is_direct(out)
        return is_staged and self._inputs.is_too_large(out.size * out.dtype.itemsize)

    def has_streamed(self) -> bool:
        return any(map(self.is_streamed, self.views))

    def stream(self, out: View) -> None:
        self._inputs.streamed[out.position] = self._values[out.position].dtype


def require_shape(out: View, shape: Shape) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")


def prefix_of(out: View, longest: int, row: Shape = ()) -> View:
    if not out.shape or out.shape[1:] != row or out.shape[0] < longest:
        form, unit = (f"rows of shape {row}", "rows") if row else ("one dimension", "elements")
        raise ValueError(
            f"out has shape {out.shape}, but needs {form}, with room for the longest possible "
            f"result: {longest} {unit}"
        )
    return out.sliced(0, 0, longest)


def require_range(out: View, largest: int, what: str) -> None:
    """An index or a count means nothing once it has wrapped, or been rounded."""
    if out.dtype.kind in "iu":
        most = int(np.iinfo(out.dtype).max)
    else:
        most = 2 ** (np.finfo(out.dtype).nmant + 1) if out.dtype.kind in "fc" else largest
    if largest > most:
        raise OverflowError(f"out is {out.dtype}, which cannot hold {what} of up to {largest}")


def storable(result: DType, out: DType) -> bool:
    # A time may only go to a finer unit, since times are moved but never rounded.
    if dtypes.is_time(result):
        return bool(np.can_cast(result, out, "safe")) and times.is_finer(out, result)
    return bool(np.can_cast(result, out, "same_kind"))


def _writable(out: object, view: View | None) -> View:
    if view is None or not isinstance(out, Array | np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if not (out._layout.writable if isinstance(out, Array) else out.flags.writeable):
        is_element = isinstance(out, Array) and not out.shape
        advice = "; one element is a copy, and a[i, ...] is the view" if is_element else ""
        raise ValueError(f"out is read-only{advice}")
    if view.size and view.overlaps_itself():
        raise ValueError("out is a broadcast view or a window, whose elements share memory")
    return view


def _is_count(fold: Fold, result: Node) -> bool:
    """Whether it is a sum of bools, with no `init` that could make it negative."""
    if result.op is not Op.PARAM or result.dtype.kind != "i":
        return False
    load, combine = fold.load[result.literal], fold.combine[result.literal]
    is_sum = combine.op is Op.ADD and all(arg.op is Op.PARAM for arg in combine.args)
    return is_sum and load.op is Op.CAST and load.args[0].dtype == dtypes.BOOL
