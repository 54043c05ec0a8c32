"""Memory that goes out through DLPack, where other code can change it unseen.

A gradient that needs it from then on saves a copy. If one has saved it already, its
checksum is taken, so that the backward pass can tell whether it is still the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core import storage
from opwright.runtime.core.backends import Array, owner_of, to_host
from opwright.runtime.core.views import base_of

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def lend(tensor: Tensor) -> None:
    memory = storage.storage_of(tensor)
    if memory.foreign:
        return
    memory.foreign = True
    base = base_of(tensor)
    owners = [base, *[each() for each in memory.twins or ()]]
    if memory.saved or any([hasattr(each, "_saved") for each in owners]):
        memory.lent = storage.expect_write(), _watcher(base._data)


def last_change(memory: storage.Storage, since: float) -> str | None:
    """Who has changed `memory` since that time, if anyone has."""
    if memory.written_at > since:
        return memory.writer
    if memory.lent and memory.lent[0] > since and memory.lent[1]():
        return "a holder of its DLPack export"
    return None


def _watcher(array: Any) -> Callable[[], bool]:
    array = owner_of(array)  # other views of it may go out later
    then = _checksum(array)
    return lambda: _checksum(array) != then


def _checksum(array: Array) -> bytes:
    from hashlib import sha256

    return sha256(np.ravel(to_host(array), "K").view("uint8").data).digest()
