"""An op's results against its `reference`."""

from __future__ import annotations

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, is_inexact, kind_of
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.verify import scalars, spec
from opwright.runtime.verify.cancellation import hidden_terms, is_rounding
from opwright.runtime.verify.cases import Case, labels, widen
from opwright.runtime.verify.outcomes import Failure, Gap, Partial, Unchecked, describe
from opwright.runtime.verify.tolerances import (
    Run,
    agree,
    allowance,
    eager,
    limited,
    magnitude,
    mismatch,
    nudged,
    result,
    tolerance_of,
    underflow,
)

_LARGE = 32


class Expected(NamedTuple):
    values: Array
    known: Any = True  # where the reference has a value
    poles: Any = False  # where any value that is not finite will do


def promoted(case: Case) -> Values:
    """The inputs as a reference receives them."""
    pairs = zip(flatten(case.inputs), flatten(case.call.inputs), strict=True)
    return arranged(
        [widen(array.astype(meta.dtype)) for array, meta in pairs], case.inputs
    )


def within_domain(case: Case) -> bool:
    op = case.op
    for p, value in zip(op.inputs, case.inputs, strict=True):
        bounds = spec.bounds(op, p.name, (*case.metas, *case.call.attrs))
        for array in flatten([value]) if bounds else ():
            values = widen(array).real
            if bounds and ((values < bounds[0]) | (values > bounds[1])).any():
                return False
    return True


def expected(case: Case, inputs: Values) -> dict[str, Expected]:
    """What the reference gives for `inputs`, by the name of each result it defines."""
    op, attrs = case.op, case.call.attrs
    if scalars.has_scalar_reference(case):
        columns = scalars.evaluate(op, inputs, attrs)
        return {
            out.name: _from_numbers(column, meta.dtype)
            for out, column, meta in zip(
                op.outputs, columns, case.inferred, strict=True
            )
            if meta is not None
        }
    return {n: Expected(a) for n, a in defined(case, "reference", inputs).items()}


def defined(case: Case, key: str, inputs: Values) -> dict[str, Array]:
    """The results, by name, of the definition in arrays that the spec has under `key`."""
    op, definition = case.op, spec.part(case.op, key)
    assert definition is not None
    try:
        result = definition(*map_tensors(np.copy, inputs), *case.call.attrs)
    except Exception as error:
        raise Gap(f"the {key} raises {describe(error)}") from error
    results = [result] if len(op.outputs) == 1 else list(result)
    shown = [out for out in op.outputs if not out.intermediate]
    outs = op.outputs if len(results) == len(op.outputs) else shown
    if len(shown) == 1 and not isinstance(result, list | tuple):
        outs, results = shown, [result]
    if len(results) != len(outs):
        raise Failure(f"the {key} gives {len(results)} results for {len(outs)} outputs")
    given = tuple(
        None if value is None else list(value) if out.is_list else np.asarray(value)
        for out, value in zip(outs, results, strict=True)
    )
    arrays = [np.asarray(each) for each in flatten(given)]
    return dict(zip(labels(outs, given), arrays, strict=True))


def _from_numbers(column: Array, dtype: DType) -> Expected:
    numbers = column.ravel().tolist()
    poles = np.array([n is scalars.POLE for n in numbers], bool).reshape(column.shape)
    known = (
        np.array([n is not None for n in numbers], bool).reshape(column.shape) & ~poles
    )
    numbers = [
        n if is_known else 0 for n, is_known in zip(numbers, known.flat, strict=True)
    ]
    if kind_of(dtype) != "complex":  # where only a complex number would do
        numbers = [np.nan if isinstance(n, complex) else n for n in numbers]
    if is_inexact(dtype) or not all(isinstance(n, int) for n in numbers):
        values = np.array([_clamped(n) for n in numbers])
    else:
        wrapped = [n != 0 if kind_of(dtype) == "bool" else n % 2**64 for n in numbers]
        values = np.array(wrapped, np.uint64).astype(dtype)
    return Expected(values.reshape(column.shape), known, poles)


def _clamped(number: Any) -> Any:
    is_huge = isinstance(number, int) and abs(number) >= 2**1023
    return (np.inf if number > 0 else -np.inf) if is_huge else number * 1.0


def check_every_result(case: Case) -> None:
    """`check_reference`, which also tells of results that nothing is held to."""
    left_out = check_reference(case)
    if left_out and case.kind == "ordinary" and not spec.part(case.op, "property"):
        raise Partial(f"the reference leaves out {', '.join(left_out)}")


def check_reference(
    case: Case, outputs: Values | None = None, rerun: Run = eager
) -> list[str]:
    """Check `outputs`, by default the eager ones, and name those that it leaves out.

    `rerun` makes the like of `outputs` for other values.
    """
    outputs = outputs or case.outputs
    if not spec.part(case.op, "reference"):
        raise Unchecked("the spec has no `reference` or `property`")
    inputs = promoted(case)
    wanted = expected(case, inputs)
    names = labels(case.op.outputs, outputs)
    results = dict(zip(names, flatten(outputs), strict=True))
    for name in wanted.keys() - results.keys():
        if not any(out.optional and out.name == name for out in case.op.outputs):
            raise Failure(f"the reference gives {name}, but the op does not")
    counts = [
        _Comparison(case, inputs, name, results[name], rerun).count(wanted[name])
        for name in names
        if name in wanted
    ]
    if not any(counts):
        raise Unchecked("the reference defines none of the results")
    hidden = [out.name for out in case.op.outputs if out.intermediate]
    held = [name for name, e in wanted.items() if np.any(e.known) or np.any(e.poles)]
    return [name for name in names if name not in held + hidden]


class _Comparison:
    """One result against the reference. Dearer excuses are tried only on a mismatch."""

    def __init__(
        self, case: Case, inputs: Values, name: str, got: Array, rerun: Run
    ) -> None:
        self.case = case
        self.exact = case.but(inputs=inputs)
        self.name = name
        self.got = got
        self.rerun = rerun
        self.tolerance = tolerance_of(case)
        self.is_scalar = scalars.is_scalar(case)

    def count(self, wanted: Expected) -> int:
        """How many elements were compared."""
        got, name = self.got, self.name
        if wanted.values.shape != got.shape:
            raise Failure(
                f"{name} has shape {list(got.shape)}, but the reference gives "
                f"{list(wanted.values.shape)}"
            )
        values, known = self._comparable(wanted)
        allowed = 0.0
        if is_inexact(got.dtype):
            size = np.abs(values) if self.is_scalar else magnitude(values)
            allowed = allowance(size, self.tolerance)
        good = agree(got, values, allowed) | ~known
        if not good.all() and is_inexact(got.dtype):
            allowed = allowed + self._rounding(values)
            allowed += 0 if self.is_scalar else underflow(self.case)
            good |= agree(got, values, allowed)
            good |= self._ignores_nan(values)
            if not good.all():
                good |= self._underflows(values) | self._cancels(values)
                good |= self._misses_pole(values)
        if not good.all():
            raise mismatch(name, got, values, good, "the reference")
        if np.any(wanted.poles) and is_inexact(got.dtype):
            if not (good := ~(wanted.poles & np.isfinite(widen(got)))).all():
                raise mismatch(
                    name, got, np.full(got.shape, "a pole"), good, "the reference"
                )
        return int(np.count_nonzero(known))

    def _comparable(self, wanted: Expected) -> tuple[Array, Array]:
        """The values as the result's kind of number, and where they mean something."""
        values, dtype = wanted.values, self.got.dtype
        known = np.broadcast_to(wanted.known, values.shape)
        if values.dtype.kind in "biu" and not is_inexact(dtype):
            return values.astype(dtype), known
        values = values.astype(complex if values.dtype.kind in "cO" else float)
        if values.dtype.kind == "c" and kind_of(dtype) != "complex":
            if values.imag[np.isfinite(values)].any():
                raise Failure(f"{self.name} is {dtype}, but the reference is complex")
            values = values.real
        if kind_of(dtype) == "int":
            limits = np.iinfo(dtype)
            fits = (values >= limits.min) & (values <= limits.max)
            return values, known & fits & (np.abs(values) < 2**53)
        if kind_of(dtype) == "complex":
            return values, known & np.isfinite(values)
        # Algorithms differ on whether an infinity gives its limit or NaN.
        infinite, undefined = self._where(np.isinf), np.isnan(values)
        if self.is_scalar:
            known = known & ~(infinite & (undefined | self._where(np.isnan)))
        elif infinite and (undefined.any() or self._passes_through_nan()):
            known = known & ~undefined & ~np.isnan(widen(self.got))
        if scalars.has_scalar_reference(self.case):
            return values, known
        # A reference in floats has limits of its own: its domain, and overflow.
        if not within_domain(self.case):
            known = known & np.isfinite(values) & ~np.isnan(widen(self.got))
        elif (
            self.case.is_finite
            and max(map(magnitude, flatten(self.exact.inputs)), default=0) > _LARGE
        ):
            known = known & np.isfinite(values)
        return values, known

    def _passes_through_nan(self) -> bool:
        """Whether the reference makes a NaN on its way, as from `inf - inf`."""
        with np.errstate(invalid="raise"):
            try:
                expected(self.case, self.exact.inputs)
            except Gap as gap:
                return isinstance(gap.__cause__, FloatingPointError)
        return False

    def _where(self, test: Any) -> Any:
        """The results that an input which passes `test` may have reached."""
        found: Any = np.False_
        for array in flatten(self.exact.inputs):
            found = found | (test(array) if self.is_scalar else test(array).any())
        return found

    def _at(self, other: Case) -> Array:
        """The reference for other values; NaN where it has none."""
        try:
            wanted = expected(self.case, other.inputs)[self.name]
        except (Unchecked, KeyError):
            return np.nan
        if wanted.values.shape != self.got.shape:
            return np.nan
        return np.where(wanted.known, wanted.values, np.nan)

    def _rounding(self, values: Array) -> Any:
        """How far the exact result moves when the inputs move by the tolerance."""
        change: Any = np.zeros(values.shape)
        for other in nudged(self.exact, self.tolerance):
            moved = np.abs(self._at(other) - values)
            change = np.fmax(change, limited(self.case, moved, values, self.tolerance))
        return change if self.is_scalar else magnitude(change)

    def _cancels(self, values: Array) -> Any:
        """Where the difference is the rounding of terms that cancel."""
        case = self.case

        def wanted(other: Case) -> Array:
            return (
                values if other is case else self._at(other.but(inputs=promoted(other)))
            )

        got = result(self.name, self.rerun, case, self.got)
        hidden = hidden_terms(self.exact, self._at, self.is_scalar)
        epsilon = float(ml_dtypes.finfo(self.got.dtype).eps)  # type: ignore[no-untyped-call]
        allowed = np.minimum(16 * epsilon, self.tolerance) * hidden
        return agree(self.got, values, allowed) | is_rounding(
            case, self.tolerance, got, wanted, self.is_scalar
        )

    def _underflows(self, values: Array) -> Any:
        """Where a NaN is an infinite input times a factor too small for the dtype."""
        found = np.isinf(values) & np.isnan(widen(self.got)) & self._where(np.isinf)
        if not found.any():
            return False
        finite = self.exact.mapped(lambda a: np.where(np.isinf(a), np.sign(a), a))
        return found & agree(np.zeros_like(self.got), self._at(finite), 0)

    def _misses_pole(self, values: Array) -> Any:
        """Where rounding has taken the op just past a pole, as of a singular matrix."""
        at_pole = ~np.isfinite(values)
        if self.is_scalar or not (self.case.is_finite and at_pole.any()):
            return False
        around = map(self._at, nudged(self.exact, self.tolerance))
        least = min(magnitude(np.where(at_pole, each, 0)) for each in around)
        return at_pole & (self.tolerance**-0.5 < least <= magnitude(widen(self.got)))

    def _ignores_nan(self, values: Array) -> Any:
        """Where the result is the same whatever stands for a NaN, as in `nan ** 0`."""
        good = np.isnan(values) & self._where(np.isnan)
        for number in (-1000.5, 0.625, 1000.5) if good.any() else ():
            other = self._at(self.exact.mapped(lambda a, n=number: np.where(np.isnan(a), n, a)))  # type: ignore[misc]
            size = np.abs(other) if self.is_scalar else magnitude(widen(self.got))
            good = good & agree(self.got, other, self.tolerance * size)
        return good
