"""Plans where a call's results are written, and what it then returns."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.system import DATA_POINTERS
from parallgo.base.trees import Tree
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View, dense_strides
from parallgo.device.protocol import layout_of
from parallgo.ir.failures import Failure
from parallgo.memory import host_memory
from parallgo.memory.pooling import size_class
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.outs import Outs, check_shape, deliver_to
from parallgo.planning.plan import Addresses, Finish, Values
from parallgo.planning.workspace import Workspace
from parallgo.transfer import staging

# A selection in chunks grows its result beyond this.
MOST_RESERVED_BYTES = 1 << 30

# Like a `Finish`, and also takes the length of the result.
_Cut: TypeAlias = Callable[[Values, Addresses, int], Any]


class Counted(NamedTuple):
    """Results, and a count that depends on the data. Arrays of `out` are given whole."""

    arrays: Tree
    number: np.int64


class Results:
    """`like` is the position of an input of a backend's own library, whose kind results have."""

    finish: Finish
    # Those of the results that `declare` was given.
    types: Tree

    def __init__(
        self,
        workspace: Workspace,
        intake: InputStaging,
        outs: Outs,
        stay_on_device: bool,
        like: int | None,
    ) -> None:
        self._workspace = workspace
        self._intake = intake
        self._runtime = workspace.runtime
        self.outs = outs
        self._stay_on_device = stay_on_device
        self._like = like
        self._flag: int | None = None
        self._failures: dict[int, Failure] = {}
        # Messages that depend on the call's shapes, in place of its specs' own.
        self.messages: dict[Failure, str] = {}

    def declare(
        self, shape: Shape, types: Tree, axes: Sequence[int] | None = None, scalar: bool = False
    ) -> list[View]:
        """Where to write the results: `out`, or new arrays whose memory order is `axes`."""
        order = list(range(len(shape)) if axes is None else axes)
        if not self.outs.is_given:
            new = self._workspace.number if scalar else partial(self._new, shape, order)
            planned = [new(dtype) for dtype in trees.leaves(types)]
        else:
            planned = [self._into(at, shape, order) for at in self._matched(types)]
        return self._returning(types, planned)

    def declare_each(self, lengths: Sequence[int], types: Tree) -> list[View]:
        """`declare`, for a tuple of results of one dimension that each have their own length."""
        if not self.outs.is_given:
            planned = [self._new((n,), [0], t) for n, t in zip(lengths, types, strict=True)]
        else:
            pairs = zip(self._matched(types), lengths, strict=True)
            planned = [self._into(at, (length,), [0]) for at, length in pairs]
        return self._returning(types, planned)

    def _matched(self, types: Tree) -> list[int]:
        """The positions of the arrays of `out`, which must be able to take these results."""
        positions = self.outs.matched(types)
        self._workspace.require_apart(self.outs.views())
        return positions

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
        if not self.outs.is_given:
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
        if not self.outs.is_given:
            outs = [self._new_shrinking(longest, dtype) for dtype in trees.leaves(types)]
        else:
            outs = [self.outs.prefix_of(at, longest) for at in self._matched(types)]
            for out in outs:
                self.outs.carry(out)
        at, are_new = self._workspace.made(lambda: ([0], 0)), not self.outs.is_given

        def finish(values: Values, addresses: Addresses) -> Counted:
            arrays = [values[out.position] for out in outs]
            for array in arrays if are_new else ():
                array.resize(values[at][-1], refcheck=False)
            return Counted(trees.rebuilt(types, arrays), np.int64(values[at][1]))

        self.finish = finish
        return [*outs, View(at, dtypes.INT64, (), ())]

    def failure_flag(self, failures: dict[int, Failure]) -> int:
        """The position of a word that kernels set to one of these codes. The call waits for it."""
        self._failures |= failures
        if self._flag is not None:
            return self._flag
        take, finish = self._runtime.readback, self.finish
        known, messages = self._failures, self.messages
        self._flag = position = self._workspace.memory(lambda: take().cleared())

        def checked(values: Values, addresses: Addresses) -> Any:
            if code := values[position].collect(dtypes.INT64):
                failure = known[code]
                raise failure.kind(messages.get(failure, failure.message))
            return finish(values, addresses)

        self.finish = checked
        return position

    def _into(self, at: int, shape: Shape, axes: list[int]) -> tuple[View, Finish]:
        runtime, view = self._runtime, self.outs.view(at)
        check_shape(view, shape)
        if self.outs.is_streamed(view):
            self.outs.carry(view)
        if self.outs.is_direct(at) or self.outs.is_streamed(view):
            return view, lambda values, _: values[at]
        temporary = self._workspace.array(shape, view.dtype, axes)

        def deliver(values: Values, addresses: Addresses) -> Any:
            deliver_to(runtime, values[at], addresses[temporary.position], axes)
            return values[at]

        return temporary, deliver

    def _into_prefix(self, at: int, longest: int) -> tuple[View, _Cut]:
        runtime, view = self._runtime, self.outs.prefix_of(at, longest)
        if self.outs.is_direct(at):
            return view, lambda values, *_: values[at]
        temporary = self._workspace.array((longest,), view.dtype)

        def deliver(values: Values, addresses: Addresses, count: int) -> Any:
            deliver_to(runtime, values[at][:count], addresses[temporary.position], [0])
            return values[at]

        return temporary, deliver

    def _new_shrinking(self, longest: int, dtype: DType) -> View:
        """Outside the pool, since its pages take no memory until they are written."""
        room = min(longest, MOST_RESERVED_BYTES // dtype.itemsize)
        at = self._workspace.made(lambda: (np.empty(room, dtype), 0))
        self._intake.streamed[at] = dtype
        return View(at, dtype, (longest,), (dtype.itemsize,))

    def _new_prefix(self, longest: int, dtype: DType) -> tuple[View, _Cut]:
        runtime, like, stays = self._runtime, self._like, self._stay_on_device
        view = self._workspace.array((longest,), dtype)

        def cut(values: Values, addresses: Addresses, count: int) -> Any:
            allocation = values[view.position]
            if not stays:
                array = host_memory.empty((count,), dtype)
                staging.download(runtime, array, allocation.address, [0])
                return array
            if size_class(count * dtype.itemsize) < allocation.block.size:
                whole, allocation = allocation, runtime.allocate(count * dtype.itemsize)
                if count:
                    runtime.copy(allocation.address, whole.address, count * dtype.itemsize)
            layout = layout_of(runtime, dtype, (count,), (dtype.itemsize,))
            if like is not None:
                return runtime.native_result(layout)(allocation, values[like])
            return Array(layout, allocation.address, allocation)

        return view, cut

    def _new(self, shape: Shape, axes: list[int], dtype: DType) -> tuple[View, Finish]:
        runtime, strides = self._runtime, dense_strides(shape, dtype, axes)
        make_on_host = host_memory.maker(shape, dtype, strides)
        is_streamed = not runtime.is_host and self._intake.carries(
            math.prod(shape) * dtype.itemsize
        )
        if (runtime.is_host or is_streamed) and not self._stay_on_device:

            def make(values: Values, addresses: Addresses) -> None:
                values.append(array := make_on_host())
                addresses.append(DATA_POINTERS[id(array) >> 3])

            at = self._workspace.appended_by(make)
            self._intake.streamed |= {at: dtype} if is_streamed else {}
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
