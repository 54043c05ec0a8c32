"""Whether the calls that ran reach an op at all, and each of its settings."""

from __future__ import annotations

from collections.abc import Iterator

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.errors import DTypeError, ShapeError
from opwright.runtime.core.inference import resolve
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import Case
from opwright.runtime.verify.contracts import is_refused_without_values, is_unserved
from opwright.runtime.verify.draw import Drawn
from opwright.runtime.verify.outcomes import Failure, Gap, describe
from opwright.runtime.verify.outlines import Outline, is_setting


def unreached(op: Op, drawn: Drawn) -> Failure | Gap | None:
    """What is wrong if no call ran, or none with some flag, choice or optional input."""
    if op.forward:  # its calls are those of its forward op, which answers for them
        return None
    # An empty input gets past most faults.
    cases = [c for c in drawn.cases if c.kind != "refused" and _is_filled(_outline(c))]
    raised = [(_outline(case), case.error) for case in cases if case.error]
    raised += [each for each in drawn.refused if _is_from_formula(op, each[0])]
    errors = [error for _, error in raised + drawn.refused]
    if not errors or any(map(is_unserved, errors)):
        return None
    running = [_outline(case) for case in cases if not case.error]
    if not running:
        return Failure(
            f"no call that was tried runs, as with {describe(errors[0])}\n"
            "If it is right to refuse those, add `samples` that it takes, or a `domain`"
        )
    reached = {each for outline in running for each in _settings(op, outline)}
    refusals: dict[str, list[Exception]] = {}
    for outline, error in raised:
        for setting in _settings(op, outline):
            if setting not in reached:
                refusals.setdefault(setting, []).append(error)
    gap = None
    for setting, found in refusals.items():
        text = f"no call with {setting} runs, as with {describe(found[0])}"
        if not any(_is_curable(error, cases) for error in found):
            advice = "If that is meant, say so in `check`, or add `samples`"
            return Failure(f"{text}\n{advice}")
        gap = gap or Gap(f"{text.splitlines()[0]}; add `samples`")
    return gap


def _outline(case: Case) -> Outline:
    return Outline(case.metas, case.attrs)


def _is_filled(outline: Outline) -> bool:
    return all(meta.size for meta in flatten(outline.metas))


def _is_from_formula(op: Op, outline: Outline) -> bool:
    """Whether a refusal is not that of a `check` or a rule, which would be meant."""
    if (op.shape.infer and op.dtype.infer) or not _is_filled(outline):
        return False
    try:
        resolve(op, outline.metas, tuple(map(coerce, op.attrs, outline.attrs)))
    except Exception:
        return False
    return True


def _is_curable(error: Exception, cases: list[Case]) -> bool:
    """Whether other shapes, dtypes or values might get through."""
    return isinstance(error, ShapeError | DTypeError) or any(
        case.error is error and not is_refused_without_values(case) for case in cases
    )


def _settings(op: Op, outline: Outline) -> Iterator[str]:
    for p, meta in zip(op.inputs, outline.metas, strict=True):
        if p.optional:
            yield f"{p.name}=None" if meta is None else f"{p.name} given"
    for attr, value in zip(op.attrs, outline.attrs, strict=True):
        if is_setting(attr):
            yield f"{attr.name}={value!r}"
