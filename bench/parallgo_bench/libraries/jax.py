"""JAX. It is a peer only for whole loops, which it compiles."""

import os
from collections.abc import Callable
from typing import Any

import jax
from numpy.typing import NDArray

from parallgo_bench.drivers import Driver
from parallgo_bench.grid import Missing
from parallgo_bench.libraries import Library
from parallgo_bench.timing import Call

# Otherwise it takes most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class Jax(Library):
    module = jax

    @classmethod
    def prepare(cls, driver: Driver) -> str:
        _device(driver)
        jax.config.update("jax_enable_x64", True)
        return str(jax.__version__)

    def compiled(self, function: Callable[[Any], Any], argument: NDArray[Any]) -> Call:
        """The jitted function on a resident copy of the argument, and a wait."""
        jitted, resident = jax.jit(function), jax.device_put(argument, _device(self.driver))
        return lambda: jitted(resident).block_until_ready()


def _device(driver: Driver) -> Any:
    backend, _, number = driver.device.id.partition(":")
    try:
        return jax.devices(backend)[int(number)]
    except RuntimeError:
        raise Missing(f"JAX {jax.__version__} finds no {backend} device") from None
