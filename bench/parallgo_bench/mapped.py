"""The host memory that a scan takes, from one memory map to another, in a process of its own."""

import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import parallgo as pg
from parallgo_bench.fixture import Fixture, attempt
from parallgo_bench.grid import DTYPES, MAPPED, OURS, Missing, Result
from parallgo_bench.processes import last_line_of

_STATUS = Path("/proc/self/status")


def measure_mapped(fixture: Fixture, size: int) -> list[Result]:
    results: list[Result] = []
    with attempt(case := fixture.case(MAPPED, "scan", OURS, DTYPES[0], size), results):
        if not _STATUS.exists():
            raise Missing("only Linux tells a process's anonymous memory")
        peak = int(last_line_of(__name__, fixture.device.id, str(size)))
        results.append(Result(case, peak, "bytes"))
    return results


def _anonymous() -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", _STATUS.read_text())[0])


def _peak(device: str, size: int) -> int:
    """The scan's peak memory, beyond what a small first call makes the drivers load."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as caller:
        x, out = (np.memmap(Path(folder, name), DTYPES[0], "w+", shape=size) for name in "xo")
        x[-1] = 1
        pg.scan(x[: 1 << 22], out=out[: 1 << 22], backend=device)
        pg.pool(device).release()
        before = peak = _anonymous()
        call = caller.submit(pg.scan, x, out=out, backend=device)
        while not call.done():
            peak = max(peak, _anonymous())
            time.sleep(0.005)
        if call.result()[-2:].tolist() != [0, 1]:
            raise AssertionError("the scan is wrong")
    pinned = pg.pool(device).pinned
    # A driver may count its page-locked memory as anonymous too, or not at all.
    return peak - before + (pinned.stats().peak if pinned else 0)


if __name__ == "__main__":
    print(_peak(sys.argv[1], int(sys.argv[2])))
