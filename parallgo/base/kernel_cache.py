"""Compiled kernels on disk. A cache that is unwritable, damaged or shared only costs time.

Its files are run as machine code, so it reads none that another user could have written. Each check
is made on an open descriptor, which nobody can swap afterwards.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

MOST_BYTES = 1 << 28
# Files are grouped by the first digit of their names, and each group has its share of the bytes.
# So a store looks at a sixteenth of them.
_GROUPS = 16
_DIGEST_SIZE = hashlib.sha256().digest_size
# An entry, or the draft of one. Nothing else in the folder is ever deleted.
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16}\.draft)?")


def directory() -> Path:
    if chosen := os.environ.get("PARALLGO_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "parallgo")


def fetch(key: tuple[object, ...], build: Callable[[], bytes]) -> bytes:
    """The binary for `key`, which holds all that changes it: source, options, compiler, device."""
    if (binary := load(key)) is None:
        store(key, binary := build())
    return binary


def load(key: tuple[object, ...]) -> bytes | None:
    name = _name(key)
    with suppress(OSError), _folder() as folder:
        with open(name, "rb", opener=partial(_open, folder)) as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                return None
            stored = file.read()
            # Many file systems keep no times of access unless they are told.
            with suppress(OSError):
                os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
        if stored[:_DIGEST_SIZE] == _seal(name, stored[_DIGEST_SIZE:]):
            return stored[_DIGEST_SIZE:]
    return None


def store(key: tuple[object, ...], binary: bytes) -> None:
    name = _name(key)
    draft = f"{name}.{os.urandom(8).hex()}.draft"
    with suppress(OSError), _folder(create=True) as folder:
        try:
            with open(draft, "xb", opener=partial(_open, folder)) as file:
                file.write(_seal(name, binary) + binary)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            _trim(folder, name[0])


@contextmanager
def _folder(create: bool = False) -> Iterator[int]:
    """The cache's folder; or if another user can write that, a private one inside it."""
    if create:
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as opened:
        folder = os.open(directory(), os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        if not _is_private(os.fstat(folder)):
            own = f"user-{os.geteuid()}"
            if create:
                with suppress(FileExistsError):
                    os.mkdir(own, 0o700, dir_fd=folder)
            folder = _open(folder, own, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, folder)
        if not _is_private(os.fstat(folder)):
            raise PermissionError("another user can write the kernel cache")
        yield folder


def _open(folder: int, name: str, flags: int) -> int:
    """Follows no link, and waits for no pipe."""
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=folder)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write it."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _trim(folder: int, digit: str) -> None:
    """Deletes the least recently used files of a group, until it fits its share."""
    files = []
    for name in os.listdir(folder):
        if name.startswith(digit) and _OWN_NAME.fullmatch(name):
            with suppress(FileNotFoundError):
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                files.append((status.st_atime_ns, status.st_size, name))
    room = MOST_BYTES // _GROUPS
    for _, size, name in sorted(files, reverse=True):
        room -= size
        if room < 0:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def _name(key: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()


def _seal(name: str, binary: bytes) -> bytes:
    """Covers the name too, so that a whole file under the wrong name is refused."""
    return hashlib.sha256(name.encode() + binary).digest()
