"""How long a first call takes, in processes of its own, with a kernel cache that starts empty."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

SIZE = 10**6
STAGES = ("cold start", "new function", "function on disk")


@cache
def measure(backend: str) -> dict[str, float]:
    # A constant that is new each time, so that no driver's own cache can know the kernels.
    command = [sys.executable, "-P", str(Path(__file__)), backend, str(random.random())]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PARALLGO_CACHE_DIR": folder}
        first, again = (json.loads(subprocess.check_output(command, env=environment)) for _ in "12")
    return dict(zip(STAGES, (*first, again[1]), strict=True))


def _in_this_process(backend: str, constant: float) -> list[float]:
    """From the import to a first scan's result; then a scan with another function."""
    import numpy as np

    x, times = np.ones(SIZE, np.float32), [time.perf_counter()]
    import parallgo as pg

    for text in (f"lambda a, b: a + b + {constant}", f"lambda a, b: max(a, b, {constant})"):
        pg.scan(x, eval(text), backend=backend)
        times.append(time.perf_counter())
    return [times[1] - times[0], times[2] - times[1]]


if __name__ == "__main__":
    print(json.dumps(_in_this_process(sys.argv[1], float(sys.argv[2]))))
