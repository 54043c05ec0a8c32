"""Lowering each op of a program to primitives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import names_in
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.views import fresh
from opwright.runtime.graph.nodes import Origin, Value, op_of
from opwright.runtime.graph.passes import remove_dead
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.graph.rewriting import rewrite
from opwright.runtime.graph.spreading import spread

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program


def decompose(program: Program, keep: Iterable[Any]) -> Program:
    kept = [keep] if isinstance(keep, str) or callable(keep) else keep
    return remove_dead(rewrite(program, None, None, Lowering(map(_as_op, kept))))


def _as_op(given: Any) -> Op:
    """The op that a name or a generated function stands for."""
    if isinstance(given, Op):
        return given
    if isinstance(given, str):
        return find_op(given)
    if op := op_of(given):
        return op
    raise ArgumentError(f"{given!r} is not an op")


class Lowering(Recorder):
    """Records each op as primitives."""

    def __init__(self, keep: Iterable[Op]) -> None:
        super().__init__()
        self._keep = set(keep)

    def call(self, op: Op, key: Any, inputs: Values, attrs: Values) -> Any:
        return super().call(op, None, inputs, attrs)  # no key, so it comes to `apply`

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if op.twin_of or op in self._keep:
            return self.append(op, inputs, attrs)
        if op.primitive and not any(out.intermediate for out in op.outputs):
            return self._as_primitive(op, inputs, attrs)
        # The formula of a random op need not draw what its kernel draws.
        draws = op.random and (op.kernels or op.backward)
        if not op.has_formula or has_tensors(attrs) or draws:
            return self.append(op, inputs, attrs)
        whole, start = self.node(op, inputs, attrs), len(self.nodes)
        call = self.inferred(op, inputs, attrs).call
        outputs = self._by_formula(op, inputs, call)
        outputs = tuple(map(self._as_declared, outputs, whole.outputs))
        if not op.backward or op.view:  # a view only selects, whatever it declares
            return outputs
        metas = map_tensors(lambda tensor: Value(tensor._meta, self), outputs)
        whole.outputs = metas
        origins = [Origin(whole, at) for at in range(len(flatten(outputs)))]
        return self.keep_gradients(outputs, origins, start)

    def _by_formula(self, op: Op, inputs: Values, call: Resolved) -> Values:
        own = map_tensors(lambda each: self.tensor(self.value(each)), inputs)
        return map_tensors(fresh, run_formula(op, own, call))

    def _as_primitive(self, op: Op, inputs: Values, attrs: Values) -> Values:
        primitive = op.sibling(op.primitive or "")
        call = self.inferred(op, inputs, attrs).call
        inputs = tuple(map(self._fitted, inputs, spread(op, call.inputs, call.attrs)))
        pairs = zip(op.attrs, attrs, strict=True)
        attrs = tuple([value for attr, value in pairs if attr.name != op.align])
        return self.append(primitive, inputs, attrs)

    def _as_declared(self, given: Any, value: Any) -> Any:
        """A formula's result, with the sizes that the op's own rule knows better."""
        if type(given) is list:
            return list(map(self._as_declared, given, value))
        if given is None or given._meta is value.meta or not given._meta.symbolic:
            return given
        if not names_in(*value.meta.shape) <= names_in(*given.shape):
            return given
        return self.append(find_op("reshape_p"), (given,), (value.meta.shape,))[0]

    def _fitted(self, given: Any, meta: Any) -> Any:
        if type(given) is list:
            return list(map(self._fitted, given, meta))
        tensor: Tensor = given
        if tensor is not None and tensor._meta.dtype != meta.dtype:
            [tensor] = self.append(find_op("cast_p"), (tensor,), (meta.dtype,))
        if tensor is not None and tensor._meta is not meta:
            [tensor] = self.append(find_op("broadcast_p"), (tensor,), (meta.shape,))
        return tensor
