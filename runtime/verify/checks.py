"""The table of checks, and the cases that each is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from opwright.runtime.core.dtypes import is_half, is_inexact, name_of
from opwright.runtime.verify import contracts, derivatives, routes, spec
from opwright.runtime.verify.cases import Case
from opwright.runtime.verify.outcomes import Check
from opwright.runtime.verify.properties import check_property
from opwright.runtime.verify.references import check_reference, within_domain

Selector = Callable[[list[Case]], list[Case]]


def _of_kind(*kinds: str) -> Selector:
    return lambda cases: [case for case in cases if case.kind in kinds]


_ordinary = _of_kind("ordinary")


def _for_properties(cases: list[Case]) -> list[Case]:
    chosen = _of_kind("ordinary", "enlarged", "zero", "ties", "wide")(cases)
    return [case for case in chosen if case.kind == "ordinary" or within_domain(case)]


def _widest(cases: list[Case]) -> list[Case]:
    """The inexact cases in which differences are the most exact."""
    inexact = [c for c in cases if is_inexact(c.dtype) and not is_half(c.dtype)]
    doubles = [c for c in inexact if name_of(c.dtype) in ("float64", "complex128")]
    return doubles or inexact or cases


def _for_gradients(cases: list[Case]) -> list[Case]:
    inexact = [case for case in _ordinary(cases) if is_inexact(case.dtype)]
    return (inexact or _ordinary(cases)) + _widest(
        _of_kind("zero", "wide", "large")(cases)
    )


def _for_differences(cases: list[Case]) -> list[Case]:
    return _widest(_ordinary(cases))


INFERENCE: Final = Check("inference", contracts.check_inference)
CHECKS: Final = (
    INFERENCE,
    Check(
        "reference",
        check_reference,
        applies=lambda op: bool(spec.part(op, "reference"))
        or not (op.forward or spec.part(op, "property")),
    ),
    Check(
        "property",
        check_property,
        _for_properties,
        lambda op: bool(spec.part(op, "property")),
    ),
    Check("memory", contracts.check_memory, _ordinary),
    Check("calls", routes.check_calls, _ordinary),
    Check(
        "formula",
        routes.agrees(routes.through_formula),
        _ordinary,
        lambda op: op.has_formula and bool(op.kernels),
    ),
    Check(
        "gradient", derivatives.check_gradient, _for_gradients, derivatives.has_gradient
    ),
    Check(
        "second", derivatives.check_second, _for_differences, derivatives.has_gradient
    ),
    Check(
        "backward",
        derivatives.check_backward_op,
        _for_differences,
        lambda op: bool(op.forward),
    ),
)
