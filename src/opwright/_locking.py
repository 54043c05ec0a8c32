"""Taking turns at a folder, for the generator and the runtime alike."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def locked(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Wait for other writers, in any process. One that is killed leaves no lock behind.

    Windows and some network file systems cannot lock a folder, so nobody waits there.
    """
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
                # Closing is not enough, as a process forked meanwhile shares the lock.
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        yield
