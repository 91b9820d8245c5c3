"""`group_reduce`."""

from typing import Any


def group_reduce(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
