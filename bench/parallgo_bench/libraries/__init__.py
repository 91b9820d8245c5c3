"""The libraries to compare. Each module has a `Library`, and is imported only when measured."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.drivers import CpuDriver, Driver
from parallgo_bench.grid import DETERMINISTIC, OURS, Missing
from parallgo_bench.timing import Call

Kernel: TypeAlias = Callable[..., Any]

# Each library's class, and its install command.
_TABLE = {
    OURS: ("ours.Parallgo", ""),
    "NumPy": ("numpy.Numpy", ""),
    "Numba": ("numba.Numba", ""),
    "CuPy": ("cupy.Cupy", "`pip install cupy-cuda13x`"),
    "PyTorch": ("torch.Pytorch", "`pip install torch`"),
    DETERMINISTIC: ("torch.Pytorch", "`pip install torch`"),
    "Polars": ("polars.Polars", "`pip install polars`"),
    "Bottleneck": ("bottleneck.Bottleneck", "`pip install bottleneck`"),
    "JAX": ("jax.Jax", '`pip install jax`, or `pip install "jax[cuda13]"`'),
    "cuda.compute": ("cuda_compute.CudaCompute", '`pip install "cuda-cccl[minimal-cu13]"`'),
    "PyOpenCL": ("pyopencl.Pyopencl", "`pip install pyopencl mako`"),
    "oneTBB": ("native.Tbb", "`pip install tbb tbb-devel`"),
    "CUB": ("native.Cub", ""),
    "Thrust": ("native.Thrust", ""),
    "Boost.Compute": ("native.BoostCompute", ""),
}


class Library(ABC):
    """One library's kernels for one device, type and size. They take its own kind of array.

    sum(x)                   gives the total on the host
    scan(x, out)
    saxpy(a, x, y, out)
    trigonometry(x, y, out)  cos(sin(x)) + sin(cos(y))
    """

    sum: Kernel
    scan: Kernel
    saxpy: Kernel
    trigonometry: Kernel

    def __init__(self, driver: Any, dtype: str, size: int) -> None:
        self.driver = driver
        self.dtype = np.dtype(dtype)
        self.size = size
        # None where a call has finished when it returns.
        self.wait: Call | None = None if isinstance(driver, CpuDriver) else driver.wait

    @classmethod
    @abstractmethod
    def prepare(cls, driver: Any) -> str:
        """Builds what the library needs, and gives its version. Raises Missing."""

    def on_host(self) -> "Library | None":
        """The library as it is used on views of NumPy arrays, if they need no upload first."""
        return self if isinstance(self.driver, CpuDriver) else None

    def buffers(self, shared: Callable[[], list[Any]]) -> list[Any]:
        """Four device arrays to work in. Peers all use the same ones."""
        return shared()

    def view(self, buffer: Any) -> Any:
        """The same memory as this library's own kind of array."""
        return buffer

    def uploader(self, buffer: Any, source: NDArray[Any]) -> Callable[[], Any]:
        """A call that gives `source` as a resident array."""
        view = self.view(buffer)

        def upload() -> Any:
            self.driver.upload(buffer, source)
            return view

        return upload

    def download(self, target: NDArray[Any], buffer: Any) -> NDArray[Any]:
        self.driver.download(target, buffer)
        return target

    def poison(self, buffer: Any) -> None:
        """Fills it with NaN, so that an earlier result cannot pass for this library's."""
        self.driver.fill(buffer, 0xFF)()
        self.driver.wait()


def load(name: str, driver: Driver) -> tuple[type[Library], str]:
    """The library's class and version."""
    path, remedy = _TABLE[name]
    module, _, attribute = path.partition(".")
    try:
        library = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return library, library.prepare(driver)
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise Missing(f"{cause}; install it: {remedy}") from None
