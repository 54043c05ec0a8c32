"""Runners: functions on arrays that give tensors, and become replays once they are hot."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Final

import numpy as np

from opwright.runtime.core.backends import quiet
from opwright.runtime.core.binding import Launcher
from opwright.runtime.core.dtypes import NUMBER_DTYPES
from opwright.runtime.core.errors import (
    ArgumentError,
    IndexingError,
    KernelError,
    OpError,
)
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Values
from opwright.runtime.core.storage import wrap, wrap_result
from opwright.runtime.core.tracing import flatten

MOST_ELEMENTS: Final = 2**12  # in an array; on more, the loops' own time is what counts
LAYOUTS_KEPT: Final = 4  # replays of one function, for other strides or numbers
_FIXED: Final = frozenset([TensorMeta, type(None)])  # no list, and no named size
_COMPARED: Final = 16  # calls, among which the numbers of a recording must repeat
# The calls of one function that repay recording it, and the seconds in all such calls
# that repay loading LLVM.
_THRESHOLDS: Final = {"auto": (256, 0.05), "always": (1, 0.0), "never": (0, 0.0)}

_mode = os.environ.get("OPWRIGHT_REPLAY") or "auto"
if _mode not in _THRESHOLDS:
    raise ArgumentError(f"OPWRIGHT_REPLAY must be auto, always or never, not {_mode!r}")
repaid_after, until_loaded = _THRESHOLDS[_mode]


def is_small(metas: Values) -> bool:
    for meta in flatten(metas):
        if meta.symbolic or meta.size > MOST_ELEMENTS or meta.device != "cpu":
            return False
    return True


class Runner:
    def __init__(self, run: Launcher, outputs: Values) -> None:
        self.run = run
        self.outputs = outputs
        is_plain = _FIXED.issuperset(map(type, outputs))
        self.wrap: Callable[[Any, Any], Any] = wrap if is_plain else wrap_result
        # Stands for `run`, and silences NumPy itself. It counts calls, or replays them.
        self.replay: Launcher | None = None
        self.changed: Callable[[], None] | None = None  # told of a new `replay`

    def launch(self, arguments: list[Any]) -> Values:
        try:
            if replay := self.replay:
                results = replay(*arguments)
            else:
                results = quiet().run(self.run, *arguments)
        except (OpError, NotImplementedError, MemoryError):
            raise
        except IndexError as error:
            raise IndexingError(str(error)) from error
        except Exception as error:
            raise KernelError(f"{type(error).__name__}: {error}") from error
        metas = self.outputs
        if len(metas) == 1:
            return (None if metas[0] is None else self.wrap(results, metas[0]),)
        outputs = []
        for at, meta in enumerate(metas):
            outputs.append(None if meta is None else self.wrap(results[at], meta))
        return tuple(outputs)

    def arrays(self, arguments: list[Any]) -> Any:
        """As `launch`, but with bare arrays for results, and errors as they come."""
        replay = self.replay
        results = replay(*arguments) if replay else quiet().run(self.run, *arguments)
        return (results,) if len(self.outputs) == 1 else results

    def warm(self, is_pure: Callable[[], bool] = lambda: True) -> None:
        """Start to count calls, on small inputs. Purity is asked once they are many."""
        if repaid_after and not self.replay:
            self.left, self.tries, self.is_pure = repaid_after, LAYOUTS_KEPT, is_pure
            self.numbers: list[list[Any]] = []  # of the last calls before a recording
            self.replay = self._counted

    def _counted(self, *arguments: Any) -> Any:
        """Also where a replay sends the calls that it was not recorded for."""
        results = quiet().run(self.run, *arguments)
        self.left = left = self.left - 1
        if left >= _COMPARED or left < 0:
            return results
        if left:
            self.numbers.append(_numbers(arguments))
        else:
            try:
                self._record(arguments)
            finally:
                self.left, self.numbers = repaid_after if self.tries else -1, []
        return results

    def _record(self, arguments: Values) -> None:
        global until_loaded
        replay = None
        # A replay holds for one value of each number, so not for a decaying rate.
        is_steady = not self.numbers or _numbers(arguments) in self.numbers
        if is_steady and self.is_pure():
            if until_loaded > 0:
                until_loaded -= repaid_after * quiet().run(seconds, self.run, arguments)
            if until_loaded > 0:
                return
            if _can_replay():
                record = import_module("opwright.runtime.replay.launchers").replay
                fallback = self.replay or self._counted
                replay = quiet().run(record, self.run, arguments, fallback)
        self.tries -= 1
        if replay:
            self.replay = replay
        elif self.replay == self._counted:
            self.replay, self.tries = None, 0
        if changed := self.changed:
            changed()


def seconds(run: Launcher, arguments: Sequence[Any]) -> float:
    """The time that a call takes, at best."""

    def once() -> float:
        start = time.perf_counter()
        run(*arguments)
        return time.perf_counter() - start

    return min([once() for _ in range(4)])


def _numbers(arguments: Values) -> list[Any]:
    return [each for each in arguments if type(each) in NUMBER_DTYPES]


@cache
def _can_replay() -> bool:
    """False where the player's machine code would misread objects, or could not run."""
    built = sys.implementation.name, sys.byteorder, sys.maxsize, np.__version__[:2]
    has_lock = not import_module("sysconfig").get_config_var("Py_GIL_DISABLED")
    if built != ("cpython", "little", 2**63 - 1, "2.") or not has_lock:
        return False
    try:
        import_module("llvmlite.binding").check_jit_execution()
    except (ImportError, OSError):
        return False
    return True
