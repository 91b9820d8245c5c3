"""The `out` argument: whether it can take a call's results, and how they reach it."""

from typing import Any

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
from parallgo.lowering.spec import KernelSpec
from parallgo.memory import host_memory
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.plan import Values
from parallgo.transfer import staging


class Outs:
    """`positions` is the tree of its arrays' positions among the call's `values`."""

    def __init__(
        self, runtime: Runtime, intake: InputStaging, values: Values, positions: Tree
    ) -> None:
        self._runtime, self._intake, self._values = runtime, intake, values
        self._positions, self.form = positions, trees.form(positions)
        self.is_given = type(positions) is not int or values[positions] is not None
        self._counts: list[int] = []

    def allow_counts(self, fold: KernelSpec, first: int = 0) -> None:
        """Lets unsigned arrays take a fold's sums of bools. `first` results precede the fold's."""
        results = enumerate(trees.leaves(fold.results), first)
        self._counts = [number for number, result in results if _is_count(fold, result.parts[0])]

    def views(self) -> list[View]:
        """The arrays of `out`, if it is given."""
        return [*map(self.view, trees.leaves(self._positions))] if self.is_given else []

    def require_shape(self, shape: Shape) -> None:
        for out in self.views():
            check_shape(out, shape)

    def has_streamed(self) -> bool:
        return any(map(self.is_streamed, self.views()))

    def is_streamed(self, out: View) -> bool:
        """Whether this array of `out` is written in chunks."""
        is_on_host = type(self._values[out.position]) is np.ndarray
        is_large = self._intake.carries(out.size * out.dtype.itemsize)
        return is_on_host and is_large and not self.is_direct(out.position)

    def carry(self, out: View) -> None:
        self._intake.streamed[out.position] = self._values[out.position].dtype

    def matched(self, types: Tree) -> list[int]:
        if self.form != (form := trees.form(types)):
            what = f"a tuple of {len(form)} arrays" if form else "one array"
            if form and any(form):
                what = f"nested as {form}".replace("None", "array")
            raise ValueError(f"out must be {what}, to match the result")
        for number, (out, dtype) in enumerate(zip(self.views(), trees.leaves(types), strict=True)):
            given = out.dtype
            if not (storable(dtype, given) or (given.kind == "u" and number in self._counts)):
                raise TypeError(f"cannot cast the {dtype} result to out's {given} as 'same_kind'")
        return trees.leaves(self._positions)

    def view(self, position: int) -> View:
        out = self._values[position]
        if type(out) is Array:
            strides, writable = out._layout.strides, out._layout.writable
        elif type(out) is np.ndarray:
            strides, writable = out.strides, out.flags.writeable
        else:
            raise TypeError(f"out must be an array, not {type(out).__name__}")
        view = View(position, dtypes.checked(out.dtype), out.shape, strides)
        if not writable:
            raise ValueError("out is read-only")
        if view.size and view.overlaps_itself():
            raise ValueError("out is a broadcast view or a window, whose elements share memory")
        return view

    def is_direct(self, at: int) -> bool:
        out = self._values[at]
        if type(out) is Array:
            return out._layout.runtime is self._runtime
        return staging.is_usable_in_place(self._runtime, out)

    def prefix_of(self, at: int, longest: int) -> View:
        view = self.view(at)
        if len(view.shape) != 1 or view.size < longest:
            raise ValueError(
                f"out has shape {view.shape}, but needs one dimension, with room for the longest "
                f"possible result: {longest} elements"
            )
        return view.sliced(0, 0, longest)


def deliver_to(runtime: Runtime, out: Any, source: int, axes: list[int]) -> None:
    """To a host array, or through the host to an array of another context."""
    from parallgo.algorithms.transform import copy_into

    landing = host_memory.empty(out.shape, out.dtype) if type(out) is Array else out
    staging.download(runtime, landing, source, axes)
    if landing is not out:
        copy_into(out, landing)


def check_shape(out: View, shape: Shape) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")


def require_range(out: View, largest: int, what: str) -> None:
    """An index or a count means nothing once it has wrapped, or been rounded."""
    if out.dtype.kind in "iu":
        most = int(np.iinfo(out.dtype).max)
    else:
        most = 2 ** (np.finfo(out.dtype).nmant + 1) if out.dtype.kind in "fc" else largest
    if largest > most:
        raise OverflowError(f"out is {out.dtype}, which cannot hold {what} of up to {largest}")


def _is_count(fold: KernelSpec, result: Node) -> bool:
    """Whether it is a sum of bools, with no `init` that could make it negative."""
    if result.op is not Op.PARAM or result.dtype.kind != "i":
        return False
    load, combine = fold.load[result.literal], fold.fold.combine[result.literal]
    is_sum = combine.op is Op.ADD and all(arg.op is Op.PARAM for arg in combine.args)
    return is_sum and load.op is Op.CAST and load.args[0].dtype == dtypes.BOOL


def storable(result: DType, out: DType) -> bool:
    # A time may only go to a finer unit, since times are moved but never rounded.
    if dtypes.is_time(result):
        return bool(np.can_cast(result, out, "safe")) and times.is_finer(out, result)
    return bool(np.can_cast(result, out, "same_kind"))
