"""When a small kernel or staged formula has been called enough to be replayed."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, Final

from opwright.runtime.core.backends import quiet
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.launch import Launcher
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import flatten

# Calls of one launcher that repay recording it, and of all that repay loading LLVM.
_THRESHOLDS: Final = {"auto": (256, 50_000), "always": (1, 0), "never": (0, 0)}
MOST_ELEMENTS: Final = 2**12  # in an array; on more, the loops' own time is what counts
LAYOUTS_KEPT: Final = 4  # replays of one launcher, for other strides or numbers

_mode = os.environ.get("OPWRIGHT_REPLAY") or "auto"
if _mode not in _THRESHOLDS:
    raise ArgumentError(f"OPWRIGHT_REPLAY must be auto, always or never, not {_mode!r}")
_repaid_after, _until_loaded = _THRESHOLDS[_mode]


def is_small(metas: Values) -> bool:
    return all(
        [
            meta.device == "cpu" and not meta.symbolic and meta.size <= MOST_ELEMENTS
            for meta in flatten(metas)
        ]
    )


def warming(run: Launcher, use: Callable[[Launcher | None], None]) -> Launcher | None:
    """`run`, kept quiet and counted. In time `use` gets its replay, or None."""
    left, tries = _repaid_after, LAYOUTS_KEPT

    def counted(*arguments: Any) -> Any:
        nonlocal left
        result = quiet().run(run, *arguments)
        left -= 1
        if not left:
            record(arguments)
        return result

    def record(arguments: Any) -> None:
        global _until_loaded
        nonlocal left, tries, newest
        _until_loaded -= _repaid_after
        if _until_loaded <= 0:
            tries -= 1
            try:
                replay = import_module("opwright.runtime.replay.launchers").replay
                newest = quiet().run(replay, run, arguments, newest)
            except Exception:  # a kernel met a symbol where only an array will do
                tries = 0
            use(None if newest is counted else newest)
        left = _repaid_after if tries else -1

    newest: Launcher = counted
    return counted if left else None
