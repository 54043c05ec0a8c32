"""The tensors that a captured function uses without having been passed them."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from opwright.runtime.core.backends import CPU, Array, backend_of, copy_of, owner_of
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.storage import alias, storage_of, tick, wrap
from opwright.runtime.core.tracing import Trace
from opwright.runtime.core.views import make_stale, take_value
from opwright.runtime.core.watching import Watch, note_use
from opwright.runtime.graph.nodes import Source, Value, locate

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Closed(NamedTuple):
    """A tensor that the function closed over, and the copy that the program holds."""

    tensor: Tensor
    snapshot: Tensor
    taken_at: int

    @property
    def changed(self) -> bool:
        """Whether the tensor may no longer equal its snapshot."""
        storage = storage_of(self.tensor)
        if storage.written_at > self.taken_at:
            return True
        if not storage.foreign or self.tensor._key is None:
            return False
        # Other code can write to this memory unseen.
        backend = backend_of(self.tensor.device)
        if backend is CPU or not backend.runs_xp_kernels:
            with captured_by(None):
                return self.tensor.numpy().tobytes() != self.snapshot.numpy().tobytes()
        return bool(backend.on(self.tensor.device, self._differs)())

    @property
    def is_scratch(self) -> bool:
        """Whether it has changed, and not by an op, which only another thread can run."""
        return self.changed and storage_of(self.tensor).written_at < self.taken_at

    def _differs(self) -> Array:
        """Compared on the device, so that only the answer comes to the host."""
        now, then = (
            t._data.ravel().view("uint8") for t in (self.tensor, self.snapshot)
        )
        return (now != then).any()

    @property
    def requires_grad(self) -> bool:
        return self.tensor.requires_grad


class _Loan(NamedTuple):
    """A concrete tensor that a lazy value was written into, as it was before."""

    tensor: ref[Tensor]
    before: Tensor
    view: Any
    last_write: tuple[int, str]
    source: Source | None


class Outside:
    def __init__(self, copies: bool) -> None:
        self.constants: dict[Value, Tensor] = {}
        self.closure: dict[Value, Closed] = {}
        self.observed: dict[int, Closed] = {}  # by the id of the tensor
        self._copies = copies  # false where the program will never run
        self.watch = Watch()
        self._seen: dict[int, tuple[Tensor, Value]] = {}
        self._loans: list[_Loan] = []

    def constant(self, tensor: Tensor, trace: Trace) -> Value:
        """The value that stands for what `tensor` holds now."""
        if seen := self._seen.get(id(tensor)):
            closed = self.closure.get(seen[1])
            if closed is None or not closed.changed:
                return seen[1]
        self._refuse_unseen(tensor)
        value = Value(tensor._meta, trace)
        self._seen[id(tensor)] = tensor, value
        if tensor._key is None:  # of an enclosing trace, whose values never change
            snapshot = alias(tensor)
            snapshot._storage = None
        else:
            data = tensor._data
            data = copy_of(data, tensor.device) if self._copies else data
            snapshot = wrap(data, tensor._meta)
        self.constants[value] = snapshot
        if not storage_of(tensor).literal:
            self.closure[value] = Closed(tensor, snapshot, tick())
        return value

    def observe(self, tensor: Tensor) -> None:
        self._refuse_unseen(tensor)
        if self._copies and id(tensor) not in self.observed:
            snapshot = wrap(copy_of(tensor._data, tensor.device), tensor._meta)
            self.observed[id(tensor)] = Closed(tensor, snapshot, tick())

    def _refuse_unseen(self, tensor: Tensor) -> None:
        if self._copies and tensor._storage:
            note_use([tensor])
            self.watch.check(tensor)

    def refuse_late_writes(self) -> None:
        """Fail if another thread has changed a tensor since the function used it."""
        for closed in (*self.closure.values(), *self.observed.values()):
            self._refuse_unseen(closed.tensor)

    def lend(self, tensor: Tensor, source: Source | None) -> None:
        """Note that `tensor` becomes lazy. That is fine if the function made it."""
        storage = storage_of(tensor)
        last_write = storage.written_at, storage.writer
        loan = _Loan(ref(tensor), alias(tensor), tensor._view, last_write, source)
        self._loans.append(loan)

    def restore(self) -> None:
        """Give each tensor that was written into, if it still exists, its data back."""
        for loan in reversed(self._loans):
            storage = storage_of(loan.before)
            storage.written_at, storage.writer = loan.last_write
            if (tensor := loan.tensor()) is not None:
                take_value(tensor, loan.before)
                tensor._view = loan.view
            make_stale(storage)
        self._seen.clear()

    def refuse_lost_writes(self) -> None:
        """Fail if something outside the function still holds memory that it wrote."""
        if not self._loans:
            return
        lent = {id(loan.before._storage) for loan in self._loans}
        self.closure = {
            value: closed
            for value, closed in self.closure.items()
            if id(closed.tensor._storage) not in lent
        }
        self.observed = {
            key: closed
            for key, closed in self.observed.items()
            if id(closed.tensor._storage) not in lent
        }
        if not self._copies:
            self.constants = {}
        watched = [(_memory(loan.before), loan.source) for loan in self._loans]
        self._loans.clear()
        if any(memory() is not None for memory, _ in watched):
            gc.collect()  # it may be held by garbage only
        for memory, source in watched:
            if memory() is not None:
                error = TraceError(
                    "the function changes in place a tensor that outlives the capture, "
                    "which a program cannot do; pass that tensor as an argument"
                )
                locate(error, source)
                raise error


def _memory(tensor: Tensor) -> Callable[[], Any]:
    """A weak reference that lives as long as anything can see the tensor's memory."""
    if tensor._key is None:
        return ref(storage_of(tensor))
    array = owner_of(tensor._data)
    # Memory that no array owns was lent by other code, which may still hold it.
    return ref(array) if getattr(array, "base", None) is None else lambda: array
