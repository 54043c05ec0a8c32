"""While a function is captured, every op that it calls goes to the capture.

That includes ops on concrete tensors: `2 * w` must follow `w`, if the function closed
over it. Wrappers never ask, which would slow each eager call. A `Watch` takes their
shortcuts away instead, and each op gets its own back on its first call afterwards.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING

from opwright.runtime.core.op import NO_SHORTCUTS, Op
from opwright.runtime.core.storage import watches
from opwright.runtime.core.tracing import Trace

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_current: ContextVar[Graph | None] = ContextVar("capturing", default=None)
capturing = _current.get

_lock = threading.Lock()
_armed: list[Op] = []


class Graph(Trace):
    """A trace that takes every op, unless an argument belongs to a newer one."""

    def __init__(self) -> None:
        super().__init__()
        self.resumes_recording = False  # the function has entered `enable_grad`
        self.asked: dict[int, Tensor] = {}  # concrete, whose `requires_grad` it read

    def observe(self, tensor: Tensor) -> None:
        """Called when Python reads a concrete tensor, and so builds its value in."""


class captured_by:
    """A `with` block whose ops go to `graph`, or run as usual if that is None."""

    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph

    def __enter__(self) -> None:
        self._token: Token[Graph | None] = _current.set(self._graph)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


def knows_of_captures() -> bool:
    """Whether this thread is inside any `captured_by`."""
    return _current.get(...) is not ...


def is_set_aside() -> bool:
    """Whether the innermost `captured_by` of this thread was given None."""
    return _current.get(...) is None


def arm(op: Op) -> None:
    """Let the wrapper of `op` use its shortcuts, unless its calls are watched."""
    with _lock:
        if not watches and op.shortcuts is NO_SHORTCUTS:
            op.shortcuts = op.known_shortcuts
            _armed.append(op)


def disarm(is_chosen: Callable[[Op], bool]) -> None:
    """Send the next call of each chosen op down the slow path."""
    with _lock:
        for op in filter(is_chosen, _armed):
            op.shortcuts = NO_SHORTCUTS
        _armed[:] = [op for op in _armed if op.shortcuts is not NO_SHORTCUTS]
