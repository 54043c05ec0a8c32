"""Saying a program in the ops that a target takes, as far as formulas allow."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from opwright.runtime.bridges.converting import Constants, Judge
from opwright.runtime.bridges.fusing import fuse
from opwright.runtime.bridges.registry import Done, Unsupported
from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import has_registered_kernel
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph import passes, rewriting
from opwright.runtime.graph.decomposing import Lowering
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.running import twin_attrs

Answers = dict[Value, "Done | Unsupported"]  # by the first output of a node


class Lowered(NamedTuple):
    program: Program
    answers: Answers

    def answer(self, node: Node) -> Done | Unsupported:
        return self.answers.get(_first(node)) or Unsupported("it has no results")


def lower(program: Program, judge: Judge, splits: bool) -> Lowered:
    """An op that `judge` declines gives way to its formula, if all of that is taken.

    With `splits`, so does an op that has no kernel if only a part is. No gradient is
    taken of the result.
    """
    lowering = _Lowering(judge, splits)

    def takes(node: Node, constants: Constants) -> bool:
        if isinstance(answer := judge(node, constants), Done):
            lowering.answers[_first(node)] = answer
        return isinstance(answer, Done)

    def note_constants(node: Node, inputs: Values, _: Values) -> None:
        for old, new in zip(flatten(node.inputs), flatten(inputs), strict=True):
            if old in program.constants:
                lowering.known[lowering.value(new)] = program.constants[old]

    nodes = [Node(n.op, n.inputs, n.attrs, n.outputs, n.source) for n in program.nodes]
    program = passes.remove_dead(replace(program, nodes=nodes, closure={}))
    # Patterns are sought twice: formulas hide some, and expanding them spoils others.
    lowered = rewriting.rewrite(fuse(program, takes), note_constants, None, lowering)
    lowered = passes.remove_dead(passes.merge_common(lowered))
    return Lowered(fuse(lowered, takes), lowering.answers)


def _first(node: Node) -> Any:
    return next(iter(flatten(node.outputs)), None)


class _Lowering(Lowering):
    def __init__(self, judge: Judge, splits: bool) -> None:
        super().__init__(())
        self.judge, self.splits = judge, splits
        self.known = self.outside.constants
        self.answers: Answers = {}

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if op.twin_of:
            op, attrs = op.sibling(op.twin_of), twin_attrs(op, attrs)
        whole = self.node(op, inputs, attrs)
        if passes.fold(whole, self.known):
            return map_tensors(self.tensor, whole.outputs)
        start, assumed = len(self.nodes), len(self.conditions)

        def undo() -> None:
            del self.nodes[start:]
            while len(self.conditions) > assumed:
                self.conditions.popitem()

        call = self.inferred(op, inputs, attrs).call
        outputs = self.append(op, tuple(map(self._cast, inputs, call.inputs)), attrs)
        answer = self.judge(self.nodes[-1], self.known)
        if isinstance(answer, Done):
            self.answers[_first(self.nodes[-1])] = answer
            return outputs
        undo()
        if self._has_formula(op, attrs):
            outputs = self._by_formula(op, inputs, call)
            obstacle = self._obstacle(start)
            if obstacle is None or (self.splits and not (op.kernels or op.random)):
                return tuple(map(self._as_declared, outputs, whole.outputs))
            undo()
            # Where nothing but the op's name differs, the first reason says it all.
            if not obstacle.reason.endswith(answer.reason) or not op.kernels:
                answer = obstacle
        self.nodes.append(whole)
        self.answers[_first(whole)] = answer
        return map_tensors(self.tensor, whole.outputs)

    def append(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if op.twin_of:  # the base class fits a formula's results with primitives
            return self.apply(op, inputs, attrs)
        return super().append(op, inputs, attrs)

    def _has_formula(self, op: Op, attrs: Values) -> bool:
        is_replaced = self.splits and has_registered_kernel(op)
        return op.has_formula and not has_tensors(attrs) and not is_replaced

    def _cast(self, given: Any, meta: Any) -> Any:
        if type(given) is list:
            return list(map(self._cast, given, meta))
        if given is None or given._meta.dtype == meta.dtype:
            return given
        return self.apply(find_op("cast"), (given,), (meta.dtype,))[0]

    def _obstacle(self, start: int) -> Unsupported | None:
        """Why the nodes from `start` on are not all taken."""
        for node in self.nodes[start:]:
            if isinstance(answer := self.answers[_first(node)], Unsupported):
                if answer.reason.startswith("its formula needs "):
                    return answer
                name = node.op.qualified_name
                return Unsupported(f"its formula needs {name}, and {answer.reason}")
        return None
