"""Runs imports and compilers where neither Ctrl-C nor a small stack can leave them half done."""

import gc
import logging
import threading
from collections.abc import Callable, MutableMapping
from functools import cache
from signal import SIGINT
from typing import Any, Generic, TypeVar

from parallgo.base import system
from parallgo.base.locks import exclusively, once

STACK_BYTES = 1 << 24

_Result = TypeVar("_Result")
_this_thread = threading.local()
# The garbage collector is off while any of these is waited for. A finalizer that ran on its thread
# could call the library, and need the very import or compile that it has suspended.
_awaited: dict[object, None] = {}
_was_collecting = False


def shielded(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """`work(*arguments)` on a new thread, since only the main thread runs signal handlers.

    What a handler raises meanwhile is held back until the work ends, or a handler raises again.
    A fork waits for the work.
    """
    if hasattr(_this_thread, "is_shielded") or system.holds_import_lock() or _is_logging():
        return exclusively(object(), work, *arguments)
    return exclusively(object(), _ShieldedCall(lambda: work(*arguments)).result)


def shielded_once(
    results: MutableMapping[Any, _Result], key: Any, make: Callable[[], _Result]
) -> _Result:
    """`once`, with the lock held by the shielded thread. A signal handler can then wait for it."""
    result = results.get(key)
    return shielded(lambda: once(results, key, make)) if result is None else result


def on_first_call(make: Callable[[], _Result]) -> Callable[[], _Result]:
    """A function that gives the result of `make`, which runs once, shielded."""
    results: dict[None, _Result] = {}
    return cache(lambda: shielded_once(results, None, make))


def repeat_whole(work: Callable[[], object], times: int) -> None:
    """Ctrl-C takes effect between two calls of `work`; or if it comes again, at once."""
    usual, held = system.get_handler(SIGINT), list[tuple[Any, Any]]()
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        for _ in range(times):
            work()
        return

    def release() -> None:
        if held:
            usual(*held.pop())

    try:
        system.set_handler(SIGINT, lambda *caught: release() if held else held.append(caught))
        for _ in range(times):
            work()
            release()
    finally:
        system.set_handler(SIGINT, usual)
        release()


def _is_logging() -> bool:
    """Whether this thread is formatting a log record. Numba's own logging would wait for it."""
    return any(handler.lock and system.holds(handler.lock) for handler in logging.root.handlers)


class _ShieldedCall(Generic[_Result]):
    _result: _Result

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._work, self._has_ended = work, False
        self._errors: list[BaseException] = []
        self._thread = threading.Thread(target=self._run, name="parallgo setup", daemon=True)
        self._unclaimed, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()

    def result(self) -> _Result:
        global _was_collecting
        _awaited[self] = None
        try:
            if gc.isenabled():
                _was_collecting = True
                gc.disable()
            try:
                system.start_bare_thread(self._start_thread, ())
            except RuntimeError:
                self._end()
            self._wait()
            # No thread can start at the interpreter's exit, or past the process's limit.
            if self._claim():
                return self._work()
            self._thread.join()
        except BaseException:
            if not self._claim():
                self._wait()
            raise
        finally:
            # These lines call nothing before `enable`, so no signal or thread comes between them.
            del _awaited[self]
            if _was_collecting and not _awaited:
                _was_collecting = False
                gc.enable()
        if self._errors:
            raise self._errors.pop()
        return self._result

    def _claim(self) -> bool:
        """True for the first thread that asks. No other may do the work."""
        return self._unclaimed.acquire(blocking=False)

    def _wait(self) -> None:
        """Not `join`, which takes a running thread for finished once it has been interrupted."""
        if not self._has_ended:
            self._running.acquire()

    def _start_thread(self) -> None:
        """Runs on a bare thread, since `Thread.start` breaks if it is interrupted."""

        def start() -> None:
            usual = threading.stack_size(STACK_BYTES)
            try:
                self._thread.start()
            except RuntimeError:
                self._end()
            finally:
                threading.stack_size(usual)

        exclusively("stack size", start)

    def _run(self) -> None:
        _this_thread.is_shielded = True
        try:
            # Waits until the usual size is back, for the threads that the work starts.
            exclusively("stack size", lambda: None)
            if self._claim():
                # Under a key of its own, since it may outlive its caller's wait.
                self._result = exclusively(self, self._work)
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._end()

    def _end(self) -> None:
        self._has_ended = True
        self._running.release()
