"""The backward pass over a recorded graph."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from opwright.runtime.core import creation, storage
from opwright.runtime.core.buffers import Buffers
from opwright.runtime.core.dtypes import kind_of
from opwright.runtime.core.errors import GradientError, OpError, ShapeError, blame
from opwright.runtime.core.lending import last_change
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import surely
from opwright.runtime.core.tape import (
    Composite,
    Leaf,
    Node,
    Parents,
    attach,
    reset_recording,
    set_recording,
)
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.views import fresh

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_accumulating = threading.RLock()


def backward(
    output: Tensor, grad: Any, retain_graph: bool | None, create_graph: bool
) -> None:
    """Add the gradient of `output` to the `grad` of every leaf that it depends on."""
    node = output._node
    if not (node and output._key and getattr(grad, "_key", None) is output._key):
        node, grad = _seed(output, grad)
    token = set_recording(create_graph)
    try:
        retain = create_graph if retain_graph is None else retain_graph
        found: Any = propagate({node: grad}, None, retain, create_graph)
        taken = {id(grad)}
        with _accumulating:
            for leaf in found:
                if type(leaf) is Leaf and not leaf.frozen:
                    known, total = leaf.grad, found[leaf]
                    leaf.grad = own(total, taken) if known is None else known + total
    finally:
        reset_recording(token)


def gradients(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    output_grads: Any = None,
    *,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradient of the sum of `outputs` for each of `inputs`, leaving `grad` alone.

    With `create_graph`, the results can be differentiated again. An input that the
    outputs do not depend on gets zeros.
    """
    if not isinstance(outputs, Sequence):
        outputs, output_grads = [outputs], [output_grads]
    inputs = inputs if isinstance(inputs, Sequence) else [inputs]
    given = [None] * len(outputs) if output_grads is None else output_grads
    if len(given) != len(outputs):
        raise GradientError(f"{len(given)} gradients for {len(outputs)} outputs")
    wanted = [fresh(each)._node for each in inputs]
    if None in wanted:
        raise GradientError(f"input {wanted.index(None)} does not require a gradient")
    token = set_recording(create_graph)
    try:
        seeds: dict[Node, Any] = {}
        for output, each in zip(outputs, given, strict=True):
            if fresh(output)._node or output._key is None:
                node, grad = _seed(output, each)
                seeds[node] = seeds[node] + grad if node in seeds else grad
        retain = create_graph if retain_graph is None else retain_graph
        taken = set(map(id, seeds.values()))
        found = propagate(seeds, set(filter(None, wanted)), retain, create_graph)
        return [
            own(found[node], taken) if node in found else std.zeros_like(tensor)
            for tensor, node in zip(inputs, wanted, strict=True)
        ]
    finally:
        reset_recording(token)


def propagate(
    pending: dict[Node, Any],
    wanted: Collection[Node] | None,
    retain: bool,
    reattach: bool,
) -> dict[Node, Tensor]:
    """Carry the gradients in `pending` back to the `wanted` nodes, or to all leaves.

    Nodes run newest first, so each runs once, after all that feed it. `reattach` makes
    saved outputs part of the graph again, for a derivative of higher order.
    """
    useful = () if wanted is None else _leading_to(wanted, pending)
    found = {}
    seeds = [*pending.values()]
    buffers: Buffers | None = None
    queue: list[tuple[float, Node]] = []  # leaves just stay in `pending`
    for node in pending:
        if node.pullback:
            heappush(queue, (-node.order, node))
    while queue:
        node = heappop(queue)[1]
        if buffers and node in buffers.aside:
            buffers.settle(node)
        grad = pending.pop(node)
        needs = node.parents
        if wanted is not None:
            if node in wanted:
                found[node] = grad
                seeds.append(grad)
                if buffers:
                    buffers.owned.discard(node)
            needs = tuple([parent if parent in useful else None for parent in needs])
            if not any(needs):
                continue
        op, saved, results = node.op, node.saved, node.results
        if (saved or results) and storage.last_write > node.order:
            _check_unchanged(node)
        try:
            if reattach and results:
                results = _reattached(node)
            if op and op.view:
                buffers = buffers or Buffers(pending, seeds)
                grads = buffers.pull_back(node, needs, grad, results)
            elif op is None and isinstance(node, Composite):
                grads = node.pull_back(needs, grad, retain, reattach)
            else:
                grads = node.pullback(node, needs, grad, results)  # type: ignore[misc]
            for parent, grad in zip(needs, grads):  # noqa: B905 - strict= is slow
                if parent is None or grad is None:
                    continue
                for kept in saved:  # as in `x_grad: y`, which `own` must copy
                    if kept is grad or type(kept) is list:
                        _mark_shared(grad, kept)
                meta = parent.meta
                if meta is not None and grad._meta is not meta:
                    grad = conform(grad, meta)
                if parent in pending:
                    pending[parent] = pending[parent] + grad
                else:
                    pending[parent] = grad
                    if parent.pullback:
                        heappush(queue, (-parent.order, parent))
        except OpError as error:
            if op and not isinstance(error, GradientError):
                blame(error, f"in the gradient of {op.qualified_name}")
            raise
        if (saved or results) and not retain:
            node.saved = node.results = ()
            node.pullback = released
    while buffers and buffers.aside:
        buffers.settle(next(iter(buffers.aside)))
    return pending | found if found else pending


def _mark_shared(grad: Any, kept: Any) -> None:
    held = set(map(id, flatten([kept])))
    for each in flatten([grad]):
        if id(each) in held:
            storage.storage_of(each)


def conform(grad: Tensor, meta: TensorMeta) -> Tensor:
    """Undo broadcasting and promotion, so that `grad` fits the tensor it is for."""
    shape = meta.shape
    if grad._meta.shape is not shape:
        extra = grad.ndim - meta.ndim
        axes = [
            axis
            for axis, size in enumerate(grad.shape)
            if axis < extra
            or (surely(shape[axis - extra] == 1) and not surely(size == 1))
        ]
        if axes:
            keepdim = len(axes) > extra
            grad = std.sum(grad, axes, None, keepdim)
            if keepdim and extra > 0:
                grad = std.squeeze(grad, axes[:extra])
        if grad._meta is not meta.replace(dtype=grad.dtype):
            try:
                grad = std.expand(grad, shape)
            except ShapeError:
                raise ShapeError(
                    f"a gradient of shape {list(grad.shape)} does not fit a tensor of "
                    f"shape {list(shape)}"
                ) from None
    if meta.inexact and grad.dtype != meta.dtype:
        if kind_of(meta.dtype) != "complex" == kind_of(grad.dtype):
            grad = std.real(grad)
        grad = std.cast(grad, meta.dtype)
    return grad


def _seed(output: Tensor, grad: Any) -> tuple[Node, Tensor]:
    node, meta = fresh(output)._node, output._meta
    if output._key is None:
        raise GradientError(
            "this tensor is traced, so it has no recorded history; inside a capture or "
            "a transform, differentiate with grad() or vjp()"
        )
    if node is None:
        raise GradientError(
            "this tensor does not require a gradient: no input had requires_grad=True, "
            "or it was computed under no_grad()"
        )
    if grad is None:
        if meta.size != 1 or kind_of(meta.dtype) == "complex":
            raise GradientError(
                f"only a real scalar has a gradient by itself, but this is {meta}; "
                "reduce it, or pass the gradient of the output"
            )
        return node, std.full(meta.shape, 1, meta.dtype, meta.device)
    grad = creation.asarray(grad, meta.dtype, meta.device)
    if grad._meta is not meta:
        raise ShapeError(f"the gradient is {grad._meta}, but the output is {meta}")
    return node, grad


def own(grad: Tensor, taken: set[int]) -> Tensor:
    """`grad`, copied if anything else may hold its memory."""
    if grad._storage is not None or id(grad) in taken:
        return std.assign(grad)
    taken.add(id(grad))
    return grad


def _leading_to(wanted: Collection[Node], roots: Collection[Node]) -> set[Node]:
    """The nodes below `roots` from which a wanted node can be reached."""
    oldest = min((node.order for node in wanted), default=0)
    seen, stack = set(roots), list(roots)
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent.order >= oldest and parent not in seen:
                seen.add(parent)
                stack.append(parent)
    useful = set(wanted)
    for node in sorted(seen, key=lambda node: node.order):
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    return useful


def _check_unchanged(node: Node) -> None:
    for saved in flatten(node.saved + node.results):
        memory = getattr(saved, "_storage", None)
        if memory and node.op and (writer := last_change(memory, node.order)):
            raise GradientError(
                f"the gradient of {node.op.qualified_name} needs a {saved._meta} tensor "
                f"that {writer} has since changed in place; change a clone() "
                "instead, or use the op's out-of-place form"
            )


def _reattached(node: Node) -> Values:
    assert node.op is not None

    def copy(saved: Any) -> Any:
        return None if isinstance(saved, TensorMeta) else storage.alias(saved)

    results = map_tensors(copy, node.results)
    attach(node.op, node, results)
    return tuple(
        old if new is None or not flatten([new]) else new
        for old, new in zip(node.results, results, strict=True)
    )


def released(node: Node, needs: Parents, grad: Any, results: Values) -> Values:
    assert node.op is not None
    raise freed(node.op)


def freed(op: Op) -> GradientError:
    return GradientError(
        f"an earlier backward pass freed what {op.qualified_name} had saved; "
        "pass retain_graph=True to that one"
    )
