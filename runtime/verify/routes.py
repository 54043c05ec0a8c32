"""Other ways to run an op. Each turns a function of tensors into another."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from opwright.runtime.compiler.jit import jit
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import map_tensors
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case, arrays_of
from opwright.runtime.verify.outcomes import Failure, Inapplicable, Unchecked
from opwright.runtime.verify.references import check_reference
from opwright.runtime.verify.tolerances import Run, is_identical, same_results

# Gives a function from the input tensors of a case to every output.
Route: TypeAlias = "Callable[[Case], Callable[..., Values]]"


def formula(case: Case) -> Callable[..., Values]:
    return lambda *tensors: run_formula(case.op, tensors, case.call)


def captured(case: Case, metas: Values | None = None) -> Program:
    return capture(lambda *tensors: case.apply(tensors), *(metas or case.metas))


def decomposed(case: Case) -> Program:
    program = captured(case).decompose()
    program.verify()
    return program


def compiled(case: Case) -> Callable[..., Values]:
    return jit(lambda *tensors: case.apply(tensors))


def with_named_sizes(case: Case) -> Callable[..., Values]:
    """Captured for any sizes. That may be refused, but must not be wrong."""
    metas = map_tensors(
        lambda meta: meta.replace(f"n{n}" if n > 1 else n for n in meta.shape),
        case.metas,
    )

    def run(*tensors: Any) -> Values:
        with suppress(OpError):
            program = captured(case, metas).decompose()
            case.rewind()
            outputs: Values = program(*tensors)
            return outputs
        raise Inapplicable

    return run


def agrees(route: Route) -> Callable[[Case], None]:
    """The check that `route` gives what the eager call gives, or refuses as it does."""

    def check(case: Case) -> None:
        if case.kind == "refused":
            return _refuses(route, case)
        function = route(case)

        def run(other: Case) -> Values:
            other.rewind()
            return arrays_of(tuple(function(*other.tensors())))

        got = run(case)
        if case.kind == "ordinary" or is_identical(got, case.outputs):
            same_results(case, got, run)
        elif spec.part(case.op, "reference"):
            _by_reference(case, got, run)
        elif case.is_finite and case.kind != "landmarks":
            same_results(case, got, run)
        else:
            raise Inapplicable

    return check


def _by_reference(case: Case, got: Values, run: Run) -> None:
    """The reference knows where awkward values leave a choice of results."""
    try:
        check_reference(case, got, run)
    except (Failure, Unchecked):
        try:
            check_reference(case)
        except (Failure, Unchecked):
            raise Inapplicable from None  # no fault of the route; `reference` shows it
        raise


def _refuses(route: Route, case: Case) -> None:
    try:
        route(case)(*case.tensors())
    except Exception:
        raise Inapplicable from None  # a refusal alone must not count as a pass
    raise Failure(f"it runs, but the eager call raises {case.error!r}")
