"""Locks that a forked child never inherits in the middle of someone else's work."""

import os
import threading

# Guards what happens once: starting devices, planning calls and compiling.
SETUP = threading.RLock()
# Guards the books of every pool. Nothing else is locked while it is held.
POOLS = threading.RLock()


def _acquire() -> None:
    SETUP.acquire()
    POOLS.acquire()


def _release() -> None:
    POOLS.release()
    SETUP.release()


os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
