"""Work that happens once, such as a compile. Only the threads that need its result wait for it.

A fork waits for all such work, so a child inherits nothing half done and no held lock.
"""

# Our fork hook must run before logging's, since the work that it waits for may need logging's
# lock. So it must be registered later.
import logging  # noqa: F401
from collections.abc import Callable, Hashable, MutableMapping
from threading import RLock
from typing import Any, Generic, TypeVar

from parallgo.base import system

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")

# Guards the lists and counts of every memory pool. Nothing else is locked while it is held.
POOLS = RLock()
# What else must stand still during a fork, as (pause, resume). Add to it only inside `once`. A
# hook of its own, if registered during another thread's fork, would run only its second half.
PAUSES: list[tuple[Callable[[], object], Callable[[], object]]] = []

# The work in progress: for each key, a lock that the working thread holds until it has finished.
_running: dict[Hashable, RLock] = {}
_FORKING = RLock()


def once(results: MutableMapping[_Key, _Result], key: _Key, make: Callable[[], _Result]) -> _Result:
    """`results[key]`, which the first caller makes while the others wait. Errors are not kept."""

    def made() -> _Result:
        result = results.get(key)
        # A signal handler on this thread may make one meanwhile, and that one is in use.
        return results.setdefault(key, make()) if result is None else result

    result = results.get(key)
    return exclusively((id(results), key), made) if result is None else result


def exclusively(key: Hashable, work: Callable[..., _Result], *arguments: Any) -> _Result:
    """`work(*arguments)` on this thread, once no other thread is working under the same key."""
    own = RLock()
    with own:
        try:
            while not system.holds(lock := _running.setdefault(key, own)):
                _wait_for(key, lock)
            # Waits for a fork that has already found no work in progress.
            with _FORKING:
                pass
            return work(*arguments)
        finally:
            _forget(key, own)


class cached_property(Generic[_Result]):
    """That of functools has a lock in Python 3.11, which a forked child could inherit held."""

    def __init__(self, compute: Callable[[Any], _Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        if instance is None:
            return self  # type: ignore[return-value]
        result: _Result = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return result


def _wait_for(key: Hashable, lock: RLock) -> None:
    with lock:
        # Ctrl-C may have kept its owner from doing this.
        _forget(key, lock)


def _forget(key: Hashable, lock: RLock) -> None:
    if _running.get(key) is lock:
        del _running[key]


def _before_fork() -> None:
    _FORKING.acquire()
    while others := [each for each in _running.copy().items() if not system.holds(each[1])]:
        # That work may have to start more work before it can finish.
        _FORKING.release()
        try:
            _wait_for(*others[0])
        finally:
            _FORKING.acquire()
    for pause, _ in PAUSES:
        pause()
    POOLS.acquire()


def _after_fork() -> None:
    POOLS.release()
    for _, resume in PAUSES:
        resume()
    _FORKING.release()


# What is left in the child belongs to threads that were waiting for the fork, and are gone.
system.after_fork(_running.clear)
system.around_fork(_before_fork, _after_fork)
