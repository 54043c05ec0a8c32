"""What tensors that share memory have in common, and how tensors are built."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

from opwright.runtime.core.backends import Array, copy_with_strides
from opwright.runtime.core.meta import TensorMeta, meta_of

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.core.lending import LentCopy
    from opwright.runtime.core.watching import Watch

# One clock orders graph nodes and writes, so a node can tell what changed after it.
tick = itertools.count(1).__next__

last_write = 0  # lets a backward pass skip its checks when nothing has been written

# Threads that only read a tensor still add to its storage. All but an append takes this.
bookkeeping = threading.RLock()

# Of any thread. There is one for each open capture, so without any, nothing is captured.
watches: list[Watch] = []

_tensor_class: Any = None


class Storage:
    """The state of one block of memory. A tensor gets it only once it needs it."""

    __slots__ = (
        "checked",
        "copied",
        "foreign",
        "leases",
        "lent",
        "limit",
        "literal",
        "loans",
        "__weakref__",
        "saved",
        "twins",
        "views",
        "writer",
        "written_at",
    )

    def __init__(self, foreign: bool = False) -> None:
        self.foreign = foreign  # other code holds the memory, and may change it unseen
        self.literal = False  # it holds a Python number that was given as an operand
        self.saved = False  # some gradient has saved it
        # If it was lent after that: when, and a test of whether it has changed since.
        self.lent: tuple[int, Callable[[], bool]] | None = None
        self.loans: tuple[LentCopy, ...] = ()
        self.leases: set[ref[Tensor]] | None = None  # see `leased`
        self.written_at = 0
        self.writer = ""
        self.views: list[ref[Tensor]] = []
        self.twins: list[ref[Tensor]] | None = None  # both sides of each `detach`
        self.limit = 64  # the length of `views` at which dead ones are dropped
        self.checked = 0  # how many of `views` are known to share the memory
        self.copied = False  # some view had to be made by copying

    def live_views(self) -> list[Tensor]:
        with bookkeeping:
            seen = self.views[:]
            alive = [view for each in seen if (view := each()) is not None]
            self.views[: len(seen)] = [ref(view) for view in alive]
            self.limit = 2 * len(alive) + 64
            self.checked = 0
        return alive


def storage_of(tensor: Tensor) -> Storage:
    storage = tensor._storage
    if storage is None:
        new = Storage()  # during which another thread may give the tensor one
        storage = tensor._storage = tensor._storage or new
    return storage


def leased(tensor: Tensor) -> Tensor:
    """A tensor that keeps these values. It shares their memory until that is written."""
    lease = wrap(tensor._data, tensor._meta)
    # As foreign memory, it is copied by whatever saves it in turn, or a view of it.
    lease._node, lease._storage = tensor._node, Storage(foreign=True)
    storage = storage_of(tensor)
    with bookkeeping:
        leases = storage.leases = storage.leases or set()
        leases.add(ref(lease, leases.discard))
    return lease


def end_leases(storage: Storage) -> None:
    """Give each lease a copy of its own. This comes before any change to the memory."""
    with bookkeeping:
        for each in list(storage.leases or ()):
            if (lease := each()) is not None:
                lease._data = copy_with_strides(lease._data, lease._meta.device)
        storage.leases = None


def mark_written(tensor: Tensor, writer: str) -> None:
    """Call this before the write, unless the memory is known to have no leases."""
    global last_write
    storage = storage_of(tensor)
    if storage.leases:
        end_leases(storage)
    storage.writer = writer
    storage.written_at = tick()
    if storage.written_at > last_write:
        last_write = storage.written_at
    if watches:
        _note_filled(tensor)


def _note_filled(tensor: Tensor) -> None:
    for watch in watches[:]:
        if tensor._key and watch.misses():
            watch.unseen.add(storage_of(tensor))


def expect_write() -> int:
    """The time now. A backward pass will check whatever was saved before it."""
    global last_write
    last_write = now = tick()
    return now


def set_tensor_class(cls: type) -> None:
    """Take note of the generated `Tensor`, which the core cannot import."""
    global _tensor_class
    if _tensor_class is not None:
        raise TypeError("Tensor cannot be subclassed; hold one in your own class")
    _tensor_class = cls


def wrap(data: Array, meta: TensorMeta) -> Tensor:
    """A tensor around an array that `meta` describes and nothing else holds."""
    tensor: Tensor = _tensor_class()
    tensor._data = data
    tensor._meta = tensor._key = meta
    tensor._node = tensor._storage = tensor._view = None
    if watches:
        _note_filled(tensor)
    return tensor


def wrap_traced(payload: Any, meta: TensorMeta) -> Tensor:
    """A tensor with no array. No plan has its key, so every op takes the slow path."""
    tensor: Tensor = _tensor_class()
    tensor._data, tensor._meta = payload, meta
    tensor._key = tensor._node = tensor._storage = tensor._view = None
    return tensor


def wrap_result(result: Any, meta: Any) -> Any:
    """As `wrap`, for any output: a list, None, or one whose sizes depend on data."""
    if type(meta) is list:
        return list(map(wrap_result, result, meta))
    if meta is None:
        return None
    if meta.symbolic:
        meta = meta_of(result.shape, meta.dtype, meta.device)
    return wrap(result, meta)


def alias(tensor: Tensor) -> Tensor:
    """Another tensor object with the same memory and the same place in the graph."""
    other = wrap(tensor._data, tensor._meta)
    other._key, other._node = tensor._key, tensor._node
    other._storage = storage_of(tensor)
    return other
