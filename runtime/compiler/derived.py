"""A fused formula as one node of the graph, with a gradient derived from its ops.

It allows the backward passes that those ops would, were each of them recorded.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.captures import captured, is_whole
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat
from opwright.runtime.compiler.gradients import Differentiable, Saved, arrived
from opwright.runtime.compiler.rows import FUNCTIONS_KEPT, compiled, modelled, resized
from opwright.runtime.compiler.shortening import Rows
from opwright.runtime.core.backprop import freed
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.recorded import below, passed_on
from opwright.runtime.core.tape import Composite, Node, Parents, hollow, lease
from opwright.runtime.core.tracing import flatten
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program
from opwright.runtime.transforms.derivatives import Taped
from opwright.runtime.transforms.reverse import Reverse, source


def derived(
    key: Any, function: Callable[..., Values], metas: list[TensorMeta], large: int
) -> Differentiable | None:
    """`function` as one node of the graph, if all of it fuses. `key` names it."""
    metas, rows = modelled((key, "derived"), partial(_both_passes, function), metas)
    model = _differentiable(captured(key, function, metas, large).program)
    return model and _Formula(model, rows)


def _both_passes(function: Callable[..., Values], *tensors: Tensor) -> list[Any]:
    def run(varied: dict[int, Tensor]) -> list[Tensor]:
        return flatten(function(*(dict(enumerate(tensors)) | varied).values()))

    inexact = {at: each for at, each in enumerate(tensors) if each._meta.inexact}
    taped = Taped("jit", run, inexact, False)
    return [*taped.outputs, *taped.pull(taped.outputs, retain=False)]


@lru_cache(FUNCTIONS_KEPT)
def _differentiable(program: Program) -> Differentiable | None:
    built = Flat(program, None).built([None] * len(program.inputs))
    return Differentiable(program, None) if is_whole(built) else None


class _Formula(Differentiable):
    """What `model` has worked out, for the real rows."""

    def __init__(self, model: Differentiable, rows: Rows | None) -> None:
        vars(self).update(vars(model))
        self.model, self.rows, self._backwards = model, rows, {}
        self.program = resized(model.program, rows)
        self.forward = compiled(model.forward.program, rows)

    def _node(
        self, parents: Parents, inputs: Sequence[Tensor], residuals: list[Tensor]
    ) -> Node:
        node = _Call(None, passed_on, parents)
        node.formula, node.spent = self, set()
        node.held = Saved(list(map(lease, inputs)), residuals)
        return node

    def _backward(self, wanted: Sequence[int], seeded: Sequence[int]) -> Any:
        known, key = self.model._backwards, (wanted, seeded)
        found = known.get(key) or remember(
            known, key, self.model._backward(*key), LAYOUTS_KEPT
        )
        return found._replace(function=compiled(found.function.program, self.rows))

    def stand_ins(self) -> Saved:
        """For a pass that reads no data."""
        residuals = self.forward.metas[len(self.program.outputs) :]
        return Saved(hollow([x.meta for x in self.program.inputs]), hollow(residuals))


class _Call(Composite):
    __slots__ = ("formula", "held", "spent")
    formula: _Formula
    held: Saved | None  # until every saver is spent
    spent: set[int]  # the savers that a pass has gone through without retaining

    def pull_back(self, needs: Parents, grad: Any, retain: bool, again: bool) -> Values:
        formula, (wanted, seeds) = self.formula, arrived(needs, grad)
        savers = _savers(formula.model.program, tuple(map(bool, self.parents)))
        met = [
            at
            for at, each in enumerate(savers)
            if each.inputs.intersection(wanted) and each.outputs.intersection(seeds)
        ]
        if gone := self.spent.intersection(met):
            raise freed(savers[max(gone)].op)
        grads = formula.pull_back(self, self.held or formula.stand_ins(), needs, grad)
        if not retain:
            self.spent.update(met)
            if len(self.spent) == len(savers):
                self.held = None
        return grads


class _Saver(NamedTuple):
    """An op that saves data, between these inputs and outputs of a formula."""

    op: Op
    inputs: set[int]
    outputs: set[int]


@lru_cache(FUNCTIONS_KEPT)
def _savers(program: Program, tracked: tuple[bool, ...]) -> list[_Saver]:
    """Oldest first, if those inputs require a gradient."""
    found: list[_Saver] = []

    def record(*inputs: Tensor) -> None:
        ends = {at: source(x._meta) for at, x in enumerate(inputs) if tracked[at]}
        with Reverse("jit") as trace:
            given = [
                trace.wrap(x, ends[at]) if at in ends else x
                for at, x in enumerate(inputs)
            ]
            roots = list(map(trace.derivative_of, program.run(given, {})))
        paths = [below([root]) for root in roots]
        for node in sorted(below(roots), key=lambda node: node.order):
            if node.op and (node.saved or node.results):
                earlier = below([node])
                reached = {at for at, end in ends.items() if end in earlier}
                fed = {at for at, path in enumerate(paths) if node in path}
                found.append(_Saver(node.op, reached, fed))

    capture(record, *[value.meta for value in program.inputs])
    return found
