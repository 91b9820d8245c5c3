"""A call whose key is new: it is placed on a device, and then planned or explained."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from inspect import unwrap
from typing import Any, NamedTuple

from parallgo.auto import estimates
from parallgo.auto.choice import DeviceChoice
from parallgo.auto.estimates import Work
from parallgo.auto.explanation import Explanation
from parallgo.base.system import BACKEND_VARIABLE, environment
from parallgo.device import placement, registry
from parallgo.device.protocol import Runtime
from parallgo.device.registry import BackendName, chosen
from parallgo.dispatch.cache import PLANS, remember
from parallgo.lowering.linking import Addresses, Values
from parallgo.planning.algorithm import Algorithm
from parallgo.planning.call import Call
from parallgo.planning.codegen import PlanFunction, expression, function_lines
from parallgo.planning.operands import outline
from parallgo.planning.plan import Apply, Branch, Once, all_steps
from parallgo.planning.symbolic import Escaped, Template, Trace

# For calls that differ only in their sizes. Each template serves the sizes that pass its guards.
MOST_TEMPLATES = 16


class Request(NamedTuple):
    algorithm: Algorithm
    options: tuple[Any, ...]
    backend: BackendName
    is_recorded: bool = False

    def plan(self, values: Values, runtime: Runtime | None = None) -> PlanFunction:
        """From a template if one fits the sizes, which is some 20 times quicker than planning."""
        kinds, sizes = outline(values)
        key = (self, runtime, chosen(), environment.get(BACKEND_VARIABLE), *kinds)
        try:
            templates: tuple[Template, ...] = PLANS.get(key, ())
        except TypeError:
            # Planning will say which argument is wrong.
            templates = ()
        for template in templates:
            if plan := template(*sizes):
                return plan
        with suppress(Escaped):
            template = self._template(values, runtime, Trace(sizes, is_symbolic=True))
            remember(key, (template, *templates)[:MOST_TEMPLATES])
            if plan := template(*sizes):
                return plan
        plan = self._template(values, runtime, Trace(sizes))(*sizes)
        assert plan
        return plan

    def dry_run(self, values: Values, runtime: Runtime | None = None) -> Call:
        """Plans the call, which raises as it would for its types and shapes. Compiles nothing."""
        return self._call(values, runtime, Trace(outline(values)[1]))

    def explanation(self, values: Values, known: PlanFunction | None) -> Explanation:
        """`known` is the call's plan, if it has one already."""
        call = self.dry_run(values)
        device, reason = call.runtime.device, placement.reason(call.resident, self.backend)
        if not call.is_on_host:
            return Explanation(device, reason, _source(call))
        work = Work(*self._work_of(call))
        choice = known if isinstance(known, DeviceChoice) else DeviceChoice(work, self.plan, [])
        if registry.is_auto(self.backend) and not work.is_small:
            registry.devices()
            reason = "it mostly moves memory, so a GPU is no quicker with the transfers"
            device, reason = choice.verdict() if work.may_gain else (device, reason)
        if device != call.runtime.device:
            call = self.dry_run(values, registry.runtime(device))
        times = tuple(map(choice.estimate, registry.loaded_devices()))
        return Explanation(device, reason, _source(call), times)

    def _call(self, values: Values, runtime: Runtime | None, trace: Trace) -> Call:
        place = (lambda _: runtime) if runtime else partial(placement.place, backend=self.backend)
        return Call(self.algorithm, self.options, values, place, trace, self.is_recorded)

    def _template(self, values: Values, runtime: Runtime | None, trace: Trace) -> Template:
        return trace.template(self._lines(self._call(values, runtime, trace), trace, not runtime))

    def _lines(self, call: Call, trace: Trace, may_choose: bool) -> list[str]:
        """The end of a template. A call on host arrays may choose among plans each time it runs."""
        may_choose = may_choose and call.is_on_host
        tasks, is_search, identity = self._work_of(call)
        if (
            may_choose
            and registry.is_auto(self.backend)
            and Work(tasks, is_search, identity).may_gain
        ):
            outs = [out.position for out in call.outs.views]
            choice = Apply(DeviceChoice, Once(Work, tasks, is_search, identity), self.plan, outs)
            return [f"return {expression(trace, choice)}"]
        if may_choose and (current := registry.follower(self.backend)):
            return [f"return {expression(trace, Apply(self._on_current_device, current))}"]
        estimates.note_compiled(call.runtime, identity)
        lines = function_lines(trace, call.plan)
        if call.has_optional_scratch or (may_choose and call.could_stream):
            retrying = trace.constant(partial(self._or_planned_anew, call.runtime))
            return [*lines, f"return {retrying}(plan)"]
        return [*lines, "return plan"]

    def _work_of(self, call: Call) -> tuple[list[Any], bool, int]:
        """The arguments of its `Work`."""
        is_search = any(type(s) is Branch and s.repeats for s in all_steps(call.plan.steps))
        identity = hash((self.algorithm, self.options, *call.operands))
        return [launch.task for launch in call.plan.launches()], is_search, identity

    def _or_planned_anew(self, runtime: Runtime, first: PlanFunction) -> PlanFunction:
        """The pool may have filled since the call was planned to use more than it must."""

        @wraps(first)
        def plan(values: Values, addresses: Addresses) -> object:
            with suppress(MemoryError):
                return first(values[:], addresses[:])
            return unwrap(self.plan(values, runtime))(values, addresses)

        return plan

    def _on_current_device(self, current: Callable[[], Runtime]) -> PlanFunction:
        plans: dict[Runtime, PlanFunction] = {}

        def plan(values: Values, addresses: Addresses) -> object:
            if (runtime := current()) not in plans:
                plans[runtime] = self.plan(values, runtime)
            return plans[runtime](values, addresses)

        return plan


def _source(call: Call) -> str:
    sources = (each.linked.program.source(each.task.extent) for each in call.plan.launches())
    return "\n".join(dict.fromkeys(sources))
