"""Compiled kernels on disk. A cache that is unwritable, damaged or shared only costs time.

Its files are run as machine code, so it reads none that another user could have written.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from parallgo.base.system.files import PrivateFolder, private_folder, user_cache_directory

MOST_BYTES = 1 << 28
# Files are grouped by the first digit of their names, and each group has an equal part of the
# bytes. So making room looks at only a sixteenth of the files.
_GROUPS = 16
_DIGEST_SIZE = hashlib.sha256().digest_size
# An entry, or the draft of one. Nothing else in the folder is ever deleted.
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16}\.draft)?")


def directory() -> Path:
    return Path(os.environ.get("PARALLGO_CACHE_DIR") or user_cache_directory() / "parallgo")


def fetch(key: tuple[object, ...], build: Callable[[], bytes]) -> bytes:
    """The binary for `key`, which holds all that changes it: source, options, compiler, device."""
    if (binary := load(key)) is None:
        store(key, binary := build())
    return binary


def load(key: tuple[object, ...]) -> bytes | None:
    name = _name(key)
    with suppress(OSError), private_folder(directory()) as folder:
        stored = folder.read(name)
        if stored[:_DIGEST_SIZE] == _checksum(name, stored[_DIGEST_SIZE:]):
            return stored[_DIGEST_SIZE:]
    return None


def store(key: tuple[object, ...], binary: bytes) -> None:
    name = _name(key)
    draft = f"{name}.{os.urandom(8).hex()}.draft"
    with suppress(OSError), private_folder(directory(), create=True) as folder:
        try:
            folder.write(name, draft, _checksum(name, binary) + binary)
        finally:
            _trim(folder, name[0])


def _trim(folder: PrivateFolder, digit: str) -> None:
    """Deletes the least recently used files of a group, until the rest fit."""
    files = []
    for name in folder.names():
        if name.startswith(digit) and _OWN_NAME.fullmatch(name):
            with suppress(FileNotFoundError):
                status = folder.status(name)
                files.append((status.st_atime_ns, status.st_size, name))
    room = MOST_BYTES // _GROUPS
    for _, size, name in sorted(files, reverse=True):
        room -= size
        if room < 0:
            folder.delete(name)


def _name(key: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()


def _checksum(name: str, binary: bytes) -> bytes:
    """Covers the name too, so that a whole file under the wrong name is refused."""
    return hashlib.sha256(name.encode() + binary).digest()
