"""What reverse and forward mode share: values that carry a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, Self

from opwright.generated.tensor import Tensor
from opwright.runtime.core.attributes import coerce, map_attrs
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.tape import (
    Leaf,
    grad_mode,
    recording,
    reset_recording,
    set_recording,
)
from opwright.runtime.core.tracing import arranged, flatten, traced
from opwright.runtime.core.views import fresh, write
from opwright.runtime.transforms.base import (
    Transform,
    Wrapped,
    keeping_history,
)
from opwright.runtime.transforms.kinds import Kind, kind_of_call


class Derivative(Transform):
    """A transform that differentiates, even if `no_grad` surrounds it."""

    def __enter__(self) -> Self:
        self.is_recorded = recording()  # by the levels below
        self._token = set_recording(True)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        reset_recording(self._token)
        super().__exit__(failure)

    def handle(self, kind: Kind, inputs: Values) -> Values:
        op, function = kind.op, kind.function
        if kind.takes_tensors:
            kind = kind_of_call(op, inputs, _constant_attrs(op, kind.attrs))
        values: Any = []
        given: list[Any] = []
        is_active = False
        for tensor in inputs if function else flatten(inputs):
            derivative = None
            if tensor._key is None and tensor._data.trace is self:
                if kind.differentiable[len(given)]:
                    derivative = tensor._data.derivative
                    is_active = is_active or derivative is not None
                tensor = tensor._data.value
            values.append(tensor)
            given.append(derivative)
        is_active = is_active and recording()
        if is_active and op.has_formula and not op.backward:
            return run_formula(op, inputs, kind.resolved)
        token = None if self.is_recorded else set_recording(False)
        try:
            if function:
                outputs: Values = (function(*values, *kind.attrs),)
            else:
                values = arranged(values, inputs)
                outputs = outputs_of(op, values, kind.attrs)
            found = (
                self.differentiate(kind, values, outputs, given) if is_active else ()
            )
        finally:
            if token:
                reset_recording(token)
        if function and found and found[0] is not None:
            return (traced(Wrapped(self, outputs[0], found[0]), outputs[0]._meta),)
        # A view stays traced, so that a write to it cannot reach the caller's memory.
        wrapped = [
            out if derivative is None and not op.view else self.wrap(out, derivative)
            for out, derivative in zip_longest(flatten(outputs), found)
        ]
        return arranged(wrapped, outputs)

    def wrap(self, value: Tensor, derivative: Any = None) -> Tensor:
        return traced(Wrapped(self, value, derivative), value._meta)

    def differentiate(
        self, kind: Kind, inputs: Values, outputs: Values, given: list[Any]
    ) -> Sequence[Any]:
        """The derivative of each output tensor, `given` that of each input tensor."""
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
                f"under {self.name}, float(), a copy or NumPy would lose the derivative "
                f"of this {tensor._meta} tensor; use Opwright's ops (for a list, use "
                "stack()), or detach() it"
            )
        if value._key is None:
            value._data.trace.hand_over(value)

    def with_history(self, old: Tensor, new: Tensor) -> Tensor:
        value = keeping_history(self.unwrap(old), self.unwrap(new))
        return self.wrap(value, self.derivative_of(old))

    def write_back(self, tensor: Tensor, value: Tensor) -> None:
        with grad_mode(recording() and not isinstance(tensor._node, Leaf)):
            write(tensor, value, f"a write inside {self.name}")


def _constant_attrs(op: Op, attrs: Values) -> Values:
    return tuple(
        coerce(attr, map_attrs(partial(_constant, attr.name), (value,))[0])
        for attr, value in zip(op.attrs, attrs, strict=True)
    )


def _constant(name: str, leaf: Any) -> Any:
    """A tensor given as an attribute, below the levels that differentiate."""
    while (
        type(leaf) is Tensor
        and leaf._key is None
        and isinstance(leaf._data.trace, Derivative)
    ):
        if leaf._data.derivative is not None and recording():
            raise GradientError(
                f"{name} is an attribute, which gets no gradient, but this tensor is "
                "being differentiated; detach() it, or use an op that takes it as an "
                "input"
            )
        leaf = fresh(leaf._data.trace.value_of(leaf))
    return leaf
