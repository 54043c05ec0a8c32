"""Running an op's formula, on tensors or on metas alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import attr_leaves, has_tensors
from opwright.runtime.core.backprop import conform
from opwright.runtime.core.dtypes import FLOAT32, is_half
from opwright.runtime.core.errors import KernelError, TraceError
from opwright.runtime.core.inference import Resolved, apply_rules, resolve
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import assume, assumptions, names_in
from opwright.runtime.core.storage import alias
from opwright.runtime.core.tape import meta_only, reset_recording, set_recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import (
    Trace,
    Traced,
    flatten,
    is_followed,
    map_tensors,
    traced,
)
from opwright.runtime.core.views import overlaps

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def metas_of(values: Values) -> Values:
    return map_tensors(meta_only, values)


def run_formula(op: Op, inputs: Values, call: Resolved) -> Values:
    """The outputs of `op`, computed by other ops."""
    given = inputs
    inputs = tuple(
        [
            value if p.differentiable else map_tensors(_constant, [value])[0]
            for p, value in zip(op.inputs, inputs, strict=True)
        ]
    )
    if op.dtype.unify != "equal":
        inputs = tuple(map(cast_like, inputs, call.inputs))
    if op.accumulate and any(is_half(meta.dtype) for meta in flatten(call.inputs)):
        outputs = _evaluate(op, map_tensors(_widen, inputs), call.attrs)
        outputs = tuple(map(cast_like, outputs, output_metas(op, call)))
    else:
        outputs = _evaluate(op, inputs, call.attrs)
    return _unshared(op, _fitted(op, outputs, given), given)


def run_unrecorded(op: Op, inputs: Values, call: Resolved) -> Values:
    """The outputs, with no history: there is none, or a declared gradient instead."""
    token = set_recording(False)
    try:
        outputs = run_formula(op, inputs, call)
    finally:
        reset_recording(token)
    for out in flatten(outputs):
        out._view = None  # a later write must not reach back into the formula
    return outputs


def infer(op: Op, inputs: Values, attrs: Values) -> Values:
    """The metas of the outputs of `op`, for inputs with these metas."""
    return output_metas(op, resolve(op, inputs, attrs))


def output_metas(op: Op, call: Resolved) -> Values:
    if op.shape.infer and op.dtype.infer:
        return apply_rules(op, call)
    trace = _MetaTrace(takes_creation=True)
    try:
        metas = trace.follow(op, call)
        if not trace.has_created or _size_names(metas) <= _size_names(call.inputs):
            return metas
    except TraceError:
        if not trace.has_created:
            raise
    # The formula needs the values of a tensor that it makes, as `nonzero(eye(n))` does.
    return _MetaTrace(takes_creation=False).follow(op, call)


def _size_names(metas: Values) -> set[str]:
    return names_in(*[size for meta in flatten(metas) for size in meta.shape])


def _given_names(call: Resolved) -> set[str]:
    return _size_names(call.inputs) | names_in(*attr_leaves(call.attrs))


class _MetaTrace(Trace):
    """Follows metas through ops, and computes nothing."""

    def __init__(self, takes_creation: bool) -> None:
        super().__init__()
        self.takes_creation = takes_creation
        self.has_created = False

    def follow(self, op: Op, call: Resolved) -> Values:
        with self.as_ambient(), assumptions() as assumed:
            inputs = map_tensors(self.tensor, call.inputs)
            outputs = _fitted(op, _evaluate(op, inputs, call.attrs), inputs)
        for condition in assumed:
            # Only the formula's own run finds any other size, and checks it.
            if names_in(condition.size) <= _given_names(call):
                assume(condition)
        return metas_of(outputs)

    def tensor(self, meta: Any) -> Tensor:
        return traced(Traced(self), meta)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if self.takes_creation and self.has_created:
            if has_tensors(attrs):
                raise TraceError("an attribute needs the value of a tensor")
        self.has_created = self.has_created or not op.inputs
        return map_tensors(self.tensor, infer(op, metas_of(inputs), attrs))


def _evaluate(op: Op, inputs: Values, attrs: Values) -> Values:
    if op.forward and len(op.outputs) > 1:  # an absent input gets no gradient
        given = dict(zip(op.arguments, inputs, strict=False))
        attrs += ([given.get(name or "", ...) is not None for name in op.gradient_of],)
    result = op.formula(*inputs, *attrs)
    results = (result,) if len(op.outputs) == 1 else result or ()
    if not isinstance(results, tuple | list) or len(results) != len(op.outputs):
        raise KernelError(f"the formula must give {len(op.outputs)} results")
    outputs = []
    for out, value in zip(op.outputs, results, strict=True):
        if out.is_list and isinstance(value, tuple | list):
            value = list(value)
        elif out.is_list or not isinstance(value, TensorBase):
            if value is not None or not (out.optional or op.forward):
                kind = "a list of tensors" if out.is_list else "a tensor"
                raise KernelError(
                    f"the formula gave {type(value).__name__} as {out.name}, not {kind}"
                )
        outputs.append(value)
    return tuple(outputs)


def _fitted(op: Op, outputs: Values, inputs: Values) -> Values:
    """For a backward op, each gradient in the shape and dtype of its tensor."""
    if not op.gradient_of:
        return outputs
    return tuple(
        grad if name is None else _fit(grad, inputs[op.arguments.index(name)])
        for grad, name in zip(outputs, op.gradient_of, strict=True)
    )


def _fit(grad: Any, like: Any) -> Any:
    if grad is None or like is None:
        return None
    if isinstance(like, list):
        return list(map(_fit, grad, like))
    return grad if grad._meta is like._meta else conform(grad, like._meta)


def _unshared(op: Op, outputs: Values, inputs: Values) -> Values:
    """Outputs that are no input or view of one, unless the op is a view."""
    if op.view:
        return (alias(outputs[0]),)
    held = {id(tensor._storage or tensor) for tensor in flatten(inputs)}

    def own(out: Tensor) -> Tensor:
        if id(out._storage or out) in held or overlaps(out):
            out = std.assign(out)
        held.add(id(out._storage or out))
        return out

    return map_tensors(own, outputs)


def _constant(tensor: Tensor) -> Tensor:
    return tensor.detach() if is_followed(tensor) else tensor


def _widen(tensor: Tensor) -> Tensor:
    return std.cast(tensor, FLOAT32) if is_half(tensor.dtype) else tensor


def cast_like(value: Any, meta: Any) -> Any:
    if isinstance(value, list):
        return list(map(cast_like, value, meta))
    if value is None or value.dtype == meta.dtype:
        return value
    return std.cast(value, meta.dtype)
