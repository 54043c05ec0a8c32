"""Gradients against differences of the op's own results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.backprop import conform, gradients
from opwright.runtime.core.dtypes import FLOAT64, is_half, is_inexact, real
from opwright.runtime.core.errors import GradientError, OpError
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case, labels, owners, unflatten, widen
from opwright.runtime.verify.outcomes import Failure, Inapplicable, Unchecked
from opwright.runtime.verify.references import defined, promoted, within_domain
from opwright.runtime.verify.tolerances import agree, magnitude, mismatch, relative

Function = Callable[[list[Any]], list[Any]]


class _Precision(NamedTuple):
    step: float
    tolerance: float  # relative to the size of the derivative
    noise: float  # in the function's values, relative to their size


_DOUBLE = _Precision(2.0**-17, 1e-6, 2.0**-47)
_SINGLE = _Precision(2.0**-8, 5e-3, 2.0**-21)


class Smooth(NamedTuple):
    """An op as a function between the tensors that have gradients."""

    case: Case
    function: Function
    names: list[str]
    point: list[Array]
    chosen: Sequence[int] = ()  # the positions of `point` among the input tensors
    results: Sequence[int] = ()  # and of its results among the output tensors

    def tensors(self, point: Sequence[Array], tracked: bool = False) -> list[Any]:
        tensors = [self.case.tensor(np.asarray(array)) for array in point]
        for tensor in tensors if tracked else ():
            tensor.requires_grad = True
        return tensors

    def __call__(self, point: Sequence[Array]) -> list[Array]:
        return [out.numpy() for out in self.function(self.tensors(point))]

    def differenced(self, point: Sequence[Array]) -> list[Array]:
        """The values whose differences the gradient must match."""
        case, own = self.case, self(point)
        if not spec.part(case.op, "surrogate"):
            return own
        leaves = flatten(case.inputs)
        for at, array in zip(self.chosen, point, strict=True):
            leaves[at] = np.asarray(array)
        moved = case.but(inputs=unflatten(case.inputs, leaves))
        given = defined(case, "surrogate", promoted(moved))
        names = labels(case.op.outputs, case.outputs)
        found = []
        for at, result in zip(self.results, own, strict=True):
            found.append(given.get(names[at], result))
            if found[-1].shape != result.shape:
                raise Failure(
                    f"{names[at]} has shape {list(result.shape)}, but the surrogate "
                    f"gives {list(found[-1].shape)}"
                )
        return found

    def pullback(
        self, tensors: list[Any], weights: list[Any], create_graph: bool = False
    ) -> list[Any]:
        try:
            outputs = self.function(tensors)
            return gradients(outputs, tensors, weights, create_graph=create_graph)
        except GradientError as error:
            if " has no gradient" in str(error):  # refused, and so not wrong
                raise Unchecked(str(error)) from error
            raise

    def gradient(self, weights: list[Array]) -> list[Array]:
        found = self.pullback(self.tensors(self.point, True), self.tensors(weights))
        return [each.numpy() for each in found]


def has_gradient(op: Op) -> bool:
    """Whether the spec says, or implies, that the op can be differentiated."""
    return (
        not op.forward
        and not op.name.endswith("_")
        and any(p.differentiable for p in op.inputs)
    )


def _graded_outputs(op: Op) -> list[int]:
    if op.backward:
        return [at for kind, at in op.sibling(op.backward).sources if kind == "grad"]
    stored = [name for _, name in op.updates]
    return [
        at
        for at, out in enumerate(op.outputs)
        if not out.intermediate and out.name not in stored
    ]


def _unserved(op: Op) -> list[int]:
    """The inputs that should have a gradient, but have none in the backward op."""
    served = op.sibling(op.backward).targets if op.backward else range(len(op.inputs))
    return [
        at for at, p in enumerate(op.inputs) if p.differentiable and at not in served
    ]


def smooth(case: Case) -> Smooth:
    op, leaves = case.op, flatten(case.inputs)
    left_out = [op.arguments.index(source) for source, _ in op.updates] + _unserved(op)
    chosen = [
        at
        for at, owner in enumerate(owners(case.inputs))
        if op.inputs[owner].differentiable
        and owner not in left_out
        and is_inexact(leaves[at].dtype)
    ]
    graded = _graded_outputs(op)
    pairs = enumerate(zip(owners(case.outputs), flatten(case.outputs), strict=True))
    results = [
        at for at, (owner, out) in pairs if owner in graded and is_inexact(out.dtype)
    ]
    if not (chosen and results):
        raise Inapplicable

    def function(tensors: list[Any]) -> list[Any]:
        given = dict(zip(chosen, tensors, strict=True))
        inputs = [
            given[at] if at in given else case.tensor(a) for at, a in enumerate(leaves)
        ]
        outputs = flatten(case.apply(unflatten(case.inputs, inputs)))
        return [outputs[at] for at in results]

    names = labels(op.inputs, case.inputs)
    point = [leaves[at] for at in chosen]
    return Smooth(case, function, [names[at] for at in chosen], point, chosen, results)


def directions(arrays: Sequence[Array], seed: int) -> list[Array]:
    """Random arrays like `arrays`, with no element near zero."""
    rng = np.random.default_rng(seed)

    def parts(shape: tuple[int, ...]) -> Any:
        values = rng.uniform(-0.5, 0.5, shape)
        return values + np.copysign(0.5, values)

    return [
        np.asarray(
            parts(a.shape) + 1j * parts(a.shape)
            if a.dtype.kind == "c"
            else parts(a.shape)
        ).astype(a.dtype)
        for a in arrays
    ]


def dot(left: Sequence[Array], right: Sequence[Array]) -> float:
    return float(
        sum(np.vdot(widen(a), widen(b)).real for a, b in zip(left, right, strict=True))
    )


def bulk(arrays: Sequence[Array]) -> float:
    return float(sum(np.abs(widen(array)).sum() for array in arrays))


def _precision(arrays: Sequence[Array]) -> _Precision:
    if any(is_half(array.dtype) for array in arrays):
        raise Unchecked("differences in a half type are too coarse")
    return _DOUBLE if all(real(a.dtype) == FLOAT64 for a in arrays) else _SINGLE


def compare(
    f: Smooth,
    weights: list[Array],
    found: Sequence[Array | None],
    what: str,
    floor: float = 0,
) -> None:
    """Hold `found`, the gradient of `dot(weights, f)`, to differences along a line.

    A random line misses no wrong element, and costs the same for any size.
    """
    step, tolerance, noise = _precision([*f.point, *weights])
    results = f.differenced(f.point)
    middle, compared = dot(weights, results), False
    for at, (line, grad) in enumerate(zip(directions(f.point, 1), found, strict=True)):
        if grad is None or not grad.size:
            continue
        rises = _rises(f, at, line * step, weights, middle)
        if not np.isfinite(rises).all():
            continue
        far_left, left, right, far_right = rises
        near, far = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
        slope = (4 * near - far) / 3
        # Both vanish for a smooth function: the first tells a jump, the second a kink.
        doubt = abs(near - far) + abs(4 * (left + right) - far_left - far_right) / step
        size = max(bulk([grad]) if np.isfinite(widen(grad)).all() else 0, abs(slope))
        blur = noise * (bulk(results) + floor) / step
        claimed = dot([grad], [line])
        is_straight = all(
            abs(b - 2 * a) <= 1e-2 * abs(a) + blur * step
            for a, b in ((left, far_left), (right, far_right))
        )
        if not np.isfinite(claimed) and is_straight:
            raise Failure(
                f"the {what} for {f.names[at]} is not finite, but the slopes are"
            )
        if doubt > 100 * tolerance * size + blur or not np.isfinite(claimed):
            continue
        if abs(claimed - slope) > tolerance * size + blur + 4 * doubt:
            hint = "; if that is meant, give the op a `surrogate`" * (slope == 0)
            raise Failure(
                f"the {what} for {f.names[at]} is wrong: along a random line it gives "
                f"the slope {claimed:.9g}, but differences give {slope:.9g}{hint}"
            )
        compared = True
    if not compared:
        raise Unchecked(
            "the op is not finite and smooth at the values drawn; give it a `domain`"
        )


def _rises(
    f: Smooth, at: int, step: Array, weights: list[Array], middle: float
) -> list[float]:
    rises = []
    for count in -2, -1, 1, 2:
        point = [*f.point[:at], f.point[at] + count * step, *f.point[at + 1 :]]
        try:
            results = f.differenced(point)
        except OpError:
            return [np.nan]
        if [a.shape for a in results] != [a.shape for a in weights]:
            return [np.nan]
        rises.append(dot(weights, results) - middle)
    return rises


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
    if all(real(a.dtype) == FLOAT64 for a in f.point) or wide.error:
        compare(f, weights, found, "gradient")
    else:
        _compare_with_wider(f, smooth(wide), weights, found)
    for at in _unserved(case.op):
        if any(is_inexact(array.dtype) for array in flatten([case.inputs[at]])):
            name = case.op.inputs[at].name
            raise Unchecked(f"{case.op.backward} gives no gradient for {name}")


def _compare_with_wider(
    f: Smooth, wide: Smooth, weights: list[Array], found: list[Array]
) -> None:
    results = wide(wide.point)
    if any(is_half(a.dtype) for a in [*f.point, *weights]) or [
        a.shape for a in results
    ] != [a.shape for a in weights]:
        raise Unchecked("differences in a half type are too coarse")
    exact = wide.gradient(
        [a.astype(b.dtype) for a, b in zip(weights, results, strict=True)]
    )
    tolerance = relative(array.dtype for array in [*f.point, *weights]) ** 0.5
    for name, got, wanted in zip(f.names, found, exact, strict=True):
        allowed = tolerance * max(
            map(magnitude, [wanted, *[r * tolerance for r in results]])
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
    compare(g, outer, g.gradient(outer), "second derivative", bulk(results))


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
    compare(f, weights, [grads.get(name) for name in f.names], "result")
