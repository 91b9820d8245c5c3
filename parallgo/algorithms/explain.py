"""`explain`: what a call would do."""

from collections.abc import Callable
from typing import Any

from parallgo.algorithms.reduce import reduce, transform_reduce
from parallgo.algorithms.scan import scan, transform_scan
from parallgo.algorithms.transform import saxpy, transform
from parallgo.explanation import Explained, Explanation, Question

_ALGORITHMS = (reduce, scan, transform, saxpy, transform_reduce, transform_scan)


def explain(algorithm: Callable[..., Any], /, *args: Any, **keywords: Any) -> Explanation:
    """Where `algorithm(*args, **keywords)` would run, why, and with what code. Runs nothing."""
    if algorithm not in _ALGORITHMS:
        names = ", ".join(known.__name__ for known in _ALGORITHMS)
        raise TypeError(f"explain takes one of parallgo's {names}, then that call's arguments")
    try:
        algorithm(*args, **keywords | {"backend": Question(keywords.get("backend"))})
    except Explained as answer:
        return answer.explanation
    raise AssertionError("the call ran")
