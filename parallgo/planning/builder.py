"""Collects a plan's steps, and hands out the positions of its temporaries."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from parallgo.base.dtypes import DType
from parallgo.device.layout import Shape, View, dense_strides
from parallgo.device.protocol import Runtime
from parallgo.planning import plan, recorded_calls
from parallgo.planning.plan import Address, Apply, Assign, Once, Step, Value


class Builder:
    """The steps run in this order: `preparations`, `overlaps`, `body`, `ending`.

    So every buffer is allocated before anything is written.
    """

    def __init__(self, runtime: Runtime, operands: int, is_recorded: bool) -> None:
        self.runtime, self.operands, self.is_recorded = runtime, operands, is_recorded
        self.temporaries: list[object] = []
        self.preparations: list[Step] = []
        self.overlaps: list[Step] = []
        self.body: list[Step] = []
        self.ending: list[Step] = []

    def variable(self, initial: object = None) -> int:
        """A new position."""
        self.temporaries.append(initial)
        return self.operands + len(self.temporaries) - 1

    def is_temporary(self, view: View) -> bool:
        return view.position >= self.operands

    def array(self, shape: Shape, dtype: DType, axes: Sequence[int] | None = None) -> View:
        """A new array on the device, whose memory order is `axes`."""
        view = View(self.variable(), dtype, shape, dense_strides(shape, dtype, axes))
        self.preparations.append(plan.Allocate(view.position, math.prod(shape) * dtype.itemsize))
        return view

    def readback(self, dtype: DType, is_cleared: bool = False) -> View:
        """Room for a number that a launch writes. Clear it if perhaps none will."""
        self._require_host()
        self.body.append(plan.AllocateReadback(at := self.variable(), is_cleared))
        return View(at, dtype, (), ())

    def wait(self, readback: View, steps: list[Step] | None = None) -> Value:
        """Waits for that number: here in the body, or else at the end of `steps`."""
        steps = self.body if steps is None else steps
        steps.append(plan.WaitFor(readback.position, readback.dtype))
        return Value(readback.position)

    def assign(self, source: Apply) -> Assign:
        """A step that keeps what `source` gives at a new position."""
        return Assign(Value(self.variable()), source)

    def run(self, function: Callable[..., Any] | Once, *arguments: object) -> None:
        """Calls a function on the host, between the launches."""
        self.body.append(self.assign(Apply(function, *arguments)))

    def check_operands(self, check: Once) -> None:
        """Calls a function of the operands before all else; if recorded, in the first run."""
        operands = [*map(Value, range(self.operands))]
        head = (recorded_calls.check_at_first_run, check) if self.is_recorded else (check,)
        self.preparations.insert(0, self.assign(Apply(*head, *operands)))

    @contextmanager
    def branch(self, condition: object, repeats: bool = False) -> Iterator[None]:
        """The steps that are added inside run only if, or as long as, `condition` holds."""
        self._require_host()
        outer, self.body = self.body, []
        yield
        outer.append(plan.Branch(condition, self.body, repeats))
        self.body = outer

    @contextmanager
    def optional(self, is_needed: View) -> Iterator[None]:
        """For a recorded call: a device may skip these launches where that int64 is 0."""
        self.body.append(first := self.assign(Apply(recorded_calls.steps_so_far)))
        yield
        self.run(
            recorded_calls.allow_skipping, self.runtime, first.target, Address(is_needed.position)
        )

    def _require_host(self) -> None:
        if self.is_recorded:
            raise RuntimeError(
                "this call cannot be recorded, since the host must see the data: its result's "
                "length depends on them, or it stops early. Make it before or after the block, or "
                "write it with a fixed shape: a mask from transform, or a count from count_if"
            )
