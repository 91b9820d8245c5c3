"""Folders and files that no other user can write.

Each check is made on an open descriptor, so nobody can swap the file after it has passed.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def user_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


class PrivateFolder:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, name: str) -> bytes:
        """Also sets the file's time of access, which many file systems do not keep."""
        with open(name, "rb", opener=self.open) as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                raise PermissionError(f"{name} is not a private file")
            with suppress(OSError):
                os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
            return file.read()

    def write(self, name: str, draft: str, content: bytes) -> None:
        """Writes the file `draft` and renames it, so that no reader sees half of the content."""
        try:
            with open(draft, "xb", opener=self.open) as file:
                file.write(content)
            os.replace(draft, name, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
        finally:
            self.delete(draft)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._descriptor)

    def names(self) -> list[str]:
        return os.listdir(self._descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)

    def open(self, name: str, flags: int) -> int:
        """Follows no link, and waits for no pipe."""
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=self._descriptor)


@contextmanager
def private_folder(path: Path, create: bool = False) -> Iterator[PrivateFolder]:
    """The folder at `path`; or if another user can write that, this user's own inside it."""
    if create:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as opened:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, descriptor)
        if not _is_private(os.fstat(descriptor)):
            own = f"user-{os.geteuid()}"
            if create:
                with suppress(FileExistsError):
                    os.mkdir(own, 0o700, dir_fd=descriptor)
            descriptor = PrivateFolder(descriptor).open(own, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, descriptor)
        if not _is_private(os.fstat(descriptor)):
            raise PermissionError(f"another user can write {path}")
        yield PrivateFolder(descriptor)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write it."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
