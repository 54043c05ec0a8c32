"""Adding nodes to a target's graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from opwright.runtime.bridges.registry import Call, Done, Operand, Subgraph, Unsupported
from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.mappers import find_mapper
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import Node, Value, metas_of_values

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Constants = Mapping[Value, "Tensor"]
Judge = Callable[[Node, Constants], "Done | Unsupported"]


class Conversion:
    """One graph, and the handle there of each value so far."""

    def __init__(self, target: str, graph: Subgraph, constants: Constants) -> None:
        self.target, self.graph, self.constants = target, graph, constants
        self.handles: dict[Value, Any] = {}

    def handle(self, value: Value) -> Any:
        """What no node has made is a constant, or else a further input."""
        if value not in self.handles:
            self.handles[value] = (
                self.graph.constant(self._array(value))
                if value in self.constants
                else self.graph.input(value.meta)
            )
        return self.handles[value]

    def attempt(self, node: Node) -> Done | Unsupported:
        op = node.op
        if any([type(leaf) is Value for leaf in attr_leaves(node.attrs)]):
            return Unsupported("one of its attributes is a tensor")
        call = Call(
            op,
            map_tensors(self._operand, node.inputs),
            dict(zip(op.arguments[len(op.inputs) :], node.attrs, strict=True)),
            metas_of_values(node.outputs),
        )
        converter = find_mapper(op, self.target)
        answer = (
            converter(self.graph, call)
            if callable(converter)
            else self.graph.convert(call)
        )
        if isinstance(answer, Unsupported):
            return answer
        if not isinstance(answer, Done):
            raise self._fault(node, f"must answer Done or Unsupported, not {answer!r}")
        if len(answer.outputs) != len(node.outputs):
            raise self._fault(node, f"must give {len(node.outputs)} outputs")
        for value, given in zip(node.outputs, answer.outputs, strict=True):
            values = flatten([value])
            handles = given if type(value) is list else [given] * len(values)
            if len(handles) != len(values) or any([h is None for h in handles]):
                raise self._fault(node, "leaves out an output")
            self.handles.update(zip(values, handles, strict=True))
        return answer

    def add(self, node: Node) -> None:
        """For a node that the target took when it was tried by itself."""
        if isinstance(answer := self.attempt(node), Unsupported):
            raise self._fault(node, f"took a call, then declined it: {answer.reason}")

    def _array(self, value: Value) -> Array:
        with captured_by(None):  # a capture keeps a copy of all that it sees read
            return self.constants[value].numpy()

    def _operand(self, value: Value) -> Operand:
        constant = self._array(value) if value in self.constants else None
        return Operand(value.meta, constant, partial(self.handle, value))

    def _fault(self, node: Node, problem: str) -> KernelError:
        name = node.op.qualified_name
        return KernelError(f"the bridge of {name} to {self.target} {problem}")


def trial(target: str, new_graph: Callable[[], Subgraph]) -> Judge:
    """Tries each node on a new graph, so that one that is declined leaves nothing."""
    return lambda node, known: Conversion(target, new_graph(), known).attempt(node)
