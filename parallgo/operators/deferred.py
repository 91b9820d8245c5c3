"""The way in to the tracer and its library, which are slow to import and needed only to plan."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

from parallgo.shielding import shielded


def _on_first_use(name: str) -> Callable[..., Any]:
    resolved = cache(lambda: shielded(resolve_name, f"{__package__}.{name}"))
    return lambda *args, **keywords: resolved()(*args, **keywords)


trace = _on_first_use("tracer:trace")
library_call = _on_first_use("library:call")
apply_ufunc = _on_first_use("ufuncs:apply")
