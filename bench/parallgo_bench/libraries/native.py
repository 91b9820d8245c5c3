"""The C++ libraries, through the shims in `shims/`. A timed call is one ctypes call, and a wait."""

import ctypes
import importlib
import os
import subprocess
import tempfile
from abc import abstractmethod
from ctypes import c_float, c_int, c_size_t, c_void_p
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from parallgo.base import kernel_cache
from parallgo_bench.drivers import CpuDriver, CudaDriver, OpenclDriver
from parallgo_bench.grid import Missing
from parallgo_bench.libraries import Kernel, Library
from parallgo_bench.timing import Call

_SHIMS = Path(__file__).with_name("shims")
_GXX = (os.environ.get("CXX", "g++"), "-std=c++17", "-O3", "-DNDEBUG", "-shared", "-fPIC")
_NVCC = ("nvcc", "-std=c++17", "-O3", "-DNDEBUG", "-shared", "-Xcompiler=-fPIC")


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise Missing(f"its shim needs {command[0]}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        lines = error.output.strip().splitlines() or [str(error)]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise Missing(f"{command[0]} cannot build its shim: {cause}") from None


@cache
def _shim(file: str, compiler: tuple[str, ...], options: tuple[str, ...], target: str) -> Any:
    """Builds and loads a shim. `target` adds the hardware to the cache key."""
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "shim.so")

        def build() -> bytes:
            _output(*compiler, str(_SHIMS / file), *options, "-o", str(binary))
            return binary.read_bytes()

        sources = [path.read_bytes() for path in (_SHIMS / file, *sorted(_SHIMS.glob("*.h")))]
        key = (file, sources, compiler, options, target, _output(compiler[0], "--version"))
        binary.write_bytes(kernel_cache.fetch(key, build))
        return ctypes.CDLL(str(binary))


class Native(Library):
    def __init__(self, driver: Any, dtype: str, size: int) -> None:
        if size >= 2**31:
            raise Missing("its shim counts in 32 bits, which is the quickest")
        super().__init__(driver, dtype, size)
        shim, number = self.shim(driver), np.ctypeslib.as_ctypes_type(self.dtype)
        self._scratch = self.scratch(shim)

        def bound(name: str, returns: Any, *arguments: Any) -> Kernel:
            function = ctypes.CFUNCTYPE(returns, c_void_p, c_int, *arguments)
            scratch = self.view(self._scratch)
            return partial(function((f"{name}_{dtype}", shim)), scratch, c_int(size))

        self.sum = bound("sum", number, c_void_p)
        self.scan = bound("scan", None, c_void_p, c_void_p)
        self.saxpy = bound("saxpy", None, number, c_void_p, c_void_p, c_void_p)

    @classmethod
    def prepare(cls, driver: Any) -> str:
        number = cls.shim(driver).version()
        return f"{number // 100000}.{number // 100 % 1000}.{number % 100}"

    @classmethod
    @abstractmethod
    def shim(cls, driver: Any) -> Any: ...

    @abstractmethod
    def scratch(self, shim: Any) -> Any:
        """The first argument of each of the shim's calls."""

    @abstractmethod
    def address(self, buffer: Any) -> Any: ...

    def view(self, buffer: Any) -> Any:
        """A pointer that keeps its buffer alive."""
        pointer: Any = c_void_p(self.address(buffer))
        pointer.buffer = buffer
        return pointer

    def loop(self, *arguments: Any, name: str = "loop") -> Kernel:
        """The shim's loop in C++. It takes the algorithm's number, a count, a factor, x and y."""
        kind = ctypes.CFUNCTYPE(c_void_p, c_void_p, *[c_int] * 3, c_float, c_void_p, c_void_p)
        function, (*numbers, x, y) = kind((name, self.shim(self.driver))), arguments
        return partial(
            function, self.view(self._scratch), self.size, *numbers, *map(self.view, (x, y))
        )

    def family_call(
        self,
        name: str,
        lengths: tuple[int, int],
        inputs: list[Any],
        outs: list[Any],
        shim: Any = None,
    ) -> Kernel:
        """One of the other algorithms, in the form of shims/family.h."""
        scratch, nbytes = self.family_scratch()
        kind = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_int, c_int, *[c_void_p] * 4)
        a, b = ([*map(self.view, arrays), None][:2] for arrays in (inputs, outs))
        function = kind((f"family_{name}", shim or self.family_shim(self.driver)))
        return partial(function, self.view(scratch), nbytes, *lengths, *a, *b)

    def family_shim(self, driver: Any) -> Any:
        """The shim for the other algorithms, which is separate because it builds slowly."""
        raise NotImplementedError

    def family_scratch(self) -> tuple[Any, int]:
        """The first argument of each of the family shim's calls, and its size in bytes."""
        return self._scratch, 0


class Tbb(Native):
    @classmethod
    def shim(cls, driver: CpuDriver) -> Any:
        def folder(package: str, file: str, up: int) -> Path:
            found = (Path(path.locate()) for path in metadata.files(package) or ())
            return next(path for path in found if path.name == file).resolve().parents[up]

        include, lib = folder("tbb-devel", "tbb.h", 1), folder("tbb", "libtbb.so", 0)
        vectors = ("-march=native", "-mprefer-vector-width=512", "-fopenmp-simd")
        options = (*vectors, f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltbb")
        shim = _shim("tbb.cpp", _GXX, options, f"{driver.facts()} {metadata.version('tbb')}")
        shim.use_threads(driver.threads)
        return shim

    def scratch(self, shim: Any) -> Any:
        return np.empty(0)

    def address(self, buffer: Any) -> Any:
        return buffer.ctypes.data


class Cub(Native):
    source = "cub"

    @classmethod
    def shim(cls, driver: CudaDriver, part: str = "") -> Any:
        options = (f"-arch=sm_{driver.gpu.compute_capability}",)
        return _shim(f"{cls.source}{part}.cu", _NVCC, options, "")

    def graph(self, *arguments: Any) -> Kernel:
        """`loop`, as a CUDA graph."""
        graph: Any = c_void_p((capture := self.loop(*arguments, name="capture"))())
        graph.buffers = capture
        return partial(self.shim(self.driver).replay, graph)

    def family_shim(self, driver: CudaDriver) -> Any:
        return self.shim(driver, "_family")

    def segmented_sort(self, x: Any, offsets: Any, out: Any) -> Call:
        """A call that gives the part of `out` that it fills. Its shim is one of its own."""
        out, shim = out[: int(offsets[-1])], self.shim(self.driver, "_segments")
        sort = self.family_call(
            "segmented_sort", (len(out), len(offsets)), [x, offsets], [out], shim
        )
        return lambda: (sort(), out)[1]

    def family_scratch(self) -> tuple[Any, int]:
        # More than a sort of pairs asks for.
        nbytes = 10 * self.size + (1 << 24)
        return self.driver.empty(nbytes, np.uint8), nbytes

    def scratch(self, shim: Any) -> Any:
        self.wait = shim.finish
        return self.driver.empty(shim.scratch_bytes(self.size), np.uint8)

    def address(self, buffer: Any) -> Any:
        return buffer.data.ptr


class Thrust(Cub):
    source = "thrust"


class BoostCompute(Native):
    @classmethod
    def shim(cls, driver: OpenclDriver) -> Any:
        # The shim calls OpenCL through PyOpenCL's loader, whose objects it is given.
        ctypes.CDLL(importlib.import_module("pyopencl._cl").__file__, ctypes.RTLD_GLOBAL)
        return _shim("boost_compute.cpp", _GXX, (), "")

    def family_shim(self, driver: OpenclDriver) -> Any:
        return _shim("boost_family.cpp", _GXX, (), "")

    def scratch(self, shim: Any) -> Any:
        return self.driver.queue

    def address(self, buffer: Any) -> Any:
        return getattr(buffer, "data", buffer).int_ptr
