"""PyTorch's tensors, and what their memory does not show: lazy negation, conjugation, autograd."""

import sys
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from parallgo.base import system
from parallgo.device import ownership
from parallgo.device.array import Array, foreign_layout
from parallgo.device.layout import Shape
from parallgo.device.protocol import Layout

# By PyTorch's device and dtype: the layout that its backend gave for the first such tensor.
_first_layouts: dict[tuple[Any, Any], Layout] = {}
system.after_fork(_first_layouts.clear)


def is_tensor(value: Any) -> bool:
    return "torch" in ownership.packages(type(value)) and hasattr(value, "is_neg")


def is_plain(kind: type) -> bool:
    """Whether it is `torch.Tensor` itself. A subclass may mean something else by its memory."""
    return kind is getattr(sys.modules.get("torch"), "Tensor", None)


def view(tensor: Any) -> NDArray[Any] | Array | None:
    """A plain tensor's memory, at a twentieth of DLPack's cost. It orders no streams.

    None for any tensor that has to be resolved or refused, which is left to `inputs.adopted`.
    """
    try:
        if tensor.is_cpu:
            on_host: NDArray[Any] = tensor.numpy()
            return on_host
        if tensor.requires_grad or _has_bit(tensor) or not (address := tensor.data_ptr()):
            return None
        if (first := _first_layouts.get(kind := (tensor.device, tensor.dtype))) is None:
            if not (owner := ownership.owner_of(tensor)):
                return None
            first = _first_layouts[kind] = owner.adopt(tensor)[0]
        return Array(_layout(first, tensor.shape, tensor.stride(), address % 8), address, tensor)
    except (RuntimeError, TypeError):
        # It is sparse or nested, needs a gradient, has a bit set, or has a type that NumPy lacks.
        return None


@lru_cache(maxsize=1024)
def _layout(like: Layout, shape: Shape, steps: Shape, skew: int) -> Layout:
    """PyTorch counts its strides in elements."""
    strides = tuple(step * like.dtype.itemsize for step in steps)
    return foreign_layout(like.runtime, like.dtype, tuple(shape), strides, skew)


def resolved(tensor: Any) -> Any:
    """The tensor, or a copy of it if a bit says that its memory is to be negated or conjugated."""
    return tensor.resolve_conj().resolve_neg() if _has_bit(tensor) else tensor


def is_copied(value: Any) -> bool:
    """Whether a call reads a resolved copy of it."""
    return is_tensor(value) and _has_bit(value)


def require_writable(tensor: Any) -> None:
    if _has_bit(tensor):
        raise ValueError(
            "out is a tensor with its negative or conjugate bit set, so its memory does not hold "
            "its values; write to out.resolve_conj().resolve_neg(), which is a copy"
        )


def mark_written(tensor: Any) -> None:
    """Makes `backward` raise if autograd has saved it, as PyTorch's own writes do."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def _has_bit(tensor: Any) -> bool:
    return bool(tensor.is_neg() or tensor.is_conj())
