"""Cases with the values at which ops go wrong: zeros, ties, tails, infinities, NaN."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import FLOAT32, FLOAT64, DType, kind_of
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify import spec, values
from opwright.runtime.verify.cases import Case, each_of
from opwright.runtime.verify.filling import Filler
from opwright.runtime.verify.outlines import Outline, accepted
from opwright.runtime.verify.scalars import is_scalar

_COMBINATIONS = 450  # of landmarks; with more, some are picked at random
_ALIKE = ("int16", "uint16", "uint32")  # the other integers stand for these


def awkward_cases(filler: Filler, starts: list[Case]) -> Iterator[Case]:
    starts = [case for case in starts if not _converts_to_integers(case)]
    if not (starts and filler.op.inputs):
        return
    if is_scalar(starts[0]) and not spec.only_sampled(filler.op):
        settings = list({repr(case.attrs): case for case in starts}.values())
        dtypes = [d for d in accepted(filler.op, filler.own[0]) if d.name not in _ALIKE]
        for dtype in dtypes:
            yield from _at_landmarks(filler, settings[0], dtype)
        for start in settings[1:4]:
            yield from _at_landmarks(filler, start, start.dtype)
    single = filler.in_dtype(starts[0], FLOAT32)
    for turn, kind in enumerate(values.SPECIALS):
        for start in filter(None, (starts[turn % len(starts)], single)):
            yield from _made_special(filler, start, kind)
    for start in starts[:2]:
        yield from _with_even_masks(start)


def _with_even_masks(case: Case) -> Iterator[Case]:
    """With each mask all false, and all true. A drawn one is hardly ever either."""
    for at, p in enumerate(case.op.inputs):
        mask = case.inputs[at]
        is_mask = isinstance(mask, np.ndarray) and kind_of(mask.dtype) == "bool"
        if is_mask and p.name not in spec.only_sampled(case.op):
            for kind, value in ("zero", False), ("ties", True):
                inputs = list(case.inputs)
                inputs[at] = np.full_like(mask, value)
                yield case.but(inputs=tuple(inputs), kind=kind)


def _converts_to_integers(case: Case) -> bool:
    """What a NaN or a large number becomes as an integer is up to the processor."""
    return any(
        isinstance(value, np.dtype) and kind_of(value) == "int"
        for attr, value in zip(case.op.attrs, case.attrs, strict=True)
        if attr.default in (None, ...)  # an integer by default is the type of indices
    )


def _made_special(filler: Filler, case: Case, kind: str) -> Iterator[Case]:
    op, inputs = case.op, list(case.inputs)

    def change(array: Array) -> Array:
        changed = values.SPECIALS[kind](filler.rng, array) + 0.0  # no negative zeros
        return np.asarray(changed, array.dtype).reshape(array.shape)

    floats = [
        at
        for at, p in enumerate(op.inputs)
        if p.name not in spec.only_sampled(op)
        and any(array.dtype in (FLOAT32, FLOAT64) for array in flatten([inputs[at]]))
    ]
    for at in floats[:1] if kind in values.NOT_FINITE else floats:
        # Later inputs may be labels, weights or rates, which mean nothing out of bounds.
        if at == floats[0] or not filler.bounds(op.inputs[at], case.metas, case.attrs):
            inputs[at] = each_of(inputs[at], change)
    if floats:
        yield case.but(inputs=tuple(inputs), kind=kind)


def _at_landmarks(filler: Filler, start: Case, dtype: DType) -> Iterator[Case]:
    """For an elementwise op, each combination of awkward values in one call."""
    op, peers = start.op, filler.peers(start)
    columns = [
        values.landmarks(
            dtype if p.name in peers else array.dtype,
            filler.bounds(p, start.metas, start.attrs),
            p is op.inputs[0],
        )
        for p, value in zip(op.inputs, start.inputs, strict=True)
        for array in flatten([value])
    ]
    sizes = [len(column) for column in columns]
    if math.prod(sizes) <= _COMBINATIONS:
        picks = np.indices(sizes).reshape(len(sizes), -1)
    else:
        picks = filler.rng.integers(0, sizes, (100, len(sizes))).T
    arrays = [column[pick] for column, pick in zip(columns, picks, strict=True)]
    inputs = arranged(arrays, start.inputs)
    case = start.but(inputs=inputs, kind="landmarks", strided=False)
    if filler.drawer.accepts(Outline(case.metas, case.attrs)):
        yield case
