"""While a function is captured, every op that it calls goes to the capture.

That includes ops on concrete tensors: `2 * w` must follow `w`, if the function closed
over it. Wrappers never ask, which would slow each eager call. Their shortcuts are
taken away instead, and each op gets its own back on its first call afterwards.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING
from weakref import WeakSet

from opwright.runtime.core.op import NO_SHORTCUTS, Op, Values
from opwright.runtime.core.storage import Storage, storage_of
from opwright.runtime.core.tracing import Trace, flatten

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_current: ContextVar[Graph | None] = ContextVar("capturing", default=None)
capturing = _current.get

_lock = threading.Lock()
open_graphs: list[Graph] = []  # in any thread
_armed: list[Op] = []


class Graph(Trace):
    """A trace that takes every op, unless an argument belongs to a newer one."""

    def __init__(self) -> None:
        super().__init__()
        self.resumes_recording = False  # the function has entered `enable_grad`
        self.asked: dict[int, Tensor] = {}  # concrete, whose `requires_grad` it read
        # The memory that ops have filled meanwhile, in threads that it cannot see.
        self.unseen: WeakSet[Storage] = WeakSet()

    def observe(self, tensor: Tensor) -> None:
        """Called when Python reads a concrete tensor, and so builds its value in."""


class captured_by:
    """A `with` block whose ops go to `graph`, or run as usual if that is None."""

    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph

    def __enter__(self) -> None:
        self._token: Token[Graph | None] = _current.set(self._graph)
        if self._graph:
            with _lock:
                open_graphs.append(self._graph)
            disarm(lambda op: True)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if self._graph:
            open_graphs.remove(self._graph)


def arm(op: Op) -> None:
    """Let the wrapper of `op` use its shortcuts, unless something is being captured."""
    with _lock:
        if not open_graphs and op.shortcuts is NO_SHORTCUTS:
            op.shortcuts = op.known_shortcuts
            _armed.append(op)


def disarm(is_chosen: Callable[[Op], bool]) -> None:
    """Send the next call of each chosen op down the slow path."""
    with _lock:
        for op in filter(is_chosen, _armed):
            op.shortcuts = NO_SHORTCUTS
        _armed[:] = [op for op in _armed if op.shortcuts is not NO_SHORTCUTS]


def note_unseen(op: Op, outputs: Values) -> None:
    """Tell the open captures of an op that ran outside them all."""
    is_unrelated = _current.get(...) is ...  # not even set aside by `captured_by`
    if is_unrelated and not (op.view or op.updates):
        for graph in open_graphs[:]:
            graph.unseen.update([storage_of(t) for t in flatten(outputs) if t._key])
