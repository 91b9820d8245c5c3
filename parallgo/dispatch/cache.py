"""The plan cache. It holds the function of each call's key, and the templates that make those."""

from typing import Any

from parallgo.base import system
from parallgo.memory.pooling import LIMIT_WATCHERS

MOST_PLANS = 4096
PLANS: dict[tuple[Any, ...], Any] = {}

# A forked child plans anew, and so learns which runtimes it has lost.
system.after_fork(PLANS.clear)
# Which arrays are streamed depends on the pools' limits.
LIMIT_WATCHERS.append(PLANS.clear)


def remember(key: tuple[Any, ...], entry: object) -> None:
    """The oldest go in batches, since finding a dict's first key slows with each one deleted."""
    if len(PLANS) >= MOST_PLANS:
        for old in list(PLANS)[: MOST_PLANS // 16]:
            PLANS.pop(old, None)
    PLANS[key] = entry
