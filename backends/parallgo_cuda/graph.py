"""A recorded program as a CUDA graph, in which each node follows the one before.

It is built node by node through the driver. A stream capture would fail if another thread
synchronised the device meanwhile, and would make that thread's call fail too.
"""

from collections.abc import Iterable, Sequence
from ctypes import addressof, byref, c_char_p, c_size_t, c_uint64, c_void_p
from functools import cache
from struct import pack
from typing import Any, NamedTuple

from cupy.cuda import Device, driver, runtime

from parallgo.base import system
from parallgo_cuda.streams import Streams, require_context
from parallgo_gpu.steps import Clear, Start, Step, with_epochs

UNROLLED_NODES = 128
# Building the unrolled graph costs about as much as this many of its launches save.
LAUNCHES_TO_PAY = 8
_DEVICE_MEMORY = 2
# The CUgraphEdgeData of a programmatic dependent launch, for which dialect.h makes kernels wait.
_PROGRAMMATIC = bytes([1, 0, 1, 0, 0, 0, 0, 0])


class KernelNode(NamedTuple):
    function: int
    groups: int
    threads: int
    # The kernel's `Params`.
    by_value: bytes


class GraphReplay:
    """Many runs of a short program share one launch, since a graph takes microseconds to start."""

    def __init__(self, streams: Streams, steps: Sequence[Step], kept: object, scratch: Clear):
        self._streams, self._steps, self._kept, self._scratch = streams, steps, kept, scratch
        self._single = self._graph(1)
        self._unrolled: _CudaGraph | None = None
        self._copies = UNROLLED_NODES // max(len(steps), 1)
        self._runs = 0

    def __call__(self, times: int) -> None:
        if times >= self._copies > 1:
            self._runs += times
            if self._unrolled is None and self._runs >= LAUNCHES_TO_PAY * self._copies:
                self._unrolled = self._graph(self._copies)
            if self._unrolled:
                launches, times = divmod(times, self._copies)
                for _ in range(launches):
                    self._unrolled.launch()
        for _ in range(times):
            self._single.launch()

    def _graph(self, copies: int) -> "_CudaGraph":
        return _CudaGraph(self._streams, with_epochs([*self._steps] * copies, self._scratch))


class _CudaGraph:
    def __init__(self, streams: Streams, steps: Iterable[Step]) -> None:
        self._streams, self._handle = streams, c_void_p()
        with streams:
            require_context()
            _call("cuGraphCreate", byref(graph := c_void_p()), 0)
            try:
                _add_chain(graph, steps, _overlaps_launches(streams.number))
                _call("cuGraphInstantiateWithFlags", byref(self._handle), graph, c_uint64(0))
            finally:
                _call("cuGraphDestroy", graph)
        # The driver lets a running graph finish.
        system.finalize(self, system.cuda_driver().cuGraphExecDestroy, self._handle)

    def launch(self) -> None:
        with self._streams as stream:
            require_context()
            _call("cuGraphLaunch", self._handle, c_void_p(stream.ptr))


@cache
def _overlaps_launches(number: int) -> bool:
    """It takes compute capability 9.0, and a driver for CUDA 12.3."""
    return int(Device(number).compute_capability) >= 90 and runtime.driverGetVersion() >= 12030


def _add_chain(graph: c_void_p, steps: Iterable[Step], overlaps_launches: bool) -> None:
    last, follows_kernel, one = c_void_p(), False, c_size_t(1)
    for step in steps:
        (name, *arguments), node = _node(step), c_void_p()
        is_early = overlaps_launches and follows_kernel and isinstance(step, Start)
        before = (byref(last), one) if last and not is_early else (None, c_size_t(0))
        _call(name, byref(node), graph, *before, *arguments)
        if is_early:
            _call("cuGraphAddDependencies_v2", graph, byref(last), byref(node), _PROGRAMMATIC, one)
        last, follows_kernel = node, isinstance(step, Start)


def _node(step: Step) -> tuple[Any, ...]:
    """The driver's function that adds it, and the arguments that follow its dependencies."""
    if isinstance(step, Start):
        return "cuGraphAddKernelNode", _KernelNodeParams(step.bind(*step.arguments), step.guard)
    context = c_void_p(driver.ctxGetCurrent())
    if isinstance(step, Clear):
        # CUDA_MEMSET_NODE_PARAMS: one row of bytes.
        return (
            "cuGraphAddMemsetNode",
            pack("2Q2I2Q", step.address, 0, 0, 1, step.nbytes, 1),
            context,
        )
    # CUDA_MEMCPY3D: the two sides, and then a width, a height and a depth.
    sides = (pack("32xI12xQ32x", _DEVICE_MEMORY, at) for at in (step.source, step.target))
    return "cuGraphAddMemcpyNode", b"".join(sides) + pack("3Q", step.nbytes, 1, 1), context


class _KernelNodeParams:
    """CUDA_KERNEL_NODE_PARAMS, as ctypes passes it, with the memory that it points to."""

    def __init__(self, node: KernelNode, guard: int) -> None:
        function, groups, threads, by_value = node
        self._pointers = (c_char_p * 2)(by_value, pack("Q", guard))
        shape = (groups, 1, 1, threads, 1, 1, 0)
        self._as_parameter_ = pack("Q7I2Q", function, *shape, addressof(self._pointers), 0)


def _call(name: str, *arguments: Any) -> None:
    driver.check_status(getattr(system.cuda_driver(), name)(*arguments))
