"""How large the chunks are, and the bar that shows them go by."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from parallgo.device.protocol import Runtime
from parallgo.lowering import costs
from parallgo.lowering.linking import Task

# Work is counted in bytes moved. Two operations take about as long as one of those.
# Two cores take a few tenths of a second for LONG_WORK, and a GPU is GPU_SPEED times as quick.
LONG_WORK, GPU_SPEED = 1 << 32, 64
FIRST_CHUNK_WORK = 1 << 26
# Python sees Ctrl-C only between chunks. Until it is timed, a loop is taken to be long.
CHUNK_SECONDS, CAUTIOUS_ITERATIONS = 0.1, 2048
MOST_GROWTH = 8
BAR_DELAY = 0.5

_shows_progress = ContextVar("parallgo.progress", default=False)


@contextmanager
def progress() -> Iterator[None]:
    """Makes the long calls of this thread or task show a bar on standard error.

    Examples:
        >>> with pg.progress():
        ...     pg.reduce([3, 1, 4])
        np.int64(8)
    """
    token = _shows_progress.set(True)
    try:
        yield
    finally:
        _shows_progress.reset(token)


def first_chunk(runtime: Runtime, task: Task) -> int | None:
    """The elements of a chunk that is sure to be quick; or None, if the whole task is."""
    size, speed = task.extent.size, GPU_SPEED if runtime.device.kind == "gpu" else 1
    operations = size * costs.operations(task.spec, CAUTIOUS_ITERATIONS)
    work = (sum(costs.bytes_moved(task)) + operations // 2 + size) // speed
    if work < LONG_WORK or size == 1:
        return None
    return 1 << max((FIRST_CHUNK_WORK * size // work).bit_length() - 1, 0)


class Pace:
    """`size` is the elements of the next chunk. It grows from `least` while chunks are quick."""

    def __init__(self, total: int, least: int, most: int) -> None:
        self.size = self.least = min(least, most)
        self._total, self._most = total, most
        self._bar: Any = None

    def __enter__(self) -> Self:
        if _shows_progress.get():
            from tqdm import tqdm

            self._bar = tqdm(
                None, "parallgo", self._total, unit=" elements", unit_scale=True, delay=BAR_DELAY
            )
        self._last = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, elements: int) -> None:
        start, self._last = self._last, time.perf_counter()
        fitting = int(elements * CHUNK_SECONDS / max(self._last - start, 1e-6))
        wanted = 1 << max(min(fitting, MOST_GROWTH * self.size), 1).bit_length() - 1
        self.size = max(min(wanted, self._most), self.least)
        if self._bar is not None:
            self._bar.update(elements)
