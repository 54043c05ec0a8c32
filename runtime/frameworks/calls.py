"""One call of an op, with the derivatives and the batching that its spec gives.

The functions at the end are written for our own tensors. `Framework.run` turns each
into native ops, which the framework can then differentiate and batch again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from opwright.runtime.core import dispatch
from opwright.runtime.core.dtypes import as_dtype, is_inexact
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.inplace import overwrite
from opwright.runtime.core.library import find_op, std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.transforms.forward import Forward
from opwright.runtime.transforms.kinds import kind_of_call
from opwright.runtime.transforms.mapping import vmap
from opwright.runtime.transforms.reverse import pull_back

if TYPE_CHECKING:
    from opwright.runtime.frameworks.framework import Framework

Flat = Sequence[Any]  # an item for each tensor among the inputs, or the outputs


@dataclass(eq=False)
class Call:
    """Frameworks pass flat lists of tensors, and this knows how the op arranges them."""

    framework: Framework
    op: Op
    inputs: Values  # True for each tensor
    attrs: Values
    outputs: Values = ()  # likewise, once it has run

    @classmethod
    def of(cls, framework: Framework, op: Op, inputs: Values, attrs: Values) -> Self:
        return cls(framework, op, map_tensors(lambda _: True, inputs), attrs)

    def forward(self, tensors: Flat) -> list[Any]:
        """The outputs, with no regard for gradients."""
        call = self.op, arranged(tensors, self.inputs), self.attrs
        return self.flat(self.framework.run(outputs_of, *call, tracked=False))

    def batched(self, tensors: Flat, axes: Sequence[int | None]) -> list[Any]:
        """The outputs for a batch, which comes first in each."""
        call = self.op, arranged(tensors, self.inputs), self.attrs
        return self.flat(self.framework.run(mapped, *call, tuple(axes)))

    def pull(self, inputs: Flat, outputs: Flat, wanted: Flat, grads: Flat) -> Flat:
        """The gradient of each input. None stands for zeros, in `grads` too."""
        call = self._whole(inputs, outputs)
        found: Flat = self.framework.run(_pull, *call, tuple(wanted), tuple(grads))
        return found

    def push(self, inputs: Flat, outputs: Flat, tangents: Flat) -> Flat:
        """The tangent of each output. None stands for zeros, in `tangents` too."""
        found: Flat = self.framework.run(_push, *self._whole(inputs, outputs), tangents)
        return found

    def differentiable(self) -> list[bool]:
        pairs = zip(self.op.inputs, self.inputs, strict=True)
        return [p.differentiable for p, given in pairs for _ in flatten([given])]

    def read(self) -> list[bool]:
        """Which of the inputs, and then of the outputs, the gradient may read."""
        sources = _sources(self.op)
        return [
            (kind, at) in sources
            for kind, values in (("input", self.inputs), ("output", self.outputs))
            for at, value in enumerate(values)
            for _ in flatten([value])
        ]

    def flat(self, outputs: Values) -> list[Any]:
        self.outputs = map_tensors(lambda _: True, outputs)
        return flatten(outputs)

    def _whole(self, inputs: Flat, outputs: Flat) -> Values:
        op, results = self.op, list(arranged(outputs, self.outputs))
        sources = _sources(op)
        for at, output in enumerate(op.outputs):
            is_read = output.intermediate and ("output", at) in sources
            if is_read and ("grad", at) not in sources:
                guard = partial(self._guarded, output.name)
                [results[at]] = map_tensors(guard, [results[at]])
        return op, arranged(inputs, self.inputs), self.attrs, tuple(results)

    def _guarded(self, name: str, tensor: Any) -> Any:
        framework = self.framework
        if not is_inexact(as_dtype(framework.own_dtype(tensor.dtype))):
            return tensor
        problem = f"{self.op.qualified_name} has no gradient through its output {name}"
        call = WithoutTangent(framework, find_op("assign"), (True,), (), (), problem)
        return framework.apply(call, [tensor])[0]


@dataclass(eq=False)
class WithoutTangent(Call):
    """A copy of an output whose tangent `_push` made up, which refuses to pass it on."""

    problem: str = ""

    def push(self, inputs: Flat, outputs: Flat, tangents: Flat) -> Flat:
        raise GradientError(self.problem)


def differentiable(
    framework: Framework, op: Op, inputs: Values, attrs: Values
) -> Values:
    """Every output of `op`, such that the framework uses the spec's derivatives."""
    call = Call.of(framework, op, inputs, attrs)
    results = framework.apply(call, flatten(inputs))
    return arranged(results, call.outputs)


def results_of(op: Op, inputs: Values, attrs: Values) -> Any:
    """What the wrapper of `op` returns."""
    if op.inplace and op.name.endswith("_"):
        return overwrite(op, *inputs, *attrs)
    return op.visible(dispatch.apply(op, (*inputs, *attrs)))


def mapped(op: Op, inputs: Values, attrs: Values, axes: tuple[Any, ...]) -> Values:
    def element(*tensors: Any) -> Values:
        return outputs_of(op, arranged(tensors, inputs), attrs)

    outputs: Values = vmap(element, axes)(*flatten(inputs))
    return outputs


def _sources(op: Op) -> Values:
    """Where the backward op of `op` takes its arguments from."""
    return op.sibling(op.backward).sources if op.backward else ()


def _pull(
    op: Op, inputs: Values, attrs: Values, outputs: Values, wanted: Flat, grads: Flat
) -> Flat:
    attrs = kind_of_call(op, inputs, attrs).resolved_attrs
    return pull_back(op, inputs, attrs, outputs, wanted, grads)


def _push(op: Op, inputs: Values, attrs: Values, outputs: Values, given: Flat) -> Flat:
    kind = kind_of_call(op, inputs, attrs)
    tangents = list(Forward("jvp").differentiate(kind, inputs, outputs, list(given)))
    owners = [o for o, v in zip(op.outputs, outputs, strict=True) for _ in flatten([v])]
    for at, (owner, out) in enumerate(zip(owners, flatten(outputs), strict=True)):
        if isinstance(tangents[at], GradientError):
            # A framework wants every tangent, even of an output that nothing uses.
            if not owner.intermediate:
                raise tangents[at]
            tangents[at] = std.full(out.shape, math.nan, out.dtype)
    return tangents
