"""Noticing the work that other threads do for a captured or mapped function.

Such a thread cannot be told from an unrelated one, so none is ever stopped. The memory
that they fill is noted instead, and the function is refused if it uses any of that.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from opwright.runtime.core.capturing import disarm, is_set_aside, knows_of_captures
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.storage import Storage, watches

_inside: ContextVar[tuple[Draws, ...]] = ContextVar("inside", default=())
_batches: list[Draws] = []  # that are open, in any thread
_lock = threading.RLock()


class Watch:
    """For a capture, which sees nothing of what other threads do."""

    problem = (
        "another thread computed or changed this {} tensor during the capture, so the "
        "program would hold it as a constant; let that thread run in "
        "contextvars.copy_context(), or have it finish beforehand"
    )
    unseen: WeakSet[Storage]

    def start(self) -> None:
        self.unseen = WeakSet()
        watches.append(self)
        disarm(lambda op: True)

    def stop(self) -> None:
        watches.remove(self)

    def misses(self) -> bool:
        """Whether what this thread does now is out of sight."""
        # What a capture makes for itself goes into caches, and depends on no call.
        return not knows_of_captures()

    def has_missed(self, tensor: Any) -> bool:
        storage = getattr(tensor, "_storage", None)
        return storage is not None and storage in self.unseen

    def check(self, tensor: Any) -> None:
        if self.has_missed(tensor):
            raise TraceError(self.problem.format(tensor._meta))

    def used(self, tensor: Any) -> None:
        """Called for what any thread reads. A capture checks its constants itself."""


class Draws(Watch):
    """For a batch. It starts only once another thread draws, and follows that thread."""

    problem = (
        "another thread drew random numbers during vmap and then computed this {} "
        "tensor, so all elements would share them; let that thread run in "
        "contextvars.copy_context(), or draw beforehand"
    )
    _threads: frozenset[threading.Thread] = frozenset()
    _nest: tuple[Draws, ...] = ()  # empty for a batch that calls no user's function
    _is_closed = False

    def open(self) -> None:
        self._nest = (*_inside.get(), self)
        self._token = _inside.set(self._nest)
        _batches.append(self)

    def close(self) -> None:
        _batches.remove(self)
        _inside.reset(self._token)
        self._is_closed = True
        if self._threads:
            with _lock:
                if self in watches:
                    self.stop()

    @property
    def is_inside(self) -> bool:
        return not self._nest or self in _inside.get()

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Let this thread count as one of the function's."""
        token = _inside.set(_inside.get() + self._nest)
        try:
            yield
        finally:
            _inside.reset(token)

    def follow_thread(self) -> None:
        with _lock:
            self._threads |= {threading.current_thread()}  # first, for `close` to see
            if not (self._is_closed or self in watches):
                self.start()

    def misses(self) -> bool:
        is_followed = threading.current_thread() in self._threads
        return is_followed and not self.is_inside and super().misses()

    def used(self, tensor: Any) -> None:
        if self.is_inside:
            self.check(tensor)
        elif self.has_missed(tensor):
            self.follow_thread()


def note_draw() -> None:
    """Called before a random op runs on concrete tensors."""
    for batch in _batches[:]:
        if not batch.is_inside:
            batch.follow_thread()


def note_use(arguments: Iterable[Any]) -> None:
    """Called before the tensors among `arguments` are read, if there are `watches`."""
    for each in arguments:
        if type(each) is list or type(each) is tuple:
            note_use(each)
        elif getattr(each, "_storage", None) and not is_set_aside():
            for watch in watches[:]:
                watch.used(each)
