"""A call being planned: what an algorithm sees of its operands, and how it asks for launches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from parallgo.base import trees
from parallgo.base.dtypes import INT64
from parallgo.base.trees import Tree
from parallgo.device import inputs, ownership
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View
from parallgo.device.protocol import Layout, Runtime
from parallgo.lowering.spec import Source
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.outs import Outs
from parallgo.planning.plan import Addresses, Plan, Prepare, Values, planned
from parallgo.planning.results import Results
from parallgo.planning.schedule import Schedule
from parallgo.planning.workspace import Workspace

# Takes the layouts of the call's device arrays.
Placing: TypeAlias = Callable[[Sequence[Layout]], Runtime]


class Call:
    """`operands` has a `Source` for each number and array given, and None where None was."""

    def __init__(
        self, values: Values, form: Tree, place: Placing, streams: Callable[["Call"], bool]
    ) -> None:
        natives = [at for at, value in enumerate(values) if ownership.native_backend(value)]
        values = [inputs.adopted(v) if at in natives else v for at, v in enumerate(values)]
        homes = {at: values[at]._layout.runtime for at in natives}
        self.resident = [value._layout for value in values if type(value) is Array]
        self.runtime = place(self.resident)
        self.is_on_host = not self.resident
        self._preparations: list[Prepare] = []
        self._intake = intake = InputStaging(self.runtime, self._preparations, streams(self))
        self._views = intake.views
        out, *given = trees.rebuilt(form, range(len(values)))
        outs = trees.leaves(out)
        self._guests = [(at, home, at in outs) for at, home in homes.items() if home.is_guest]
        self.operands = trees.mapped(lambda at: intake.take(at, values[at]), tuple(given))
        like = natives[0] if 0 < len(natives) == len(self.resident) else None
        values += [None] * intake.appended
        self.workspace = Workspace(self.runtime, len(values), self._preparations)
        self.outs = Outs(self.runtime, intake, values, out)
        self.results = Results(self.workspace, intake, self.outs, not self.is_on_host, like)
        waits = self.is_on_host or self.runtime.is_host
        self.schedule = Schedule(self.workspace, intake, self.results, waits)
        self.launch = self.schedule.launch

    def first(self, prepare: Prepare) -> None:
        """Runs `prepare` at each call, on its operands as they were given."""
        self._preparations.insert(0, prepare)

    def views(self, sources: Tree) -> list[View]:
        """The arrays and ranges among `sources`."""
        return [self._views[s.position] for s in trees.leaves(sources) if s and s.ndim is not None]

    def stretched(self, sources: Tree, length: int) -> list[View]:
        """The views of inputs that have this length, or no dimensions."""
        return [view.broadcast((length,)) for view in self.views(sources)]

    def again(self, sources: Tree) -> Tree:
        """The same inputs under other names, so that one launch can read them at two places."""
        streamed = self._intake.streamed

        def alias(source: Source) -> Source:
            if source.ndim is None:
                return source
            at = self.workspace.alias(source.position)
            self._views[at] = replace(self._views[source.position], position=at)
            if source.position in streamed:
                streamed[at] = streamed[source.position]
            return replace(source, position=at)

        return trees.mapped(alias, sources)

    def shape(self, sources: Tree) -> Shape:
        """The shape that `sources` broadcast to."""
        shapes = [view.shape for view in self.views(sources)]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            names = ", ".join(map(str, shapes))
            raise ValueError(f"the inputs' shapes {names} do not broadcast together") from None

    def temporary(self, shape: Shape, types: Tree) -> Tree:
        """New arrays for the call's own use, which launches take as they do its operands."""
        return trees.mapped(lambda dtype: self.readable(self.workspace.array(shape, dtype)), types)

    def readable(self, written: View) -> Source:
        """An array that the call writes, as an input of its later launches."""
        self._views[written.position] = written
        self._intake.private.add(written.position)
        return Source(written.position, written.dtype, len(written.shape))

    def number(self, value: int) -> Source:
        """An int64 that launches are passed, so that another value compiles nothing."""
        return Source(self.workspace.variable(np.int64(value)), INT64)

    def constant(self, value: Any) -> Tree:
        """A number, or a small dense array that the plan keeps on the device, outside its pool."""
        if type(value) is not np.ndarray:
            return self._intake.take(self.workspace.variable(value), value)
        runtime = self.runtime

        @cache
        def uploaded() -> tuple[object, int]:
            handle, address = runtime.new_block(value.nbytes)
            runtime.upload(address, value)
            return handle, address

        at = self.workspace.made(uploaded)
        return self.readable(View(at, value.dtype, value.shape, value.strides))

    def indices(self, length: int) -> Source:
        """`range(length)`, as an input."""
        at = self.workspace.variable(range(length))
        self._views[at] = View(at, INT64, (length,), (1,), counted=True)
        return Source(at, INT64, 1)

    @property
    def could_stream(self) -> bool:
        """Whether it moves all its arrays whole, and so writes none until its end, but need not."""
        intake = self._intake
        return intake.streams and self.is_on_host and not (self.runtime.is_host or intake.streamed)

    def plan(self, held: int) -> Plan:
        """`held` is the bytes that its preparations take."""
        finish, guests = self.results.finish, self._guests

        def hand_back_and_finish(values: Values, addresses: Addresses) -> object:
            result = finish(values, addresses)
            for position, home, written in guests:
                home.hand_back(values[position], written)
            return result

        steps, scratch = self.schedule.steps()
        need = f". This call cannot stream, and needs {held + scratch} bytes"
        hazards, last = (
            [*self.schedule.hazards.values()],
            hand_back_and_finish if guests else finish,
        )
        return planned(self._preparations, hazards, steps, last, need * (not self._intake.streams))
