"""The contenders. Each module here has a `Library`, and is imported only when it is measured."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.grid import OURS, Missing
from parallgo_bench.places import Host, Place
from parallgo_bench.timing import Call

Kernel: TypeAlias = Callable[..., Any]

# Each library's class, and what installs it.
_TABLE = {
    OURS: ("ours.Parallgo", ""),
    "NumPy": ("numpy.Numpy", ""),
    "Numba": ("numba.Numba", ""),
    "CuPy": ("cupy.Cupy", "`pip install cupy-cuda13x`"),
    "PyTorch": ("torch.Pytorch", "`pip install torch`"),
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

    def __init__(self, place: Any, dtype: str, size: int) -> None:
        self.place = place
        self.dtype = np.dtype(dtype)
        self.size = size
        # None where a call has finished when it returns.
        self.wait: Call | None = None if isinstance(place, Host) else place.wait

    @classmethod
    @abstractmethod
    def prepare(cls, place: Any) -> str:
        """Builds what the library needs, and gives its version. Raises Missing."""

    def on_host(self) -> "Library | None":
        """The library as it is used on views of NumPy arrays, if they need no upload first."""
        return self if isinstance(self.place, Host) else None

    def rooms(self, shared: Callable[[], list[Any]]) -> list[Any]:
        """Four device arrays to work in. Peers all use the same ones."""
        return shared()

    def view(self, room: Any) -> Any:
        """The same memory as this library's own kind of array."""
        return room

    def uploader(self, room: Any, source: NDArray[Any]) -> Callable[[], Any]:
        """A call that gives `source` as a resident array."""
        view = self.view(room)

        def upload() -> Any:
            self.place.upload(room, source)
            return view

        return upload

    def download(self, target: NDArray[Any], room: Any) -> NDArray[Any]:
        self.place.download(target, room)
        return target

    def poison(self, room: Any) -> None:
        """Fills it with NaN, so that an earlier result cannot pass for this library's."""
        self.place.fill(room, 0xFF)()
        self.place.wait()


def load(name: str, place: Place) -> tuple[type[Library], str]:
    """The library's class and version."""
    path, remedy = _TABLE[name]
    module, _, attribute = path.partition(".")
    try:
        library = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return library, library.prepare(place)
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise Missing(f"{cause}; install it: {remedy}") from None
