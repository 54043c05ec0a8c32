"""Forward mode, derived from gradients.

A gradient is linear in the gradient of the output, and its transpose is the tangent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import flatten
from opwright.runtime.transforms.base import Derivative, arranged, beside
from opwright.runtime.transforms.reverse import Reverse, gradients, pull_back, source

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Tangents: TypeAlias = "Sequence[Tensor | None]"  # None stands for zeros

PROBED_ELEMENTS = 4096  # the most that are worth one call of a gradient each


class Forward(Derivative):
    """The derivative of a tensor is its tangent."""

    def differentiate(
        self, op: Op, inputs: Values, attrs: Values, outputs: Values, given: Values
    ) -> Values:
        pushed = _push(op, inputs, attrs, outputs, beside(given, inputs))
        return self.wrap_all(op, outputs, arranged(pushed, outputs))


def _push(
    op: Op, inputs: Values, attrs: Values, outputs: Values, tangents: Tangents
) -> Tangents:
    results = flatten(outputs)
    if not any([out._meta.inexact for out in results]):
        return [None] * len(results)
    if op.elementwise and len(results) == 1:
        if all([t.dtype.kind != "c" for t in flatten(inputs) + results]):
            return [_diagonal(op, inputs, attrs, outputs, tangents)]
    try:
        return _transposed(op, inputs, attrs, outputs, tangents)
    except GradientError:  # the gradient has none of its own, or does not exist
        return _probed(op, inputs, attrs, outputs, tangents)


def _diagonal(
    op: Op, inputs: Values, attrs: Values, outputs: Values, tangents: Tangents
) -> Tensor | None:
    """A real elementwise op has a diagonal Jacobian, which is its own transpose."""
    [out] = flatten(outputs)
    terms = []
    for at, tangent in enumerate(tangents):
        if tangent is not None:
            tensors = flatten(inputs)
            tensors[at] = _spread(tensors[at], out._meta)  # or its gradient is summed
            wanted = [each == at for each in range(len(tensors))]
            seed = _spread(tangent.to(dtype=out.dtype), out._meta)
            spread = arranged(tensors, inputs)
            term = pull_back(op, spread, attrs, outputs, wanted, [seed])[at]
            terms += [] if term is None else [term.to(dtype=out.dtype)]
    return reduce(std.add, terms) if terms else None


def _spread(tensor: Tensor, meta: TensorMeta) -> Tensor:
    is_same = tensor._meta is meta.replace(dtype=tensor.dtype)
    return tensor if is_same else std.expand(tensor, meta.shape)


def _transposed(
    op: Op, inputs: Values, attrs: Values, outputs: Values, tangents: Tangents
) -> Tangents:
    metas = [out._meta for out in flatten(outputs)]
    taken = _taken(op, outputs)
    sources = [
        source(meta) if meta.inexact and is_taken else None
        for meta, is_taken in zip(metas, taken, strict=True)
    ]
    with Reverse("jvp") as trace:
        # Any point would do, but gradients often make an exception of zero.
        seeds = [
            (
                trace.wrap(
                    _spread(std.full((), 1, meta.dtype, meta.device), meta), node
                )
                if node
                else None
            )
            for meta, node in zip(metas, sources, strict=True)
        ]
        wanted = [each is not None for each in tangents]
        grads = pull_back(op, inputs, attrs, outputs, wanted, seeds)
    nodes = [None if grad is None else trace.derivative_of(grad) for grad in grads]
    return gradients(zip(nodes, tangents, strict=True), sources)


def _taken(op: Op, outputs: Values) -> list[bool]:
    """For each output tensor, whether users see it."""
    return [
        not out.intermediate
        for out, value in zip(op.outputs, outputs, strict=True)
        for _ in flatten([value])
    ]


def _probed(
    op: Op, inputs: Values, attrs: Values, outputs: Values, tangents: Tangents
) -> Tangents:
    """Each element of a tangent as a row of the Jacobian times the inputs' tangents."""
    results = flatten(outputs)
    wanted = [each is not None for each in tangents]

    def element(at: int, seed: Tensor) -> Tensor:
        seeds = [seed if each == at else None for each in range(len(results))]
        grads = pull_back(op, inputs, attrs, outputs, wanted, seeds)
        total = std.full((), 0, seed.dtype, seed.device)
        for grad, tangent in zip(grads, tangents, strict=True):
            if grad is not None and tangent is not None:
                total = total + std.real(std.sum(std.conj(grad) * tangent))
        return total.to(dtype=seed.dtype)

    def tangent(at: int, meta: TensorMeta) -> Tensor | None:
        if meta.symbolic or math.prod(meta.shape) > PROBED_ELEMENTS:
            element(at, std.zeros_like(results[at]))  # a missing gradient says so
            raise GradientError(
                f"forward mode needs a call of {op.backward} for each element of "
                f"{meta}, and makes at most {PROBED_ELEMENTS}; give {op.backward} a "
                "`formula` or a `backward`, or use reverse mode"
            )
        positions = std.iota(meta.shape, "int64", meta.device)
        elements: list[Any] = []
        for position in range(meta.size):
            seed = std.cast(positions == position, meta.dtype)
            value = element(at, seed)
            if meta.dtype.kind == "c":
                value = value + element(at, seed * 1j) * 1j
            elements.append(value.reshape([1]))
        return std.concat(elements).reshape(meta.shape) if elements else None

    return [
        tangent(at, out._meta) if out._meta.inexact and is_taken else None
        for at, (out, is_taken) in enumerate(
            zip(results, _taken(op, outputs), strict=True)
        )
    ]
