"""`parallgo info`."""

import textwrap

from parallgo import kernel_cache, registry
from parallgo.errors import BackendUnavailableError


def info() -> int:
    for name in registry.TABLE:
        try:
            for device in registry.devices_of(name):
                print(f"{device.id:<10}{device.kind:<5}{device.name}")
        except BackendUnavailableError as error:
            first, *rest = textwrap.wrap(f"missing: {error}", 90, break_on_hyphens=False)
            print(f"{name:<10}{first}", *(" " * 10 + line for line in rest), sep="\n")
    print(f"\nkernel cache: {kernel_cache.directory()}")
    return 0
