"""Keeps a device's work in the order of the calls, on whichever CuPy stream each caller has."""

from threading import RLock, get_ident
from typing import Any

import cupy
from cupy.cuda import get_current_stream
from cupy.cuda.runtime import getDevice, setDevice

# One handle stands for every thread's own default stream.
_PER_THREAD = 2


class Streams:
    """`with streams as stream` gives the caller's current stream, ordered after all earlier work.

    Inside, the device is the current one, and no other thread adds work to it.
    """

    def __init__(self, number: int) -> None:
        self.number = number
        self.lock = RLock()
        self._latest = cupy.cuda.Stream.null
        self._latest_identity = 0
        # The latest stream, if its object alone tells that it is the same one.
        self.unchanged = self._latest
        self._callers_devices: list[int] = []

    def __enter__(self) -> Any:
        self.lock.acquire()
        try:
            callers_device = getDevice()
            if callers_device != self.number:
                setDevice(self.number)
            stream = get_current_stream(self.number)
            identity = -get_ident() if stream.ptr == _PER_THREAD else stream.ptr
            if identity != self._latest_identity:
                _order(self._latest, stream)
            self._latest, self._latest_identity = stream, identity
            self.unchanged = None if stream.ptr == _PER_THREAD else stream
            self._callers_devices.append(callers_device)
        except BaseException:
            self.lock.release()
            raise
        return stream

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if (callers_device := self._callers_devices.pop()) != self.number:
                setDevice(callers_device)
        finally:
            self.lock.release()

    def wait(self) -> None:
        """Waits for all the work so far. Other threads can go on adding theirs."""
        latest = self._latest
        if getDevice() != self.number:
            with cupy.cuda.Device(self.number):
                self.wait()
        elif latest.ptr == _PER_THREAD:
            cupy.cuda.runtime.deviceSynchronize()
        else:
            latest.synchronize()

    def follow(self, other: Any) -> None:
        """Orders later work after what `other` holds now."""
        if other is not self.unchanged:
            with self as stream:
                _order(other, stream)


def _order(earlier: Any, later: Any) -> None:
    if earlier.ptr == _PER_THREAD:
        # It may be another thread's, on which this one can record nothing.
        cupy.cuda.runtime.deviceSynchronize()
    else:
        later.wait_event(earlier.record(cupy.cuda.Event(disable_timing=True)))
