"""Keeps a device's work in the order of the calls, on whichever CuPy stream each caller has."""

from threading import RLock, get_ident
from typing import Any

import cupy
from cupy.cuda import get_current_stream
from cupy.cuda.runtime import getDevice, setDevice

from parallgo_cuda.capture import refuse_capture

# One handle stands for every thread's own default stream.
PER_THREAD = 2


class Streams:
    """`with streams as stream` gives the caller's current stream, ordered after all earlier work.

    Inside, the device is the current one, and no other thread adds work to it.
    """

    def __init__(self, number: int) -> None:
        self.number = number
        self.lock = RLock()
        self._latest = cupy.cuda.Stream.null
        self._latest_identity = id(self._latest)
        # The latest stream, or None if it is the per-thread default, whose object is shared.
        self.unchanged = self._latest
        self._callers_devices: list[int] = []

    def __enter__(self) -> Any:
        self.lock.acquire()
        try:
            self._callers_devices.append(callers_device := getDevice())
        except BaseException:
            self.lock.release()
            raise
        try:
            if callers_device != self.number:
                setDevice(self.number)
            stream = get_current_stream(self.number)
            refuse_capture(stream.ptr, self.number)
            # The same handle may be another thread's default stream, or a new stream altogether.
            identity = -get_ident() if stream.ptr == PER_THREAD else id(stream)
            if identity != self._latest_identity:
                self._order(self._latest, stream)
            self._latest, self._latest_identity = stream, identity
            self.unchanged = None if stream.ptr == PER_THREAD else stream
        except BaseException:
            self.__exit__(None, None, None)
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
        self.refuse_capture()
        latest = self._latest
        if getDevice() != self.number:
            with cupy.cuda.Device(self.number):
                self.wait()
        elif _is_out_of_reach(latest):
            cupy.cuda.runtime.deviceSynchronize()
        else:
            refuse_capture(latest.ptr, self.number)
            latest.synchronize()

    def wait_for_all_streams(self) -> None:
        self.refuse_capture()
        cupy.cuda.Device(self.number).synchronize()

    def follow(self, other: Any) -> None:
        """Orders later work after what `other` holds now."""
        if other is not self.unchanged:
            with self as stream:
                self._order(other, stream)

    def refuse_capture(self) -> None:
        """For work such as allocating, which breaks a capture without using the stream."""
        refuse_capture(get_current_stream(self.number).ptr, self.number)

    def _order(self, earlier: Any, later: Any) -> None:
        if _is_out_of_reach(earlier):
            cupy.cuda.runtime.deviceSynchronize()
        else:
            refuse_capture(earlier.ptr, self.number)
            later.wait_event(event_after(earlier))


def require_context() -> None:
    """A new thread has none for the driver's calls, until it has called CUDA's runtime."""
    if not cupy.cuda.driver.ctxGetCurrent():
        cupy.cuda.runtime.free(0)


def event_after(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))


def _is_out_of_reach(stream: Any) -> bool:
    """Whether it may be another thread's, or destroyed by another library that owns it."""
    return stream.ptr == PER_THREAD or type(stream) is not cupy.cuda.Stream
