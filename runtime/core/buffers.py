"""Passing gradients back through views without work in proportion to the whole base.

The usual gradient of a slice, or of a write to one, is as large as the base. A loop
over rows would then take quadratic time. So a backward pass keeps one buffer for the
base and changes parts of that. If it is itself differentiated or traced, it puts the
gradients of slices aside instead, and adds them all with one op.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backends import backend_of, store
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Values
from opwright.runtime.core.sizes import surely
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tape import Node, Parents, recording, zeros
from opwright.runtime.core.views import ASSIGNMENT, Steps, viewed

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_SLICES = frozenset(["select", "slice", "strided_slice"])
# A few slices of a small base are added whole, as in a staged formula's backward pass.
# In place, a -0.0 beside the slice would not become 0.0.
_FEW, _SMALL = 8, 2**14
_THIN = 64  # a slice is put aside only if its base is this many times larger


class Buffers:
    """What one backward pass knows of the memory of its `pending` gradients."""

    __slots__ = ("aside", "owned", "pending", "seeds", "slices")

    def __init__(self, pending: dict[Node, Any], seeds: list[Any]) -> None:
        self.pending, self.seeds = pending, seeds
        self.owned: set[Node] = set()  # nothing else holds their pending gradients
        self.slices: dict[Node, int] = {}  # how many have been added to each
        self.aside: dict[Node, list[tuple[Steps, Tensor]]] = {}  # until `settle`

    def pull_back(self, node: Node, needs: Parents, grad: Any, results: Values) -> Any:
        """What the pullback of a view or a write gives, less what was added in place."""
        op, pullback = node.op, node.pullback
        assert op and pullback
        if op.qualified_name in _SLICES:
            steps = [(op, node.attrs[: len(op.attrs)])]
            if needs[0] in self.pending and self._added(needs[0], steps, grad):
                return ()
            return pullback(node, needs, grad, results)
        if not _is_bare(grad):
            return pullback(node, needs, grad, results)
        if op is ASSIGNMENT:
            grads = self._overwritten(node, needs, grad)
            return grads or pullback(node, needs, grad, results)
        is_free = grad._storage is None and id(grad) not in map(id, self.seeds)
        grads = pullback(node, needs, grad, results)
        if is_free and not recording():  # or else a new graph may have saved it
            _take_over(grads[0], grad)
        return grads

    def _added(self, parent: Any, steps: Steps, grad: Tensor) -> bool:
        total = self.pending[parent]
        self.slices[parent] = count = self.slices.get(parent, 0) + 1
        size = total._meta.size
        if not (_is_bare(total) and _is_bare(grad)):
            is_thin = surely(_THIN * grad._meta.size <= size)
            if count < _FEW or surely(size <= _SMALL) or not is_thin:
                return False
            self.aside.setdefault(parent, []).append((steps, grad))
            return True
        if count < _FEW and size <= _SMALL:
            return False
        total = self.pending[parent] = self._writable(parent, total)
        if (part := _part(total, steps)) is None:
            return False
        store(part._data, (part + grad)._data, grad._meta.device)
        return True

    def settle(self, node: Node) -> None:
        """Add to the pending gradient of `node` the slices that were put aside."""
        total, slices = self.pending[node], self.aside.pop(node)
        positions = std.iota(total.shape, "int64", total.device)
        places = std.concat([_flat(viewed(positions, steps)) for steps, _ in slices])
        grads = std.concat([_flat(grad) for _, grad in slices])
        added = std.index_set(_flat(total), [places], grads, True)
        self.pending[node] = added.reshape(total.shape)

    def _overwritten(self, node: Node, needs: Parents, grad: Tensor) -> Values | None:
        total = self._writable(node, grad)
        if (part := _part(total, *node.attrs)) is None:
            return None
        of_value = needs[1] and std.assign(part)
        if needs[0]:
            store(part._data, zeros(part._meta)._data, grad._meta.device)
            self.owned.add(needs[0])
        return total, of_value

    def _writable(self, node: Node, grad: Tensor) -> Tensor:
        if node in self.owned:
            return grad
        self.owned.add(node)
        return std.assign(grad)


def _is_bare(grad: Any) -> bool:
    """Whether `grad` is an array that no derivative or capture follows."""
    is_array = bool(getattr(grad, "_key", None))
    return is_array and not (grad._node and recording()) and not capturing()


def _flat(tensor: Tensor) -> Tensor:
    return tensor.reshape([tensor.size])


def _part(total: Tensor, steps: Steps) -> Tensor | None:
    """A view of `total` that is not linked to it, unless that has to be a copy."""
    part = viewed(wrap(total._data, total._meta), steps)
    shares = backend_of(total._meta.device).may_share_memory
    return part if part._key and shares(part._data, total._data) else None


def _take_over(view: Any, base: Tensor) -> None:
    """Let a view of all of `base` pass as new memory, which `grad` need not copy.

    `base` is still marked as shared, so any other leaf that it reaches copies it.
    """
    if _is_bare(view) and view._view and view._view[0] is base:
        flags = getattr(view._data, "flags", None)
        if view._meta.size == base._meta.size and getattr(flags, "c_contiguous", False):
            view._storage = view._view = None
