"""`repeat`."""

from typing import Any


def repeat(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
