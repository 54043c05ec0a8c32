"""Batching: running each op once for all the elements of a batch, or in a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from opwright.runtime.core.errors import ShapeError, TraceError
from opwright.runtime.core.formulas import infer, metas_of
from opwright.runtime.core.inference import resolve
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Dim, Size
from opwright.runtime.core.tape import recording
from opwright.runtime.core.tracing import ambient, flatten, map_tensors, traced
from opwright.runtime.transforms.base import (
    Transform,
    Wrapped,
    arranged,
    by_formula,
    holds_tensors,
    map_attr,
    run,
)
from opwright.runtime.transforms.layouts import Layout, find_layout, shifted

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Batch(Transform):
    """The value of a tensor has the batch as its first axis."""

    def __init__(self, size: Dim, name: str = "vmap") -> None:
        super().__init__(name)
        self.size = size
        self._outer = ambient.get()

    def __enter__(self) -> Self:
        self._token = ambient.set(self)  # so that every element draws its own numbers
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        ambient.reset(self._token)
        super().__exit__(failure)

    def wrap(self, value: Tensor) -> Tensor:
        meta = value._meta
        element = meta_of(meta.shape[1:], meta.dtype, meta.device)
        return traced(Wrapped(self, value), element)

    def whole(self, tensor: Tensor) -> Tensor:
        """`tensor` for every element, even if it is the same for all."""
        if self.owns(tensor):
            return self.unwrap(tensor)
        return std.expand(tensor, (self.size, *tensor.shape))

    def value_of(self, tensor: Tensor) -> Tensor:
        if self.finished:
            raise self.escaped()
        raise TraceError(
            f"under {self.name} this {tensor._meta} tensor has a value for each element "
            "of the batch, so Python cannot read it or branch on it; use where() to "
            "choose between values"
        )

    def write_back(self, tensor: Tensor, value: Tensor) -> None:
        raise TraceError(
            f"{self.name} cannot store a value for each element of the batch in a "
            f"{tensor._meta} tensor that outlives it; return the values instead"
        )

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if self.finished:
            raise self.escaped()
        tensors = flatten(inputs)
        batched = [self.owns(tensor) for tensor in tensors]
        if holds_tensors(attrs):
            return self._looped(op, inputs, attrs)
        if not (op.random or any(batched)):
            return self._run(op, inputs, attrs)
        if not op.twin_of:
            call = resolve(op, metas_of(inputs), attrs)
            if layout := find_layout(op, call, batched):
                return self._at_once(op, inputs, attrs, layout)
        if op.has_formula and not (op.backward and recording() and _followed(tensors)):
            return by_formula(op, inputs, attrs)
        return self._looped(op, inputs, attrs)

    def _run(self, op: Op, inputs: Values, attrs: Values) -> Values:
        token = ambient.set(self._outer)
        try:
            return run(op, inputs, attrs)
        finally:
            ambient.reset(token)

    def _at_once(self, op: Op, inputs: Values, attrs: Values, layout: Layout) -> Values:
        values = map(self._laid_out, flatten(inputs), layout.shapes)
        outputs = self._run(
            op, arranged(values, inputs), shifted(op, layout.attrs, self.size)
        )
        metas = flatten(infer(op, metas_of(inputs), attrs))
        return arranged(
            [
                self.wrap(
                    out
                    if out.ndim == meta.ndim + 1
                    else out.reshape((self.size, *meta.shape))
                )
                for out, meta in zip(flatten(outputs), metas, strict=True)
            ],
            outputs,
        )

    def _laid_out(self, tensor: Tensor, shape: Shape | None) -> Tensor:
        if shape is None:
            return tensor
        if not self.owns(tensor):
            return std.expand(tensor, (self.size, *shape))
        value = self.unwrap(tensor)
        return (
            value if len(shape) == tensor.ndim else value.reshape((self.size, *shape))
        )

    def _looped(self, op: Op, inputs: Values, attrs: Values) -> Values:
        size = self.size
        if isinstance(size, Size):
            raise TraceError(
                f"{self.name} runs this op once for each element, so it needs a batch "
                f"of a fixed size, not {size}"
            )
        if not size:
            return map_tensors(self._empty, infer(op, metas_of(inputs), attrs))
        elements: dict[int, list[Tensor]] = {}

        def call(at: int) -> Values:
            def pick(tensor: Tensor) -> Tensor:
                if not self.owns(tensor):
                    return tensor
                if id(tensor) not in elements:
                    # One split has one gradient, where each `select` would have its own.
                    parts = std.split(self.unwrap(tensor), [1] * size)
                    elements[id(tensor)] = [p.reshape(tensor.shape) for p in parts]
                return elements[id(tensor)][at]

            return self._run(op, map_tensors(pick, inputs), map_attr(pick, attrs))

        results = [call(at) for at in range(size)]
        first = metas_of(results[0])
        for result in results:
            if metas_of(result) != first:
                raise ShapeError(
                    f"{self.name} needs results of one shape, but the elements give "
                    f"{_spelled(results[0])} and {_spelled(result)}"
                )
        columns = zip(*map(flatten, results), strict=True)
        stacks = [std.concat([std.unsqueeze(t, 0) for t in each]) for each in columns]
        return arranged(map(self.wrap, stacks), first)

    def _empty(self, meta: Any) -> Tensor:
        shape = [0 if "?" in str(size) else size for size in meta.shape]
        return self.wrap(std.full((0, *shape), 0, meta.dtype, meta.device))


def _spelled(outputs: Values) -> str:
    return ", ".join(str(out._meta) for out in flatten(outputs))


def _followed(tensors: list[Tensor]) -> bool:
    """Whether a level below may differentiate one of `tensors`."""
    for tensor in tensors:
        while tensor._key is None and isinstance(tensor._data.trace, Batch):
            tensor = tensor._data.value
        if tensor._meta.inexact and (tensor._node or tensor._key is None):
            return True
    return False
