"""What all transforms share: wrapping values, and running ops one level down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self
from weakref import ref

from opwright.generated.tensor import Tensor
from opwright.runtime.core import dispatch
from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.errors import GradientError, OpError, TraceError
from opwright.runtime.core.formulas import metas_of, run_formula
from opwright.runtime.core.inference import Resolved, blame, resolve
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import alias, storage_of
from opwright.runtime.core.tape import (
    Leaf,
    grad_mode,
    recording,
    reset_recording,
    set_recording,
)
from opwright.runtime.core.tracing import (
    Trace,
    Traced,
    flatten,
    map_tensors,
    newest_trace,
    traced,
)
from opwright.runtime.core.trees import map_tree
from opwright.runtime.core.views import fresh, has_twin, make_stale, take_value, write
from opwright.runtime.transforms.memo import remembered


class Wrapped(Traced):
    """A value one level down, and its node or tangent if it has a derivative."""

    __slots__ = ("derivative", "value")

    def __init__(self, trace: Trace, value: Tensor, derivative: Any = None) -> None:
        self.trace = trace
        self.value = value
        self.derivative = derivative


class Transform(Trace):
    """A trace that lasts for a `with` block, and computes with the values it wraps."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.finished = False
        self._adopted: list[tuple[ref[Tensor], Tensor]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.finished = True
        if self._adopted:
            self._give_back(failure is None)

    def owns(self, tensor: Tensor) -> bool:
        return tensor._key is None and tensor._data.trace is self

    def unwrap(self, tensor: Tensor) -> Tensor:
        if tensor._key is None and tensor._data.trace is self:
            value: Tensor = tensor._data.value
            return value
        return tensor

    def follows(self, tensor: Tensor) -> bool:
        return tensor._data.derivative is not None or self.unwrap(tensor).requires_grad

    def escaped(self) -> TraceError:
        return TraceError(
            f"this tensor escaped from a call of {self.name} that has ended; return "
            "it from the function instead of storing it"
        )

    def adopt(self, tensor: Tensor) -> None:
        if self.finished:
            raise self.escaped()
        if tensor._key and has_twin(tensor):
            raise TraceError(
                f"under {self.name}, this {tensor._meta} tensor cannot be changed in "
                "place, since detach() has made another share its memory; clone() the "
                "detached one first"
            )
        if not self.owns(tensor):
            self._adopted.append((ref(tensor), alias(tensor)))

    def stored(self, old: Tensor, new: Tensor, views: list[Tensor]) -> Tensor:
        if self.finished:
            raise self.escaped()
        if not recording():
            return self.with_history(old, new)
        for view in views:
            op = view._view and view._view[1]
            if isinstance(op, Op) and not op.inputs[0].differentiable:
                raise TraceError(
                    f"under {self.name}, a detached tensor cannot be changed in place; "
                    "clone() it first, or change the original under no_grad()"
                )
        return new

    def with_history(self, old: Tensor, new: Tensor) -> Tensor:
        """The values of `new` with the derivatives of `old`, at every level."""
        raise NotImplementedError

    def _give_back(self, succeeded: bool) -> None:
        """Return the tensors that were written to, and live on, to their own level."""
        written = []
        for reference, before in reversed(self._adopted):
            tensor = reference()
            if tensor is not None and self.owns(fresh(tensor)):
                written.append((tensor, tensor._data.value))
                take_value(tensor, before)
                make_stale(storage_of(tensor))
        self._adopted.clear()
        for tensor, value in written if succeeded else ():
            self.write_back(tensor, value)

    def write_back(self, tensor: Tensor, value: Tensor) -> None:
        raise NotImplementedError


class Derivative(Transform):
    """A transform that differentiates, even if `no_grad` surrounds it."""

    def __enter__(self) -> Self:
        self.is_recorded = recording()  # by the levels below
        self._token = set_recording(True)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        reset_recording(self._token)
        super().__exit__(failure)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if self.finished:
            raise self.escaped()
        if attrs and holds_tensors(attrs):
            attrs = _constant_attrs(op, attrs)
        derivatives = self._derivatives(op, inputs) if recording() else None
        if derivatives and op.has_formula and not op.backward:
            return by_formula(op, inputs, attrs)
        values = map_tensors(self.unwrap, inputs)
        token = None if self.is_recorded else set_recording(False)
        try:
            outputs = run(op, values, attrs)
            if derivatives:
                attrs = resolved(op, values, attrs)
                return self.differentiate(op, values, attrs, outputs, derivatives)
        finally:
            if token:
                reset_recording(token)
        # A view stays traced, so that a write to it cannot reach the caller's memory.
        return map_tensors(self.wrap, outputs) if op.view else outputs

    def wrap(self, value: Tensor, derivative: Any = None) -> Tensor:
        return traced(Wrapped(self, value, derivative), value._meta)

    def wrap_all(self, op: Op, outputs: Values, derivatives: Values) -> Values:
        if (
            len(outputs) == 1
            and derivatives[0] is not None
            and not op.outputs[0].is_list
        ):
            return (self.wrap(outputs[0], derivatives[0]),)
        pairs = zip(flatten(outputs), beside(derivatives, outputs), strict=True)
        wrapped = [
            out if each is None and not op.view else self.wrap(out, each)
            for out, each in pairs
        ]
        return arranged(wrapped, outputs)

    def differentiate(
        self, op: Op, inputs: Values, attrs: Values, outputs: Values, given: Values
    ) -> Values:
        """`outputs` wrapped with their derivatives, for those `given` for `inputs`."""
        raise NotImplementedError

    def derivative_of(self, tensor: Tensor) -> Any:
        if tensor._key is None and tensor._data.trace is self:
            return tensor._data.derivative
        return None

    def value_of(self, tensor: Tensor) -> Tensor:
        if self.finished:
            raise self.escaped()
        return self.unwrap(tensor)

    def hand_over(self, tensor: Tensor) -> None:
        value = fresh(self.value_of(tensor))
        if tensor._data.derivative is not None and recording():
            raise GradientError(
                f"under {self.name}, NumPy would lose the derivative of this "
                f"{tensor._meta} tensor; use Opwright's ops (for a list, use stack()), "
                "or detach() it"
            )
        if value._key is None:
            value._data.trace.hand_over(value)

    def result(self, leaf: Any) -> Any:
        """A leaf of what the function returned, as its caller gets it."""
        if not isinstance(leaf, Tensor):
            return leaf
        value = self.unwrap(as_tensor(leaf, "a result"))
        is_followed = value._node or (value._key is None and value._meta.inexact)
        return value.detach() if is_followed and not self.is_recorded else value

    def results(self, tree: Any) -> Any:
        return map_tree(self.result, tree)

    def with_history(self, old: Tensor, new: Tensor) -> Tensor:
        value = keeping_history(self.unwrap(old), self.unwrap(new))
        return self.wrap(value, self.derivative_of(old))

    def write_back(self, tensor: Tensor, value: Tensor) -> None:
        with grad_mode(recording() and not isinstance(tensor._node, Leaf)):
            write(tensor, value, f"a write inside {self.name}")

    def _derivatives(self, op: Op, inputs: Values) -> Values | None:
        """The derivative of each input, or None if there is none at all."""
        found: list[Any] = []
        is_active = False
        for p, value in zip(op.inputs, inputs):  # noqa: B905 - strict= is slow
            if value is None:
                found.append(None)
            elif p.is_list:
                each = [
                    self.derivative_of(t) if p.differentiable else None for t in value
                ]
                is_active = is_active or any([item is not None for item in each])
                found.append(each)
            elif p.differentiable and value._key is None and value._data.trace is self:
                found.append(derivative := value._data.derivative)
                is_active = is_active or derivative is not None
            else:
                found.append(None)
        return tuple(found) if is_active else None


def _constant_attrs(op: Op, attrs: Values) -> Values:
    return tuple(
        coerce(attr, map_attr(partial(_constant, attr.name), value))
        for attr, value in zip(op.attrs, attrs, strict=True)
    )


def keeping_history(old: Tensor, new: Tensor) -> Tensor:
    """What a write that is not recorded makes of `old`, whatever its level."""
    if trace := newest_trace([fresh(old), fresh(new)]):
        return trace.stored(old, new, [])
    result = alias(new)
    result._node = old._node
    return result


def _constant(name: str, tensor: Tensor) -> Tensor:
    """A tensor given as an attribute, below the levels that differentiate."""
    while tensor._key is None and isinstance(tensor._data.trace, Derivative):
        if tensor._data.derivative is not None and recording():
            raise GradientError(
                f"{name} is an attribute, which gets no gradient, but this tensor is "
                "being differentiated; detach() it, or use an op that takes it as an "
                "input"
            )
        tensor = fresh(tensor._data.trace.value_of(tensor))
    return tensor


def holds_tensors(attrs: Values) -> bool:
    for value in attrs:
        kind = type(value)
        if kind is Tensor or (kind is tuple and Tensor in map(type, value)):
            return True
    return False


def map_attr(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the tensors in the value of an attribute."""
    if type(value) is tuple:
        return tuple([map_attr(function, each) for each in value])
    return function(value) if isinstance(value, Tensor) else value


def run(op: Op, inputs: Values, attrs: Values) -> Values:
    """Every output of `op`. It changes no input: the calling level does that."""
    if op.updates:
        updated = dict(op.updates)
        inputs = tuple(
            map_tensors(std.assign, [value])[0] if p.name in updated else value
            for p, value in zip(op.inputs, inputs, strict=True)
        )
    elif len(op.outputs) == 1 and op.name[-1] != "_":
        return (op.function(*inputs, *attrs),)
    return dispatch.apply(op, inputs + attrs)


def by_formula(op: Op, inputs: Values, attrs: Values) -> Values:
    return run_formula(op, inputs, remembered(resolved_call, op, inputs, attrs))


def resolved(op: Op, inputs: Values, attrs: Values) -> Values:
    """`attrs` as gradients see them."""
    for attr in op.attrs:
        if attr.role:
            return remembered(resolved_call, op, inputs, attrs).attrs
    return attrs


def resolved_call(op: Op, inputs: Values, attrs: Values) -> Resolved:
    return resolve(op, metas_of(inputs), attrs)


def as_tensor(leaf: Any, what: str) -> Tensor:
    if type(leaf) is Tensor:
        return fresh(leaf)
    try:
        return asarray(leaf)
    except OpError as error:
        blame(error, f"{what} must be a tensor, an array or a number")
        raise


def arranged(items: Sequence[Any], like: Values) -> Values:
    """One item for each tensor of `like`, arranged as those are."""
    for value in like:
        if value is None or type(value) is list:
            remaining = iter(items)
            return map_tensors(lambda _, items=remaining: next(items), like)
    return tuple(items[: len(like)])


def beside(items: Values, like: Values) -> list[Any]:
    """The inverse of `arranged`. Unlike `flatten`, it keeps items that are None."""
    flat: list[Any] = []
    for item, value in zip(items, like, strict=True):
        if type(value) is list:
            flat += beside(item, tuple(value))
        elif value is not None:
            flat.append(item)
    return flat
