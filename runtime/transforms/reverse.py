"""Reverse mode, on the generated wiring and the eager backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backprop import propagate
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tape import Node, output_nodes, parents_of, record
from opwright.runtime.core.tracing import flatten
from opwright.runtime.transforms.base import Derivative, arranged, beside

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Reverse(Derivative):
    """The derivative of a tensor is the node that takes its gradient."""

    def differentiate(
        self, op: Op, inputs: Values, attrs: Values, outputs: Values, given: Values
    ) -> Values:
        nodes = _recorded(op, inputs, attrs, outputs, given)
        return self.wrap_all(op, outputs, nodes)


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
    nodes = _recorded(op, inputs, attrs, outputs, arranged(sources, inputs))
    return gradients(zip(beside(nodes, outputs), grads, strict=True), sources)


def _recorded(
    op: Op, inputs: Values, attrs: Values, outputs: Values, nodes: Values
) -> Values:
    """The node of each output, given that of each input."""
    if list in map(type, nodes):
        nodes = parents_of(op, nodes, lambda node: node)
    return output_nodes(op, record(op, nodes, *inputs, *outputs, attrs), outputs)
