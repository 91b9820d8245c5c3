"""Which `record` block the caller is in. Every layer asks, from the pool to the launches."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from typing import Any

# The ids of the open recordings, and of the owners of the results that no run has filled yet.
# It is mostly empty, so a small call tests this and nothing more.
PENDING: set[int] = set()
# The latest numbers that calls have waited for. A block that rebinds one has lost its state.
LATEST_TOTALS: deque[object] = deque(maxlen=64)

# The recording and its caller. It is emptied at the block's end, since copies of a context last.
_open: ContextVar[list[Any] | None] = ContextVar("parallgo.record", default=None)


class NotRunError(RuntimeError):
    """Values are needed that only a run of a recorded program gives."""


def current() -> Any:
    """The caller's `Recording`, or None. A thread or task that inherits its context is outside."""
    if (block := _open.get()) and block[1] == _caller():
        return block[0]
    return None


def recorded(step: object) -> bool:
    """In a block, keeps a backend's step for its `replayer`, and gives True."""
    if recording := current():
        recording.steps.append(step)
    return recording is not None


@contextmanager
def opened(recording: object) -> Iterator[None]:
    token = _open.set(block := [recording, _caller()])
    try:
        PENDING.add(id(recording))
        yield
    finally:
        block.clear()
        PENDING.discard(id(recording))
        _open.reset(token)


@contextmanager
def paused() -> Iterator[None]:
    """Work inside is done at once, with the pool's own memory."""
    token = _open.set(None)
    try:
        yield
    finally:
        _open.reset(token)


def require_filled(owner: object) -> None:
    if id(owner) in PENDING:
        raise NotRunError(
            "this array is a result of a record block, and has no values yet; call the "
            "program's run() first. If the block ended in an error, it will never have any"
        )


def require_values(owner: object) -> None:
    """Before the host, or another library, reads the memory that `owner` keeps."""
    if current():
        raise NotRunError(
            "a record block runs nothing, so no array's values can be read on the host in it; "
            "pass the array itself to the next call, and branch on it inside a function, or read "
            "it after the program's run()"
        )
    require_filled(owner)


def _caller() -> object:
    """Its asyncio task, or else its thread."""
    # Importing asyncio would take longer than a first call.
    if (asyncio := sys.modules.get("asyncio")) and hasattr(asyncio, "current_task"):
        return (asyncio._get_running_loop() and asyncio.current_task()) or get_ident()
    return get_ident()
