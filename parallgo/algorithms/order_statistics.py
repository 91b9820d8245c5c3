"""`top_k` and `kth_value`."""

from typing import Any


def kth_value(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError


def top_k(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
