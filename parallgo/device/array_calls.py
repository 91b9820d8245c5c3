"""The table through which `pg.Array` and `pg.Lazy` reach the algorithms."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


class _CallTable(dict[str, Callable[..., Any]]):
    def __missing__(self, name: str) -> Callable[..., Any]:
        # Unpickling makes an array before the public names are loaded. Listing them loads them.
        dir(import_module("parallgo"))
        return dict(self)[name]


# The calls that their methods make. They lie in a higher layer, so `algorithms` fills this.
CALLS = _CallTable()
