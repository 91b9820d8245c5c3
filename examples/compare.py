"""Shared by the examples: reads the problem size, then checks and times a job and its reference."""

import sys
from collections.abc import Callable
from timeit import default_timer, repeat
from typing import Any

import numpy as np


def size(default: int) -> int:
    """The first argument of the command, such as 1e6."""
    return int(float(sys.argv[1])) if len(sys.argv) > 1 else default


def compare(ours: Callable[[], Any], name: str, theirs: Callable[[], Any], rtol: float) -> None:
    """Each job gives a tuple of results, which must agree."""
    start, results = default_timer(), ours()
    first = default_timer() - start
    for result, expected in zip(results, theirs(), strict=True):
        np.testing.assert_allclose(result, expected, rtol, rtol * np.nanmax(np.abs(expected)))
    times = [min(repeat(job, number=1, repeat=3)) for job in (ours, theirs)]
    print(f"parallgo {times[0] * 1e3:9.2f} ms  (the first run, with compiling: {first:.1f} s)")
    print(f"{name:8} {times[1] * 1e3:9.2f} ms  (the results agree)")
