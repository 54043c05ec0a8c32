"""Memory for large results, reused once nothing refers to it.

Fresh pages from the system cost more than most kernels that fill them. An array made
here is a view of a block, so the block's reference count says whether any tensor, view
or foreign library still sees it: what a call has returned is never overwritten.
"""

from __future__ import annotations

import math
import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType

SMALLEST: Final = 2**15  # bytes; the system's allocator is as quick below this
MOST_BYTES: Final = 2**28  # in the blocks that are remembered, in use or not
MOST_BLOCKS: Final = 64  # of one size
ALIGNMENT: Final = 64

_blocks: dict[int, list[tuple[Array, int]]] = {}  # by size, with an aligned offset
_ages: deque[int] = deque()  # the size of each block, oldest first
_lock = threading.RLock()


def _references(blocks: list[tuple[Array, int]]) -> int:
    for block, _ in blocks:
        return sys.getrefcount(block)
    return 0


_UNUSED: Final = _references([(np.empty(1), 0)])


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], Array]:
    """A function that gives an array with undefined contents."""
    size = int(math.prod(shape)) * dtype.itemsize
    if not SMALLEST <= size <= MOST_BYTES // 2:
        return partial(np.empty, shape, dtype)
    size += -size % (1 << size.bit_length() - 4)  # so that near sizes share blocks
    count, make = sys.getrefcount, np.ndarray

    def allocate() -> Any:
        # No lock is needed: a thread that is looking at a block holds a reference.
        for block, offset in _blocks.get(size, ()):
            if count(block) == _UNUSED:
                return make(shape, dtype, block, offset)
        return make(shape, dtype, *_new_block(size))

    return allocate


def _new_block(size: int) -> tuple[Array, int]:
    block = np.empty(size + ALIGNMENT, "uint8")
    entry = block, -block.__array_interface__["data"][0] % ALIGNMENT
    if _lock.acquire(blocking=False):  # after a fork, it may never be released
        try:
            _blocks.setdefault(size, []).append(entry)
            _ages.append(size)
            if len(_blocks[size]) > MOST_BLOCKS:
                _forget(size)
            while sum(_ages) > MOST_BYTES:
                _forget(_ages[0])
        finally:
            _lock.release()
    return entry


def release() -> None:
    """Give back to the system every block that is not in use, now or when it is freed."""
    with _lock:
        _blocks.clear()
        _ages.clear()


def _forget(size: int) -> None:
    _ages.remove(size)
    del _blocks[size][0]
    if not _blocks[size]:
        del _blocks[size]
