"""Compiled kernels on disk. A cache that is unwritable, damaged or shared only costs time."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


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
    with suppress(OSError):
        stored = (directory() / name).read_bytes()
        if stored[:_DIGEST_SIZE] == _seal(name, stored[_DIGEST_SIZE:]):
            return stored[_DIGEST_SIZE:]
    return None


def store(key: tuple[object, ...], binary: bytes) -> None:
    name, folder = _name(key), directory()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            draft = Path(staging, name)
            draft.write_bytes(_seal(name, binary) + binary)
            draft.replace(folder / name)


def _name(key: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()


def _seal(name: str, binary: bytes) -> bytes:
    """Covers the name too, so that a whole file under the wrong name is refused."""
    return hashlib.sha256(name.encode() + binary).digest()
