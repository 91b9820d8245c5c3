"""Keeps a device's work in the order of the calls, on its own queue or on a caller's."""

from collections.abc import Sequence
from threading import RLock
from typing import Any

import pyopencl as cl

_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class Queues:
    """Work goes on `current`, with `lock` held. It also guards the kernels' arguments."""

    def __init__(self, context: Any, device: Any) -> None:
        self.lock = RLock()
        self.current = cl.CommandQueue(context, device)

    def take_over(self, queue: Any, events: Sequence[Any]) -> None:
        """Orders later work after a PyOpenCL array's. Its queue is used if it runs in order."""
        with self.lock:
            if queue is not None and queue.properties & _OUT_OF_ORDER:
                _order(queue, self.current)
            elif queue is not None and queue != self.current:
                _order(self.current, queue)
                self.current = queue
            if events:
                cl.enqueue_barrier(self.current, wait_for=events)

    def hand_back(self, array: Any) -> None:
        """Orders later work on a PyOpenCL array after the work so far."""
        with self.lock:
            if array.queue is not None and array.queue != self.current:
                _order(self.current, array.queue)
            array.add_event(cl.enqueue_marker(self.current))

    def follow(self, other: Any) -> None:
        with self.lock:
            if other != self.current:
                _order(other, self.current)


def _order(earlier: Any, later: Any) -> None:
    marker = cl.enqueue_marker(earlier)
    earlier.flush()
    cl.enqueue_barrier(later, wait_for=[marker])
