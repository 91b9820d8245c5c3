"""Takes other libraries' arrays into a call, and hands them back after it."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from parallgo.base import system, trees
from parallgo.device import inputs, ownership, registry, tensors
from parallgo.device.array import Array
from parallgo.device.protocol import Layout, Runtime
from parallgo.dispatch import labels
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import NUMBERS, Composite

_ARRAYS = {Array, ndarray}
PLAIN = NUMBERS | _ARRAYS
# For each array type of a backend's own library, that backend's `locate`.
LOCATORS: dict[type, Callable[[Any], tuple[Layout, int]]] = {}
system.after_fork(LOCATORS.clear)
# `torch.Tensor`, once a call has been given one.
_plain_tensors: set[type] = set()


class Adoption:
    """What one call has adopted."""

    __slots__ = ("_streams", "_written", "converted")

    def __init__(self) -> None:
        # Each operand as it was given and as it was adopted, except for plain tensors.
        self.converted: list[tuple[Any, Any]] = []
        self._written: list[Any] = []
        # PyTorch's current stream on each device that has plain tensors.
        self._streams: dict[Runtime, int] = {}

    def adopt(self, given: Any, is_out: bool, is_element: bool) -> Any:
        """The operand as `run` can read it."""
        kind = type(given)
        if kind in _plain_tensors and (view := tensors.view(given)) is not None:
            if is_out:
                self._written.append(given)
            if type(view) is Array and (runtime := view._layout.runtime) not in self._streams:
                self._streams[runtime] = runtime.follow_pytorch()
            return view
        if kind in (_ARRAYS if is_out else PLAIN) or kind in LOCATORS:
            return given
        if kind is Lazy:
            return self.adopt(given._operand, is_out, False)
        if kind is Composite:
            parts = [self.adopt(each, False, False) for each in given.operands]
            return Composite(given.function, given.count, parts)
        if isinstance(given, tuple) and (is_element or inputs.is_zipped(given)):
            if not given:
                raise ValueError("an empty tuple cannot be out or init")
            members = [self.adopt(each, is_out, is_element) for each in given]
            return Composite(trees.kind(given), len(given), members)
        if name := ownership.native_backend(given):
            LOCATORS[kind] = registry.load(name).locate
            return given
        if kind not in _plain_tensors and tensors.is_plain(kind):
            _plain_tensors.add(kind)
            return self.adopt(given, is_out, is_element)
        return self._convert(given, is_out)

    def end(self, may_have_written: bool) -> None:
        """Tells the libraries what the call has done, and orders their later work after it."""
        if may_have_written:
            for tensor in self._written:
                tensors.mark_written(tensor)
        if self._streams:
            for runtime, stream in self._streams.items():
                runtime.lead(stream)
        for given, adopted in self.converted:
            if owner := type(adopted) is Array and ownership.owner_of(given):
                owner.hand_back(given)

    def _convert(self, given: Any, is_out: bool) -> Any:
        if isinstance(given, list) and given and labels.are_labelled(type(given[0])):
            labels.require_equal_rows(given)
        adopted = inputs.adopted_output(given) if is_out else inputs.adopted(given)
        if adopted is not given:
            self.converted.append((inputs.unsliced(given), adopted))
        if is_out and tensors.is_tensor(given):
            self._written.append(given)
        return adopted
