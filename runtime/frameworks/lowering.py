"""Lowering a program until a framework can say each of its nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.decomposing import Lowering
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.rewriting import rewrite

if TYPE_CHECKING:
    from opwright.runtime.frameworks.framework import Framework


def lower(program: Program, framework: Framework, tracked: bool) -> Program:
    """`program` in mapped ops and kernels, and in the calls that `declares` keeps."""
    return rewrite(program, None, None, _Mapping(framework, tracked)).optimize()


def declares(framework: Framework, op: Op, inputs: Values) -> bool:
    """Whether the framework must be told the gradient of a call, and not derive it."""
    metas = flatten(
        v for p, v in zip(op.inputs, inputs, strict=True) if p.differentiable
    )
    if not any(meta.inexact for meta in metas):
        return False
    if mapper := framework.mapper(op, inputs):
        if mapper is framework.mappers.get(op.qualified_name):
            return op.name in framework.declared
        return bool(op.backward) or not op.has_formula
    # A view only selects, whatever it declares.
    return not op.has_formula or bool(op.backward and not op.view)


class _Mapping(Lowering):
    """Unlike primitives, mapped ops are left to broadcast, which costs them nothing."""

    def __init__(self, framework: Framework, tracked: bool) -> None:
        super().__init__(())
        self._framework, self._tracked = framework, tracked

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        metas = metas_of(inputs)
        if has_tensors(attrs) or (
            self._tracked and declares(self._framework, op, metas)
        ):
            return self.append(op, inputs, attrs)
        call = self.inferred(op, inputs, attrs).call
        if mapper := self._framework.mapper(op, metas):
            if mapper is not self._framework.mappers.get(op.qualified_name):
                inputs = self._detached(op, inputs)
            # Promotion is the spec's. It keeps each shape, so this only casts.
            return self.append(op, tuple(map(self._fitted, inputs, call.inputs)), attrs)
        if not op.has_formula:
            return self.append(op, inputs, attrs)
        whole = self.node(op, inputs, attrs)
        outputs = self._by_formula(op, inputs, call)
        return tuple(map(self._as_declared, outputs, whole.outputs))

    def _detached(self, op: Op, inputs: Values) -> Values:
        def stop(tensor: object) -> object:
            return self.append(find_op("stop_gradient"), (tensor,), ())[0]

        return tuple(
            value if p.differentiable else map_tensors(stop, [value])[0]
            for p, value in zip(op.inputs, inputs, strict=True)
        )
