"""A call being planned: what an algorithm sees of its operands, and how it asks for launches."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from parallgo import assembly, dtypes, inputs, registry, staging, trees
from parallgo.array import Array
from parallgo.backend import Program, Runtime
from parallgo.dtypes import INT64
from parallgo.explanation import Explanation
from parallgo.formula import Formula, Source
from parallgo.kernel import Extent
from parallgo.layout import Shape, View
from parallgo.operators.values import Reader
from parallgo.placement import place, reason
from parallgo.plan import Addresses, Finish, Hazard, Plan, Prepare, Step, Values, planned
from parallgo.registry import BackendName
from parallgo.results import Results
from parallgo.trees import Tree
from parallgo.workspace import Workspace


class _Launch(NamedTuple):
    program: Program
    extent: Extent
    places: list[tuple[int, int]]
    scalars: list[int | Reader]
    is_last: Finish | None
    only_if: Finish | None


class Call:
    """`operands` has a `Source` for each number and array given, and None where None was."""

    def __init__(self, values: Values, form: Tree, backend: BackendName) -> None:
        natives = [at for at, value in enumerate(values) if registry.native_backend(value)]
        values = [inputs.adopted(v) if at in natives else v for at, v in enumerate(values)]
        homes = {at: values[at]._layout.runtime for at in natives}
        resident = [value._layout for value in values if type(value) is Array]
        self.runtime = place(resident, backend)
        self.is_on_host = not resident
        self._reason = partial(reason, resident, backend)
        self._preparations: list[Prepare] = []
        self._hazards: dict[tuple[View, View, bool], Hazard] = {}
        self._launches: list[_Launch] = []
        self._written: list[View] = []
        self._views: dict[int, View] = {}
        self._staged: set[int] = set()
        self._carried = 0
        out, *given = trees.rebuilt(form, range(len(values)))
        outs = trees.leaves(out)
        self._guests = [(at, home, at in outs) for at, home in homes.items() if home.is_guest]
        self.operands = trees.mapped(lambda at: self._take(at, values[at]), tuple(given))
        like = natives[0] if 0 < len(natives) == len(resident) else None
        values += [None] * self._carried
        self.workspace = Workspace(self.runtime, len(values), self._preparations)
        self.results = Results(self.workspace, values, out, bool(resident), like)

    def views(self, sources: Tree) -> list[View]:
        """The arrays and ranges among `sources`."""
        return [self._views[s.position] for s in trees.leaves(sources) if s and s.ndim is not None]

    def stretched(self, sources: Tree, length: int) -> list[View]:
        """The views of inputs that have this length, or no dimensions."""
        return [view.broadcast((length,)) for view in self.views(sources)]

    def again(self, sources: Tree) -> Tree:
        """The same inputs under other names, so that one launch can read them at two places."""

        def alias(source: Source) -> Source:
            if source.ndim is None:
                return source
            at = self.workspace.alias(source.position)
            self._views[at] = replace(self._views[source.position], position=at)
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

    def launch(
        self,
        formula: Formula,
        extent: Extent,
        reads: list[View],
        writes: list[View],
        is_last: Finish | None = None,
        only_if: Finish | None = None,
    ) -> None:
        """Runs `formula` over the views, each in its own C order. `Step` explains the rest."""
        if not extent.size:
            return
        geometry = [extent.columns, extent.length]
        tables = [self._views[position] for position in formula.tables]
        placed = list(zip(writes, formula.places or [None] * len(writes), strict=True))
        accesses = (
            tuple(assembly.table_access(view, geometry) for view in tables),
            tuple(assembly.access(view, geometry) for view in reads),
            tuple(
                (assembly.table_access if p else assembly.access)(v, geometry) for v, p in placed
            ),
        )
        kernel, program = assembly.compiled(self.runtime, formula, *accesses)
        places = [(self.results.failure_flag(), 0)] if formula.can_fail else []
        # A lookup that fails reads offset 0 instead, so an empty table borrows a word.
        spare = places[0][0] if places else writes[0].position
        places += [
            (view.position, view.offset + part * dtype.itemsize) if view.size else (spare, 0)
            for view in (*tables, *reads, *writes)
            if not view.counted
            for part, dtype in enumerate(dtypes.storage(view.dtype))
        ]
        literals = (node.literal for node in kernel.scalars)
        scalars = [geometry[each] if isinstance(each, int) else each for each in literals]
        self._launches.append(_Launch(program, extent, places, scalars, is_last, only_if))
        is_streamed = formula.primitive in ("map", "scan")
        for read in reads:
            for write, own_place in placed if formula.primitive != "sort" else ():
                self._guard(read, write, in_step=is_streamed and not own_place)
            for write in self._written:
                self._guard(read, write, in_step=False)
        self._written += writes
        for table, write in product(tables, self._written):
            self._guard(table, write, in_step=False)

    def temporary(self, shape: Shape, types: Tree) -> Tree:
        """New arrays for the call's own use, which launches take as they do its operands."""
        return trees.mapped(lambda dtype: self.readable(self.workspace.array(shape, dtype)), types)

    def readable(self, written: View) -> Source:
        """An array that the call writes, as an input of its later launches."""
        self._views[written.position] = written
        self._staged.add(written.position)
        return Source(written.position, written.dtype, len(written.shape))

    def number(self, value: int) -> Source:
        """An int64 that launches are passed, so that another value compiles nothing."""
        return Source(self.workspace.variable(np.int64(value)), INT64)

    def indices(self, length: int) -> Source:
        """`range(length)`, as an input."""
        at = self.workspace.variable(range(length))
        self._views[at] = View(at, INT64, (length,), (1,), counted=True)
        return Source(at, INT64, 1)

    def explanation(self) -> Explanation:
        sources = dict.fromkeys(each.program.source(each.extent) for each in self._launches)
        return Explanation(self.runtime.device, self._reason(), "\n".join(sources))

    def plan(self) -> Plan:
        finish, guests = self.results.finish, self._guests

        def hand_back_and_finish(values: Values, addresses: Addresses) -> Any:
            result = finish(values, addresses)
            for position, home, written in guests:
                home.hand_back(values[position], written)
            return result

        last = hand_back_and_finish if guests else finish
        steps = [Step(s.program.bind(s.extent), *s[2:]) for s in self._launches]
        return planned(self.runtime, self._preparations, list(self._hazards.values()), steps, last)

    def _take(self, position: int, value: Any) -> Source | None:
        if value is None:
            return None
        if isinstance(value, np.generic):
            return Source(position, dtypes.checked(value.dtype))
        if type(value) is range:
            view = View(position, INT64, (len(value),), (1,), counted=True)
        elif type(value) is Array:
            view = View(position, value.dtype, value.shape, value._layout.strides)
            if value._layout.runtime is not self.runtime and view.size:
                self._stage_from_other_context(view, value._layout.runtime)
        elif type(value) is np.ndarray:
            view = self._host_view(position, value)
        else:
            return Source(position, type(value))
        self._views[position] = view
        return Source(position, view.dtype, len(view.shape))

    def _host_view(self, position: int, array: Any) -> View:
        runtime, dtype = self.runtime, dtypes.checked(array.dtype)
        if staging.is_usable_in_place(runtime, array):
            return View(position, dtype, array.shape, array.strides)

        def upload(values: Values, addresses: Addresses) -> None:
            values[position] = lease = staging.upload(runtime, values[position], dtype)
            addresses[position] = lease.address

        self._stage(position, upload)
        strides = staging.uploaded_strides(array.shape, array.strides, dtype)
        return View(position, dtype, array.shape, strides)

    def _stage_from_other_context(self, view: View, home: Runtime) -> None:
        runtime, position = self.runtime, view.position

        def carry(values: Values, addresses: Addresses) -> None:
            lease, addresses[position] = staging.duplicate(view, runtime, home, addresses[position])
            values.append(lease)
            addresses.append(0)

        self._stage(position, carry)
        self._carried += 1

    def _stage(self, position: int, prepare: Prepare) -> None:
        self._preparations.append(prepare)
        self._staged.add(position)

    def _guard(self, read: View, write: View, in_step: bool) -> None:
        if read.counted or read.position in self._staged or self.workspace.holds(write):
            return
        (read_low, read_high), (write_low, write_high) = read.span(), write.span()
        alike = in_step and read.runs() == write.runs() and _width(read) == _width(write)
        hazard = Hazard(
            self._views[read.position],
            read.position,
            write.position,
            read_low - write_high,
            read_high - write_low,
            read.offset - write.offset if alike else None,
            partial(_interleave, read, write),
        )
        self._hazards[read, write, in_step] = hazard


def _interleave(read: View, write: View, gap: int) -> bool:
    period = math.gcd(*(stride for view in (read, write) for _, stride in view.runs()))
    phase = (gap + write.offset - read.offset) % max(period, 1)
    return read.dtype.itemsize <= phase <= period - write.dtype.itemsize


def _width(view: View) -> tuple[int, ...]:
    return tuple(part.itemsize for part in dtypes.storage(view.dtype))
