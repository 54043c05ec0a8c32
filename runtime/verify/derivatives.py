"""The checks of an op's gradient, of its second derivative, and of a backward op."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.backprop import conform
from opwright.runtime.core.dtypes import FLOAT64, is_inexact, real
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case, labels, widen
from opwright.runtime.verify.differences import bulk, cancelled, compare, directions
from opwright.runtime.verify.outcomes import Gap, Inapplicable, Unchecked
from opwright.runtime.verify.references import within_domain
from opwright.runtime.verify.smooth import Smooth, smooth, without_gradient
from opwright.runtime.verify.tolerances import (
    agree,
    magnitude,
    mismatch,
    relative,
    underflow,
)


def check_gradient(case: Case) -> None:
    f = smooth(case)
    if not within_domain(case):
        raise Unchecked("the values are outside the domain")
    weights = directions(f(f.point), 0)
    try:
        found = f.gradient(weights)
    except OpError as error:
        if case.kind == "ordinary":
            raise
        raise Unchecked(str(error)) from error  # say, at a singular matrix
    wide = case.mapped(widen)
    is_double = all(real(a.dtype) == FLOAT64 for a in f.point)
    if is_double or wide.error or case.op.random:  # each dtype may draw other numbers
        compare(f, weights, found, "gradient", cancelled(f, weights))
    else:
        _compare_with_wider(f, smooth(wide), weights, found)
    for at in without_gradient(case.op):
        if any(is_inexact(array.dtype) for array in flatten([case.inputs[at]])):
            name = case.op.inputs[at].name
            raise Gap(f"{case.op.backward} gives no gradient for {name}")


def _compare_with_wider(
    f: Smooth, wide: Smooth, weights: list[Array], found: list[Array]
) -> None:
    results = wide(wide.point)
    is_alike = [a.shape for a in results] == [a.shape for a in weights]
    if not is_alike:
        raise Unchecked("the results have other shapes in double precision")
    exact = wide.gradient(
        [a.astype(b.dtype) for a, b in zip(weights, results, strict=True)]
    )
    tolerance = relative(array.dtype for array in [*f.point, *weights]) ** 0.5
    size = max(cancelled(f, weights), *map(magnitude, results))
    for name, got, wanted in zip(f.names, found, exact, strict=True):
        allowed = tolerance * max(magnitude(wanted), tolerance * size) + underflow(
            f.case
        )
        if not (good := agree(got, wanted, allowed) | ~np.isfinite(wanted)).all():
            raise mismatch(
                f"the gradient for {name}", got, wanted, good, "double precision"
            )
    if not any(np.isfinite(each).any() for each in exact):
        raise Unchecked(
            "the gradient is not finite at the values drawn; give it a `domain`"
        )


def check_second(case: Case) -> None:
    """The gradient is itself a function, of the inputs and of the outputs' gradients."""
    f = smooth(case)
    if spec.part(case.op, "surrogate"):  # its gradient may pass through the same trick
        raise Inapplicable("a surrogate defines only the first derivative")
    count, results = len(f.point), f(f.point)
    weights = directions(results, 0)

    def function(tensors: list[Any]) -> list[Any]:
        is_outer = tensors[0].requires_grad
        for tensor in tensors[:count]:
            tensor.requires_grad = True
        return f.pullback(tensors[:count], tensors[count:], is_outer)

    names = [*f.names, *["the gradient of the output"] * len(weights)]
    g = Smooth(case, function, names, [*f.point, *weights])
    outer = directions(f.point, 2)
    floor = bulk(results) + cancelled(f, weights)
    compare(g, outer, g.gradient(outer), "second derivative", floor)


def check_backward_op(case: Case) -> None:
    """Called by itself, a backward op gives the gradients that its signature names."""
    op, forward = case.op, case.origin
    if forward is None:
        raise Unchecked("there is no forward call to compare with")
    f = smooth(forward)
    given = {
        at: value
        for (kind, at), value in zip(op.sources, case.inputs, strict=False)
        if kind == "grad"
    }
    weights = [
        a for a in flatten(given[at] for at in sorted(given)) if is_inexact(a.dtype)
    ]
    grads: dict[str, Array] = {}
    for at, value in zip(op.targets, case.outputs, strict=True):
        names = labels([forward.op.inputs[at]], (forward.inputs[at],))
        metas = flatten([forward.metas[at]])
        for name, meta, array in zip(names, metas, flatten([value]), strict=False):
            grads[name] = conform(case.tensor(array), meta).numpy()
    found = [grads.get(name) for name in f.names]
    compare(f, weights, found, "result", cancelled(f, weights))
