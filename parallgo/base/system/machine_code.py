"""What compiled code needs from the system: stacks, a thread-local pointer, a clock and locks."""

import ctypes
import mmap
import time
from typing import Any

from parallgo.base.system import C_LIBRARY

_PROTECTION = mmap.PROT_READ | mmap.PROT_WRITE
_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_STACK", 0)

# To be appended to a module that calls these functions.
LLVM_FUNCTIONS = f"""
; Null if there is no memory. The lowest `guard` bytes fault when they are touched.
define internal ptr @map_stack(i64 %size, i64 %guard) {{
  %low = call ptr @mmap(ptr null, i64 %size, i32 {_PROTECTION}, i32 {_FLAGS}, i32 -1, i64 0)
  %has_failed = icmp eq ptr %low, inttoptr (i64 -1 to ptr)
  br i1 %has_failed, label %failed, label %mapped
failed:
  ret ptr null
mapped:
  call i32 @mprotect(ptr %low, i64 %guard, i32 0)
  ret ptr %low
}}

define internal void @unmap_stack(ptr %low, i64 %size) {{
  call i32 @munmap(ptr %low, i64 %size)
  ret void
}}

@key = global i64 0

; Gives 0, or the number of an error. A thread that ends calls `destructor` with its pointer.
define internal i32 @create_thread_local(ptr %destructor) {{
  %status = call i32 @pthread_key_create(ptr @key, ptr %destructor)
  ret i32 %status
}}

define internal ptr @get_thread_local() {{
  %key = load i64, ptr @key
  %pointer = call ptr @pthread_getspecific(i64 %key)
  ret ptr %pointer
}}

define internal void @set_thread_local(ptr %pointer) {{
  %key = load i64, ptr @key
  call i32 @pthread_setspecific(i64 %key, ptr %pointer)
  ret void
}}

; The same number as Python's `threading.get_ident`.
define internal i64 @thread_id() {{
  %id = call i64 @pthread_self()
  ret i64 %id
}}

define internal i64 @monotonic_nanoseconds() {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %parts = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %parts, 0
  %fraction = extractvalue [2 x i64] %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}}

declare i32 @clock_gettime(i32, ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_key_create(ptr, ptr)
declare i64 @pthread_self()
declare i32 @pthread_setspecific(i64, ptr)
"""


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


# The addresses of C functions that need no GIL: `yield()`, `acquire(lock, 1)` and `release(lock)`.
YIELD = _address(C_LIBRARY.sched_yield)
ACQUIRE = _address(ctypes.pythonapi.PyThread_acquire_lock)
RELEASE = _address(ctypes.pythonapi.PyThread_release_lock)


def new_held_lock() -> int:
    """The address of a lock that any thread may release. It is never freed."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    lock: int = allocate()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(ACQUIRE)(lock, 1)
    return lock
