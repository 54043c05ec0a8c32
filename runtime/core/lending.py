"""Memory that goes out through DLPack, where other code can change it unseen.

A gradient that needs it from then on saves a copy. If one has saved it already, its
checksum is taken, so that the backward pass can tell whether it is still the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from opwright.runtime.core import storage
from opwright.runtime.core.backends import Array, owner_of, store, to_host
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.views import base_of, copy_behind, fresh

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class LentCopy:
    """A view that had to be a copy, and whose memory has gone out."""

    def __init__(self, view: Tensor) -> None:
        self._view, self._meta, self._array = ref(view), view._meta, view._data
        self.since, self.has_changed = storage.expect_write(), _watcher(self._array)

    @property
    def view(self) -> Tensor | None:
        view = self._view()
        is_same = view is not None and view._view and view._meta is self._meta
        return view if is_same else None

    def check(self, writer: str) -> None:
        """Refuse a write to the base, if that would undo one from outside."""
        if self.view is not None and self.has_changed():
            raise ArgumentError(
                f"{writer} would undo a write through DLPack to a reshape that had to "
                "copy; export a clone() of that"
            )

    def refill(self) -> None:
        """Let the holders of the export see a write to the base."""
        if (view := self.view) is not None and fresh(view)._key:
            store(self._array, view._data, view._meta.device)
            view._data, self.has_changed = self._array, _watcher(self._array)


class _Holding(np.ndarray[Any, Any]):
    """An export holds this array, and so the view by which writes reach its memory."""

    lent: Tensor


def lend(tensor: Tensor) -> Array:
    """The array to export."""
    memory = storage.storage_of(tensor)
    array: Array = tensor._data
    if (view := copy_behind(tensor)) is not None:
        loans = [each for each in memory.loans if each.view is not None]
        if not any([each.view is view for each in loans]):
            memory.loans = (*loans, LentCopy(view))
        if type(array) is np.ndarray:
            array = holding = array.view(_Holding)
            holding.lent = view
    if not memory.foreign:
        memory.foreign = True
        storage.end_leases(memory)
        base = base_of(tensor)
        owners = [base, *[each() for each in memory.twins or ()]]
        if memory.saved or any([hasattr(each, "_saved") for each in owners]):
            memory.lent = storage.expect_write(), _watcher(base._data)
    return array


def last_change(memory: storage.Storage, since: float) -> str | None:
    """Who has changed `memory` since that time, if anyone has."""
    if memory.written_at > since:
        return memory.writer
    watched = [(each.since, each.has_changed) for each in memory.loans]
    for lent_at, has_changed in [*watched, *filter(None, [memory.lent])]:
        if lent_at > since and has_changed():
            return "a holder of its DLPack export"
    return None


def _watcher(array: Any) -> Callable[[], bool]:
    array = owner_of(array)  # other views of it may go out later
    then = _checksum(array)
    return lambda: _checksum(array) != then


def _checksum(array: Array) -> bytes:
    from hashlib import sha256

    return sha256(np.ravel(to_host(array), "K").view("uint8").data).digest()
