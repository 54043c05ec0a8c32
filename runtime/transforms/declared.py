"""Batching a formula through its parts, while its declared gradient stays in force."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.inference import DtypeRule, ShapeRule
from opwright.runtime.core.library import INTERFACE, Namespace
from opwright.runtime.core.op import Input, Op, Values
from opwright.runtime.core.plans import parents_of
from opwright.runtime.core.storage import alias
from opwright.runtime.core.tape import (
    Node,
    Parents,
    attach,
    keep,
    no_grad,
    recording,
)
from opwright.runtime.core.tracing import flatten, map_tensors, newest_trace
from opwright.runtime.transforms.base import (
    Transform,
    arranged,
    beside,
    by_formula,
    resolved,
)
from opwright.runtime.transforms.reverse import pull_back

if TYPE_CHECKING:
    from collections.abc import Callable

    from opwright.generated.tensor import Tensor
    from opwright.runtime.transforms.batching import Batch


class WholeBatch(Op):
    """A call for a whole batch, as one op to the levels below.

    Its formula is the op's formula batched, and its gradient the op's gradient batched.
    """

    def __init__(
        self, op: Op, attrs: Values, batched: list[bool], new_batch: Callable[[], Batch]
    ) -> None:
        super().__init__(
            Namespace(op.namespace.library, "", interface=INTERFACE),
            op.name,
            doc=op.doc,
            spec_file=op.spec_file,
            inputs=tuple(Input(*p[:3], (), p.differentiable) for p in op.inputs),
            outputs=op.outputs,
            shape=ShapeRule,
            dtype=DtypeRule,
            has_formula=True,
            backward=op.backward,
            random=op.random,
        )
        self._op, self._attrs = op, attrs
        self._batched, self._new_batch = batched, new_batch
        self.formula, self.wiring = self._formula, self._wiring

    def run(self, inputs: Values) -> Values:
        trace = newest_trace(flatten(inputs))
        if isinstance(trace, Transform):
            return trace.apply(self, inputs, ())
        if trace is not None and recording():
            # A program holds only ops of libraries, and may be differentiated later.
            with self._new_batch() as batch:
                outputs = batch.looped(self._op, self._wrap(batch, inputs), self._attrs)
                return map_tensors(batch.whole, outputs)
        with no_grad():
            outputs = map_tensors(alias, self._by_parts(inputs))
        parents = parents_of(self, inputs, lambda tensor: tensor._node)
        if recording() and any(parents):
            attach(self, self._wiring(parents, *inputs, *outputs, ()), outputs)
        return outputs

    def _wrap(self, batch: Batch, inputs: Values) -> Values:
        pairs = zip(flatten(inputs), self._batched, strict=True)
        return arranged([batch.wrap(t) if is_in else t for t, is_in in pairs], inputs)

    def _by_parts(self, inputs: Values) -> Values:
        with self._new_batch() as batch:
            outputs = by_formula(self._op, self._wrap(batch, inputs), self._attrs)
            return map_tensors(batch.separate, outputs)

    def _formula(self, *inputs: Any) -> Any:
        outputs = self._by_parts(inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def _wiring(self, parents: Parents, *arguments: Any) -> Node:
        count = len(self.inputs)
        saved = map_tensors(keep, arguments[:count])
        results = map_tensors(alias, arguments[count:-1])
        return Node(self, self._pullback, parents, saved, results)

    def _pullback(
        self, node: Node, needs: Parents, grad: Any, results: Values
    ) -> Values:
        wanted = [
            (
                (need.parents if need else [None] * len(value))
                if type(value) is list
                else need
            )
            for need, value in zip(needs, node.saved, strict=True)
        ]
        grads: list[Tensor | None] = [grad]
        if isinstance(grad, dict):
            grads = [
                grad.get((index, at))
                for index, out in enumerate(results)
                for at in range(len(flatten([out])))
            ]
        with self._new_batch() as batch:
            inputs = self._wrap(batch, node.saved)
            found = pull_back(
                self._op,
                inputs,
                resolved(self._op, inputs, self._attrs),
                map_tensors(batch.wrap, results),
                [each is not None for each in beside(tuple(wanted), inputs)],
                [None if each is None else batch.wrap(each) for each in grads],
            )
            # The backward pass sums over the batch for an input that was shared.
            return arranged([g if g is None else batch.whole(g) for g in found], inputs)
