"""The worker threads. They are plain threads in native code, outside Numba's threading layers.

`omp` kills a forked child and `workqueue` aborts on two callers, the application's own `prange`
included, so the backend uses none of them and leaves the application's choice alone.
"""

import ctypes
import inspect
import os
import struct
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import loky
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from parallgo.base.locks import PAUSES, exclusively
from parallgo.base.shielding import shielded
from parallgo.device.protocol import HAS_ONE_CORE
from parallgo.memory.host_memory import address_of
from parallgo_cpu import atomics, driver, entry, native

# Numba's own default knows the affinity, but not a container's quota.
THREADS: int = numba.config.NUMBA_NUM_THREADS
if not (IS_SET_BY_USER := "NUMBA_NUM_THREADS" in os.environ):
    THREADS = min(THREADS, loky.cpu_count())
# The team's own, which spares all but the largest jobs an allocation.
SCRATCH_BYTES = 1 << 14

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


# Whether a job is to stay on its caller's thread.
works_alone: Callable[[], bool] = (lambda: False) if IS_SET_BY_USER else HAS_ONE_CORE.get


@cache
def _code(function: Callable[..., None]) -> native.Code:
    """Through the kernel cache, which unlike Numba's own may be unwritable or damaged."""
    signature = numba.void(*[numba.int64] * function.__code__.co_argcount)

    def make_ir() -> str:
        # NUMBA_DISABLE_JIT is for debugging the application's functions. These have no other form.
        with global_compiler_lock:
            was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
            try:
                built = numba.cfunc(signature, error_model="numpy")(function)
            finally:
                numba.config.DISABLE_JIT = was_disabled
        return str(built.inspect_llvm().replace(built.native_name, "entry"))

    sources = [Path(inspect.getfile(each)).read_bytes() for each in (function, atomics)]
    return native.load((function.__name__, sources, numba.__version__), make_ir, ["entry"])


def compiled(function: Callable[..., None]) -> int:
    """The address of a driver's machine code, which is never unloaded."""
    return _code(function)["entry"]


def entered(function: Callable[..., None]) -> Callable[..., int]:
    """A driver, as `Entry.function` gives it."""
    return entry.shared().function(compiled(function), function.__code__.co_argcount)


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Team:
    """`lead` runs a job. `workers` is empty until `start`, and again after a fork."""

    def __init__(self) -> None:
        self.lead = entered(driver.lead)
        self._serve = entered(driver.serve)
        self._dismiss = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled(driver.dismiss))
        self._process, self._is_dismissed = os.getpid(), False
        self.workers: list[threading.Thread] = []
        words = np.zeros((driver.SEATS + driver.SEAT_SIZE * (THREADS + 1)) // 8, np.int64)
        self._words = words[-address_of(words) % driver.SEAT_SIZE // 8 :]
        self._scratch = np.empty(SCRATCH_BYTES, np.uint8)
        self.address = address_of(self._words)
        self._words[driver.SIZE // 8] = THREADS
        self._words[driver.SCRATCH // 8] = address_of(self._scratch)
        for word, function in (
            (driver.YIELD, ctypes.CDLL(None).sched_yield),
            (driver.ACQUIRE, ctypes.pythonapi.PyThread_acquire_lock),
            (driver.RELEASE, ctypes.pythonapi.PyThread_release_lock),
        ):
            self._words[word // 8] = address(function)
        for number in range(1, THREADS):
            _acquire_lock(lock := _allocate_lock(), 1)
            self._words[(driver.SEATS + driver.SEAT_SIZE * number + driver.LOCK) // 8] = lock
        PAUSES.append((self._stop, self._go_on))

    def share(self, piece: int, record: bytes, count: int, poll: int = 0) -> None:
        """Calls the function at `piece` with `(record, k, 1)` for each `k` below `count`."""
        threads = 1 if works_alone() else min(count, THREADS)
        if threads > 1 and not self.workers:
            self.start()
        words = (self.address, driver.PIECES, threads, count, count, count, 1, 0)
        if self.lead(struct.pack("13q", *words, 0, piece, 0, 0, poll), record, None):
            entry.shared().raise_error()

    def start(self) -> None:
        shielded(exclusively, self, self._start)

    def _start(self) -> None:
        self._words[driver.STOPPING // 8] = 0
        for number in range(1 + len(self.workers), THREADS):
            worker = threading.Thread(
                target=self._serve, args=(self.address, number), name="parallgo", daemon=True
            )
            worker.start()
            self.workers.append(worker)

    def _stop(self) -> None:
        """Before a fork. Parent and child each start new workers when they next need them.

        A signal handler cannot wait for the job that it has suspended. Its child has no workers,
        and keeps a busy team, so each of its jobs runs on the caller's thread.
        """
        self._is_dismissed = self._process == os.getpid() and not entry.shared().is_in_launch()
        if self._is_dismissed:
            self._dismiss(self.address)
            while self.workers:
                self.workers.pop().join()

    def _go_on(self) -> None:
        if self._is_dismissed:
            self._process = os.getpid()
            self._words[driver.BUSY // 8] = 0
        elif self._process != os.getpid():
            self._words[driver.BUSY // 8] = 1


@cache
def shared() -> Team:
    return exclusively(Team, Team)
