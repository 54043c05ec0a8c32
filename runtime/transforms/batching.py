"""Batching: running each op once for all the elements of a batch, or in a loop."""

from __future__ import annotations

import gc
from typing import Any, Self

from opwright.generated.tensor import Tensor
from opwright.runtime.core.attributes import map_attrs
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import KernelError, ShapeError, TraceError
from opwright.runtime.core.formulas import metas_of, run_formula
from opwright.runtime.core.library import find_op, std
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.sizes import Dim, Size, surely
from opwright.runtime.core.storage import watches
from opwright.runtime.core.tape import grad_mode, recording
from opwright.runtime.core.tracing import (
    ambient,
    arranged,
    flatten,
    is_followed,
    map_tensors,
    traced,
)
from opwright.runtime.core.views import fresh, take_value
from opwright.runtime.core.watching import Draws
from opwright.runtime.transforms.base import (
    Transform,
    Wrapped,
    keeping_history,
)
from opwright.runtime.transforms.kinds import Kind
from opwright.runtime.transforms.layouts import Layout, find_layout


class Batch(Transform):
    """The value of a tensor has the batch as its first axis."""

    def __init__(self, size: Dim, name: str = "vmap") -> None:
        super().__init__(name)
        self.size = size
        self._outer = ambient.get()
        self._draws = Draws()

    def __enter__(self) -> Self:
        self._token = ambient.set(self)  # so that every element draws its own numbers
        self._draws.open()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._draws.close()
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

    def handle(self, kind: Kind, inputs: Values) -> Values:
        op = kind.op
        if (op.random or watches) and not self._draws.is_inside:
            # Another thread was given the batch, so it works for the function.
            with self._draws.joined(), self.as_ambient():
                return self.handle(kind, inputs)
        values, batched = [], []
        for tensor in inputs if kind.function else flatten(inputs):
            is_batched = tensor._key is None and tensor._data.trace is self
            values.append(tensor._data.value if is_batched else tensor)
            batched.append(is_batched)
        token = ambient.set(self._outer)  # the level below draws for the whole batch
        try:
            if kind.takes_tensors:
                return self._looped(kind, inputs)
            if not (True in batched or op.random):
                return outputs_of(op, inputs, kind.attrs)
            if op.has_batch:
                return self._by_rule(kind, values, batched)
            if layout := kind.once(find_layout, *batched):
                return self._at_once(kind, values, layout)
            if not op.has_formula:
                return self._looped(kind, inputs)
            if op.backward and recording() and _followed(values):
                return self._as_one_op(kind, inputs)
        finally:
            ambient.reset(token)
        return run_formula(op, inputs, kind.resolved)  # its parts come back here

    def _at_once(self, kind: Kind, values: list[Tensor], layout: Layout) -> Values:
        for at, is_batched, shape in layout.changes:
            change = std.reshape if is_batched else std.expand
            values[at] = change(values[at], (self.size, *shape))
        attrs = layout.attrs_for(self.size) if layout.sized else layout.attrs
        if kind.function and not layout.is_lifted:
            out = kind.function(*values, *attrs)
            return (traced(Wrapped(self, out), kind.outputs[0]),)
        outputs = outputs_of(kind.op, arranged(values, kind.inputs), attrs)
        if layout.is_lifted:
            outputs = map_tensors(lambda out: out.reshape([self.size]), outputs)
        pairs = zip(flatten(outputs), flatten(kind.outputs), strict=True)
        wrapped = [traced(Wrapped(self, out), meta) for out, meta in pairs]
        return arranged(wrapped, outputs)

    def _as_one_op(self, kind: Kind, inputs: Values) -> Values:
        """The parts of the formula would each be differentiated by their own rules."""
        op = kind.op
        marks = "".join("01"[op.random or self.owns(t)] for t in flatten(inputs))
        values = map_tensors(self.whole if op.random else self.unwrap, inputs)
        batched = find_op(f"{op.qualified_name}@{marks}")
        return map_tensors(self.wrap, outputs_of(batched, values, kind.resolved_attrs))

    def _by_rule(self, kind: Kind, values: list[Tensor], batched: list[bool]) -> Values:
        """Run the `batch` formula, and hold its results to the spec."""
        op, attrs, expected = kind.op, kind.resolved.attrs, kind.outputs
        for at, value in enumerate(values):
            if not batched[at]:
                values[at] = self.whole(value) if op.random else std.unsqueeze(value, 0)
        result = op.batch(*arranged(values, kind.inputs), *attrs, self.size)
        if kind.function and type(result) is Tensor:
            return (self._checked(result, expected[0]),)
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

    def _looped(self, kind: Kind, inputs: Values) -> Values:
        """Run the op once for each element."""
        size = self.size
        if isinstance(size, Size):
            raise TraceError(
                f"{self.name} runs this op once for each element, so it needs a batch "
                f"of a fixed size, not {size}; or give the op's spec a `batch`"
            )
        if not size:
            return map_tensors(self._empty, kind.outputs)
        elements: dict[int, list[Tensor]] = {}

        def call(at: int) -> Values:
            def pick(tensor: Any) -> Any:
                if type(tensor) is not Tensor or not self.owns(tensor):
                    return tensor
                if id(tensor) not in elements:
                    # One split has one gradient, where each `select` would have its own.
                    parts = std.split(self.unwrap(tensor), [1] * size)
                    elements[id(tensor)] = [p.reshape(tensor.shape) for p in parts]
                return elements[id(tensor)][at]

            attrs = map_attrs(pick, kind.attrs)
            return outputs_of(kind.op, map_tensors(pick, inputs), attrs)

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


def _spelled(outputs: Values) -> str:
    return ", ".join(str(out._meta) for out in flatten(outputs))


def _followed(tensors: list[Tensor]) -> bool:
    """Whether a level below may differentiate one of `tensors`."""
    for tensor in tensors:
        while fresh(tensor)._key is None and isinstance(tensor._data.trace, Batch):
            tensor = tensor._data.value
        if is_followed(tensor):
            return True
    return False
