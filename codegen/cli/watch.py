"""`opwright generate --watch`."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from opwright.codegen.project import Project, UsageError

_INTERVAL = 0.2  # seconds


def watch(read_settings: Callable[[], Project], run: Callable[[Project], int]) -> int:
    """Run now, and again after each change, until the user interrupts."""
    if read_settings().backend:
        raise UsageError("a backend has no specs to watch")
    seen: object = None
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            # The state is taken first, so that an edit during a run causes another.
            state = _state(read_settings)
            if state != seen:
                seen = state
                try:
                    run(read_settings())
                except UsageError as error:
                    print(f"opwright: {error}", file=sys.stderr)
                print("watching for changes; Ctrl-C stops", flush=True)
            time.sleep(_INTERVAL)
    return 0


def _state(read_settings: Callable[[], Project]) -> object:
    """Everything that the output depends on, in a form that can be compared."""
    try:
        settings = read_settings()
    except UsageError as error:
        return str(error)
    paths = list(settings.specs)
    for package in settings.kernels, settings.rules, settings.references:
        paths += settings.sources(package)
    if settings.templates:
        paths += [*settings.templates.rglob("*.j2"), *settings.templates.rglob("*.py")]
    return settings, {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # editors remove a file for a moment when they save it
        return None
    return status.st_mtime_ns, status.st_size
