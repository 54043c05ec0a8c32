"""Reverse mode, on the generated wiring and the eager backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backprop import propagate
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tape import Node, output_nodes, parents_of, record
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.transforms.base import beside
from opwright.runtime.transforms.differentiating import Derivative
from opwright.runtime.transforms.kinds import Kind

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Reverse(Derivative):
    """The derivative of a tensor is the node that takes its gradient."""

    def differentiate(
        self, kind: Kind, inputs: Values, outputs: Values, given: list[Any]
    ) -> Sequence[Node | None]:
        op, attrs = kind.op, kind.resolved_attrs
        if kind.function:
            return output_nodes(
                op, record(op, tuple(given), *inputs, *outputs, attrs), outputs
            )
        return _recorded(op, inputs, attrs, outputs, given)


def source(meta: TensorMeta) -> Node:
    """A node at which the backward pass ends."""
    return Node(None, None, (), meta=meta)


def gradients(
    seeds: Iterable[tuple[Node | None, Tensor | None]],
    sources: Sequence[Node | None],
    retain: bool = False,
) -> list[Tensor | None]:
    """The gradient that reaches each of `sources`, if any does."""
    pending: dict[Node, Any] = {}
    for node, grad in seeds:
        if node is not None and grad is not None:
            pending[node] = pending[node] + grad if node in pending else grad
    found = propagate(pending, None, retain, False)
    return [found.get(node) if node else None for node in sources]


def pull_back(
    op: Op,
    inputs: Values,
    attrs: Values,
    outputs: Values,
    wanted: Sequence[bool],
    grads: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """The gradients of one call. `wanted`, `grads` and the result are flat lists."""
    sources = [
        source(tensor._meta) if is_wanted else None
        for tensor, is_wanted in zip(flatten(inputs), wanted, strict=True)
    ]
    nodes = _recorded(op, inputs, attrs, outputs, sources)
    return gradients(zip(nodes, grads, strict=True), sources)


def _recorded(
    op: Op, inputs: Values, attrs: Values, outputs: Values, nodes: list[Node | None]
) -> list[Node | None]:
    """The node of each output tensor, given that of each input tensor."""
    parents = parents_of(op, arranged(nodes, inputs), lambda node: node)
    node = record(op, parents, *inputs, *outputs, attrs)
    return beside(output_nodes(op, node, outputs), outputs)
