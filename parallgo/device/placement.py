"""Decides which device runs a call."""

from collections.abc import Sequence

from parallgo.device import registry
from parallgo.device.array import usable_runtime
from parallgo.device.protocol import Layout, Runtime
from parallgo.device.registry import BackendName


def place(resident: Sequence[Layout], backend: BackendName) -> Runtime:
    """The runtime for a call with these device arrays, `out` among them."""
    if not resident:
        return registry.for_host_inputs(backend)
    runtimes = list(dict.fromkeys(map(usable_runtime, resident)))
    homes = sorted({runtime.device.id for runtime in runtimes})
    if len(homes) > 1:
        raise ValueError(
            f"the arrays are on {' and '.join(homes)}; move them to one device with to_device"
        )
    if not registry.allows(backend, runtimes[0]):
        raise ValueError(
            f"the arrays are on {homes[0]}, but backend is {backend!r}; move them with to_device"
        )
    # One device can have several contexts. Staying in another library's spares its arrays a copy.
    return max(runtimes, key=lambda runtime: runtime.is_guest)


def reason(resident: Sequence[Layout], backend: BackendName) -> str:
    """Why `place` chooses as it does."""
    if resident:
        return "its arrays are there"
    if registry.is_auto(backend):
        return '"auto" keeps a call this small on the cpu, where it needs no transfer'
    if backend is not None:
        return "backend= names it"
    return "parallgo.use names it" if registry.chosen() else "PARALLGO_BACKEND names it"
