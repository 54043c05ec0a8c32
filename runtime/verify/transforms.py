"""`jvp` against the gradient, and `vmap` against a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.transforms.derivatives import jvp, vjp
from opwright.runtime.transforms.mapping import vmap
from opwright.runtime.verify.cases import Case
from opwright.runtime.verify.differences import bulk, cancelled, directions, dot
from opwright.runtime.verify.outcomes import Failure, Inapplicable, Unchecked
from opwright.runtime.verify.smooth import smooth
from opwright.runtime.verify.tolerances import relative, same_results


def check_jvp(case: Case) -> None:
    """Forward mode is the transpose of reverse mode, which differences have checked."""
    f = smooth(case)
    results = f(f.point)
    weights, line = directions(results, 0), directions(f.point, 1)
    grads = f.gradient(weights)
    wanted = dot(grads, line)
    if not (np.isfinite(wanted + bulk(results)) and any(each.size for each in grads)):
        raise Unchecked("the gradient is not finite at the values drawn")
    tangents = _arrays(jvp(f.function, [f.tensors(f.point)], [f.tensors(line)])[1])
    if [(a.shape, a.dtype) for a in tangents] != [(a.shape, a.dtype) for a in results]:
        raise Failure("the tangents differ from the results in shape or dtype")
    pulled = _arrays(vjp(f.function, f.tensors(f.point))[1](f.tensors(weights))[0])
    size = bulk(grads + results) + cancelled(f, weights)
    allowed = 16 * relative(a.dtype for a in f.point + results) * size
    for name, slope in ("jvp", dot(weights, tangents)), ("vjp", dot(pulled, line)):
        if not abs(slope - wanted) <= allowed:
            raise Failure(
                f"along a random line, {name} gives the slope {slope:.9g}, but the "
                f"gradient gives {wanted:.9g}"
            )


def _arrays(tensors: list[Any]) -> list[Array]:
    return [tensor.numpy() for tensor in tensors]


def check_vmap(case: Case) -> None:
    leaves = flatten(case.inputs)
    if not leaves or any(meta.symbolic for meta in flatten(case.inferred)):
        raise Inapplicable  # results whose shapes depend on data cannot be stacked
    everything = dict.fromkeys(range(len(leaves)), 0)
    _check_mapped(case, everything)
    if not case.op.updates:  # an unmapped input could not hold a batch of updates
        for at in {0, len(leaves) - 1}:
            _check_mapped(case, {at: -1})


def _check_mapped(case: Case, axes: dict[int, int]) -> None:
    """With the tensors in `axes` mapped along those axes, and the others shared."""
    in_axes = tuple(axes.get(at) for at in range(len(flatten(case.inputs))))

    def function(*tensors: Any) -> Values:
        return tuple(flatten(case.apply(arranged(tensors, case.inputs))))

    def mapped(batch: list[Array]) -> list[Array]:
        return _arrays(vmap(function, in_axes)(*map(case.tensor, batch)))

    try:
        same_as_loop(case, axes, mapped, lambda item, got: arranged(got, item.outputs))
    except Failure as failure:
        raise Failure(f"with in_axes={in_axes}, {failure}") from None


def same_as_loop(
    case: Case,
    axes: dict[int, int],
    mapped: Callable[[list[Array]], list[Array]],
    as_outputs: Callable[[Case, list[Array]], Values],
) -> None:
    """Hold `mapped`, on a batch of two along `axes`, to the eager call of each item."""
    leaves = flatten(case.inputs)
    others = [_varied(case, a) if at in axes else a for at, a in enumerate(leaves)]
    second = case.but(inputs=arranged(others, case.inputs))
    members = case, case if second.error else second

    def run(*pair: Case) -> list[Values]:
        columns = enumerate(zip(*[flatten(each.inputs) for each in pair], strict=True))
        stacked = mapped(
            [np.stack(c, axes[at]) if at in axes else c[0] for at, c in columns]
        )
        return [as_outputs(pair[at], [a[at, ...] for a in stacked]) for at in range(2)]

    for at, got in enumerate(run(*members)):
        try:
            same_results(members[at], got, lambda other: run(other, other)[0], "a loop")
        except Failure as failure:
            raise Failure(f"in item {at}, {failure}") from None


def _varied(case: Case, array: Array) -> Array:
    """Other values that are about as likely to be valid."""
    if is_inexact(array.dtype) and (case.sampled or array.size < 2):
        return np.asarray(array * 0.9375).astype(array.dtype)
    return array if case.sampled else np.flip(array)
