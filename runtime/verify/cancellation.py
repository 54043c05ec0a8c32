"""Telling the rounding that is left when terms cancel from a small true result.

A result that cancels to zero has no size for a tolerance to be relative to. So the op is
run at nearby inputs: rounding jumps about there, while a fault or a true value persists.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify.cases import Case, widen

Measure = Callable[[Case], Any]  # one array that follows from a call

_CLOSE, _FURTHER = 12, 20  # how many nearby calls there are
_MINUTE = 2.0**-28  # a step whose square is lost in double precision


def terms(case: Case, is_elementwise: bool = False) -> Any:
    """How large the terms of a result are taken to be: as its inputs, or else one."""
    sizes = [
        np.nan_to_num(np.abs(widen(array)), posinf=0)
        for array in flatten(case.inputs)
        if is_inexact(array.dtype)
    ]
    return np.maximum(1, sum(sizes if is_elementwise else map(np.sum, sizes)))


def is_rounding(
    case: Case,
    tolerance: float,
    got: Measure | None,
    wanted: Measure | None,
    is_elementwise: bool = False,
) -> Any:
    """Where both are zero but for rounding. None stands for exact zeros."""

    size = np.abs if is_elementwise else _largest

    def measured(other: Case) -> tuple[Any, Any]:
        found = [widen(np.asarray(f(other))) if f else 0.0 for f in (got, wanted)]
        return found[0] - found[1], found[1]

    error, truth = measured(case)
    limit = tolerance * terms(case, is_elementwise)
    is_small = (size(error) <= limit) & (size(truth) <= limit) & np.isfinite(error)
    if not np.any(is_small):
        return is_small
    level = np.maximum(8 * (size(error) + size(truth)), limit * 2.0**-8)
    drift = truth_jump = error_jump = np.zeros_like(level)
    for at, other in enumerate(_nearby(case, tolerance)):
        try:
            new_error, new_truth = measured(other)
        except Exception:  # these values may mean nothing to the op
            continue
        if np.shape(new_error) != np.shape(error):
            continue
        move = size(new_truth - truth)
        truth_jump = np.fmax(truth_jump, move)
        drift = truth_jump if at < _CLOSE else drift
        # Away from the zero there is the usual rounding, which proves nothing.
        jump = size(new_error - error) - tolerance * size(new_truth)
        error_jump = np.fmax(error_jump, np.where(size(new_truth) <= level, jump, 0))
    # A tail jumps too when its input goes far, but it follows a slight move smoothly.
    has_digits = (drift > 0) & (4 * drift < size(truth))
    jumps = (size(truth) <= np.maximum(truth_jump, 4 * drift)) & (
        size(error) <= 2 * error_jump
    )
    return is_small & jumps & np.logical_not(has_digits)


def hidden_terms(case: Case, wanted: Measure, is_elementwise: bool) -> Any:
    """The size of the terms that cancel inside a reference in doubles, or else 0.

    Their rounding is what remains of a second difference over a minute step.
    """
    size = np.abs if is_elementwise else _largest
    rng, middle = np.random.default_rng(0), wanted(case)
    noise: Any = 0.0
    for _ in range(_CLOSE):
        ahead = case.mapped(lambda a: a * (1 + _MINUTE * rng.uniform(-1, 1, a.shape)))
        pairs = zip(flatten(case.inputs), flatten(ahead.inputs), strict=True)
        mirrored = [a if a is b else a - (b - a) for a, b in pairs]
        behind = case.but(inputs=arranged(mirrored, case.inputs))
        noise = np.fmax(noise, size(wanted(ahead) - middle + (wanted(behind) - middle)))
    found = noise / np.finfo(float).eps
    is_kink = found > 64 * terms(case, is_elementwise)
    return np.where((found > 64 * size(middle)) & ~is_kink, found, 0)


def _largest(array: Any) -> Any:
    return np.fmax.reduce(np.abs(array), None, initial=0)


def _nearby(case: Case, tolerance: float) -> Iterator[Case]:
    """Calls within the tolerance of `case`, ever further out, and further in. Signs are kept."""
    rng = np.random.default_rng(0)

    def close(array: Array) -> Array:
        factor = 1 + tolerance * rng.uniform(-1, 1, array.shape)
        return np.asarray(widen(array) * factor).astype(array.dtype)

    def further(array: Array) -> Array:
        wide = widen(array)
        reach = step * np.maximum(np.abs(wide), 1) * rng.uniform(0.25, 1, array.shape)
        return np.asarray(wide + np.copysign(reach, wide.real)).astype(array.dtype)

    def inward(array: Array) -> Array:
        """Out of saturation, in which the rounding is the same all around."""
        wide = widen(array)
        factor = rng.uniform(2, 4) / _largest(wide) if _largest(wide) > 16 else 1
        return np.asarray(wide * factor).astype(array.dtype)

    for _ in range(_CLOSE):
        yield case.mapped(close)
    for step in np.geomspace(4 * tolerance, 0.25, _FURTHER):  # noqa: B007
        yield case.mapped(further)
    for _ in range(_CLOSE):
        yield case.mapped(inward)
