"""Lazy tensors that a function keeps, as it does when it caches a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from opwright.runtime.compiler.flat import flat_program
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.views import take_value
from opwright.runtime.graph import running
from opwright.runtime.graph.nodes import Value
from opwright.runtime.graph.passes import owners
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def settle(program: Program, kept: list[Tensor]) -> None:
    """Give data to those that depend on no argument, gradient or random number."""
    known = program.constants.copy()
    for value, closed in program.closure.items():
        if closed.tensor._key is None or closed.requires_grad:
            del known[value]
    values = [cast(Value, tensor._data) for tensor in kept]
    for node in flat_program(program, outputs=values).nodes:
        if not node.op.random and all([each in known for each in node.reads()]):
            inputs = map_tensors(known.__getitem__, node.inputs)
            outputs = running.compute(node, inputs, running.attrs_at(node, known, {}))
            known.update(zip(flatten(node.outputs), flatten(outputs), strict=True))
    owner = owners(program)
    for tensor, value in zip(kept, values, strict=True):
        if value in known and owner.get(value, value) not in program.closure:
            take_value(tensor, known[value].clone())
            tensor._view = tensor._storage = None
