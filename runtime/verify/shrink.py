"""Making a failing case small. Hypothesis is loaded only once something has failed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from random import Random
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.op import REQUIRED
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.verify.cases import Case, widen

_RUNS = 400  # of the check, after which the best case so far will do
_SETTINGS = settings(
    max_examples=200,
    database=None,
    deadline=None,
    phases=(Phase.generate, Phase.shrink),
    suppress_health_check=list(HealthCheck),
)


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """The simplest part of `case` that Hypothesis finds to fail as well."""
    # Only the forward call, or the author of a sample, knows which values go together.
    if case.origin or (case.sampled and not case.op.elementwise):
        return case
    verdicts: dict[str, bool] = {}

    def still_fails(other: Case) -> bool:
        key = f"{other}{other.strided}{[a.tobytes() for a in flatten(other.inputs)]}"
        if key not in verdicts:
            verdicts[key] = len(verdicts) < _RUNS and fails(other)
        return verdicts[key]

    try:
        case = find(_parts(case), still_fails, settings=_SETTINGS, random=Random(0))
    except HypothesisException:
        return case
    # Hypothesis moves one choice at a time, but a late element needs two to move.
    for size in _sizes(case):
        singles = (_cut(case, {size: slice(at, at + 1)}) for at in range(size))
        case = next(filter(still_fails, singles), case)
    while smaller := next(filter(still_fails, chain(_rows(case), _trims(case))), None):
        case = smaller
    return case


def _rows(case: Case) -> Iterator[Case]:
    """With the first axis of the highest inputs gone. The others may need their sizes."""
    rank, *shape = max([(a.ndim, *a.shape) for a in flatten(case.inputs)], default=[0])
    for at in range(shape[0]) if rank > 1 else ():
        rows = [
            a[min(at, len(a) - 1)] if a.ndim == rank and len(a) else a
            for a in flatten(case.inputs)
        ]
        yield case.but(inputs=arranged(rows, case.inputs))


def _trims(case: Case) -> Iterator[Case]:
    """With the first or the last element along some axes gone."""
    for size in _sizes(case):
        for rest in (slice(1, None), slice(-1)) if size > 1 else ():
            yield _cut(case, {size: rest})


def _sizes(case: Case) -> list[int]:
    return sorted({size for array in flatten(case.inputs) for size in array.shape})


def _cut(case: Case, cuts: dict[int, slice]) -> Case:
    def cut(array: Array) -> Array:
        return array[(*[cuts.get(size, slice(None)) for size in array.shape], ...)]

    return case.but(inputs=map_tensors(cut, case.inputs))


@st.composite
def _parts(draw: st.DrawFn, case: Case) -> Case:
    """Smaller, rounder and plainer calls. Axes of one size are cut alike."""
    cuts = {}
    for size in _sizes(case):
        length = draw(st.integers(min(size, 1), size))
        start = draw(st.integers(0, size - length))
        cuts[size] = slice(start, start + length)
    rank = max([array.ndim for array in flatten(case.inputs)], default=0)
    kept = draw(st.integers(min(rank, 1), rank))
    digits = draw(st.sampled_from((0, 1, 3, None)))

    def part(array: Array) -> Array:
        while array.ndim > kept and array.shape[0]:
            array = array[0, ...]
        if digits is None or not is_inexact(array.dtype):
            return array
        rounded = np.round(widen(array), digits)
        # A zero is another kind of input, so what is small keeps its sign at least.
        small = widen(array) if digits else np.sign(widen(array))
        return np.where(rounded == 0, small, rounded).astype(array.dtype)

    attrs: list[Any] = [
        (
            value
            if attr.default is REQUIRED or attr.type == "Place" or draw(st.booleans())
            else attr.default
        )
        for attr, value in zip(case.op.attrs, case.attrs, strict=True)
    ]
    strided = case.strided and draw(st.booleans())
    return case.but(
        inputs=map_tensors(part, _cut(case, cuts).inputs),
        attrs=tuple(attrs),
        strided=strided,
    )
