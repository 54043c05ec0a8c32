"""How many threads a large kernel may use, and the state that they share."""

from __future__ import annotations

import ctypes
import operator
import os
from typing import Final

from opwright.runtime.core.errors import ArgumentError

MOST: Final = 256
LINE: Final = 16  # words; what different threads write is kept this far apart

# The first entries of a kernel's table: its address, the state's, and its tasks.
CODE, POOL, TASKS = range(3)

# Words of the state. `pool.py` says what each means.
WANTED, STARTED, BUSY = range(3)
EPOCH, OPEN, THREADS, ARRAYS, TABLE, LENT = range(LINE, LINE + 6)
ACTIVE: Final = 2 * LINE
SEATS: Final = 3 * LINE  # from here on, one line for each thread
NEXT, END, ASLEEP, LOCK, STATE, NUMBER = range(6)

state = (ctypes.c_int64 * (SEATS + MOST * LINE))()
# The threads outlive the interpreter's clean-up, so this memory must too.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(state))


def get_num_threads() -> int:
    """How many threads a compiled kernel may use."""
    return int(state[WANTED])


def set_num_threads(count: int) -> None:
    """Limit the threads of compiled kernels. Their results do not depend on it."""
    if not hasattr(count, "__index__") or not 1 <= count <= MOST:
        raise ArgumentError(f"count must be an integer from 1 to {MOST}, not {count!r}")
    state[WANTED] = operator.index(count)


def lend_cores() -> None:
    """Have the threads yield until the next kernel, as BLAS is about to run."""
    state[LENT] = 1


def _default() -> int:
    for name in "OPWRIGHT_NUM_THREADS", "OMP_NUM_THREADS":
        text = os.environ.get(name, "").partition(",")[0].strip()
        if text.isdecimal() and int(text):
            return int(text)
        if text and name.startswith("OPWRIGHT"):
            raise ArgumentError(f"{name} must be a positive integer, not {text!r}")
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _forget_threads() -> None:
    wanted = state[WANTED]
    ctypes.memset(state, 0, ctypes.sizeof(state))
    state[WANTED] = wanted


set_num_threads(min(_default(), MOST))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
