"""Runs imports and compilers where neither Ctrl-C nor a small stack can leave them half done."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from parallgo.locks import SETUP

STACK_BYTES = 1 << 24

_NAME = "parallgo setup"
_Result = TypeVar("_Result")


def shielded(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """`work(*arguments)` on a new thread, since only the main thread runs signal handlers.

    What a handler raises meanwhile is held back until the work ends, or a handler raises again.
    SETUP is held throughout, so a fork never finds the work half done. `work` must not take it.
    """
    if threading.current_thread().name == _NAME:
        return work(*arguments)
    results: list[_Result] = []
    errors: list[BaseException] = []
    # Not `join`, which takes a running thread for finished once it has been interrupted.
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            results.append(work(*arguments))
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    thread = threading.Thread(target=run, name=_NAME, daemon=True)
    with SETUP:
        try:
            if not _started(thread):
                return work(*arguments)
            running.acquire()
        except BaseException:
            if thread.ident and not (results or errors):
                running.acquire()
            raise
        thread.join()
    if errors:
        raise errors.pop()
    return results[0]


def _started(thread: threading.Thread) -> bool:
    """False at the interpreter's exit, and in a process that may have no more threads."""
    usual = threading.stack_size(STACK_BYTES)
    try:
        thread.start()
    except RuntimeError:
        return False
    finally:
        threading.stack_size(usual)
    return True
