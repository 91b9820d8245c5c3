"""All that depends on the operating system, or on the interpreter's internals.

A port to another system changes only this package. `files` keeps the kernel cache private, and
`machine_code` has the system calls that the cpu backend's compiled code makes.
"""

import _imp
import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

C_LIBRARY = ctypes.CDLL(None)
MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

# `DATA_POINTERS[id(array) >> 3]` is a NumPy array's address: in NumPy's C ABI, the data pointer
# follows the object header. `.ctypes.data` takes 20 times as long.
DATA_POINTERS = (ctypes.c_uint64 * 2**59).from_address(object.__basicsize__)

# The dict behind os.environ. It is read at every call, where os.environ.get would take as long as
# a small kernel. Its keys and values are encoded, and `os.fsdecode` decodes them.
environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
BACKEND_VARIABLE = b"PARALLGO_BACKEND"

is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Unlike `Thread.start`, it does not wait for the thread, so Ctrl-C cannot leave it half done.
start_bare_thread = _thread.start_new_thread
# `signal`'s own wrappers take several microseconds to look for each handler in an enum.
get_handler, set_handler = _signal.getsignal, _signal.signal


def after_fork(callback: Callable[[], object]) -> None:
    """Runs `callback` in the child of each fork."""
    os.register_at_fork(after_in_child=callback)


def around_fork(before: Callable[[], object], after: Callable[[], object]) -> None:
    """`after` runs in both processes. The `before` that was registered last runs first."""
    os.register_at_fork(before=before, after_in_parent=after, after_in_child=after)


def holds(lock: Any) -> bool:
    """Whether this thread holds an RLock."""
    return bool(lock._is_owned())


def bytes_address(data: bytes) -> int:
    """They follow the object's header, whose size counts a closing zero."""
    return id(data) + bytes.__basicsize__ - 1


def other_references(table: dict[Any, Any], key: Any) -> int:
    """How many there are to that value, besides the table's."""
    alone = {key: object()}
    return sys.getrefcount(table[key]) - sys.getrefcount(alone[key])


@cache
def cuda_driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def function_used_by(library: str, name: str) -> Any:
    """The C function that a loaded library calls by this name. A preloaded one comes first."""
    return (C_LIBRARY if hasattr(C_LIBRARY, name) else ctypes.CDLL(library))[name]


def finalize(owner: object, release: Callable[[Any], object], handle: Any) -> None:
    """Releases a driver's handle when its owner dies, but not in a forked child or at exit."""
    process = os.getpid()
    weakref.finalize(owner, lambda: process == os.getpid() and release(handle)).atexit = False


def holds_import_lock() -> bool:
    """Ctrl-C in any import can leave the lock with this thread, and then no other can import."""
    try:
        _imp.release_lock()
    except RuntimeError:
        return False
    _imp.acquire_lock()
    return True


@contextmanager
def default_float_environment() -> Iterator[None]:
    """Sets C's FE_DFL_ENV on this thread, and restores the thread's own afterwards."""
    default: Any = ctypes.c_void_p(-1)
    if sys.platform == "darwin":
        default = ctypes.byref(ctypes.c_char.in_dll(C_LIBRARY, "_FE_DFL_ENV"))
    # Larger than any platform's fenv_t.
    saved = ctypes.create_string_buffer(256)
    C_LIBRARY.fegetenv(saved)
    try:
        C_LIBRARY.fesetenv(default)
        yield
    finally:
        C_LIBRARY.fesetenv(saved)
