"""A host array of any layout, read and written as one run of native elements."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.device import registry
from parallgo.device.layout import Shape, View, memory_order
from parallgo.device.protocol import Runtime
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Source
from parallgo.lowering.linking import Task, launch
from parallgo.lowering.spec import KernelSpec, copy_spec
from parallgo.memory import host_memory

Pair: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

# Below this, NumPy on one thread is as quick.
LEAST_SHARED_BYTES = 1 << 19
# A process that copies no more than this is spared the start of the cpu backend.
FIRST_UNSHARED_BYTES = 1 << 26

_copied = [0]


class HostElements:
    """The elements of `view`, which lies at `address` and in the byte order of `stored`."""

    def __init__(self, view: View, address: int, stored: DType) -> None:
        shape, strides = zip(*reversed(view.runs()), strict=True)
        self.dtype, self._skipped = view.dtype, view.skipped
        self._array = host_memory.view(None, address + view.offset, shape, stored, strides)
        is_dense = strides == (stored.itemsize,) and is_plain(self._array)
        self.address = address + view.offset if is_dense else None

    def paired(self, start: int, run: NDArray[Any]) -> Iterator[Pair]:
        start += self._skipped
        for box in _boxes(self._array, start, start + len(run)):
            yield box, run[: box.size].reshape(box.shape)
            run = run[box.size :]


def elements_of(array: NDArray[Any]) -> HostElements:
    view = View(0, dtypes.checked(array.dtype), array.shape, array.strides)
    return HostElements(view, host_memory.address_of(array), array.dtype)


def is_plain(array: NDArray[Any]) -> bool:
    """Whether kernels could work on it where it lies."""
    is_native = array.flags.aligned and array.dtype.isnative
    return is_native and dtypes.are_whole_words(array.dtype, *array.strides)


def _boxes(array: NDArray[Any], start: int, stop: int) -> Iterator[NDArray[Any]]:
    """The fewest rectangular slices that hold these positions of its C order."""
    inner = array.size // len(array)
    while start < stop:
        row, within = divmod(start, inner)
        if within or stop - start < inner:
            yield from _boxes(array[row], within, min(inner, stop - row * inner))
            start = (row + 1) * inner
        else:
            yield array[row : stop // inner]
            start = stop // inner * inner


def copy_all(pairs: Iterable[Pair]) -> None:
    """Copies the second of each pair to the first. One core cannot fill a GPU's bus, so all do."""
    for target, source in pairs:
        _copied[0] += source.nbytes
        is_large = source.nbytes >= LEAST_SHARED_BYTES and _copied[0] > FIRST_UNSHARED_BYTES
        if is_large and is_plain(target) and is_plain(source):
            to, of = ((host_memory.address_of(array), array.strides) for array in (target, source))
            host = registry.for_host_inputs(registry.HOST)
            copy_strided(host, source.shape, source.dtype, to, of)
        else:
            target[...] = source


def copy_strided(
    runtime: Runtime,
    shape: Shape,
    dtype: DType,
    target: tuple[int, Shape],
    source: tuple[int, Shape],
) -> None:
    """Within a device's memory. Each array is an address and strides, and they do not overlap."""
    # As bits, so that one kernel serves every type of a size.
    word = dtype if dtype.kind == "c" else dtypes.unsigned(dtype)
    addresses, strides = (target[0], source[0]), (target[1], source[1])
    axes = memory_order(strides[0])
    write, read = (View(k, word, shape, strides[k]).transposed(axes) for k in (0, 1))
    launch(runtime, Task(_copy_spec(word), flat(write.size), (read,), (write,)), [], addresses)


@cache
def _copy_spec(dtype: DType) -> KernelSpec:
    return copy_spec(Source(1, dtype, 1))
