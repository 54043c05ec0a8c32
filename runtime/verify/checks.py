"""The table of checks, and the cases that each is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

from opwright.runtime.core.dtypes import is_half, is_inexact, name_of
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify import contracts, derivatives, routes, spec
from opwright.runtime.verify.calls import check_calls
from opwright.runtime.verify.cases import Case, are_finite
from opwright.runtime.verify.exports import exported
from opwright.runtime.verify.outcomes import Check
from opwright.runtime.verify.properties import check_property
from opwright.runtime.verify.references import check_every_result, within_domain
from opwright.runtime.verify.routes import agrees
from opwright.runtime.verify.smooth import has_gradient
from opwright.runtime.verify.transforms import check_jvp, check_vmap

Selector = Callable[[list[Case]], list[Case]]


def of_kind(*kinds: str) -> Selector:
    return lambda cases: [case for case in cases if case.kind in kinds]


_ordinary = of_kind("ordinary")


def _for_properties(cases: list[Case]) -> list[Case]:
    chosen = of_kind("ordinary", "enlarged", "zero", "ties", "wide")(cases)
    return [case for case in chosen if case.kind == "ordinary" or within_domain(case)]


def widest(cases: list[Case]) -> list[Case]:
    """The inexact cases in which differences are the most exact."""
    inexact = [c for c in cases if is_inexact(c.dtype) and not is_half(c.dtype)]
    doubles = [c for c in inexact if name_of(c.dtype) in ("float64", "complex128")]
    return doubles or inexact or cases


def _for_gradients(cases: list[Case]) -> list[Case]:
    inexact = [case for case in _ordinary(cases) if is_inexact(case.dtype)]
    return (inexact or _ordinary(cases)) + widest(
        of_kind("zero", "wide", "large")(cases)
    )


def for_differences(cases: list[Case]) -> list[Case]:
    chosen = widest(_ordinary(cases))
    return [case for case in chosen if are_finite(case.outputs)] or chosen


def few(count: int, select: Selector = _ordinary) -> Selector:
    """At most `count` cases, spread over those that `select` gives."""

    def spread(cases: list[Case]) -> list[Case]:
        chosen = sorted(select(cases), key=lambda case: case.is_empty)
        return chosen[:: max(1, math.ceil(len(chosen) / count))]

    return spread


def _for_compiling(cases: list[Case]) -> list[Case]:
    """Each shape and dtype is compiled anew, so these few must stand for all."""
    filled = [case for case in cases if not case.is_empty] or cases
    singles = [case for case in filled if name_of(case.dtype) == "float32"]
    awkward = of_kind("landmarks")(singles) or of_kind("nan", "large")(singles)
    return few(4)(filled) + awkward[:2]


def _for_exporting(cases: list[Case]) -> list[Case]:
    def is_real(case: Case) -> bool:
        return all(a.dtype.kind != "c" for a in flatten(case.inputs + case.outputs))

    return _for_compiling(list(filter(is_real, cases)) or cases)


def _has(key: str) -> Callable[[Op], bool]:
    return lambda op: spec.part(op, key) is not None


def _needs_reference(op: Op) -> bool:
    """A backward op is held to differences instead."""
    return _has("reference")(op) or not (op.forward or _has("property")(op))


def _has_formula_and_kernel(op: Op) -> bool:
    return op.has_formula and bool(op.kernels)


INFERENCE: Final = Check("inference", contracts.check_inference)
CHECKS: Final = (
    INFERENCE,
    Check("reference", check_every_result, list, _needs_reference),
    Check("property", check_property, _for_properties, _has("property")),
    Check("memory", contracts.check_memory, _ordinary),
    Check("calls", check_calls, _ordinary),
    Check("gradient", derivatives.check_gradient, _for_gradients, has_gradient),
    Check("second", derivatives.check_second, for_differences, has_gradient),
    Check(
        "backward",
        derivatives.check_backward_op,
        for_differences,
        lambda op: bool(op.forward),
    ),
    Check("jvp", check_jvp, few(4, for_differences), has_gradient),
    Check("vmap", check_vmap, few(6), lambda op: not op.random),
    # Each further way to run an op is one more row.
    Check("formula", agrees(routes.formula), list, _has_formula_and_kernel),
    Check("captured", agrees(routes.captured), few(4), takes_refused=True),
    Check("symbolic", agrees(routes.with_named_sizes), few(3)),
    Check("decomposed", agrees(routes.decomposed), few(12, list)),
    Check("compiled", agrees(routes.compiled), _for_compiling, takes_refused=True),
    Check("exported", agrees(exported), _for_exporting),
)
