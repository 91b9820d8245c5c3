"""Measures that need a new process: thread counts, empty caches and imports."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import product

import parallgo as pg
from parallgo.base import kernel_cache
from parallgo_bench import grid
from parallgo_bench.comparison import compare
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import IMPORT, OURS, Effort, Result

# Where the libraries and drivers keep what they compile.
_CACHES = (
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "PARALLGO_CACHE_DIR",
    "POCL_CACHE_DIR",
    "XDG_CACHE_HOME",
)
_IMPORTS = {
    (IMPORT, "NumPy"): "import numpy",
    (IMPORT, OURS): "import parallgo",
    ("import and first use of a name", OURS): "from parallgo import reduce",
}
_TIMED = "from time import perf_counter as now; start = now(); {}; print(now() - start)"


def _compared(
    fixture: Fixture, name: str, dtype: str, size: int, effort: Effort, settings: dict[str, str]
) -> list[dict[str, object]]:
    """The results for one library on resident data, with these environment variables."""
    arguments = json.dumps([fixture.device.id, name, dtype, size, effort.rounds, effort.patience])
    return list(json.loads(last_line_of(__name__, arguments, **settings)))


def last_line_of(module: str, *arguments: str, **settings: str) -> bytes:
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.check_output(command, env=environment).splitlines()[-1]


def _compare_here(device: str, name: str, dtype: str, size: int, *effort: float) -> None:
    fixture = Fixture(pg.empty(0, backend=device).device, Effort(int(effort[0]), effort[1]), [name])
    results = compare(fixture, dtype, size, [grid.RESIDENT])
    print(json.dumps([result.as_json() for result in results]))


def measure_threads(fixture: Fixture, dtype: str, size: int, threads: int) -> list[Result]:
    """parallgo's times, with the thread count in each case's `library` field."""
    settings = {"NUMBA_NUM_THREADS": str(threads)}
    found = _compared(fixture, OURS, dtype, size, fixture.effort, settings)
    renamed = {"measure": grid.THREADS, "library": str(threads)}
    return [Result.from_json(r | renamed) for r in found if r["measure"] == grid.RESIDENT]


def measure_cold_calls(fixture: Fixture, dtype: str, size: int, name: str) -> list[Result]:
    with tempfile.TemporaryDirectory() as empty:
        settings = dict.fromkeys(_CACHES, empty)
        if name != OURS:
            # A peer's shim is built ahead of time, and stays in parallgo's cache.
            settings["PARALLGO_CACHE_DIR"] = str(kernel_cache.directory())
        found = _compared(fixture, name, dtype, size, Effort(1, 1), settings)
    firsts = [r for r in found if r["measure"] == grid.FIRST_CALL] or found
    return [Result.from_json(r | {"measure": grid.COLD_CALL}) for r in firsts]


def measure_imports(fixture: Fixture) -> list[Result]:
    """All from bytecode, which a first round writes, however they were installed."""
    samples: dict[tuple[str, str], list[float]] = {key: [] for key in _IMPORTS}
    with tempfile.TemporaryDirectory() as bytecode:
        settings = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        for _, key in product(range(1 + fixture.effort.rounds), samples):
            command = [sys.executable, "-P", "-c", _TIMED.format(_IMPORTS[key])]
            samples[key].append(float(subprocess.check_output(command, env=settings)))
    return [
        Result(fixture.case(IMPORT, *key, "", 0), statistics.median(times[1:]))
        for key, times in samples.items()
    ]


if __name__ == "__main__":
    _compare_here(*json.loads(sys.argv[1]))
