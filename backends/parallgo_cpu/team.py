"""The worker threads. They are plain threads in native code, outside Numba's threading layers.

`omp` kills a forked child and `workqueue` aborts on two callers, the application's own `prange`
included, so the backend uses none of them and leaves the application's choice alone.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from parallgo.host_memory import address_of
from parallgo.locks import PAUSES, SETUP
from parallgo_cpu import atomics, driver, native

THREADS: int = numba.config.NUMBA_NUM_THREADS

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


def _compiled(function: Callable[[int, int], None]) -> Any:
    """Through the kernel cache, which unlike Numba's own may be unwritable or damaged."""

    def make_ir() -> str:
        built = numba.cfunc("void(int64, int64)", error_model="numpy")(function)
        return str(built.inspect_llvm().replace(built.native_name, "entry"))

    sources = [Path(str(module.__file__)).read_bytes() for module in (driver, atomics)]
    return _Entry(native.load((function.__name__, sources, numba.__version__), make_ir)("entry"))


class Team:
    def __init__(self) -> None:
        self._lead, self._serve, self._dismiss = map(
            _compiled, (driver.lead, driver.serve, driver.dismiss)
        )
        self._busy = threading.Lock()
        self._workers: list[threading.Thread] = []
        self._words = np.zeros((driver.SEATS + driver.SEAT_SIZE * THREADS) // 8, np.int64)
        self._address = address_of(self._words)
        for word, function in (
            (driver.YIELD, ctypes.CDLL(None).sched_yield),
            (driver.ACQUIRE, ctypes.pythonapi.PyThread_acquire_lock),
            (driver.RELEASE, ctypes.pythonapi.PyThread_release_lock),
        ):
            self._words[word // 8] = ctypes.cast(function, ctypes.c_void_p).value or 0
        for number in range(1, THREADS):
            _acquire_lock(lock := _allocate_lock(), 1)
            self._words[(driver.SEATS + driver.SEAT_SIZE * number + driver.LOCK) // 8] = lock
        PAUSES.append((self._stop, self._busy.release))

    def run(self, job: int, threads: int) -> bool:
        """Runs the job at this address, unless another caller has the team."""
        if not self._busy.acquire(blocking=False):
            return False
        try:
            if not self._workers:
                self._start()
            self._words[driver.WANTED // 8] = threads
            self._lead(self._address, job)
        finally:
            self._busy.release()
        return True

    def _start(self) -> None:
        self._words[driver.STOPPING // 8] = 0
        for number in range(1, THREADS):
            worker = threading.Thread(
                target=self._serve, args=(self._address, number), name="parallgo", daemon=True
            )
            worker.start()
            self._workers.append(worker)

    def _stop(self) -> None:
        """Before a fork. Parent and child each start new workers when they next need them."""
        self._busy.acquire()
        self._dismiss(self._address, THREADS)
        while self._workers:
            self._workers.pop().join()


@cache
def shared() -> Team:
    with SETUP:
        return Team()
