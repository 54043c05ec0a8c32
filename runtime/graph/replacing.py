"""Writing files so that a failure, a kill or a second writer leaves none half done."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from opwright._locking import locked

_OPEN_FILES = "/proc/self/fd"


@contextmanager
def replacing(*paths: str | os.PathLike[str]) -> Iterator[list[BinaryIO]]:
    """Files that take the places of `paths`, once all are written whole.

    The first refers to the others, so it is never left beside those of another write.
    """
    try:
        with ExitStack() as stack:
            drafts = [stack.enter_context(_drafted(path)) for path in paths]
            yield [draft.file for draft in drafts]
            for draft in drafts:
                draft.finish()
            first, *others = drafts
            if others:
                stack.enter_context(locked(os.path.dirname(first.target)))
                first.make_way()
            for draft in *others, first:
                draft.publish()
    except OSError as error:
        if error.errno is None:
            raise
        # It would name a draft, or nothing at all.
        raise OSError(error.errno, error.strerror, os.fspath(paths[0])) from None


class _Draft:
    """`name` is where it waits, or None for a device or pipe, written to directly."""

    def __init__(self, file: BinaryIO, name: str | None, target: str) -> None:
        self.file, self.name, self.target = file, name, target

    def finish(self) -> None:
        self.file.flush()
        if self.name:
            os.fsync(handle := self.file.fileno())
            if self.file.name != self.name:
                # Only with a descriptor does `link` surely follow the link in /proc.
                os.link(f"{_OPEN_FILES}/{handle}", self.name, src_dir_fd=handle)
        self.file.close()

    def make_way(self) -> None:
        if self.name:
            _remove(self.target)

    def publish(self) -> None:
        if self.name:
            os.replace(self.name, self.target)


@contextmanager
def _drafted(path: str | os.PathLike[str]) -> Iterator[_Draft]:
    target = os.path.realpath(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        with open(path, "wb") as file:
            yield _Draft(file, None, target)
        return
    if mode is not None and not os.access(target, os.W_OK):  # a rename would not ask
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    folder = os.path.dirname(target)
    name = os.path.join(folder, f".{os.urandom(6).hex()}.tmp")
    try:
        with _nameless(folder) or open(name, "xb") as draft:
            if mode is not None and os.chmod in os.supports_fd:
                os.chmod(draft.fileno(), mode & 0o777)  # a private file stays private
            yield _Draft(draft, name, target)
    finally:
        _remove(name)


def _nameless(folder: str) -> BinaryIO | None:
    """A file that vanishes if the process is killed, where the system has such."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
