"""`parallgo demo`: sum, scan and saxpy on every device, checked and timed beside NumPy."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import parallgo as pg
from parallgo.device.registry import TABLE

# The arrays that each call reads or writes once.
PASSES = {"sum": 1, "scan": 2, "saxpy": 3}
# A tree's error grows with log n; this is far above it, and far below that of a plain loop.
TOLERANCE = 2e-6
REPEATS = 9


def _calls(library: Any, x: Any, y: Any, out: Any) -> dict[str, Callable[[], Any]]:
    if library is np:
        return {
            "sum": lambda: np.sum(x),
            "scan": lambda: np.cumsum(x, out=out),
            "saxpy": lambda: np.add(np.multiply(2.5, x, out=out), y, out=out),
        }
    return {
        "sum": lambda: pg.reduce(x),
        "scan": lambda: pg.scan(x, out=out),
        "saxpy": lambda: pg.saxpy(2.5, x, y, out=out),
    }


def _seconds(call: Callable[[], Any]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        pg.synchronize()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(REPEATS))


def _row(*cells: str) -> None:
    print("{:<7}{:<10}{:>10}{:>9}{:>10}  {}".format(*cells).rstrip(), flush=True)


def demo(size: int) -> int:
    x, y = np.random.default_rng(0).random((2, size), np.float32)
    exact = np.cumsum(x, dtype=np.float64)
    expected = {"sum": exact[-1], "scan": exact, "saxpy": 2.5 * x + y}
    runners = {"NumPy": _calls(np, x, y, np.empty_like(x))}
    for device in pg.devices():
        print(f"{device.id:<10}{device.name}")
        resident = [pg.to_device(array, device) for array in (x, y, x)]
        runners[device.id] = _calls(pg, *resident)
    for name in (name for name in TABLE if name not in pg.backends()):
        print(f"{name:<10}missing; `parallgo info` says why")
    print(f"\n{size:,} float32, resident on each device; the median of {REPEATS} calls\n")
    _row("call", "on", "ms", "GB/s", "x NumPy", "result")
    failures = 0
    for name, passes in PASSES.items():
        times: list[float] = []
        first = None
        for where, calls in runners.items():
            result, verdict = np.array(calls[name]()), ""
            if where != "NumPy":
                first = result if first is None else first
                tolerance = 0 if name == "saxpy" else TOLERANCE
                is_right = np.allclose(result, expected[name], rtol=tolerance, atol=0)
                is_right &= result.tobytes() == first.tobytes()
                verdict = "correct, same bits" if is_right else "WRONG"
                failures += not is_right
            times.append(seconds := _seconds(calls[name]))
            figures = (f"{seconds * 1e3:.3f}", f"{passes * x.nbytes / seconds / 1e9:.1f}")
            _row(name, where, *figures, f"{times[0] / seconds:.1f}", verdict)
    return int(failures > 0)
