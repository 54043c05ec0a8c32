"""Views, and writing to a tensor so that all its views see it.

A view remembers how it was made. After a write that shared memory cannot carry,
because it belongs to a graph or a trace, views go stale and are made again on use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import ref

from numpy import ndarray

from opwright.runtime.core.backends import backend_of, store
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import ArgumentError, GradientError
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Dim, evaluate, names_in, require, surely
from opwright.runtime.core.storage import (
    Storage,
    alias,
    bookkeeping,
    end_leases,
    mark_written,
    storage_of,
    watches,
)
from opwright.runtime.core.tape import Leaf, Node, Parents, grad_mode, recording
from opwright.runtime.core.tracing import newest_trace
from opwright.runtime.core.watching import note_use

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

# The parent, the op and attributes that made the view, and whether it was recorded.
View: TypeAlias = "tuple[Tensor, Op, Values, Any]"
# The op and attributes of each view on the way from a base.
Steps: TypeAlias = "list[tuple[Op, Values]]"


class _Assignment:
    """Stands for the op of a recorded write to a part of a tensor."""

    qualified_name = "assignment"
    view = True


ASSIGNMENT: Any = _Assignment


def link(view: Tensor, parent: Tensor, op: Op, attrs: Values) -> None:
    """Note that `view` is `op` applied to `parent`."""
    storage = view._storage = parent._storage or storage_of(parent)
    view._view = parent, op, attrs, (not parent._node and parent._key) or recording()
    views = storage.views
    views.append(ref(view))
    if len(views) > storage.limit:
        storage.live_views()


def fresh(tensor: Tensor) -> Tensor:
    """`tensor`, made again from its parent if it is a stale view."""
    if tensor._data is None:
        for view in reversed(_chain(tensor)):
            if view._data is None and view._view:
                parent, op, attrs, recorded = view._view
                with grad_mode(bool(recorded)):
                    take_value(view, op.function(parent, *attrs))
    return tensor


def detached(tensor: Tensor) -> Tensor:
    """`tensor` with no history. A write to either still reaches the other."""
    if tensor._view and (overlaps(tensor) or _has_copies(storage_of(tensor))):
        # Its memory alone cannot carry a write, so it stays a view of the same base.
        return viewed(detached(base_of(tensor)), steps_to(tensor))
    result = alias(tensor)
    result._node = None
    storage, base = storage_of(tensor), base_of(tensor)
    with bookkeeping:
        if storage.twins is None or len(storage.twins) > storage.limit:
            alive = {id(r()): r for r in storage.twins or () if r() is not None}
            storage.twins = list(alive.values())
            storage.limit = max(storage.limit, 2 * len(alive))
        storage.twins += ref(base), ref(result)
    return result


def steps_to(view: Tensor) -> Steps:
    return [each._view[1:3] for each in reversed(_chain(view)) if each._view]


def viewed(base: Tensor, steps: Steps) -> Tensor:
    """The view that these steps make of `base`."""
    for op, attrs in steps:
        base = op.function(base, *attrs)
    return base


def has_twin(base: Tensor) -> bool:
    """Whether `detach` has left a tensor that only shared memory ties to `base`."""
    twins = [each() for each in storage_of(base).twins or ()]
    return any([each is not None and base_of(each) is not base for each in twins])


def base_of(tensor: Tensor) -> Tensor:
    while tensor._view:
        tensor = tensor._view[0]
    return tensor


def is_detached(view: Tensor) -> bool:
    """Whether the op that made `view` lets no gradient through."""
    op = view._view[1] if view._view else None
    return isinstance(op, Op) and not op.inputs[0].differentiable


def overlaps(tensor: Tensor) -> bool:
    """Whether `tensor` is a view in which several elements are the same memory."""
    while tensor._view:
        if _excess(tensor) is not None:
            return True
        tensor = tensor._view[0]
    return False


def _excess(view: Tensor) -> Dim | None:
    """How many more elements than its parent `view` has, if any, for large named sizes."""
    assert view._view
    excess = view._meta.size - view._view[0]._meta.size
    large = {} if type(excess) is int else dict.fromkeys(names_in(excess), 2**20)
    return excess if evaluate(excess, large) > 0 else None


def copy_behind(tensor: Tensor) -> Tensor | None:
    """The view whose copy of its parent's elements is the memory of `tensor`, if any."""
    return next((view for view in _chain(tensor) if _is_copy(fresh(view))), None)


def take_value(target: Tensor, source: Tensor) -> None:
    target._data, target._key, target._node = source._data, source._key, source._node
    target._meta = source._meta


def is_plain(tensor: Tensor) -> bool:
    """Whether a write that is not recorded can go straight to a NumPy array."""
    data, storage = tensor._data, tensor._storage
    if type(data) is not ndarray or (tensor._node and recording()):
        return False
    if watches or not data.flags.writeable:
        return False
    while tensor._view:
        size, tensor = tensor._meta.size, tensor._view[0]
        if not tensor._key or (tensor._node and recording()):
            return False
        if size > tensor._meta.size:  # its elements share memory
            return False
    return storage is None or not (
        storage.foreign or storage.leases or (storage.views and _has_copies(storage))
    )


def write(target: Tensor, value: Tensor, writer: str) -> None:
    """Replace the elements of `target` with those of `value`, which has its meta."""
    if watches:
        note_use([value])
    base, chain = _writable(target, writer)
    storage = storage_of(base)
    if storage.leases:
        end_leases(storage)
    tracked = recording() and bool(value._node or base._node)
    graph = capturing()
    concrete = value._key and base._key and target._key and not graph
    # NumPy makes a broadcast read-only, even one that repeats nothing.
    concrete = concrete and (not chain or _is_writeable(target))
    is_shared = concrete and not (storage.views and _has_copies(storage))
    if is_shared and not tracked:
        store(target._data, value._data, target._meta.device)
    elif is_shared and chain:
        store(target._data, value._data, target._meta.device)
        parents, attrs = (base._node, value._node), (steps_to(target),)
        base._node = Node(ASSIGNMENT, _overwritten, parents, (), (), attrs, base._meta)
        make_stale(storage)
    else:
        if chain:
            value = _scattered(base, _positions(base, steps_to(target)), value)
        if graph and value._key:
            value = std.assign(value)
        if trace := newest_trace([base, value]):
            value = trace.stored(base, value, chain)
            trace.adopt(base)
            take_value(base, value)
        else:
            store(base._data, value._data, base._meta.device)
            base._node = value._node if tracked else base._node
        make_stale(storage)
    for loan in storage.loans:
        loan.refill()
    mark_written(base, writer)


def write_all(pairs: list[tuple[Tensor, Tensor]], writer: str) -> None:
    """`write` each value to its target. If one target is refused, none has changed."""
    for target, _ in pairs[1:]:
        _writable(target, writer)
    for target, value in pairs:
        write(target, value, writer)


def make_stale(storage: Storage) -> None:
    for view in storage.live_views():
        if view._view:
            view._data = view._key = None


def reparent(old: Tensor, new: Tensor) -> None:
    """Make the views of `old` views of `new`, which takes over its memory."""
    storage = new._storage = storage_of(old)
    new._view = old._view
    for view in storage.live_views():
        if view._view and view._view[0] is old:
            view._view = (new, *view._view[1:])
    if new._view:
        storage.views.append(ref(new))


def _chain(tensor: Tensor) -> list[Tensor]:
    """`tensor` and the views that it was made from, without the base."""
    chain = []
    while tensor._view:
        chain.append(tensor)
        tensor = tensor._view[0]
    return chain


def _writable(target: Tensor, writer: str) -> tuple[Tensor, list[Tensor]]:
    """The base of `target` and its `_chain`, unless a write has to be refused."""
    chain = _chain(fresh(target)) if target._view else []
    base = base_of(target) if chain else target
    if isinstance(base._node, Leaf) and recording():
        raise GradientError(
            f"{writer} cannot change a leaf that requires a gradient, or a view of "
            "one; do it under no_grad()"
        )
    for view in chain:
        if view._view and not view._view[3] and base._node and recording():
            raise GradientError(
                f"{writer} cannot change a view that was made under no_grad(), since "
                "its base would lose its gradient; change it under no_grad() too"
            )
        if view._view and (excess := _excess(view)) is not None:
            if surely(excess > 0):
                raise ArgumentError(
                    f"{writer} cannot change the result of {view._view[1].name}, whose "
                    "elements share memory; clone() it first"
                )
            require(excess <= 0, "")
    if not _is_writeable(base):
        raise ArgumentError(
            f"{writer} cannot change read-only memory; clone() it first"
        )
    for loan in storage_of(base).loans:
        loan.check(writer)
    return base, chain


def _is_writeable(tensor: Tensor) -> bool:
    return getattr(getattr(tensor._data, "flags", None), "writeable", True)


def _has_copies(storage: Storage) -> bool:
    """Whether some view is a copy, as a reshape of scattered elements has to be."""
    if storage.checked == len(storage.views):
        return storage.copied
    with bookkeeping:
        count = len(storage.views)
        for each in storage.views[storage.checked : count]:
            view = each()
            if view is not None and view._key and view._view:
                storage.copied |= _is_copy(view)
        storage.checked = count
    return storage.copied


def _is_copy(view: Tensor) -> bool:
    assert view._view
    parent = fresh(view._view[0])._data
    if getattr(view._data, "base", None) is parent or not view._meta.size:
        return False
    return not backend_of(view._meta.device).may_share_memory(view._data, parent)


def _positions(base: Tensor, steps: Steps) -> Tensor:
    """Where in the flattened `base` each element of a view lies."""
    positions = viewed(std.iota(base.shape, "int64", base.device), steps)
    # A gradient saves them, and a view would keep all the others alive.
    return std.assign(positions) if positions._key else positions


def _scattered(base: Tensor, positions: Tensor, value: Any) -> Tensor:
    flat = base.reshape([base.size])
    return std.index_set(flat, [positions], value).reshape(base.shape)


def _overwritten(node: Node, needs: Parents, grad: Tensor, results: Values) -> Values:
    """The gradients of a base, and of the value that was written to a view of it."""
    positions = _positions(grad, *node.attrs)
    return (
        needs[0] and _scattered(grad, positions, 0),
        needs[1] and std.index_get(grad.reshape([grad.size]), [positions]),
    )
