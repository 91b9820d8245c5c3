"""A call being planned: what a planner sees of its operands, and how it asks for work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree
from parallgo.device import inputs, ownership
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View, broadcast_shapes, dense_strides
from parallgo.device.protocol import Layout, Runtime
from parallgo.frontend.values import strong
from parallgo.ir.failures import NUMBER, Failure, checked_for
from parallgo.ir.graph import Node, greatest
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Mapped, Source, sources
from parallgo.lowering.linking import Values
from parallgo.lowering.spec import KernelSpec, copy_spec, fold_spec
from parallgo.planning import operands, recorded_calls
from parallgo.planning.algorithm import Algorithm, Streaming
from parallgo.planning.builder import Builder
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.outs import Outs
from parallgo.planning.plan import Address, Apply, Assign, Plan, Value
from parallgo.planning.results import Results
from parallgo.planning.schedule import Schedule
from parallgo.planning.symbolic import Trace

# Chooses the runtime, given the layouts of the call's device arrays.
Placing: TypeAlias = Callable[[Sequence[Layout]], Runtime]

HOST_ARRAY = (
    "a recorded program takes only device arrays; move a host array with to_device, before the "
    "block"
)


class Call:
    """Making one runs the algorithm's planner on these flat `values`, and leaves its `plan`."""

    def __init__(
        self,
        algorithm: Algorithm,
        options: tuple[Any, ...],
        values: Values,
        place: Placing,
        trace: Trace,
        is_recorded: bool = False,
    ) -> None:
        if is_recorded:
            _refuse_host_arrays(algorithm, values)
        natives = [at for at, value in enumerate(values) if ownership.native_backend(value)]
        values = [inputs.adopted(v) if at in natives else v for at, v in enumerate(values)]
        self.resident = [value._layout for value in values if type(value) is Array]
        self.runtime, self.is_on_host = place(self.resident), not (self.resident or is_recorded)
        # A recorded call cannot wait for the device, so a planner takes its general branch.
        self.is_recorded = is_recorded
        streams = Streaming.NEVER if is_recorded else algorithm.streams
        can_stream = streams is Streaming.ALWAYS or (
            streams is Streaming.ON_HOST and not self.resident
        )
        self.has_optional_scratch = False
        self.builder = builder = Builder(self.runtime, len(values), is_recorded)
        self._inputs = InputStaging(builder, trace, can_stream)
        for at, value in enumerate(values) if is_recorded else ():
            if isinstance(value, np.generic):
                # A step that kept the caller's own number would hide that it has been rebound.
                builder.preparations.append(
                    Assign(Value(at), Apply(recorded_calls.copied, Value(at)))
                )

        sizes, self._children = iter(trace.sizes), operands.children(values)
        arrays = [(at, v) for at, v in enumerate(values) if type(v) in (np.ndarray, Array, range)]
        views = {at: operands.view_of(at, array, sizes) for at, array in arrays}
        self.outs = Outs(self.runtime, self._inputs, values, self._positions(0, values), views)
        self.operands = [self._input(at, values, views) for at in self._children[None][1:]]
        like = natives[0] if 0 < len(natives) == len(self.resident) and not is_recorded else None
        self.results = Results(builder, self._inputs, self.outs, self.is_on_host, like)
        waits = self.is_on_host or self.runtime.is_host
        self.schedule = Schedule(builder, self._inputs, self.outs, waits)
        self.launch = self.schedule.launch

        algorithm.planner(self, *self.operands, **algorithm.named(options))
        self.schedule.raise_failures(builder.ending)
        result = self._handing_back([(at, values[at]._layout.runtime) for at in natives])
        steps = builder.preparations + builder.overlaps + builder.body + builder.ending
        self.plan = Plan(self.runtime, builder.temporaries, steps, result, can_stream, is_recorded)

    def views(self, x: Tree[Source | Mapped | None]) -> list[View]:
        """Those of the arrays and ranges that an input reads, which is what a launch takes."""
        return [self._inputs.views[each.position] for each in sources(x) if each.ndim is not None]

    def shape(self, x: Tree[Source | Mapped | None]) -> Shape:
        return broadcast_shapes([view.shape for view in self.views(x)])

    def broadcast(self, x: Tree[Source | Mapped | None], shape: Shape) -> list[View]:
        return [view.broadcast(shape) for view in self.views(x)]

    def spread(self, x: Input, shape: Shape) -> None:
        """Broadcasts its arrays for all later launches, so that `element_at` can read it."""
        for view in self.views(x):
            if view.shape != shape:
                self._inputs.views[view.position] = view.broadcast(shape)

    def again(self, x: Input) -> Input:
        """The same input at new positions, so that one launch can read two windows of it."""
        return trees.mapped(self._alias, x)

    def stored(self, x: Input) -> Tree[Source]:
        """The same input with each function's results in temporaries, to be read many times."""

        def of_leaf(leaf: Source | Mapped) -> Any:
            if isinstance(leaf, Source):
                return leaf
            shape, spec = self.shape(leaf), copy_spec(leaf)
            arrays = self.temporaries(shape, spec.dtypes)
            self.launch(spec, flat(math.prod(shape)), self.views(leaf), self.views(arrays))
            return arrays

        arrays = trees.mapped(of_leaf, x)
        # What a function that failed has stored must not be taken for indices or offsets.
        self.schedule.raise_failures(self.builder.body)
        return arrays

    def upload_whole(self, x: Input) -> None:
        """Keeps its host arrays from being streamed."""
        for view in self.views(x):
            if view.position in self._inputs.streamed:
                self._inputs.upload_whole(view.position)

    def temporary(self, shape: Shape, dtype: DType) -> Source:
        """A new array, which launches write and then read as an input."""
        return self.readable(self.builder.array(shape, dtype))

    def temporaries(self, shape: Shape, types: Tree[DType]) -> Tree[Source]:
        return trees.mapped(lambda dtype: self.temporary(shape, dtype), types)

    def readable(self, written: View) -> Source:
        """An array that the call writes, as an input of its later launches."""
        self._inputs.views[written.position] = written
        self._inputs.private.add(written.position)
        return Source(written.position, written.dtype, len(written.shape))

    def number(self, value: int) -> Source:
        """An int64 that launches are passed, so that another value compiles nothing."""
        return Source(self.builder.variable(value), INT64)

    def indices(self, length: int) -> Source:
        """`range(length)`, as an input. Kernels read only its start and its step."""
        at = self.builder.variable(range(1))
        return self.readable(View(at, INT64, (length,), (1,), is_range=True))

    def reduced(self, spec: KernelSpec, length: int, reads: list[View]) -> Value:
        """Launches a flat reduce to one number, and waits for it. No elements give 0."""
        (dtype,) = trees.leaves(spec.dtypes)
        total = self.builder.readback(dtype, is_cleared=not length)
        self.launch(spec, flat(length), reads, [total])
        return self.builder.wait(total)

    def refuse(
        self, finding: Node, failures: Sequence[Failure], length: int, reads: list[View]
    ) -> None:
        """Raises if `finding` is ever the number of a failure, from 1, before any later launch.

        If the call is recorded its later launches do run, and must stay in bounds.
        """
        spec = fold_spec(Reduce, finding, greatest)
        if not self.is_recorded:
            by_number = dict(enumerate(failures, 1))
            self.schedule.raise_for(self.reduced(spec, length, reads), by_number, self.builder.body)
            return
        (found,) = spec.fold.params()
        checked = checked_for(found, found.ne(0), (found - 1).cast(NUMBER), tuple(failures))
        unread = self.views(self.temporary((), finding.dtype))
        self.launch(replace(spec, results=strong(checked)), flat(length), reads, unread)

    def uploaded(self, shape: Shape, dtype: DType, on_host: Apply) -> Source:
        """A table that the host computes from the call's numbers."""
        if not self.is_recorded:
            table = self.temporary(shape, dtype)
            self.builder.run(self.runtime.upload, Address(table.position), on_host)
            return table
        view = View(self.builder.variable(), dtype, shape, dense_strides(shape, dtype))
        address = Apply(recorded_calls.table_address, self.runtime, on_host)
        self.builder.body.append(Assign(Address(view.position), address))
        return self.readable(view)

    def has_room_for(self, nbytes: int) -> bool:
        """Whether it can well afford scratch that it could do without.

        If so, it is planned anew when it runs out of memory, and must not have written by then.
        """
        has_room = not self._inputs.streamed and nbytes <= self._inputs.room // 4
        self.has_optional_scratch |= has_room
        return has_room

    @property
    def could_stream(self) -> bool:
        """Whether it uploads every array whole, and so writes none until its end, but need not."""
        is_whole = not (self.runtime.is_host or self._inputs.streamed)
        return self._inputs.can_stream and self.is_on_host and is_whole

    def _positions(self, at: int, values: Values) -> Tree[int]:
        if at not in self._children:
            return at
        if not values[at].is_tuple:
            raise TypeError("out cannot be a Lazy, which has no memory to write")
        members = (self._positions(k, values) for k in self._children[at])
        kind: type[tuple[Any, ...]] = values[at].function
        return tuple.__new__(kind, members)

    def _input(self, at: int, values: Values, views: dict[int, View]) -> Any:
        if at in views:
            self._inputs.add(views[at], values[at])
            return Source(at, views[at].dtype, len(views[at].shape))
        if at not in self._children:
            return None if values[at] is None else _number(at, values[at])
        function, count = values[at].function, values[at].count
        parts = tuple(self._input(k, values, views) for k in self._children[at])
        if values[at].is_tuple:
            return tuple.__new__(function, parts)
        mapped = Mapped(function, parts[:count], parts[count:])
        self.spread(mapped, self.shape(mapped))
        return mapped

    def _alias(self, x: Source | Mapped) -> Source | Mapped:
        if isinstance(x, Mapped):
            return replace(x, inputs=tuple(map(self.again, x.inputs)))
        if x.ndim is None:
            return x
        at, staged = self.builder.variable(), self._inputs
        for kind in (Value, Address):
            self.builder.preparations.append(Assign(kind(at), kind(x.position)))
        staged.views[at] = staged.views[x.position]._replace(position=at)
        if x.position in staged.streamed:
            staged.streamed[at] = staged.streamed[x.position]
        return replace(x, position=at)

    def _handing_back(self, natives: list[tuple[int, Runtime]]) -> object:
        """Ends by ordering other libraries' later work after the call's. Gives what to return."""
        builder, outs = self.builder, [out.position for out in self.outs.views]
        guests = [Apply(r.hand_back, Value(at), at in outs) for at, r in natives if r.is_guest]
        if not guests:
            return self.results.returned
        result = Value(builder.variable())
        builder.ending += [Assign(result, self.results.returned), *map(builder.assign, guests)]
        return result


def _refuse_host_arrays(algorithm: Algorithm, values: Values) -> None:
    children, captured = operands.children(values), "an array that a function captures"
    names = dict(zip(children[None], algorithm.operands, strict=False))
    for at, value in enumerate(values):
        if type(value) is np.ndarray:
            raise TypeError(f"{names.get(at, captured)} is on the host, but {HOST_ARRAY}")
        if at in children and at in names:
            names |= dict.fromkeys(children[at][: value.count], names[at])


def _number(position: int, value: Any) -> Source:
    is_numpys = isinstance(value, np.generic)
    return Source(position, dtypes.checked(value.dtype) if is_numpys else type(value))
