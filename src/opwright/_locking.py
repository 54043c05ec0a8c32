"""Taking turns at a folder, for the generator and the runtime alike.

`locked(folder)` waits for the other writers on this machine, in any process or thread.
It makes no file, and a writer that is killed leaves no lock behind.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

if sys.platform == "win32":
    import ctypes

    _WAIT_TIMEOUT, _WAIT_FAILED = 0x102, -1

    @contextmanager
    def locked(folder: str | os.PathLike[str]) -> Iterator[None]:
        """Windows cannot lock a folder, so a mutex is named after it."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateMutexW.restype = ctypes.c_void_p
        status = os.stat(folder)
        name = f"Global\\opwright-{status.st_dev}-{status.st_ino}"
        if not (mutex := ctypes.c_void_p(kernel.CreateMutexW(None, False, name))):
            raise ctypes.WinError(ctypes.get_last_error())
        with ExitStack() as stack:
            stack.callback(kernel.CloseHandle, mutex)
            # Ctrl-C is seen only between two waits.
            while (result := kernel.WaitForSingleObject(mutex, 100)) == _WAIT_TIMEOUT:
                pass
            if result == _WAIT_FAILED:
                raise ctypes.WinError(ctypes.get_last_error())
            stack.callback(kernel.ReleaseMutex, mutex)
            yield

else:
    import fcntl

    @contextmanager
    def locked(folder: str | os.PathLike[str]) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError):  # a file system with no locks can still be written
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
                # Closing is not enough, as a process forked meanwhile shares the lock.
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
            yield
