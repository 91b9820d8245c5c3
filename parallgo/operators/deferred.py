"""The way in to the tracer and its library, which are slow to import and needed only to plan."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def _on_first_use(name: str) -> Callable[..., Any]:
    return lambda *args, **keywords: resolve_name(f"{__package__}.{name}")(*args, **keywords)


trace = _on_first_use("tracer:trace")
library_call = _on_first_use("library:call")
apply_ufunc = _on_first_use("ufuncs:apply")
