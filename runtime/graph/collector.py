"""Keeping Python's cycle collector from walking a growing program again and again."""

from __future__ import annotations

import gc
import threading
from contextlib import ContextDecorator

# Collections of the middle generation for each full one; 10 by default.
_PATIENCE = 1000


class _FewFullCollections(ContextDecorator):
    """Young garbage is collected as ever. The last thread to leave restores the rest."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may run while it is held
        self._users = 0
        self._usual = 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                young, middle, self._usual = gc.get_threshold()
                gc.set_threshold(young, middle, max(self._usual, _PATIENCE))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            young, middle, old = gc.get_threshold()
            if not self._users and old == _PATIENCE:  # else the user has set it since
                gc.set_threshold(young, middle, self._usual)


few_full_collections = _FewFullCollections()
