"""How Python calls machine code: on a stack of the library's own, and open to Ctrl-C.

A thread's own stack may be as small as 128 KiB, and a kernel on wide tuples needs several times
that. So each thread maps a second stack at its first call. Only the pages in use take memory.

A loop that may never end polls. On the main thread, a poll runs Python's signal handlers in the
middle of the launch. If none raises, the launch goes on. If one does, the launch is marked as
stopped, each of its threads returns, and the caller raises that exception.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from parallgo.base import system
from parallgo.base.recording import PENDING, recorded
from parallgo.base.shielding import on_first_call
from parallgo.base.system.machine_code import LLVM_FUNCTIONS
from parallgo_cpu import native

STACK_BYTES = 1 << 24
# A multiple of any page size.
GUARD_BYTES = 1 << 16
# Each check takes the GIL, which another thread may keep for 5 ms.
NANOSECONDS_PER_CHECK = 10**8
# The name by which kernels call `poll_from_loop`.
POLL = "parallgo_poll_signals"


class NativeCall(NamedTuple):
    """A step of a recorded program: a C function of three words. Bytes go by address."""

    function: int
    arguments: tuple[int | bytes, ...]
    # Which argument is the record that a signal may mark as stopped.
    stops: int | None = None
    # For a job of the thread pool: the same work on the caller's thread.
    alone: "NativeCall | None" = None


def on_host(function: Callable[..., object], *arguments: Any) -> None:
    """Calls Python that looks at the data between launches: now, or if recorded, in each run."""
    if not (PENDING and recorded(partial(function, *arguments))):
        function(*arguments)


def source() -> str:
    # On x86, LLVM would clear the upper halves of the registers that it has just restored.
    features = native.FEATURES + (",-vzeroupper" if "+avx" in native.FEATURES else "")
    return Template((files("parallgo_cpu") / "entry.ll").read_text() + LLVM_FUNCTIONS).substitute(
        stack_bytes=STACK_BYTES,
        guard_bytes=GUARD_BYTES,
        mapped_bytes=STACK_BYTES + GUARD_BYTES,
        features=features,
        interval=NANOSECONDS_PER_CHECK,
    )


class Trampoline:
    """Switches to the library's stack and calls a function there.

    `run` takes a launch's record: its arguments as bytes, after a word that is 0 and a word that
    holds the function's address. If it returns anything but 0, call `raise_error`. In a `record`
    block it only keeps the record.
    """

    def __init__(self) -> None:
        self._code = code = native.load_source(source())
        if error := ctypes.CFUNCTYPE(ctypes.c_int)(code["initialize"])():
            raise OSError(error, os.strerror(error))
        # With no argument types, ctypes passes bytes as a pointer, and is quicker.
        self.run_now: Callable[[bytes], int] = ctypes.CFUNCTYPE(ctypes.c_int)(code["run"])
        self.raise_error: Callable[[], None] = ctypes.PYFUNCTYPE(None)(code["raise_error"])
        self.poll = code["poll_signals"]
        native.define(POLL, code["poll_from_loop"])
        self._main_thread = main = ctypes.c_uint64.from_address(code["main_thread"])
        self._running_handlers = ctypes.c_int64.from_address(code["running_handlers"])
        main.value = threading.main_thread().ident or 0
        system.after_fork(self._become_main_thread)

    def run(self, record: bytes) -> int:
        return 0 if PENDING and recorded(record) else self.run_now(record)

    def function(self, address: int, count: int) -> Callable[..., int]:
        """Like `run_now`, for a function of up to 7 arguments: integers, bytes or None."""
        enter = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * (1 + count))
        return partial(enter(self._code["enter"]), address)

    def is_in_launch(self) -> bool:
        """Whether the caller is a signal handler that runs in the middle of a launch."""
        return self._running_handlers.value > 0 and threading.get_ident() == self._main_thread.value

    def _become_main_thread(self) -> None:
        if not self.is_in_launch():
            self._running_handlers.value = 0
        self._main_thread.value = threading.get_ident()


# The process's only one. Call this before loading a kernel that polls.
trampoline = on_first_call(Trampoline)
