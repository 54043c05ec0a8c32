"""The graph that reverse-mode autodiff records while ops run."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar, Token
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from opwright.runtime.core.backends import copy_of
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.core.storage import leased, storage_of, tick, wrap

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Parents: TypeAlias = "tuple[Node | None, ...]"
# Takes the node, the parents that need a gradient, the output's gradient and the
# saved outputs. Returns a gradient for each parent.
Pullback: TypeAlias = "Callable[[Node, Parents, Any, Values], Values]"

_recording = ContextVar("recording", default=True)
recording = _recording.get
set_recording = _recording.set
reset_recording = _recording.reset


class grad_mode:
    """Turn recording on or off in this thread, for a `with` block."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._tokens: list[Token[bool]] = []

    def __enter__(self) -> None:
        self._tokens.append(set_recording(self._enabled))

    def __exit__(self, *_: object) -> None:
        reset_recording(self._tokens.pop())


class Node:
    """One recorded call. A tensor that requires a gradient points to its node."""

    __slots__ = (
        "attrs",
        "meta",
        "op",
        "order",
        "parents",
        "pullback",
        "results",
        "saved",
    )

    def __init__(
        self,
        op: Op | None,
        pullback: Pullback | None,
        parents: Parents,
        saved: Values = (),
        results: Values = (),
        attrs: Values = (),
        meta: TensorMeta | None = None,
    ) -> None:
        self.op = op
        self.pullback = pullback  # None for a leaf
        self.parents = parents  # one for each input
        self.saved = saved  # the inputs whose data the gradient reads
        self.results = results  # likewise the outputs; empty, or one item for each
        self.attrs = attrs  # the attributes, and metas, that it reads
        self.meta = meta  # of the gradient that arrives, if that is one tensor
        self.order: float = tick()


class Composite(Node):
    """Stands for the nodes of several calls, so it does for them what a pass would."""

    __slots__ = ()

    def pull_back(self, needs: Parents, grad: Any, retain: bool, again: bool) -> Values:
        """`again` says that the results will be differentiated."""
        raise NotImplementedError


class Leaf(Node):
    """Where the gradient of a tensor with no history is collected."""

    __slots__ = ("frozen", "grad")

    def __init__(self, meta: TensorMeta) -> None:
        super().__init__(None, None, (), meta=meta)
        self.grad: Tensor | None = None
        self.frozen = False  # its tensor requires no gradient for now

    def changed_by(self, op: Op, attrs: Values, meta: TensorMeta) -> Leaf | None:
        """The leaf for what `op` has made of this one's tensor, in place.

        `op` only moves or casts elements, so it does the same to their gradients: to
        those that are here, and to those of the calls that were already recorded.
        """
        if not meta.inexact:
            return None
        leaf = Leaf(meta)
        leaf.order = math.nextafter(self.order, -math.inf)  # a parent is older
        leaf.frozen = self.frozen
        if self.grad is not None:
            leaf.grad = std.assign(op.function(self.grad, *attrs))
        self.grad, self.parents = None, (leaf,)
        self.pullback = lambda node, needs, grad, _: (op.function(grad, *attrs),)
        return leaf


def leaf_of(tensor: Any) -> Leaf | None:
    """Where the `grad` of `tensor` is kept, whether or not it requires one now."""
    node = tensor._node or getattr(tensor, "_leaf", None)
    return node if type(node) is Leaf else None


class Bundle(dict[tuple[int, int], "Tensor"]):
    """The gradients that have reached an op with several outputs, by position."""

    def __add__(self, other: Bundle) -> Bundle:
        for position, grad in other.items():
            self[position] = self[position] + grad if position in self else grad
        return self

    def of(self, index: int, meta: Any, optional: bool = False) -> Any:
        """The gradient of one output. Zeros stand in for what did not arrive."""
        if type(meta) is list:
            return [self._one((index, at), each) for at, each in enumerate(meta)]
        if meta is None or (optional and (index, 0) not in self):
            return None
        return self._one((index, 0), meta)

    def _one(self, position: tuple[int, int], meta: TensorMeta) -> Tensor:
        if position in self:
            return self[position]
        is_large = not meta.symbolic and meta.size > 2**14  # a view then costs less
        missing: Tensor = hollow(meta) if is_large else zeros(meta)
        return missing

    def refuse(self, op: Op | None, index: int) -> None:
        """Fail if a gradient reached an output that the backward op does not take."""
        if op and any(position[0] == index for position in self):
            raise GradientError(
                f"{op.qualified_name} has no gradient through its output "
                f"{op.outputs[index].name}; detach() that output"
            )


def zeros(meta: TensorMeta) -> Tensor:
    return std.full(meta.shape, 0, meta.dtype, meta.device)


def hollow(meta: Any) -> Any:
    """A stand-in, with no memory of its own, for an input that was not saved."""
    if not isinstance(meta, TensorMeta):
        return list(map(hollow, meta)) if isinstance(meta, list) else meta
    return std.expand(zeros(meta.replace(shape=())), meta.shape)


def keep(tensor: Tensor) -> Tensor:
    """An input as it is saved. Memory that other code can change is copied."""
    storage = tensor._storage
    if storage is None:
        tensor._saved = True
        return tensor
    if not storage.foreign or tensor._key is None:
        storage.saved = True
        return tensor
    copy = wrap(copy_of(tensor._data, tensor._meta.device), tensor._meta)
    copy._node = tensor._node
    return copy


def lease(tensor: Tensor) -> Tensor:
    """As `keep`, but a later write to `tensor` does no harm."""
    is_foreign = tensor._storage and tensor._storage.foreign
    return keep(tensor) if is_foreign else leased(tensor)


def keep_result(tensor: Tensor) -> Tensor:
    """The output itself would point back at its node, and so keep the graph alive."""
    other = wrap(tensor._data, tensor._meta)
    other._key, other._node = tensor._key, tensor._node
    other._storage = storage = storage_of(tensor)
    storage.saved = True
    return other


def keep_all(value: Any, each: Callable[[Tensor], Any]) -> Any:
    """Apply `keep`, `keep_result` or `meta_only` to a list or an optional tensor."""
    if type(value) is list:
        return [None if item is None else each(item) for item in value]
    return None if value is None else each(value)


meta_only: Callable[[Tensor], TensorMeta] = attrgetter("_meta")


def undeclared(needed: Node | None, op: Op | None, name: str) -> None:
    """The gradient of an input for which the backward op has no output."""
    if needed and op:
        raise GradientError(
            f"{op.qualified_name} has no gradient for its input {name}; detach() it, "
            "or list it under `no_gradient` if it is meant to have none"
        )


def record(op: Op, parents: Parents, *arguments: Any) -> Node:
    """The node for a call. `arguments` are the inputs, the outputs, then `attrs`."""
    if op.backward:
        return own_indices.cover(op.wiring(parents, *arguments))
    return Node(op, _no_gradient, parents)


def output_nodes(op: Op, node: Node, outputs: Values) -> Values:
    """For each output tensor of a recorded call, the node that takes its gradient."""
    if len(outputs) == 1 and not op.outputs[0].is_list:
        [out] = outputs
        if out is None or not out._meta.inexact:
            return (None,)
        node.meta = out._meta
        return (node,)
    found: list[Any] = []
    for index, out in enumerate(outputs):
        if type(out) is list:
            found.append([_outlet(node, (index, at), t) for at, t in enumerate(out)])
        else:
            found.append(_outlet(node, (index, 0), out))
    return tuple(found)


def _outlet(node: Node, position: tuple[int, int], out: Tensor | None) -> Node | None:
    if out is None or not out._meta.inexact:
        return None
    return Node(None, _collect, (node,), (), (), position, out._meta)


def attach(op: Op, node: Node, outputs: Values) -> None:
    """Make `outputs` require a gradient, which flows into `node`."""
    for index, target in enumerate(output_nodes(op, node, outputs)):
        if type(target) is list:
            for at, each in enumerate(target):
                if each:
                    outputs[index][at]._node = each
        elif target:
            outputs[index]._node = target


def parents_of(
    op: Op, inputs: Values, node_of: Callable[[Any], Any] = attrgetter("_node")
) -> Parents:
    """The node that takes the gradient of each input, be it a tensor or a list."""
    parents: list[Node | None] = []
    for at, value in enumerate(inputs):
        if value is None or not op.inputs[at].differentiable:
            parents.append(None)
        elif type(value) is not list:
            parents.append(node_of(value))
        else:
            nodes = tuple(map(node_of, value))
            parents.append(Node(None, _scatter, nodes) if any(nodes) else None)
    return tuple(parents)


def record_call(
    op: Op, parents: Parents, inputs: Values, outputs: Values, attrs: Values
) -> Node:
    node = record(op, parents, *inputs, *outputs, attrs)
    attach(op, node, outputs)
    return node


def _scatter(node: Node, needs: Parents, grads: Any, results: Values) -> Values:
    return tuple(grads)


def _collect(node: Node, needs: Parents, grad: Any, results: Values) -> Values:
    return (Bundle({node.attrs: grad}),)


def _no_gradient(node: Node, needs: Parents, grad: Any, results: Values) -> Values:
    assert node.op is not None
    raise GradientError(
        f"{node.op.qualified_name} has no gradient; give its spec a `backward`, or "
        "detach() its inputs"
    )
