"""Holding a gradient to the differences of a function along a random line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import FLOAT64, is_half, real
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cancellation import is_rounding, terms
from opwright.runtime.verify.cases import Case, widen
from opwright.runtime.verify.outcomes import Failure, Unchecked
from opwright.runtime.verify.smooth import Smooth
from opwright.runtime.verify.tolerances import magnitude, tolerance_of, underflow


class _Precision(NamedTuple):
    step: float
    tolerance: float  # relative to the size of the derivative
    noise: float  # in the function's values, relative to their size


_DOUBLE = _Precision(2.0**-17, 1e-6, 2.0**-47)
_SINGLE = _Precision(2.0**-8, 5e-3, 2.0**-21)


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


def cancelled(f: Smooth, weights: list[Array]) -> float:
    """The bulk of the terms of `f`, if it and its gradient cancel to zero; or else 0."""

    def results(case: Case) -> Array:
        return _joined(f(f.point_of(case)))

    def gradient(case: Case) -> Array:
        # That of a linear function has the same rounding at every point.
        varied = [np.asarray(a * rng.uniform(0.9, 1.1), a.dtype) for a in weights]
        chosen = weights if case is f.case else varied
        return _joined(f._replace(point=f.point_of(case)).gradient(chosen))

    case, tolerance = f.case, tolerance_of(f.case)
    outputs = flatten(case.outputs)
    if any(magnitude(widen(outputs[at])) > tolerance * terms(case) for at in f.results):
        return 0  # as nearly always, and found without running anything
    rng = np.random.default_rng(0)
    vanishes = np.all(is_rounding(case, tolerance, None, results))
    is_flat = vanishes and np.all(is_rounding(case, tolerance, gradient, None))
    return float(terms(case) + sum(a.size for a in weights)) if is_flat else 0


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([widen(array).ravel() for array in arrays])


def _precision(arrays: Sequence[Array]) -> _Precision:
    if any(is_half(array.dtype) for array in arrays):
        raise Unchecked("differences in a half type are too coarse")
    return _DOUBLE if all(real(a.dtype) == FLOAT64 for a in arrays) else _SINGLE


def compare(
    f: Smooth,
    weights: list[Array],
    found: Sequence[Array | None],
    what: str,
    floor: float,
) -> None:
    """Hold `found`, the gradient of `dot(weights, f)`, to differences along a line.

    A random line misses no wrong element, and costs the same for any size. `floor` is
    the bulk of any terms that leave their rounding in `f` without showing in its size.
    """
    step, tolerance, noise = _precision([*f.point, *weights])
    results = f.differenced(f.point)
    middle, compared = dot(weights, results), False
    blur = (noise * (bulk(results) + floor) + underflow(f.case) * bulk(weights)) / step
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
