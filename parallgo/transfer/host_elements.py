"""A host array of any layout, read and written as one run of native elements."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.device import registry
from parallgo.device.layout import View
from parallgo.memory import host_memory

Pair: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

# Below this, NumPy on one thread is as quick.
LEAST_SHARED_BYTES = 1 << 19
# A process that copies no more than this is spared the start of the cpu backend.
FIRST_UNSHARED_BYTES = 1 << 26

_copied = [0]


class HostElements:
    """Those of `view`, which lies at `address` and in the byte order of `stored`."""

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
    """The few slices that hold these positions of its C order."""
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
    """The second of each to the first. One core cannot fill a GPU's bus, so this takes them all."""
    from parallgo.algorithms.moves import copy

    for target, source in pairs:
        _copied[0] += source.nbytes
        is_large = source.nbytes >= LEAST_SHARED_BYTES and _copied[0] > FIRST_UNSHARED_BYTES
        if not (is_large and is_plain(target) and is_plain(source)):
            target[...] = source
        else:
            # As bits, so that one kernel serves every type of a size.
            word = source.dtype if source.dtype.kind == "c" else dtypes.unsigned(source.dtype)
            copy(source.view(word), out=target.view(word), backend=registry.HOST)
