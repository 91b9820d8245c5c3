"""`parallgo info`."""

from parallgo.auto import rates
from parallgo.base import kernel_cache
from parallgo.base.errors import BackendUnavailableError
from parallgo.device import registry


def info(measures: bool) -> int:
    for name in registry.TABLE:
        try:
            for device in registry.devices_of(name):
                print(f"{device.id:<10}{device.kind:<5}{device.name}")
                speed = rates.measure(device) if measures else rates.of(device)
                if speed.is_measured:
                    operations = f"{speed.operations / 1e9:.0f} billion operations a second"
                    print(f"{'':<15}on host arrays: {speed.bytes / 1e9:.0f} GB/s, {operations}")
            for reason in registry.left_out(name):
                print(f"{name:<10}left out: {reason}")
        except BackendUnavailableError as error:
            # On one line, so that the command in it can be copied.
            print(f"{name:<10}missing: {' '.join(str(error).split())}")
    print(f"\nkernel cache: {kernel_cache.directory()}")
    return 0
