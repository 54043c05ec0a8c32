"""Forward mode, derived from gradients.

A gradient is linear in the gradient of the output, and its transpose is the tangent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

from opwright.runtime.core.errors import GradientError, OpError
from opwright.runtime.core.keys import metas_key
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.transforms.differentiating import Derivative
from opwright.runtime.transforms.kinds import Kind
from opwright.runtime.transforms.reverse import Reverse, gradients, pull_back, source
from opwright.runtime.transforms.scripts import Script, write_script

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Tangents: TypeAlias = "Sequence[Tensor | None]"  # None stands for zeros

PROBED_ELEMENTS = 4096  # the most that are worth one call of a gradient each


class Forward(Derivative):
    """The derivative of a tensor is its tangent, or the error that says why it has none.

    As in reverse mode, that is raised only if a result depends on the tensor.
    """

    def differentiate(
        self, kind: Kind, inputs: Values, outputs: Values, given: list[Any]
    ) -> Sequence[Any]:
        op, results = kind.op, flatten(outputs)
        failure = None
        for tangent in given:
            if isinstance(tangent, GradientError):
                failure = tangent
        pushed: Sequence[Any] = [None] * len(results)
        if failure is None and any([out._meta.inexact for out in results]):
            try:
                pushed = _push(kind, inputs, outputs, given)
            except GradientError as error:
                failure = error.with_traceback(None)
        if not failure and len(op.outputs) == 1:
            return pushed
        return [
            (
                (failure or _without_gradient(op, at) or each)
                if out._meta.inexact
                else None
            )
            for each, out, at in zip(pushed, results, _positions(outputs), strict=True)
        ]


def checked(tangents: list[Any]) -> list[Tensor | None]:
    for tangent in tangents:
        if isinstance(tangent, GradientError):
            raise tangent
    return tangents


def _positions(outputs: Values) -> list[int]:
    """For each output tensor, the position of its output."""
    return [at for at, value in enumerate(outputs) for _ in flatten([value])]


def _without_gradient(op: Op, position: int) -> GradientError | None:
    if not op.backward or ("grad", position) in op.sibling(op.backward).sources:
        return None
    return GradientError(
        f"{op.qualified_name} has no gradient through its output "
        f"{op.outputs[position].name}; detach() that output"
    )


def _taken(op: Op, outputs: Values) -> list[bool]:
    """For each output tensor, whether the gradient of `op` takes its gradient."""
    return [
        out._meta.inexact and not _without_gradient(op, at)
        for out, at in zip(flatten(outputs), _positions(outputs), strict=True)
    ]


def _push(kind: Kind, inputs: Values, outputs: Values, tangents: Tangents) -> Tangents:
    if kind.recurs:
        tensors = flatten((*inputs, *outputs))
        signature: list[Any] = [tuple(map(metas_key, outputs))]
        for tangent in tangents:
            signature.append(tangent is not None)
            if tangent is not None:
                tensors.append(tangent)
        if script := kind.once(_script, *signature):
            return script(tensors)
    call = kind.op, tuple(inputs), kind.resolved_attrs, outputs, tangents
    try:
        return _derived(*call)
    except GradientError:  # the gradient has none of its own, or does not exist
        return _probed(*call)


def _script(kind: Kind, outputs: Values, *wanted: bool) -> Script | None:
    """`_derived` without the ops that it runs only to find their transposes."""
    values = (*kind.inputs, *[list(m) if type(m) is tuple else m for m in outputs])
    metas, count = flatten(values), len(kind.inputs)

    def push(tensors: list[Tensor]) -> Tangents:
        call, given = arranged(tensors, values), iter(tensors[len(metas) :])
        tangents = [next(given) if is_wanted else None for is_wanted in wanted]
        attrs = kind.resolved_attrs
        return _derived(kind.op, call[:count], attrs, call[count:], tangents)

    try:
        return write_script(push, metas + list(compress(metas, wanted)))
    except OpError:
        return None


def _derived(
    op: Op, inputs: Values, attrs: Values, outputs: Values, tangents: Tangents
) -> Tangents:
    if op.elementwise and len(flatten(outputs)) == 1:
        if all(each.dtype.kind != "c" for each in flatten(inputs + outputs)):
            return [_diagonal(op, inputs, attrs, outputs, tangents)]
    return _transposed(op, inputs, attrs, outputs, tangents)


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
        source(meta) if is_taken else None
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
        tangent(at, out._meta) if is_taken else None
        for at, (out, is_taken) in enumerate(
            zip(results, _taken(op, outputs), strict=True)
        )
    ]
