"""Keeps a device's work in the order of the calls, on its own queue or on a caller's."""

from collections.abc import Callable, Sequence
from ctypes import c_void_p
from threading import RLock
from typing import Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel as _enqueue_kernel

_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class Queues:
    def __init__(self, context: Any, device: Any) -> None:
        # It also guards the kernels' arguments.
        self.lock = RLock()
        self._current = cl.CommandQueue(context, device)
        self._awaited: list[Any] = []
        self._latest: Any = None

    def submit(
        self, enqueue: Callable[..., Any], *arguments: Any, also: Sequence[Any] = (), **options: Any
    ) -> Any:
        """Enqueues after all earlier work, and `also` after these events."""
        with self.lock:
            self._awaited += also
            self._latest = enqueue(self._current, *arguments, wait_for=self._awaited, **options)
            self._awaited = []
            return self._latest

    def mark(self) -> Any:
        """An event that follows all the work so far, for other queues to wait on."""
        with self.lock:
            marker = self.submit(cl.enqueue_marker)
            self._current.flush()
            return marker

    def start(self, kernel: Any, items: tuple[int], group: tuple[int]) -> None:
        """A quicker `submit` for a kernel whose arguments are set, under the lock."""
        self._latest = _enqueue_kernel(self._current, kernel, items, group, None, self._awaited)
        self._awaited = []

    def submit_plainly(self, commands: list[Callable[[c_void_p], None]], needs_event: bool) -> None:
        """Calls each with the queue's handle. They need not wait for events, or give any."""
        with self.lock:
            if self._awaited:
                self.submit(cl.enqueue_marker)
            queue = c_void_p(self._current.int_ptr)
            for enqueue in commands:
                enqueue(queue)
            if needs_event:
                self.submit(cl.enqueue_marker)

    def finish(self) -> None:
        self._current.finish()

    def take_over(self, queue: Any, events: Sequence[Any]) -> None:
        """Orders later work after a PyOpenCL array's. Its queue is used if it runs in order."""
        with self.lock:
            self._awaited += events
            if queue is None or queue == self._current:
                return
            if queue.properties & _OUT_OF_ORDER:
                _order(queue, self._current)
            else:
                _order(self._current, queue)
                self._current = queue

    def hand_back(self, array: Any, written: bool) -> None:
        """Orders later work on a PyOpenCL array after the work so far."""
        with self.lock:
            if array.queue is not None and array.queue != self._current:
                _order(self._current, array.queue)
            if self._latest is not None and (written or array.queue is None):
                array.add_event(self._latest)

    def follow(self, other: Any) -> None:
        with self.lock:
            if other != self._current:
                _order(other, self._current)


def _order(earlier: Any, later: Any) -> None:
    marker = cl.enqueue_marker(earlier)
    earlier.flush()
    cl.enqueue_barrier(later, wait_for=[marker])
