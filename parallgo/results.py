"""Plans where a call's results are written, and what it then returns."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parallgo import dtypes, host_memory, staging, trees
from parallgo.array import Array
from parallgo.backend import Mailbox, Runtime
from parallgo.dtypes import DType
from parallgo.host_memory import DATA_POINTERS
from parallgo.layout import Shape, View, dense_strides, layout_of
from parallgo.plan import Addresses, Finish, Prepare, Values
from parallgo.pooling import Lease
from parallgo.trees import Tree


class Results:
    """`out` is the tree of the positions of the `out` argument among the call's `values`.

    `like` is the position of an input, of a backend's native library, whose kind new results have.
    """

    finish: Finish

    def __init__(
        self,
        runtime: Runtime,
        values: Values,
        out: Tree,
        preparations: list[Prepare],
        stay_on_device: bool,
        like: int | None,
    ) -> None:
        self._runtime = runtime
        self._values = values
        self._out = None if type(out) is int and values[out] is None else out
        self._preparations = preparations
        self._stay_on_device = stay_on_device
        self._like = like
        self._next_position = len(values)
        self.out_layout: tuple[Shape, Shape] | None = None
        if self._out is not None:
            first = self._given(trees.leaves(out)[0])
            self.out_layout = first.shape, first.strides

    def is_users(self, view: View) -> bool:
        return view.position < len(self._values)

    def declare(
        self, shape: Shape, types: Tree, axes: Sequence[int] | None, scalar: bool
    ) -> list[View]:
        order = list(range(len(shape)) if axes is None else axes)
        wanted = trees.leaves(types)
        if self._out is None:
            planned = [self._scalar(t) if scalar else self._new(shape, t, order) for t in wanted]
        elif trees.form(self._out) != trees.form(types):
            what = f"a tuple of {len(types)} arrays" if type(types) is tuple else "one array"
            raise ValueError(f"out must be {what}, to match the result")
        else:
            pairs = zip(trees.leaves(self._out), wanted, strict=True)
            planned = [self._into(position, shape, t, order) for position, t in pairs]
        finishes = [finish for _, finish in planned]
        if type(types) is tuple:
            self.finish = lambda v, a: trees.rebuilt(types, [finish(v, a) for finish in finishes])
        else:
            self.finish = finishes[0]
        return [view for view, _ in planned]

    def failure_flag(self) -> int:
        """The position of a word that kernels set on a bad index. The call then waits for it."""
        take, finish = self._runtime.mailbox, self.finish
        position = self._add_memory(lambda: take().cleared())

        def checked(values: Values, addresses: Addresses) -> Any:
            if values[position].collect(dtypes.INT64):
                raise IndexError("the function indexed a captured array out of its range")
            return finish(values, addresses)

        self.finish = checked
        return position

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

    def _into(self, at: int, shape: Shape, dtype: DType, axes: list[int]) -> tuple[View, Finish]:
        runtime, view, out = self._runtime, self._given(at), self._values[at]
        if view.shape != shape:
            raise ValueError(f"out has shape {view.shape}, but the result has shape {shape}")
        if not _storable(dtype, view.dtype):
            raise TypeError(f"cannot cast the {dtype} result to out's {view.dtype} as 'same_kind'")
        if type(out) is Array:
            is_direct = out._layout.runtime is runtime
        else:
            is_direct = staging.is_usable_in_place(runtime, out)
        if is_direct:
            return view, lambda values, _: values[at]
        temporary = self._temporary(shape, view.dtype, axes)

        def download(values: Values, addresses: Addresses) -> Any:
            staging.download(runtime, values[at], addresses[temporary.position], axes)
            return values[at]

        def carry_to_other_context(values: Values, addresses: Addresses) -> Any:
            from parallgo.algorithms.transform import copy_into

            landing = host_memory.empty(shape, view.dtype)
            staging.download(runtime, landing, addresses[temporary.position], axes)
            return copy_into(values[at], landing)

        return temporary, carry_to_other_context if type(out) is Array else download

    def _scalar(self, dtype: DType) -> tuple[View, Finish]:
        position = self._add_memory(self._runtime.mailbox)
        return View(position, dtype, (), ()), lambda values, _: values[position].collect(dtype)

    def _new(self, shape: Shape, dtype: DType, axes: list[int]) -> tuple[View, Finish]:
        runtime, strides = self._runtime, dense_strides(shape, dtype, axes)
        make_on_host = host_memory.maker(shape, dtype, strides)
        if runtime.is_host and not self._stay_on_device:

            def make(values: Values, addresses: Addresses) -> None:
                values.append(array := make_on_host())
                addresses.append(DATA_POINTERS[id(array) >> 3])

            at = self._appended_by(make)
            return View(at, dtype, shape, strides), lambda values, _: values[at]
        view = self._temporary(shape, dtype, axes)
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

    def _temporary(self, shape: Shape, dtype: DType, axes: list[int]) -> View:
        position = self._add_memory(self._runtime.supply(math.prod(shape) * dtype.itemsize))
        return View(position, dtype, shape, dense_strides(shape, dtype, axes))

    def _add_memory(self, take: Callable[[], Lease | Mailbox]) -> int:
        def prepare(values: Values, addresses: Addresses) -> None:
            values.append(memory := take())
            addresses.append(memory.address)

        return self._appended_by(prepare)

    def _appended_by(self, prepare: Prepare) -> int:
        """The position of what `prepare` appends to each call's values and addresses."""
        self._preparations.append(prepare)
        self._next_position += 1
        return self._next_position - 1


def _storable(result: DType, out: DType) -> bool:
    # A time may only go to a finer unit, since times are moved but never rounded.
    return bool(np.can_cast(result, out, "safe" if dtypes.is_time(result) else "same_kind"))
