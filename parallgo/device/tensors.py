"""PyTorch state that a tensor's memory does not show: lazy negation, conjugation and autograd."""

import sys
from typing import Any

from parallgo.device import ownership


def is_tensor(value: Any) -> bool:
    return "torch" in ownership.packages(type(value)) and hasattr(value, "is_neg")


def resolved(tensor: Any) -> Any:
    """The tensor, or a copy of it if a bit says that its memory is to be negated or conjugated."""
    return tensor.resolve_conj().resolve_neg() if _has_bit(tensor) else tensor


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
