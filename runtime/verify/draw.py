"""The cases on which an op is checked."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, is_inexact, kind_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.meta import meta_of
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.verify import spec, values
from opwright.runtime.verify.awkward import awkward_cases
from opwright.runtime.verify.cases import Case, are_finite
from opwright.runtime.verify.contracts import lacks_kernel
from opwright.runtime.verify.filling import Filler
from opwright.runtime.verify.outlines import Outline, accepted, is_setting
from opwright.runtime.verify.references import within_domain

_ENOUGH_DRAWS = 4096  # to tell one distribution from another
_PROMOTED = ("int32", "float32"), ("float64", "float32"), ("uint8", "int8")
# Where functions are commonly defined, for one whose spec does not say.
_USUAL_DOMAINS: tuple[Callable[[Array], Array], ...] = (
    np.abs,
    lambda array: array / 3.25,
    lambda array: np.abs(array) / 3.25,
    lambda array: np.abs(array) + 1,
)


class Drawn(NamedTuple):
    cases: list[Case]
    obstacle: Exception | None  # the first refusal, by inference or by the forward op
    refused: list[tuple[Outline, Exception]]  # each refusal by inference


def draw(op: Op, device: str, seed: int, ordinary: bool = False) -> Drawn:
    """The same cases for the same seed. With `ordinary`, only those of that kind."""
    if op.forward:
        cases, obstacle, _ = draw(op.sibling(op.forward), device, seed, True)
        obstacle = next((each.error for each in cases if each.error), obstacle)
        cases = [case for each in cases if (case := bound(op, each))]
        return Drawn(cases, obstacle, [])
    filler = Filler(op, device, seed)
    outlines = [] if spec.only_sampled(op) else filler.drawer.draw({}, 6, 400)
    cases = [_served(filler, filler.filled(outline)) for outline in outlines]
    cases += [each for case in cases for each in _where_defined(case)]
    starts = _richest(cases)
    samples = spec.part(op, "samples")
    groups = list(map(filler.sampled, samples(filler.rng) if samples else ()))
    groups = [[_served(filler, case) for case in group] for group in groups]
    cases += [case for group in groups for case in group]
    cases += list(_in_missed_settings(cases))
    starts = starts or _richest(cases)
    if starts and op.inputs:
        dtypes = accepted(op, filler.own[0])
        floats = [dtype for dtype in dtypes if kind_of(dtype) == "float"]
        cases += _in_dtypes(filler, starts, dtypes)
        cases += _in_mixed_dtypes(filler, starts[0])
        for group in filter(None, groups):
            cases += _in_dtypes(filler, group[:1], floats)
    if not ordinary:
        cases += awkward_cases(filler, starts)
        cases += [each for case in starts[:4] for each in _enlarged(filler, case)]
        cases += _refused(filler)
    refused = filler.drawer.refused
    return Drawn(cases, next((error for _, error in refused), None), refused)


def _served(filler: Filler, case: Case) -> Case:
    """In the most exact dtype that the backend has kernels for, if there is one."""
    if not (case.op.inputs and lacks_kernel(case, case.error)):
        return case
    others = (filler.in_dtype(case, d) for d in accepted(case.op, filler.own[0]))
    return next((c for c in others if c and not lacks_kernel(c, c.error)), case)


def _where_defined(case: Case) -> Iterator[Case]:
    """For a case whose results are not finite, a like one whose results are."""
    if case.error or are_finite(case.outputs):
        return
    for other in map(case.mapped, _USUAL_DOMAINS):
        is_alike = other.metas == case.metas and within_domain(other)
        if is_alike and not other.error and are_finite(other.outputs):
            yield other
            return


def _richest(cases: list[Case]) -> list[Case]:
    """Those that run and that have several elements, or else those that run."""

    def is_rich(case: Case) -> bool:
        return all(array.size > 1 for array in flatten(case.inputs or case.outputs)[:1])

    running = [case for case in cases if not (case.error or case.is_empty)]
    return list(filter(is_rich, running)) or running


def _in_missed_settings(cases: list[Case]) -> Iterator[Case]:
    """Each flag or choice that no call has run with, in a call that ran without it."""
    running = _richest(cases)
    for at, attr in enumerate(running[0].op.attrs if running else ()):
        if not is_setting(attr):
            continue
        reached = [case.attrs[at] for case in running]
        for value in attr.choices or (False, True):
            others = (
                case.but(attrs=(*case.attrs[:at], value, *case.attrs[at + 1 :]))
                for case in running
                if value not in reached and attr.name not in case.sampled
            )
            yield from itertools.islice((c for c in others if not c.error), 1)


def _in_dtypes(
    filler: Filler, starts: list[Case], dtypes: list[DType]
) -> Iterator[Case]:
    """One case for each dtype, made from each of `starts` in turn."""
    turns = itertools.cycle(starts)
    for dtype in dtypes:
        for start in itertools.islice(turns, min(len(starts), 4)):
            if start.dtype != dtype and (case := filler.in_dtype(start, dtype)):
                yield case
                break


def _in_mixed_dtypes(filler: Filler, start: Case) -> Iterator[Case]:
    op, own = filler.op, filler.own
    mixtures: list[Mapping[str, Any]] = [
        {p.name: dtype}
        for p in op.inputs
        if p not in own
        for dtype in accepted(op, p)[1:3]
    ]
    for first, last in _PROMOTED if len(own) > 1 else ():
        mixtures.append({own[0].name: np.dtype(first), own[-1].name: np.dtype(last)})
    return filter(None, [filler.retyped(start, each) for each in mixtures])


def _enlarged(filler: Filler, case: Case) -> Iterator[Case]:
    """For a random op, a call with many results, made by lengthening a shape."""
    shapes = [meta.shape for meta in flatten(case.metas)]
    shapes += [value for value in case.attrs if isinstance(value, tuple) and all(value)]
    if not (case.op.random and shapes):
        return
    old = shapes[0]
    new = (_ENOUGH_DRAWS // math.prod(old[1:]), *old[1:])
    metas = map_tensors(lambda m: m.replace(new) if m.shape == old else m, case.metas)
    outline = Outline(metas, tuple(new if a is old else a for a in case.attrs))
    if not case.sampled & set(case.op.arguments[: len(metas)]):
        if filler.drawer.accepts(outline):
            yield filler.filled(outline).but(kind="enlarged")


def _refused(filler: Filler) -> Iterator[Case]:
    """A few calls that inference refuses, each for another reason."""
    reasons = {str(error)[:8]: outline for outline, error in filler.drawer.refused}
    for metas, attrs in list(reasons.values())[:6]:
        inputs = map_tensors(lambda meta: np.ones(meta.shape, meta.dtype), metas)
        yield Case(filler.op, inputs, attrs, filler.device, kind="refused")


def bound(op: Op, forward: Case) -> Case | None:
    """The call of a backward op that follows from a call of its forward op."""
    if forward.error or not any(is_inexact(a.dtype) for a in flatten(forward.outputs)):
        return None
    if not any(
        is_inexact(a.dtype) for a in flatten(forward.inputs[at] for at in op.targets)
    ):
        return None

    rng = np.random.default_rng(0)

    def gradient(array: Array) -> Array:
        return values.ordinary(rng, meta_of(array.shape, array.dtype, "cpu"), None)

    places = {
        "input": forward.inputs,
        "output": forward.outputs,
        "grad": map_tensors(gradient, forward.outputs),
        "attr": forward.call.attrs,
    }
    count = len(op.inputs)
    arguments = [
        op.attrs[at - count].default if kind == "default" else places[kind][position]
        for at, (kind, position) in enumerate(op.sources)
    ]
    attrs = tuple(arguments[count:])
    with suppress(OpError):  # the call then fails, and is reported
        attrs = tuple(map(coerce, op.attrs, attrs))
    return forward.but(
        op=op, inputs=tuple(arguments[:count]), attrs=attrs, origin=forward
    )
