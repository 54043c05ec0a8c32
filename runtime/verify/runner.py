"""Running the checks on one op."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import SkipTest

import numpy as np

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.backends import as_device
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op
from opwright.runtime.core.random import kept_aside
from opwright.runtime.core.tape import grad_mode
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case
from opwright.runtime.verify.checks import CHECKS, INFERENCE
from opwright.runtime.verify.contracts import is_unserved, lacks_kernel
from opwright.runtime.verify.coverage import unreached
from opwright.runtime.verify.draw import Drawn, bound, draw
from opwright.runtime.verify.outcomes import (
    Check,
    Failure,
    Gap,
    Inapplicable,
    Outcome,
    Partial,
    Status,
    Unchecked,
    describe,
)
from opwright.runtime.verify.references import within_domain
from opwright.runtime.verify.snippets import snippet
from opwright.runtime.verify.targets import target_checks
from opwright.runtime.verify.watchdog import Overdue, time_limit


@contextmanager
def _undisturbed() -> Iterator[None]:
    """References overflow and divide by zero on purpose, and random ops are seeded."""
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
        grad_mode(True),
        kept_aside(),
    ):
        warnings.simplefilter("ignore")
        yield


def verify(
    op: Op | str,
    *,
    device: str = "cpu",
    seed: int = 0,
    checks: Sequence[Check] = CHECKS,
    timeout: float = 0,
) -> list[Outcome]:
    """The outcome of each check, for an op or its qualified name.

    A `timeout` gives each check that many seconds. It works only in the main thread.
    """
    op = find_op(op) if isinstance(op, str) else op
    pending = _outcomes(op, as_device(device), seed, checks)
    outcomes = []
    with _undisturbed():
        for at, check in enumerate(checks):
            try:
                with time_limit(timeout):
                    outcome = next(pending)
            except Overdue as error:
                detail = _worded(op, check, str(error))
                outcomes.append(Outcome(check.name, Status.FAILED, 0, detail))
                reason = "an earlier check did not end"
                return outcomes + [_run(op, c, [], reason) for c in checks[at + 1 :]]
            outcomes.append(outcome)
    return outcomes


def _outcomes(
    op: Op, device: str, seed: int, checks: Sequence[Check]
) -> Iterator[Outcome]:
    try:
        drawn = draw(op, device, seed)
    except Exception as error:
        detail = f"{spec.location(op)}: {op.qualified_name}: cannot draw inputs: {describe(error)}"
        for check in checks:
            if check is INFERENCE:
                yield Outcome(check.name, Status.FAILED, 0, detail)
            else:
                yield _run(op, check, [], "no input could be drawn")
        return
    cases = drawn.cases
    running = [case for case in cases if not case.error]
    refused = [case for case in cases if case.kind == "refused" and running]
    errors = [case.error for case in cases if case.error] + [drawn.obstacle]
    reason = _why_no_input(None if running else errors[0])
    for check in checks:
        if check is INFERENCE:
            yield _with_coverage(op, drawn, _run(op, check, cases, reason))
        else:
            chosen = check.select(running) + refused * check.takes_refused
            yield _run(op, check, chosen, reason)


def _with_coverage(op: Op, drawn: Drawn, outcome: Outcome) -> Outcome:
    """Each refusal may have its excuse, but not all of them together."""
    verdict = None if outcome.status is Status.FAILED else unreached(op, drawn)
    if isinstance(verdict, Failure):
        detail = _worded(op, INFERENCE, str(verdict))
        return outcome._replace(status=Status.FAILED, detail=detail)
    if verdict:
        return outcome._replace(status=Status.UNCHECKED, detail=str(verdict))
    return outcome


def _why_no_input(error: Exception | None) -> str:
    advice = "no valid input was found; add `samples`"
    if error is None:
        return advice
    cause = describe(error).splitlines()[0]
    if isinstance(error, NotImplementedError):
        return f"a stub is in the way: {error}"
    return cause if is_unserved(error) else f"{advice} ({cause})"


def _attempt(check: Check, case: Case) -> Failure | Unchecked | None:
    try:
        if check is not INFERENCE and case.error and case.kind != "refused":
            raise Unchecked(describe(case.error))
        check.run(case)
    except (Failure, Unchecked) as verdict:
        return verdict
    except Exception as error:
        if lacks_kernel(case, error):
            return Unchecked(str(error).splitlines()[0])
        failure = Failure(f"it raises {describe(error)}")
        failure.__cause__ = error
        return failure
    return None


def _run(op: Op, check: Check, cases: list[Case], reason: str) -> Outcome:
    if not check.applies(op):
        return Outcome(check.name, Status.INAPPLICABLE)
    passed, reasons, remarks, gaps, left_out = 0, [], [], [], ""
    for case in cases:
        verdict = _attempt(check, case)
        if isinstance(verdict, Failure):
            return Outcome(
                check.name, Status.FAILED, passed, _report(check, case, verdict)
            )
        passed += verdict is None or isinstance(verdict, Partial)
        if isinstance(verdict, Partial):
            left_out = str(verdict)
        if isinstance(verdict, Gap):
            gaps.append((case, verdict))
        if verdict and not isinstance(verdict, Inapplicable):
            reasons.append(str(verdict))
        elif verdict:
            remarks.append(str(verdict))
    if passed and gaps:
        return _in_part(check, passed, gaps)
    if passed:
        return Outcome(check.name, Status.PASSED, passed, left_out)
    if cases and not reasons:
        return Outcome(check.name, Status.INAPPLICABLE, 0, max(remarks))
    return Outcome(check.name, Status.UNCHECKED, 0, [*reasons, reason][0])


def _in_part(check: Check, passed: int, gaps: list[tuple[Case, Gap]]) -> Outcome:
    """Awkward values may be beyond a reference, but ordinary ones must not be."""
    ordinary = [gap for gap in gaps if gap[0].kind == "ordinary"]
    case, reason = (ordinary or gaps)[0]
    values = "" if ordinary else f" with awkward values ({case.kind})"
    detail = (
        f"{len(gaps)} of {len(gaps) + passed} inputs are left out, such as "
        f"{case}{values}: {str(reason).splitlines()[0]}"
    )
    status = Status.UNCHECKED if ordinary else Status.PASSED
    return Outcome(check.name, status, passed, detail)


def _report(check: Check, case: Case, failure: Failure) -> str:
    from opwright.runtime.verify.shrink import shrink  # Hypothesis is slow to import

    def fails(other: Case) -> bool:
        verdict = _attempt(check, other)
        if not isinstance(verdict, Failure) or type(verdict.__cause__) is not type(
            failure.__cause__
        ):
            return False
        return (
            isinstance(verdict.__cause__, NotImplementedError)
            or within_domain(other)
            or not within_domain(case)
        )

    small = shrink(case, fails)
    message = _attempt(check, small) or failure
    return _worded(
        case.op, check, f"{small}: {message}\n\n{snippet(small, check.name)}"
    )


def _worded(op: Op, check: Check, body: str) -> str:
    head = f"{spec.location(op)}: {op.qualified_name} fails the {check.name} check"
    return f"{head}\n{textwrap.indent(body, '    ')}"


def assert_verified(op: Op | str, *, device: str = "cpu", seed: int = 0) -> None:
    """`verify` as a test. It is skipped, not passed, if a check could not be made."""
    __tracebackhide__ = True  # pytest then shows the report, and not this function
    outcomes = verify(op, device=device, seed=seed)
    if failures := [o.detail for o in outcomes if o.status is Status.FAILED]:
        raise Failure("\n\n".join(failures))
    if gaps := [
        f"{o.check}: {o.detail}" for o in outcomes if o.status is Status.UNCHECKED
    ]:
        raise SkipTest(f"not checked: {'; '.join(gaps)}")


def reproduce(
    name: str,
    check: str,
    arguments: Mapping[str, Any],
    *,
    strided: bool = False,
    device: str = "cpu",
) -> None:
    """Run one check on one call. For a backward op, that is a call of its forward op."""
    target = check.rpartition(".")[0]
    checks = target_checks(target) if target else CHECKS
    [chosen] = [each for each in checks if each.name == check]

    def case_of(op: Op) -> Case:
        if op.forward:
            case = bound(op, case_of(op.sibling(op.forward)))
            if case is None:
                raise ValueError(f"this call of {op.forward} has no gradient")
            return case
        inputs = tuple(arguments.get(p.name) for p in op.inputs)
        attrs = tuple(coerce(a, arguments.get(a.name, a.default)) for a in op.attrs)
        return Case(op, inputs, attrs, as_device(device), strided)

    with _undisturbed():
        verdict = _attempt(chosen, case_of(find_op(name)))
    if verdict and not isinstance(verdict, Partial):
        raise verdict
