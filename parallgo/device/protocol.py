"""The protocol between the library and a backend.

A backend is a package with `devices()`, `start(device)` and, if it knows other libraries' arrays,
`locate`, `adopt` and `hand_back`. A started device is a `Runtime`. It deals in addresses: integers
to which a byte offset can be added. Two ranges of them overlap only if their memory does.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from parallgo.base.dtypes import DType
from parallgo.device.layout import Shape
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory.host_memory import address_of
from parallgo.memory.pooling import Allocation, Allocator, Pool

# Each partial total covers this many times its own size of input, so scratch stays under 1%.
INPUT_PER_NODE = 120

# Takes the address for each of a kernel's slots, then the value of each of its scalars.
Launch: TypeAlias = Callable[..., object]
Wait: TypeAlias = Callable[[], object]
# Runs a recorded program so many times.
Replay: TypeAlias = Callable[[int], None]

# Set in a task whose scheduler has given the other cores to other tasks.
HAS_ONE_CORE = ContextVar("parallgo.has_one_core", default=False)


@dataclass(frozen=True)
class Device:
    """A place where calls can run. Its `id`, or the object itself, is valid as `backend=`.

    It also has its `backend`'s name, its own `name`, and a `kind`: "gpu", or "cpu" for any
    other.

    Examples:
        >>> device = pg.devices()[0]
        >>> device.id, device.backend, device.kind
        ('cpu:0', 'cpu', 'cpu')
    """

    id: str
    backend: str
    name: str
    kind: str


@dataclass(frozen=True, eq=False, slots=True)
class Layout:
    """Everything that a plan needs to know about a device array, except its address.

    It is hashed by identity, which is much quicker, so `layout_of` gives equal ones one object.
    """

    runtime: Runtime
    dtype: DType
    shape: Shape
    strides: Shape
    writable: bool


_shared_layout = lru_cache(maxsize=4096)(Layout)


def layout_of(
    runtime: Runtime, dtype: DType, shape: Shape, strides: Shape, writable: bool = True
) -> Layout:
    return _shared_layout(runtime, dtype, shape, strides, writable)


class Program(Protocol):
    def source(self, extent: Extent) -> str:
        """The code that is generated for the kernel."""

    def bind(self, extent: Extent) -> Launch:
        """The launch for this extent, which is never empty. A map's is always flat."""


class Readback(Protocol):
    """Room for one element that a kernel writes and the host then reads."""

    address: int

    def cleared(self) -> Readback:
        """Sets the element to zero, and gives this readback."""

    def collect(self, dtype: DType) -> Any:
        """Waits for the device, and gives the element. The readback must not be used again."""


class Copy(NamedTuple):
    on_device: int
    on_host: int
    nbytes: int


class CopyQueue(Protocol):
    """Copies that run beside the kernels. Those of each direction keep their order."""

    def is_pinned(self, address: int) -> bool:
        """Whether copies may be given this host memory."""

    def follow_kernels(self) -> None:
        """Orders later uploads after the device's work so far."""

    def upload(self, copies: Sequence[Copy]) -> object:
        """Starts the copies. Later kernels wait for them. Keep the result until they end."""

    def download(self, copies: Sequence[Copy], kept: object = None) -> Wait:
        """Starts the copies after the work so far. Their wait keeps `kept` alive."""


class Loan(NamedTuple):
    """Host memory that kernels work on in place, until `end` hands it back."""

    address: int
    end: Callable[[], object]


class Runtime(ABC):
    """A started device. Its work runs in the order of the calls, from whichever thread."""

    device: Device
    pool: Pool
    copy_queue: CopyQueue
    dlpack_device: tuple[int, int]
    # Whether NumPy's memory is this device's own.
    is_host = False
    # Whether its kernels can `borrow` that memory.
    borrows = False
    largest_block = 1 << 62
    # Whether it has subnormals and rounds division correctly.
    is_exact = True
    has_float64 = True
    # Whether it can accumulate the maximum of 64-bit words.
    has_wide_maximum = True
    # Whether it works in a context that another library made.
    is_guest = False

    @abstractmethod
    def compile(self, kernel: Kernel) -> Program: ...

    def merge_partition(self, members: Sequence[DType], pairs: bool) -> int:
        """The steps between the cuts of a merge kernel; or 0, if merges are to be built of maps."""
        return 0

    @abstractmethod
    def new_block(self, nbytes: int) -> tuple[Any, int]:
        """New memory for the pool: a handle that frees it when dropped, and the address."""

    def allocator(self, nbytes: int) -> Allocator:
        """A function that takes a block of this size from the pool at each call."""
        return self.pool.allocator(nbytes, self.new_block)

    def allocate(self, nbytes: int) -> Allocation:
        return self.allocator(nbytes)()

    @abstractmethod
    def allocate_pinned(self, nbytes: int) -> Allocation:
        """Host memory that this device transfers at full speed."""

    def borrow(self, address: int, nbytes: int, is_written: bool) -> Loan:
        raise NotImplementedError

    @abstractmethod
    def readback(self) -> Readback: ...

    def upload(self, target: int, source: NDArray[Any]) -> None:
        """Copies contiguous bytes in, and waits. Override it if `copy` takes no host address."""
        self.copy(target, address_of(source), source.nbytes)
        self.synchronize()

    def download(self, target: NDArray[Any], source: int) -> None:
        """Copies contiguous bytes out, and waits. Override it together with `upload`."""
        self.copy(address_of(target), source, target.nbytes)
        self.synchronize()

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    def replayer(self, steps: Sequence[Any]) -> Replay:
        """For the steps that its launches have passed to `recorded`. Its runs never overlap."""
        raise NotImplementedError

    def skipping(self, address: int, steps: list[Any]) -> list[Any]:
        """The same recorded steps, which a run may skip if the int64 at that address is 0."""
        return steps

    def export(self, layout: Layout, address: int, owner: Any) -> Any:
        """An array as the native library's own type, safe for work on it from anywhere."""
        raise BufferError(f"{self.device.backend} arrays cannot be exported; use to_host")

    def native_result(self, layout: Layout) -> Callable[[Allocation, Any], Any]:
        """A function that wraps a result as the native library's array, like a given input."""
        raise NotImplementedError

    def hand_back(self, native: Any, written: bool) -> None:
        """For a guest: makes later work on a native array wait for the call that just used it."""
        raise NotImplementedError

    def follow_pytorch(self) -> int:
        """Orders later work after that on PyTorch's current stream, and gives the stream."""
        raise NotImplementedError

    def lead(self, handle: int) -> None:
        """Orders later work on another library's stream after the work so far."""
        raise NotImplementedError


class Backend(Protocol):
    def devices(self) -> list[Device]:
        """At least one device, or a BackendUnavailableError."""

    def left_out(self) -> list[str]:
        """The name of each device that `devices` omits, with the reason, if it may omit any."""

    def start(self, device: Device) -> Runtime: ...

    def current(self) -> int:
        """The number of the native library's current device, if it has such a thing."""

    def locate(self, native: Any) -> tuple[Layout, int]:
        """A native array's layout and address. Later work waits for the array's pending work."""

    def adopt(self, foreign: Any) -> tuple[Layout, int, Any]:
        """Like `locate`, for any library's device array. Also gives what keeps its memory alive."""

    def hand_back(self, foreign: Any) -> None:
        """Orders that library's later work on the array after the call that has just used it."""
