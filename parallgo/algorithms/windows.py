"""`window_reduce`."""

from typing import Any


def window_reduce(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
