"""What all transforms share: wrapped values, their calls, and writes to them."""

from __future__ import annotations

from typing import Any, Self
from weakref import ref

from opwright.generated.tensor import Tensor
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dispatch import apply
from opwright.runtime.core.errors import OpError, TraceError, blame
from opwright.runtime.core.inference import describe_call
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import alias, storage_of
from opwright.runtime.core.tape import recording
from opwright.runtime.core.tracing import Trace, Traced, newest_trace
from opwright.runtime.core.views import (
    fresh,
    has_twin,
    is_detached,
    link,
    make_stale,
    take_value,
)
from opwright.runtime.transforms.kinds import Kind, kind_as_passed, kind_of_call, known


class Wrapped(Traced):
    """A value one level down, and its node or tangent if it has a derivative."""

    __slots__ = ("derivative", "value")

    def __init__(self, trace: Trace, value: Tensor, derivative: Any = None) -> None:
        self.trace = trace
        self.value = value
        self.derivative = derivative


class Transform(Trace):
    """A trace that lasts for a `with` block, and computes with the values it wraps."""

    takes_calls = True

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

    def call(self, op: Op, key: Any, inputs: Values, attrs: Values) -> Any:
        kind = known.get(key) or kind_as_passed(op, key, inputs, attrs)
        if kind is None or self.finished:
            return op.visible(apply(op, inputs + attrs))
        try:
            outputs = self.handle(kind, inputs)
        except OpError as error:
            blame(error, describe_call(op, inputs, kind.attrs))
            raise
        if op.view:
            link(outputs[0], inputs[0], op, kind.attrs)
        return outputs[0] if kind.function else op.visible(outputs)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if self.finished:
            raise self.escaped()
        return self.handle(kind_of_call(op, inputs, attrs), inputs)

    def handle(self, kind: Kind, inputs: Values) -> Values:
        """The outputs of a call of this kind."""
        raise NotImplementedError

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
        if any(map(is_detached, views)):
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


def keeping_history(old: Tensor, new: Tensor) -> Tensor:
    """What a write that is not recorded makes of `old`, whatever its level."""
    if trace := newest_trace([fresh(old), fresh(new)]):
        return trace.stored(old, new, [])
    result = alias(new)
    result._node = old._node
    return result


def as_tensor(leaf: Any, what: str) -> Tensor:
    if type(leaf) is Tensor:
        return fresh(leaf)
    try:
        return asarray(leaf)
    except OpError as error:
        blame(error, f"{what} must be a tensor, an array or a number")
        raise


def beside(items: Values, like: Values) -> list[Any]:
    """The inverse of `arranged`. Unlike `flatten`, it keeps items that are None."""
    flat: list[Any] = []
    for item, value in zip(items, like, strict=True):
        if type(value) is list:
            flat += beside(item, tuple(value))
        elif value is not None:
            flat.append(item)
    return flat
