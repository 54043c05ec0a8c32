"""Batching a formula through its parts, while its declared gradient stays in force."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from opwright.runtime.core.backprop import conform
from opwright.runtime.core.dispatch import apply
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.formulas import metas_of, run_formula
from opwright.runtime.core.inference import DtypeRule, ShapeRule
from opwright.runtime.core.library import INTERFACE, Namespace
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import alias
from opwright.runtime.core.tape import Bundle, Node, Parents, keep
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.transforms.batching import Batch
from opwright.runtime.transforms.kinds import kind_of_call


@cache
def batched_op(op: Op, marks: str) -> Op:
    """`op` for a whole batch. `marks` has a 1 for each input tensor that is batched."""
    if set(marks) - {"0"} != {"1"} or not (op.has_formula and op.backward):
        raise ArgumentError(f"{op.qualified_name} has no batched form {marks!r}")
    return _BatchedOp(op, marks)


@cache
def _namespace(library: str) -> Namespace:
    return Namespace(library, "", interface=INTERFACE)


class _BatchedOp(Op):
    """An ordinary op to the levels below, be they the tape, a transform or a program.

    Its formula is the op's formula batched, and its gradient the op's gradient batched.
    Its attributes are those of one element, resolved.
    """

    def __init__(self, op: Op, marks: str) -> None:
        super().__init__(
            _namespace(op.namespace.library),
            f"{op.name}@{marks}",
            doc=op.doc,
            spec_file=op.spec_file,
            inputs=tuple(p._replace(dtypes=()) for p in op.inputs),
            attrs=tuple(attr._replace(role=None, keyed=True) for attr in op.attrs),
            outputs=tuple(
                out._replace(optional=True) if op.forward else out for out in op.outputs
            ),
            shape=ShapeRule,
            dtype=DtypeRule,
            has_formula=True,
            backward=op.backward,
            random=op.random,
        )
        self._op, self._batched = op, [mark == "1" for mark in marks]
        self.function = lambda *arguments: self.visible(apply(self, arguments))
        self.formula, self.wiring = self._formula, self._wiring

    def _batch(self, inputs: Values) -> Batch:
        tensors = flatten(inputs)
        if len(tensors) != len(self._batched):
            raise ArgumentError(f"it takes {len(self._batched)} tensors")
        return Batch(tensors[self._batched.index(True)].shape[0])

    def _formula(self, *arguments: Any) -> Any:
        inputs, attrs = arguments[: len(self.inputs)], arguments[len(self.inputs) :]
        with self._batch(inputs) as batch:
            inputs = _wrap(batch, inputs, self._batched)
            call = kind_of_call(self._op, inputs, attrs).resolved
            outputs = run_formula(self._op, inputs, call)
            outputs = map_tensors(batch.whole, outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def _wiring(self, parents: Parents, *arguments: Any) -> Node:
        """The node of one element, holding what it saves for the whole batch."""
        inputs, outputs = (
            arguments[: len(self.inputs)],
            arguments[len(self.inputs) : -1],
        )
        batch = self._batch(inputs)
        inputs, outputs = _wrap(batch, inputs, self._batched), map_tensors(
            batch.wrap, outputs
        )
        node = self._op.wiring(parents, *inputs, *outputs, arguments[-1])

        def is_batched(saved: Any) -> bool:
            return not isinstance(saved, TensorMeta) and batch.owns(saved)

        def kept(saved: Any) -> Any:
            return keep(batch.unwrap(saved)) if is_batched(saved) else saved

        def kept_result(saved: Any) -> Any:
            return alias(batch.unwrap(saved)) if is_batched(saved) else saved

        marks = [list(map(is_batched, flatten(v))) for v in (node.saved, node.results)]
        pullback = partial(
            _pullback, node.pullback, batch.size, metas_of(inputs), marks
        )
        saved, results = map_tensors(kept, node.saved), map_tensors(
            kept_result, node.results
        )
        return Node(self, pullback, parents, saved, results, node.attrs)


def _wrap(batch: Batch, values: Values, batched: list[bool]) -> Values:
    pairs = zip(flatten(values), batched, strict=True)
    return arranged(
        [batch.wrap(each) if mark else each for each, mark in pairs], values
    )


def _pullback(
    of_element: Any,
    size: Any,
    metas: Values,
    marks: list[list[bool]],  # what is batched among the saved inputs, and results
    node: Node,
    needs: Parents,
    grad: Any,
    results: Values,
) -> Values:
    def whole(grad: Any, meta: Any) -> Any:
        if grad is None or meta is None:
            return None
        if isinstance(meta, list):
            return list(map(whole, grad, meta))
        return batch.whole(conform(grad, meta))

    with Batch(size) as batch:
        if isinstance(grad, Bundle):
            grad = Bundle({at: batch.wrap(each) for at, each in grad.items()})
        else:
            grad = batch.wrap(grad)
        saved = _wrap(batch, node.saved, marks[0])
        element = Node(node.op, of_element, needs, saved, (), node.attrs)
        grads = of_element(element, needs, grad, _wrap(batch, results, marks[1]))
        # The backward pass then sums over the batch for an input that was shared.
        triples = zip(needs, grads, metas, strict=True)
        return tuple(
            [whole(each, meta) if need else None for need, each, meta in triples]
        )
