"""The thread pool. Its workers are plain threads that stay in native code.

It uses none of Numba's threading layers: `omp` kills a forked child, and `workqueue` aborts on two
callers, the application's own `prange` included.
"""

import ctypes
import inspect
import os
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import loky
import numba
import numpy as np

from parallgo.base.locks import PAUSES, exclusively, once
from parallgo.base.recording import PENDING, current, recorded
from parallgo.base.shielding import on_first_call, shielded
from parallgo.base.system import machine_code
from parallgo.device.protocol import HAS_ONE_CORE
from parallgo.memory.host_memory import address_of
from parallgo_cpu import atomics, driver, driver_compiler, entry, native

# Numba's own default knows the affinity, but not a container's quota.
THREADS: int = numba.config.NUMBA_NUM_THREADS
if not (IS_SET_BY_USER := "NUMBA_NUM_THREADS" in os.environ):
    THREADS = min(THREADS, loky.cpu_count())
# The pool's own scratch memory. Only a job that needs more has to allocate.
SCRATCH_BYTES = 1 << 14
# The words of a job, in the order that `driver` gives.
JOB = struct.Struct("13q")

# Whether a job is to stay on its caller's thread.
works_alone: Callable[[], bool] = (lambda: False) if IS_SET_BY_USER else HAS_ONE_CORE.get

_Driver: TypeAlias = Callable[..., None]
_loaded: dict[tuple[_Driver, ...], native.Code] = {}


def compiled(function: _Driver, together: tuple[_Driver, ...] = ()) -> int:
    """The address of a driver function's machine code. Call it only inside `shielded`.

    Functions that are compiled `together`, this one among them, share their helpers.
    """
    functions = together or (function,)
    return once(_loaded, functions, lambda: _load(functions))[function.__name__]


def entered(function: _Driver, together: tuple[_Driver, ...] = ()) -> Callable[..., int]:
    """A driver function, compiled and callable through the trampoline."""
    address = compiled(function, together)
    return entry.trampoline().function(address, function.__code__.co_argcount)


def _load(functions: tuple[_Driver, ...]) -> native.Code:
    """Through the kernel cache, which unlike Numba's own may be unwritable or damaged."""
    names = [function.__name__ for function in functions]
    parts: list[Any] = [functions[0], atomics, driver_compiler]
    key = (names, [Path(inspect.getfile(each)).read_bytes() for each in parts], numba.__version__)
    return native.load(key, lambda: driver_compiler.generate(functions), names)


class ThreadPool:
    """`workers` is empty until `start`, and again after a fork."""

    def __init__(self) -> None:
        together = (driver.run_job, driver.run_worker, driver.stop_workers)
        self.run_job = entered(driver.run_job, together)
        self._job_function = compiled(driver.run_job, together)
        self._run_worker = entered(driver.run_worker, together)
        stop_workers = compiled(driver.stop_workers, together)
        self._stop_workers = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(stop_workers)
        self._process, self._is_paused = os.getpid(), False
        self.workers: list[threading.Thread] = []
        words = np.zeros((driver.WORKERS + driver.WORKER_SIZE * (THREADS + 1)) // 8, np.int64)
        self._words = words[-address_of(words) % driver.WORKER_SIZE // 8 :]
        self._scratch = np.empty(SCRATCH_BYTES, np.uint8)
        self.address = address_of(self._words)
        self._set(driver.SIZE, THREADS)
        self._set(driver.SCRATCH, address_of(self._scratch))
        self._set(driver.YIELD, machine_code.YIELD)
        self._set(driver.ACQUIRE, machine_code.ACQUIRE)
        self._set(driver.RELEASE, machine_code.RELEASE)
        for number in range(1, THREADS):
            worker = driver.WORKERS + driver.WORKER_SIZE * number
            self._set(worker + driver.LOCK, machine_code.new_held_lock())
        PAUSES.append((self._pause, self._resume))

    def parallel_for(self, function: int, record: bytes, count: int, poll: int = 0) -> None:
        """Calls the function at that address with `(record, k, 1)` for each `k` below `count`."""
        is_recorded = PENDING and current()
        threads = 1 if works_alone() and not is_recorded else min(count, THREADS)
        words = (self.address, driver.INDEPENDENT, threads, count, count, count, 1, 0)
        job = JOB.pack(*words, 0, function, 0, 0, poll)
        if is_recorded:
            self.record(job, record, 0)
            return
        if threads > 1 and not self.workers:
            self.start()
        if self.run_job(job, record, None):
            entry.trampoline().raise_error()

    def record(self, job: bytes, record: bytes, scratch: int) -> None:
        """Makes a step of `run_job` with these arguments."""
        words = list(JOB.unpack(job))
        stopping = 1 if words[driver.POLL // 8] else None
        threads, words[driver.THREADS // 8] = words[driver.THREADS // 8], 1
        alone = entry.NativeCall(self._job_function, (JOB.pack(*words), record, scratch), stopping)
        shared = alone._replace(arguments=(job, record, scratch), alone=alone)
        recorded(shared if threads > 1 else alone)

    def start(self) -> None:
        shielded(exclusively, self, self._start)

    def _start(self) -> None:
        self._set(driver.STOPPING, 0)
        for number in range(1 + len(self.workers), THREADS):
            worker = threading.Thread(
                target=self._run_worker, args=(self.address, number), name="parallgo", daemon=True
            )
            worker.start()
            self.workers.append(worker)

    def _set(self, offset: int, value: int) -> None:
        self._words[offset // 8] = value

    def _pause(self) -> None:
        """Before a fork. Parent and child each start new workers when they next need them.

        A signal handler that forks cannot wait for the job that it has suspended. In its child the
        pool stays marked as busy, so each job runs on the caller's thread.
        """
        self._is_paused = self._process == os.getpid() and not entry.trampoline().is_in_launch()
        if self._is_paused:
            self._stop_workers(self.address)
            while self.workers:
                self.workers.pop().join()

    def _resume(self) -> None:
        if self._is_paused:
            self._process = os.getpid()
            self._set(driver.BUSY, 0)
        elif self._process != os.getpid():
            self._set(driver.BUSY, 1)


# The process's only one.
shared = on_first_call(ThreadPool)
