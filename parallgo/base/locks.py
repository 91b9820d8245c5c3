"""Locks that a forked child never inherits in the middle of someone else's work."""

# Hooks run last to first before a fork. Ours must come ahead of logging's, since a thread that
# holds SETUP may need logging's lock to load a backend.
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable

# Guards what happens once: starting devices, planning calls and compiling.
SETUP = threading.RLock()
# Guards the books of every pool. Nothing else is locked while it is held.
POOLS = threading.RLock()
# What else must stand still during a fork: (stop, go on). Added to while SETUP is held, since a
# hook registered during another thread's fork would run only its second half.
PAUSES: list[tuple[Callable[[], object], Callable[[], object]]] = []


def _acquire() -> None:
    SETUP.acquire()
    for stop, _ in PAUSES:
        stop()
    POOLS.acquire()


def _release() -> None:
    POOLS.release()
    for _, go_on in PAUSES:
        go_on()
    SETUP.release()


os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
