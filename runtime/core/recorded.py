"""A formula that is recorded op by op, and yet behaves as one op."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from opwright.runtime.core.backprop import propagate
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import Storage, alias, storage_of, tick
from opwright.runtime.core.tape import Node, Parents, lease
from opwright.runtime.core.tracing import arranged, flatten

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Position: TypeAlias = "tuple[int, int]"  # of a tensor among the outputs
Seeds: TypeAlias = "dict[Position, Tensor]"  # the gradients that have reached them


def run_recorded(op: Op, inputs: Values, call: Resolved) -> Values:
    """The outputs, with a node for each op in the formula.

    Those keep the values that they save, whatever is written to an input or an output.
    """
    start = tick()
    outputs = run_formula(op, inputs, call)
    if op.view:
        return outputs
    tensors = flatten(outputs)
    exposed = set(map(storage_of, flatten(inputs) + tensors))
    for node in below([out._node for out in tensors], start):
        if node.saved:
            node.saved = tuple(_leased(node.saved, exposed))
        if node.results:
            node.results = tuple(_leased(node.results, exposed))
    # No gradient goes this way. As with one node, a pass for any input visits any output.
    whole = Node(None, None, tuple([each._node for each in flatten(inputs)]))
    for out in tensors:
        out._view = None  # a later write must not reach back into the formula
        if out._node:  # nor may one output depend on another
            out._node = Node(None, passed_on, (out._node, whole), meta=out._meta)
    return outputs


def _leased(values: Iterable[Any], exposed: set[Storage]) -> list[Any]:
    kept = []
    for each in values:
        if type(each) is list:
            each = _leased(each, exposed)
        elif getattr(each, "_storage", None) in exposed:
            each = lease(each)
        kept.append(each)
    return kept


def gated(inputs: Values) -> Values:
    """The inputs, each behind a node that adds up what one formula sends back to it.

    A staged backward pass gives such sums too, so both round alike.
    """

    def gate(tensor: Tensor) -> Tensor:
        if tensor._node:
            tensor = alias(tensor)
            tensor._node = Node(None, _copied, (tensor._node,), meta=tensor._meta)
        return tensor

    # Newer nodes run first, and the first input's must.
    gates = list(map(gate, reversed(flatten(inputs))))
    return arranged(gates[::-1], inputs)


class Subgraph(NamedTuple):
    """The nodes of one call, from those of its outputs to a gate for each input."""

    roots: dict[Position, Node]
    gates: Parents

    def pull_back(
        self, needs: Parents, seeds: Seeds, retain: bool, again: bool
    ) -> Values:
        gates = [need and gate for need, gate in zip(needs, self.gates, strict=False)]
        pending = {self.roots[at]: grad for at, grad in seeds.items()}
        found = propagate(pending, set(filter(None, gates)), retain, again)
        return tuple([std.assign(found[g]) if g in found else None for g in gates])


def roots_of(outputs: Sequence[Any]) -> dict[Position, Node]:
    return {
        (index, at): out._node
        for index, value in enumerate(outputs)
        for at, out in enumerate(value if type(value) is list else [value])
        if out is not None and out._node
    }


def below(roots: Iterable[Node | None], since: float = 0) -> set[Node]:
    """The nodes made since that time that a gradient reaches from `roots`, and those."""
    seen, stack = set(), list(roots)
    while stack:
        node = stack.pop()
        if node is not None and node.order > since and node not in seen:
            seen.add(node)
            stack += node.parents
    return seen


def passed_on(node: Node, needs: Parents, grad: Tensor, results: Values) -> Values:
    return (grad,)


def _copied(node: Node, needs: Parents, grad: Tensor, results: Values) -> Values:
    return (std.assign(grad),)
