"""`segmented_sort`."""

from typing import Any


def segmented_sort(*arguments: Any) -> Any:
    """Not built yet."""
    raise NotImplementedError
