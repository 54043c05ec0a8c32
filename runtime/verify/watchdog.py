"""Stopping a check that does not end."""

from __future__ import annotations

import faulthandler
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

_FRAMES = 3  # the innermost, which a report shows
_GRACE = 5  # seconds for native code to return, and so to be interrupted


class Overdue(BaseException):
    """It is no `Exception`, so that neither a kernel nor a check takes it for a result."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `Overdue` in the main thread, unless `seconds` is zero.

    What cannot be interrupted ends the process, which first prints where it stands.
    """
    if not seconds:
        yield
        return

    def interrupt(_: int, frame: FrameType | None) -> NoReturn:
        place = "".join(traceback.format_stack(frame, _FRAMES)).rstrip()
        raise Overdue(f"it has not ended after {seconds:g} seconds, and is at\n{place}")

    faulthandler.dump_traceback_later(
        seconds + _GRACE, exit=True, file=sys.__stderr__ or sys.stderr
    )
    if has_timer := hasattr(signal, "setitimer"):
        previous = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        if has_timer:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
