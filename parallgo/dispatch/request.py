"""What happens the first time that a call is seen: it is placed, and planned or explained."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from parallgo.auto.choice import Choice
from parallgo.auto.estimates import Work
from parallgo.auto.explanation import Explanation
from parallgo.base import trees
from parallgo.base.trees import Tree
from parallgo.device import placement, registry
from parallgo.device.protocol import Runtime
from parallgo.device.registry import BackendName
from parallgo.memory.pooling import needs
from parallgo.planning.call import Call, Placing
from parallgo.planning.plan import Addresses, Plan, Values

# Takes the call and the algorithm's options, and asks the call for results and launches.
Planner: TypeAlias = Callable[[Call, Any], None]
_Planner = TypeVar("_Planner", bound=Planner)

_streams: dict[Planner, Callable[[Call], bool]] = {}


def streaming(planner: _Planner) -> _Planner:
    """Marks a planner whose launches can all run in chunks."""
    _streams[planner] = lambda _: True
    return planner


def streaming_on_host(planner: _Planner) -> _Planner:
    """The same, if the call has no device arrays."""
    _streams[planner] = lambda call: call.is_on_host
    return planner


@dataclass(frozen=True)
class Request:
    planner: Planner
    options: Hashable
    form: Tree
    backend: BackendName

    def plan(self, values: Values) -> Plan:
        call, held = self._call(values, partial(placement.place, backend=self.backend))
        if self._is_auto(call) and (work := call.schedule.work()).may_gain:
            return self._choice(work)
        if call.is_on_host and (current := registry.follower(self.backend)):
            return self._on_current_device(current)
        if call.could_stream:
            return self._or_anew(call.plan(held), call.runtime)
        return call.plan(held)

    def explanation(self, values: Values, known: Plan | None) -> Explanation:
        """`known` is the call's plan, if it has one already."""
        call, _ = self._call(values, partial(placement.place, backend=self.backend))
        device, reason = call.runtime.device, placement.reason(call.resident, self.backend)
        if not call.is_on_host:
            return Explanation(device, reason, call.schedule.source())
        work = call.schedule.work()
        choice = known if isinstance(known, Choice) else self._choice(work)
        if self._is_auto(call) and not work.is_portable:
            reason = "it uses a function of the platform's, whose last bits differ elsewhere"
        elif self._is_auto(call) and not work.is_small:
            registry.devices()
            reason = "it mostly moves memory, so a GPU is no quicker with the transfers"
            device, reason = choice.verdict() if work.may_gain else (device, reason)
        if device != call.runtime.device:
            call, _ = self._call(values, lambda _: registry.runtime(device))
        estimates = tuple(map(choice.estimate, registry.loaded_devices()))
        return Explanation(device, reason, call.schedule.source(), estimates)

    def dry_run(self, values: Values) -> Call:
        """Raises what the call would for its arguments, and compiles and runs nothing."""
        call, _ = self._call(values, partial(placement.place, backend=self.backend))
        call.schedule.read_numbers(values)
        return call

    def _call(self, values: Values, place: Placing) -> tuple[Call, int]:
        with needs() as held:
            call = Call(values, self.form, place, _streams.get(self.planner, lambda _: False))
            self.planner(call, self.options)
        return call, sum(held)

    def _plan_on(self, runtime: Runtime, values: Values) -> Plan:
        call, held = self._call(values, lambda _: runtime)
        return call.plan(held)

    def _is_auto(self, call: Call) -> bool:
        return call.is_on_host and registry.is_auto(self.backend)

    def _choice(self, work: Work) -> Choice:
        return Choice(work, self._plan_on, len(trees.leaves(self.form[0])))

    def _or_anew(self, whole: Plan, runtime: Runtime) -> Plan:
        """The pool may have filled since its small arrays were planned to go whole."""

        def plan(values: Values, addresses: Addresses) -> object:
            try:
                return whole(values[:], addresses[:])
            except MemoryError:
                pass
            return self._plan_on(runtime, values)(values, addresses)

        return plan

    def _on_current_device(self, current: Callable[[], Runtime]) -> Plan:
        plans: dict[Runtime, Plan] = {}

        def plan(values: Values, addresses: Addresses) -> object:
            if (runtime := current()) not in plans:
                plans[runtime] = self._plan_on(runtime, values)
            return plans[runtime](values, addresses)

        return plan
