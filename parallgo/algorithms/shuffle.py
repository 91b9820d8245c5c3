"""`shuffle`."""

from typing import Any


def shuffle(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
