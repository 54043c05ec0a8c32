"""Batching: running each op once for all the elements of a batch, or in a loop."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any, Self

from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import KernelError, ShapeError, TraceError
from opwright.runtime.core.formulas import infer, metas_of, output_metas
from opwright.runtime.core.library import find_op, std
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Dim, Size, surely
from opwright.runtime.core.tape import grad_mode, recording
from opwright.runtime.core.tracing import ambient, flatten, map_tensors, traced
from opwright.runtime.core.views import fresh, take_value
from opwright.runtime.transforms.base import (
    Transform,
    Wrapped,
    arranged,
    by_formula,
    holds_tensors,
    keeping_history,
    map_attr,
    resolved,
    resolved_call,
    run,
)
from opwright.runtime.transforms.layouts import Layout, find_layout
from opwright.runtime.transforms.memo import remembered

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
        if any([reference() is not None for reference, _ in self._adopted]):
            gc.collect()  # a buffer that only garbage holds does not outlive the batch
        super().__exit__(failure)

    def wrap(self, value: Tensor) -> Tensor:
        meta = value._meta
        element = meta_of(meta.shape[1:], meta.dtype, meta.device)
        return traced(Wrapped(self, value), element)

    def separate(self, tensor: Tensor) -> Tensor:
        """As `whole`, but with memory of its own for each element."""
        whole = self.whole(tensor)
        return whole if self.owns(tensor) else std.assign(whole)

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

    def with_history(self, old: Tensor, new: Tensor) -> Tensor:
        with grad_mode(True):
            before = self.whole(old)
        return self.wrap(keeping_history(before, self.separate(new)))

    def write_back(self, tensor: Tensor, value: Tensor) -> None:
        if tensor._key and (graph := capturing()):
            # The capture may be all that holds it, and finds out when it ends.
            graph.adopt(tensor)
            take_value(tensor, self.wrap(value))
            return
        raise TraceError(
            f"{self.name} cannot store a value for each element of the batch in a "
            f"{tensor._meta} tensor that outlives it; return the values instead"
        )

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if self.finished:
            raise self.escaped()
        tensors = flatten(inputs)
        batched = [t._key is None and t._data.trace is self for t in tensors]
        if attrs and holds_tensors(attrs):
            return self._looped(op, inputs, attrs)
        if not (True in batched or op.random):
            return self._run(op, inputs, attrs)
        if op.has_batch:
            return self._by_rule(op, inputs, attrs)
        if not op.twin_of:
            if layout := remembered(find_layout, op, inputs, attrs, *batched):
                return self._at_once(op, inputs, tensors, layout)
        if not op.has_formula:
            return self._looped(op, inputs, attrs)
        if op.backward and recording() and _followed(tensors):
            return self._as_one_op(op, inputs, attrs)
        return by_formula(op, inputs, attrs)

    def _run(self, op: Op, inputs: Values, attrs: Values) -> Values:
        token = ambient.set(self._outer)
        try:
            return run(op, inputs, attrs)
        finally:
            ambient.reset(token)

    def _at_once(
        self, op: Op, inputs: Values, tensors: list[Tensor], layout: Layout
    ) -> Values:
        values = []
        for tensor, shape in zip(tensors, layout.shapes):  # noqa: B905 - it is slow
            if shape is None:
                value = tensor
            elif tensor._key is not None or tensor._data.trace is not self:
                value = std.expand(tensor, (self.size, *shape))
            else:
                value = tensor._data.value
                if len(shape) > tensor._meta.ndim:
                    value = std.reshape(value, (self.size, *shape))
            values.append(value)
        outputs = self._run(
            op, arranged(values, inputs), layout.attrs_for(op, self.size)
        )
        wrapped = []
        for out, meta in zip(flatten(outputs), layout.results):  # noqa: B905
            if out._meta.ndim > meta.ndim + 1:  # a 0-d element was given an axis
                out = out.reshape([self.size])
            wrapped.append(traced(Wrapped(self, out), meta))
        return arranged(wrapped, outputs)

    def _as_one_op(self, op: Op, inputs: Values, attrs: Values) -> Values:
        """The parts of the formula would each be differentiated by their own rules."""
        marks = "".join("01"[op.random or self.owns(t)] for t in flatten(inputs))
        values = map_tensors(self.whole if op.random else self.unwrap, inputs)
        batched = find_op(f"{op.qualified_name}@{marks}")
        outputs = self._run(batched, values, resolved(op, inputs, attrs))
        return map_tensors(self.wrap, outputs)

    def _by_rule(self, op: Op, inputs: Values, attrs: Values) -> Values:
        """Run the `batch` formula, and hold its results to the spec."""

        def leading(tensor: Tensor) -> Tensor:
            is_whole = op.random or self.owns(tensor)
            return self.whole(tensor) if is_whole else std.unsqueeze(tensor, 0)

        attrs, expected = remembered(_inferred, op, inputs, attrs)
        token = ambient.set(self._outer)
        try:
            result = op.batch(*map_tensors(leading, inputs), *attrs, self.size)
        finally:
            ambient.reset(token)
        outputs = flatten([result] if len(op.outputs) == 1 else result)
        metas = flatten(expected)
        if len(outputs) != len(metas):
            raise KernelError(f"`batch` must give {len(metas)} tensors")
        return arranged(list(map(self._checked, outputs, metas)), expected)

    def _checked(self, out: Tensor, meta: TensorMeta) -> Tensor:
        sizes = out._meta.shape
        if sizes and meta_of(sizes[1:], out.dtype, out.device) is meta:
            if sizes[0] is self.size or surely(sizes[0] == self.size):
                return traced(Wrapped(self, out), meta)
            if surely(sizes[0] == 1):
                return std.squeeze(out, 0)
        elif meta.symbolic and len(sizes) == meta.ndim + 1:
            # Equal named sizes can be spelled differently.
            return self.wrap(std.expand(out, (self.size, *meta.shape)))
        raise KernelError(f"`batch` gave {out._meta} for {self.size} times {meta}")

    def _looped(self, op: Op, inputs: Values, attrs: Values) -> Values:
        """Run `op` once for each element."""
        size = self.size
        if isinstance(size, Size):
            raise TraceError(
                f"{self.name} runs this op once for each element, so it needs a batch "
                f"of a fixed size, not {size}; or give the op's spec a `batch`"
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
        return arranged([self.wrap(each) for each in stacks], first)

    def _empty(self, meta: Any) -> Tensor:
        shape = [0 if "?" in str(size) else size for size in meta.shape]
        return self.wrap(std.full((0, *shape), 0, meta.dtype, meta.device))


def _inferred(op: Op, inputs: Values, attrs: Values) -> tuple[Values, Values]:
    """The resolved attributes, and the metas of the outputs."""
    call = resolved_call(op, inputs, attrs)
    return call.attrs, output_metas(op, call)


def _spelled(outputs: Values) -> str:
    return ", ".join(str(out._meta) for out in flatten(outputs))


def _followed(tensors: list[Tensor]) -> bool:
    """Whether a level below may differentiate one of `tensors`."""
    for tensor in tensors:
        while tensor._key is None and isinstance(tensor._data.trace, Batch):
            tensor = fresh(tensor._data.value)
        if tensor._meta.inexact and (tensor._node or tensor._key is None):
            return True
    return False
