"""An op as a function between the tensors that have gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.backprop import gradients
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case, labels, owners
from opwright.runtime.verify.outcomes import Failure, Inapplicable, Unchecked
from opwright.runtime.verify.references import defined, promoted

Function = Callable[[list[Any]], list[Any]]


class Smooth(NamedTuple):
    """That function, and the point at which a case calls it."""

    case: Case
    function: Function
    names: list[str]
    point: list[Array]
    chosen: Sequence[int] = ()  # the positions of `point` among the input tensors
    results: Sequence[int] = ()  # and of its results among the output tensors

    def tensors(self, point: Sequence[Array], tracked: bool = False) -> list[Any]:
        tensors = [self.case.tensor(np.asarray(array)) for array in point]
        for tensor in tensors if tracked else ():
            tensor.requires_grad = True
        return tensors

    def point_of(self, case: Case) -> list[Array]:
        """The point at which a like case calls it."""
        leaves = flatten(case.inputs)
        return [leaves[at] for at in self.chosen]

    def __call__(self, point: Sequence[Array]) -> list[Array]:
        return [out.numpy() for out in self.function(self.tensors(point))]

    def differenced(self, point: Sequence[Array]) -> list[Array]:
        """The values whose differences the gradient must match."""
        case, own = self.case, self(point)
        if not spec.part(case.op, "surrogate"):
            return own
        leaves = flatten(case.inputs)
        for at, array in zip(self.chosen, point, strict=True):
            leaves[at] = np.asarray(array)
        moved = case.but(inputs=arranged(leaves, case.inputs))
        given = defined(case, "surrogate", promoted(moved))
        names = labels(case.op.outputs, case.outputs)
        found = []
        for at, result in zip(self.results, own, strict=True):
            found.append(given.get(names[at], result))
            if found[-1].shape != result.shape:
                raise Failure(
                    f"{names[at]} has shape {list(result.shape)}, but the surrogate "
                    f"gives {list(found[-1].shape)}"
                )
        return found

    def pullback(
        self, tensors: list[Any], weights: list[Any], create_graph: bool = False
    ) -> list[Any]:
        try:
            outputs = self.function(tensors)
            return gradients(outputs, tensors, weights, create_graph=create_graph)
        except GradientError as error:
            if " has no gradient" in str(error):  # refused, and so not wrong
                raise Unchecked(str(error)) from error
            raise

    def gradient(self, weights: list[Array]) -> list[Array]:
        found = self.pullback(self.tensors(self.point, True), self.tensors(weights))
        return [each.numpy() for each in found]


def has_gradient(op: Op) -> bool:
    """Whether the spec says, or implies, that the op can be differentiated."""
    return (
        not op.forward
        and not op.name.endswith("_")
        and any(p.differentiable for p in op.inputs)
    )


def _graded_outputs(op: Op) -> list[int]:
    if op.backward:
        return [at for kind, at in op.sibling(op.backward).sources if kind == "grad"]
    stored = [name for _, name in op.updates]
    return [
        at
        for at, out in enumerate(op.outputs)
        if not out.intermediate and out.name not in stored
    ]


def without_gradient(op: Op) -> list[int]:
    """The inputs that should have a gradient, but have none in the backward op."""
    served = op.sibling(op.backward).targets if op.backward else range(len(op.inputs))
    return [
        at for at, p in enumerate(op.inputs) if p.differentiable and at not in served
    ]


def smooth(case: Case) -> Smooth:
    op, leaves = case.op, flatten(case.inputs)
    left_out = [
        op.arguments.index(source) for source, _ in op.updates
    ] + without_gradient(op)
    chosen = [
        at
        for at, owner in enumerate(owners(case.inputs))
        if op.inputs[owner].differentiable
        and owner not in left_out
        and is_inexact(leaves[at].dtype)
    ]
    graded = _graded_outputs(op)
    pairs = enumerate(zip(owners(case.outputs), flatten(case.outputs), strict=True))
    results = [
        at for at, (owner, out) in pairs if owner in graded and is_inexact(out.dtype)
    ]
    if not (chosen and results):
        raise Inapplicable

    def function(tensors: list[Any]) -> list[Any]:
        given = dict(zip(chosen, tensors, strict=True))
        inputs = [
            given[at] if at in given else case.tensor(a) for at, a in enumerate(leaves)
        ]
        outputs = flatten(case.apply(arranged(inputs, case.inputs)))
        return [outputs[at] for at in results]

    names = labels(op.inputs, case.inputs)
    point = [leaves[at] for at in chosen]
    return Smooth(case, function, [names[at] for at in chosen], point, chosen, results)
