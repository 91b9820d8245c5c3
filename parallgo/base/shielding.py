"""Runs imports and compilers where neither Ctrl-C nor a small stack can leave them half done."""

import _imp
import _thread
import gc
import logging
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from parallgo.base.locks import PAUSES, SETUP

STACK_BYTES = 1 << 24

_Result = TypeVar("_Result")
# Held during each job, since one may outlive its caller's wait.
_WORKING = threading.Lock()
PAUSES.append((_WORKING.acquire, _WORKING.release))
_own = threading.local()


def shielded(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """`work(*arguments)` on a new thread, since only the main thread runs signal handlers.

    What a handler raises meanwhile is held back until the work ends, or a handler raises again.
    SETUP is held for the work, which must not ask for it.
    """
    if hasattr(_own, "is_shielded") or _holds_import_lock() or _is_logging():
        return work(*arguments)
    job = _Job(lambda: work(*arguments))
    with SETUP:
        collects = gc.isenabled()
        try:
            # A finalizer that ran on the job's thread could ask for SETUP.
            gc.disable()
            job.start()
            job.wait()
            # No thread can start at the interpreter's exit, or past the process's limit.
            if job.claim():
                return work(*arguments)
            job.thread.join()
        except BaseException:
            if not job.claim():
                job.wait()
            raise
        finally:
            if collects:
                gc.enable()
    if job.errors:
        raise job.errors.pop()
    return job.result


def _holds_import_lock() -> bool:
    """Ctrl-C in any import can leave it with this thread, and then no other can import."""
    try:
        _imp.release_lock()
    except RuntimeError:
        return False
    _imp.acquire_lock()
    return True


def _is_logging() -> bool:
    """Whether this thread is formatting a log record. Numba's own logging would wait for it."""
    locks: list[Any] = [handler.lock for handler in logging.root.handlers]
    return any(lock and lock._is_owned() for lock in locks)


class _Job(Generic[_Result]):
    """`Thread.start` breaks if it is interrupted, so a bare thread calls it."""

    result: _Result

    def __init__(self, work: Callable[[], _Result]) -> None:
        self.errors: list[BaseException] = []
        self.thread = threading.Thread(target=self._run, name="parallgo setup", daemon=True)
        self._work, self._has_ended = work, False
        self._unclaimed, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()

    def claim(self) -> bool:
        """True for the first thread that asks. No other may do the work."""
        return self._unclaimed.acquire(blocking=False)

    def start(self) -> None:
        try:
            _thread.start_new_thread(self._start_thread, ())
        except RuntimeError:
            self._end()

    def wait(self) -> None:
        """Not `join`, which takes a running thread for finished once it has been interrupted."""
        if not self._has_ended:
            self._running.acquire()

    def _start_thread(self) -> None:
        # The work waits for this lock, so its own threads get the usual size.
        with _WORKING:
            usual = threading.stack_size(STACK_BYTES)
            try:
                self.thread.start()
            except RuntimeError:
                self._end()
            finally:
                threading.stack_size(usual)

    def _run(self) -> None:
        _own.is_shielded = True
        try:
            with _WORKING:
                if self.claim():
                    self.result = self._work()
        except BaseException as error:
            self.errors.append(error)
        finally:
            self._end()

    def _end(self) -> None:
        self._has_ended = True
        self._running.release()
