"""When two results count as the same. Only dtypes decide; no op has its own rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import ml_dtypes
import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, is_inexact, name_of, real, widened
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify.cancellation import Measure, is_rounding, terms
from opwright.runtime.verify.cases import Case, labels, widen
from opwright.runtime.verify.outcomes import Failure, Unchecked

Run = Callable[[Case], Values]  # every output of a call, as arrays

_RELATIVE = {
    "float64": 2.0**-36,
    "float32": 2.0**-16,
    "float16": 2.0**-7,
    "bfloat16": 2.0**-4,
}
_LARGEST_FACTOR = 2.0**12


def eager(case: Case) -> Values:
    return case.outputs


def relative(dtypes: Iterable[DType]) -> float:
    """The relative tolerance of the coarsest of `dtypes`."""
    inexact = [_RELATIVE[name_of(real(dtype))] for dtype in dtypes if is_inexact(dtype)]
    return max(inexact, default=_RELATIVE["float64"])


def tolerance_of(case: Case) -> float:
    return relative(each.dtype for each in flatten(case.call.inputs + case.outputs))


def magnitude(array: Array) -> float:
    """The largest finite absolute value."""
    sizes = np.abs(array)
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def allowance(size: Any, tolerance: float) -> Any:
    """The error allowed in a result of this size.

    A small result may carry the rounding of terms near one, as `log(1 + epsilon)` does,
    but half of its digits must stand. So zeros never pass for it.
    """
    return np.maximum(tolerance * size, np.minimum(tolerance, tolerance**0.5 * size))


def underflow(case: Case) -> float:
    """What is lost when a factor underflows, and inputs then scale it back up."""
    arrays = [a for a in flatten(case.inputs + case.outputs) if is_inexact(a.dtype)]
    least = [float(np.finfo(widened(a.dtype)).smallest_normal) for a in arrays]
    return float(max(least, default=0) * min(terms(case), _LARGEST_FACTOR) ** 2)


def agree(got: Array, wanted: Array, allowed: Any) -> Array:
    """Which elements of `got` are within `allowed` of `wanted`, or as near as can be."""
    if not is_inexact(got.dtype):
        return np.asarray(got == wanted)
    limits = ml_dtypes.finfo(got.dtype)  # type: ignore[no-untyped-call]
    wide, largest = widen(got), float(limits.max)
    close = np.abs(wide - wanted) <= allowed + float(limits.smallest_normal)
    overflows = np.isinf(wide) & (np.abs(wanted) + allowed >= largest)
    if wide.dtype.kind == "f":
        overflows &= np.sign(wide) == np.sign(wanted)
    both_nan = np.isnan(wide) & np.isnan(wanted)
    return np.asarray(
        (close & np.isfinite(wanted) & np.isfinite(wide)) | overflows | both_nan
    )


def mismatch(name: str, got: Array, wanted: Array, good: Array, source: str) -> Failure:
    """The failure for the first element that is not `good`."""
    at = tuple(map(int, np.argwhere(~good)[0]))
    where = f"{name}[{', '.join(map(str, at))}]" if at else name
    return Failure(f"{where} is {widen(got)[at]}, but {source} gives {wanted[at]}")


def same_structure(case: Case, got: Values, wanted: Values, source: str) -> list[str]:
    """The names of the results, which must be present alike."""
    names, expected = labels(case.op.outputs, got), labels(case.op.outputs, wanted)
    if names != expected:
        raise Failure(f"the results are {names}, but {source} gives {expected}")
    return names


def same_results(
    case: Case, got: Values, rerun: Run, source: str = "the eager call"
) -> None:
    """Fail unless `got` differs from the eager results by no more than rounding.

    `rerun` makes the like of `got` for other values.
    """
    wanted = case.outputs
    names = same_structure(case, got, wanted, source)
    tolerance = tolerance_of(case)
    for name, mine, theirs in zip(names, flatten(got), flatten(wanted), strict=True):
        if (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype):
            raise Failure(
                f"{name} is {mine.dtype}{list(mine.shape)}, but {source} gives "
                f"{theirs.dtype}{list(theirs.shape)}"
            )
        if mine.tobytes() == theirs.tobytes():
            continue
        wide = widen(theirs)
        allowed = allowance(magnitude(wide), tolerance) if is_inexact(mine.dtype) else 0
        good = agree(mine, wide, allowed)
        if not good.all() and is_inexact(mine.dtype):
            allowed += _rounding(case, name, tolerance) + underflow(case)
            good = agree(mine, wide, allowed)
            if not good.all():
                ours = result(name, rerun, case, mine)
                truth = result(name, eager, case, theirs)
                good = good | is_rounding(case, tolerance, ours, truth)
        if not good.all():
            raise mismatch(name, mine, wide, good, source)
    if names and not any(array.size for array in flatten(got)):
        raise Unchecked("every result is empty")


def result(name: str, run: Run, case: Case, known: Array) -> Measure:
    """One of the results of `run`, which is `known` for `case`."""

    def measure(other: Case) -> Array:
        if other is case:
            return known
        outputs = run(other)
        return flatten(outputs)[labels(case.op.outputs, outputs).index(name)]

    return measure


def is_identical(got: Values, wanted: Values) -> bool:
    return [a.tobytes() for a in flatten(got)] == [a.tobytes() for a in flatten(wanted)]


def nudged(case: Case, tolerance: float) -> Iterable[Case]:
    """`case` with its inputs changed by about as much as rounding may change them."""
    rng = np.random.default_rng(0)
    for _ in range(6):
        yield case.mapped(
            lambda a: widen(a) * (1 + tolerance * rng.uniform(-1, 1, a.shape))
        )


def limited(case: Case, change: Array, wanted: Array, tolerance: float) -> Array:
    """How much of a result's `change` under `nudged` inputs is put down to rounding.

    A jump is not, except in the half types, whose rounding does cross jumps.
    """
    change = np.where(np.isfinite(change), change, 0)
    if tolerance > _RELATIVE["float32"]:
        return change
    size = max(map(magnitude, [wanted, *map(widen, flatten(case.inputs))]))
    return np.where(change <= tolerance**0.5 * size, change, 0)


def _rounding(case: Case, name: str, tolerance: float) -> Any:
    at = labels(case.op.outputs, case.outputs).index(name)
    exact = widen(flatten(case.outputs)[at])
    change: Any = 0.0
    for other in nudged(case, tolerance):
        pairs = zip(flatten(other.inputs), flatten(case.inputs), strict=True)
        other = case.but(
            inputs=arranged([a.astype(b.dtype) for a, b in pairs], case.inputs)
        )
        if (
            not other.error
            and (moved := flatten(other.outputs)[at]).shape == exact.shape
        ):
            change = np.fmax(
                change, limited(case, np.abs(widen(moved) - exact), exact, tolerance)
            )
    return magnitude(np.asarray(change))
