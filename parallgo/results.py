"""Plans where a call's results are written, and what it then returns."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo import dtypes, host_memory, staging, trees
from parallgo.array import Array
from parallgo.backend import Runtime
from parallgo.dtypes import DType
from parallgo.host_memory import DATA_POINTERS
from parallgo.intake import Intake
from parallgo.layout import Shape, View, dense_strides, layout_of
from parallgo.plan import Addresses, Finish, Values
from parallgo.pooling import size_class
from parallgo.trees import Tree
from parallgo.workspace import Workspace

# A selection in pieces grows its result beyond this.
MOST_RESERVED_BYTES = 1 << 30

# Like a `Finish`, and also takes the length of the result.
_Cut: TypeAlias = Callable[[Values, Addresses, int], Any]


class Counted(NamedTuple):
    """Results, and a count that depends on the data. Arrays of `out` are given whole."""

    arrays: Tree
    number: np.int64


class Results:
    """`out` is the tree of the positions of the `out` argument among the call's `values`.

    `like` is the position of an input, of a backend's native library, whose kind new results have.
    """

    finish: Finish
    # Those of the results that `declare` was given.
    types: Tree

    def __init__(
        self,
        workspace: Workspace,
        intake: Intake,
        values: Values,
        out: Tree,
        stay_on_device: bool,
        like: int | None,
    ) -> None:
        self._workspace = workspace
        self._intake = intake
        self._runtime = workspace.runtime
        self._values = values
        self._out = None if type(out) is int and values[out] is None else out
        self.out_form = trees.form(out)
        self._stay_on_device = stay_on_device
        self._like = like
        self._flag: int | None = None
        self.failure = "the function indexed a captured array out of its range"

    def outs(self) -> list[View]:
        """The arrays of `out`, if it is given."""
        return [] if self._out is None else [*map(self._given, trees.leaves(self._out))]

    def declare(
        self, shape: Shape, types: Tree, axes: Sequence[int] | None = None, scalar: bool = False
    ) -> list[View]:
        """Where to write the results: `out`, or new arrays whose memory order is `axes`."""
        order = list(range(len(shape)) if axes is None else axes)
        if self._out is None:
            new = self._workspace.number if scalar else partial(self._new, shape, order)
            planned = [new(dtype) for dtype in trees.leaves(types)]
        else:
            planned = [self._into(at, shape, order) for at in self._matched(types)]
        return self._returning(types, planned)

    def declare_each(self, lengths: Sequence[int], types: Tree) -> list[View]:
        """`declare`, for a tuple of results of one dimension that each have their own length."""
        if self._out is None:
            planned = [self._new((n,), [0], t) for n, t in zip(lengths, types, strict=True)]
        else:
            pairs = zip(self._matched(types), lengths, strict=True)
            planned = [self._into(at, (length,), [0]) for at, length in pairs]
        return self._returning(types, planned)

    def _returning(self, types: Tree, planned: list[tuple[View, Finish]]) -> list[View]:
        self.types, finishes = types, [finish for _, finish in planned]
        if type(types) is tuple:
            self.finish = lambda v, a: trees.rebuilt(types, [finish(v, a) for finish in finishes])
        else:
            self.finish = finishes[0]
        return [view for view, _ in planned]

    def declare_prefix(self, longest: int, types: Tree) -> list[View]:
        """Room for results whose length depends on the data, and last for that length.

        The call gives a `Counted`.
        """
        if self._out is None:
            planned = [self._new_prefix(longest, dtype) for dtype in trees.leaves(types)]
        else:
            planned = [self._into_prefix(at, longest) for at in self._matched(types)]
        count_view, read_count = self._workspace.count(longest)

        def finish(values: Values, addresses: Addresses) -> Counted:
            count = read_count(values, addresses)
            arrays = [cut(values, addresses, int(count)) for _, cut in planned]
            return Counted(trees.rebuilt(types, arrays), count)

        self.finish = finish
        return [*(view for view, _ in planned), count_view]

    def declare_selection(self, longest: int, types: Tree) -> list[View]:
        """As `declare_prefix`, for a `SelectionStream`. The count is that of its first pass."""
        if self._out is None:
            outs = [self._new_shrinking(longest, dtype) for dtype in trees.leaves(types)]
        else:
            outs = [self._prefix_of(at, longest) for at in self._matched(types)]
            self._intake.carried |= {out.position: self._values[out.position].dtype for out in outs}
        at, are_new = self._workspace.made(lambda: ([0], 0)), self._out is None

        def finish(values: Values, addresses: Addresses) -> Counted:
            arrays = [values[out.position] for out in outs]
            for array in arrays if are_new else ():
                array.resize(values[at][-1], refcheck=False)
            return Counted(trees.rebuilt(types, arrays), np.int64(values[at][1]))

        self.finish = finish
        return [*outs, View(at, dtypes.INT64, (), ())]

    def require_shape(self, shape: Shape) -> None:
        for out in self.outs():
            _require_shape(out, shape)

    def has_carried_out(self) -> bool:
        return any(map(self._is_carried, self.outs()))

    def _is_carried(self, out: View) -> bool:
        """Whether this array of `out` is written in pieces."""
        is_on_host = type(self._values[out.position]) is np.ndarray
        is_large = self._intake.carries(out.size * out.dtype.itemsize)
        return is_on_host and is_large and not self._is_direct(out.position)

    def failure_flag(self) -> int:
        """The position of a word that kernels set on a bad index. The call then waits for it."""
        if self._flag is not None:
            return self._flag
        take, finish, failure = self._runtime.mailbox, self.finish, self.failure
        self._flag = position = self._workspace.memory(lambda: take().cleared())

        def checked(values: Values, addresses: Addresses) -> Any:
            if values[position].collect(dtypes.INT64):
                raise IndexError(failure)
            return finish(values, addresses)

        self.finish = checked
        return position

    def _matched(self, types: Tree) -> list[int]:
        if self.out_form != (form := trees.form(types)):
            what = f"a tuple of {len(form)} arrays" if form else "one array"
            if form and any(form):
                what = f"nested as {form}".replace("None", "array")
            raise ValueError(f"out must be {what}, to match the result")
        for at, dtype in zip(trees.leaves(self._out), trees.leaves(types), strict=True):
            if not _storable(dtype, given := self._given(at).dtype):
                raise TypeError(f"cannot cast the {dtype} result to out's {given} as 'same_kind'")
        return trees.leaves(self._out)

    def _given(self, position: int) -> View:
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

    def _is_direct(self, at: int) -> bool:
        out = self._values[at]
        if type(out) is Array:
            return out._layout.runtime is self._runtime
        return staging.is_usable_in_place(self._runtime, out)

    def _into(self, at: int, shape: Shape, axes: list[int]) -> tuple[View, Finish]:
        runtime, view = self._runtime, self._given(at)
        _require_shape(view, shape)
        if self._is_carried(view):
            self._intake.carried[at] = self._values[at].dtype
        if self._is_direct(at) or self._is_carried(view):
            return view, lambda values, _: values[at]
        temporary = self._workspace.array(shape, view.dtype, axes)

        def deliver(values: Values, addresses: Addresses) -> Any:
            _deliver(runtime, values[at], addresses[temporary.position], axes)
            return values[at]

        return temporary, deliver

    def _prefix_of(self, at: int, longest: int) -> View:
        view = self._given(at)
        if len(view.shape) != 1 or view.size < longest:
            raise ValueError(
                f"out has shape {view.shape}, but needs one dimension, with room for the longest "
                f"possible result: {longest} elements"
            )
        return view.sliced(0, 0, longest)

    def _into_prefix(self, at: int, longest: int) -> tuple[View, _Cut]:
        runtime, view = self._runtime, self._prefix_of(at, longest)
        if self._is_direct(at):
            return view, lambda values, *_: values[at]
        temporary = self._workspace.array((longest,), view.dtype)

        def deliver(values: Values, addresses: Addresses, count: int) -> Any:
            _deliver(runtime, values[at][:count], addresses[temporary.position], [0])
            return values[at]

        return temporary, deliver

    def _new_shrinking(self, longest: int, dtype: DType) -> View:
        """Outside the pool, since its pages take no memory until they are written."""
        room = min(longest, MOST_RESERVED_BYTES // dtype.itemsize)
        at = self._workspace.made(lambda: (np.empty(room, dtype), 0))
        self._intake.carried[at] = dtype
        return View(at, dtype, (longest,), (dtype.itemsize,))

    def _new_prefix(self, longest: int, dtype: DType) -> tuple[View, _Cut]:
        runtime, like, stays = self._runtime, self._like, self._stay_on_device
        view = self._workspace.array((longest,), dtype)

        def cut(values: Values, addresses: Addresses, count: int) -> Any:
            lease = values[view.position]
            if not stays:
                array = host_memory.empty((count,), dtype)
                staging.download(runtime, array, lease.address, [0])
                return array
            if size_class(count * dtype.itemsize) < lease.block.size:
                whole, lease = lease, runtime.allocate(count * dtype.itemsize)
                if count:
                    runtime.copy(lease.address, whole.address, count * dtype.itemsize)
            layout = layout_of(runtime, dtype, (count,), (dtype.itemsize,))
            if like is not None:
                return runtime.native_result(layout)(lease, values[like])
            return Array(layout, lease.address, lease)

        return view, cut

    def _new(self, shape: Shape, axes: list[int], dtype: DType) -> tuple[View, Finish]:
        runtime, strides = self._runtime, dense_strides(shape, dtype, axes)
        make_on_host = host_memory.maker(shape, dtype, strides)
        is_carried = not runtime.is_host and self._intake.carries(math.prod(shape) * dtype.itemsize)
        if (runtime.is_host or is_carried) and not self._stay_on_device:

            def make(values: Values, addresses: Addresses) -> None:
                values.append(array := make_on_host())
                addresses.append(DATA_POINTERS[id(array) >> 3])

            at = self._workspace.appended_by(make)
            self._intake.carried |= {at: dtype} if is_carried else {}
            return View(at, dtype, shape, strides), lambda values, _: values[at]
        view = self._workspace.array(shape, dtype, axes)
        at, like, layout = view.position, self._like, layout_of(runtime, dtype, shape, strides)
        if like is not None:
            native = runtime.native_result(layout)
            return view, lambda values, _: native(values[at], values[like])
        if self._stay_on_device:
            return view, lambda values, addresses: Array(layout, addresses[at], values[at])

        def download(_: Values, addresses: Addresses) -> Any:
            array = make_on_host()
            staging.download(runtime, array, addresses[at], axes)
            return array

        return view, download


def _deliver(runtime: Runtime, out: Any, source: int, axes: list[int]) -> None:
    """To a host array, or through the host to an array of another context."""
    from parallgo.algorithms.transform import copy_into

    landing = host_memory.empty(out.shape, out.dtype) if type(out) is Array else out
    staging.download(runtime, landing, source, axes)
    if landing is not out:
        copy_into(out, landing)


def _require_shape(out: View, shape: Shape) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")


def _storable(result: DType, out: DType) -> bool:
    # A time may only go to a finer unit, since times are moved but never rounded.
    return bool(np.can_cast(result, out, "safe" if dtypes.is_time(result) else "same_kind"))
