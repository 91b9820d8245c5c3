"""`explain`: what a call would do."""

from collections.abc import Callable
from typing import Any

from parallgo.auto.explanation import Explained, Explanation, Question

# The modules whose calls only make or move arrays.
_NOT_ALGORITHMS = ("creation", "explain", "lazy", "transfer")


def explain(algorithm: Callable[..., Any], /, *args: Any, **keywords: Any) -> Explanation:
    """Where `algorithm(*args, **keywords)` would run, why, and with what code. Runs nothing.

    It raises what the call would raise for its types and shapes.

    Examples:
        >>> pg.explain(pg.reduce, [3, 1, 4]).device.id
        'cpu:0'
    """
    package, _, module = str(getattr(algorithm, "__module__", "")).rpartition(".")
    if package != __package__ or module in _NOT_ALGORITHMS:
        raise TypeError("explain takes one of parallgo's algorithms, then that call's arguments")
    try:
        algorithm(*args, **keywords | {"backend": Question(keywords.get("backend"))})
    except Explained as answer:
        return answer.args[0]  # type: ignore[no-any-return]
    raise AssertionError("the call ran")
