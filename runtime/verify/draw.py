"""The cases on which an op is checked."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, is_half, is_inexact, kind_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Input, Op, Values
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.verify import spec, values
from opwright.runtime.verify.cases import Case, unflatten
from opwright.runtime.verify.outlines import Drawer, Outline, accepted, retyped
from opwright.runtime.verify.scalars import is_scalar

_ELEMENTS_OF_A_RANDOM_OP = 4096  # enough to tell one distribution from another
_LANDMARK_COMBINATIONS = 450


class Drawn(NamedTuple):
    cases: list[Case]
    obstacle: Exception | None  # why inference refuses most calls


@lru_cache(maxsize=8)  # a backward op comes next, and starts from the same cases
def draw(op: Op, device: str, seed: int) -> Drawn:
    seeds = seed, zlib.crc32(op.qualified_name.encode())
    if op.forward:
        forward = draw(op.sibling(op.forward), device, seed)
        sources = [case for case in forward.cases if case.kind == "ordinary"]
        cases = [bound(op, case) for case in sources]
        return Drawn([case for case in cases if case], forward.obstacle)
    return _Cases(op, device, seeds).draw()


class _Cases:
    def __init__(self, op: Op, device: str, seeds: tuple[int, int]) -> None:
        self.op = op
        self.device = device
        self.rng = np.random.default_rng(seeds)
        self.drawer = Drawer(op, device, Random(str(seeds)))
        self.strided = itertools.cycle((False, True))
        self.own = [p for p in op.inputs if not p.dtypes] or list(op.inputs[:1])

    def draw(self) -> Drawn:
        op, drawer = self.op, self.drawer
        cases = []
        if not spec.only_sampled(op):
            cases = [self._filled(each, {}) for each in drawer.draw({}, 6, 400)]
        samples = spec.part(op, "samples")
        sampled = [
            self._sampled(each) for each in (samples(self.rng) if samples else ())
        ]
        drawn = _richest(cases)
        cases += [case for group in sampled for case in group]
        starts = drawn or _richest(cases)
        cases += self._in_every_dtype(starts)
        for group in sampled:
            cases += self._in_every_dtype(group[:1], floats_only=True)
        cases += self._special(starts)
        if op.random:
            cases += self._enlarged(starts[:4])
        refusals = {
            str(error).split()[0]: o for o, error in drawer.refused if str(error)
        }
        refused = []
        for outline in list(refusals.values())[:6]:
            inputs = map_tensors(lambda m: np.ones(m.shape, m.dtype), outline.metas)
            refused.append(Case(op, inputs, outline.attrs, self.device, kind="refused"))
        return Drawn(cases + refused, drawer.refused[0][1] if drawer.refused else None)

    def _filled(self, outline: Outline, given: Mapping[str, Any]) -> Case:
        op = self.op
        attrs = tuple(map(coerce, op.attrs, outline.attrs))
        sizes = [size for meta in flatten(outline.metas) for size in meta.shape]

        def fill(p: Input, metas: Any, limit: int) -> Any:
            if p.name in given:
                pairs = zip(flatten([given[p.name]]), flatten([metas]), strict=True)
                return unflatten((metas,), [a.astype(m.dtype) for a, m in pairs])[0]
            bounds = self._bounds(p, outline.metas, attrs)
            if bounds is None and p.dtypes and kind_of(accepted(op, p)[0]) == "int":
                bounds = 0, limit - 1  # probably an index
            return map_tensors(lambda m: values.ordinary(self.rng, m, bounds), [metas])[
                0
            ]

        strided, sampled = next(self.strided), frozenset(given)
        for limit in dict.fromkeys((max(sizes, default=1), min(sizes, default=1), 1)):
            inputs = [
                fill(*each, limit)
                for each in zip(op.inputs, outline.metas, strict=True)
            ]
            case = Case(op, tuple(inputs), attrs, self.device, strided, sampled=sampled)
            if not isinstance(case.error, OpError):
                break
        return case

    def _bounds(self, p: Input, metas: Values, attrs: Values) -> spec.Bounds | None:
        if not spec.part(self.op, "domain"):
            return None
        hollow = map_tensors(lambda m: np.empty(m.shape, m.dtype), metas)
        call = Case(self.op, hollow, attrs, self.device).call
        return spec.bounds(self.op, p.name, (*metas, *call.attrs))

    def _sampled(self, sample: Mapping[str, Any]) -> list[Case]:
        """The sample itself, and with other values for what it leaves out."""
        op, drawer = self.op, self.drawer
        given = dict(sample)
        for p in op.inputs:
            if given.get(p.name) is not None:
                value = list(given[p.name]) if p.is_list else [given[p.name]]
                arrays = [_as_input(each, accepted(op, p)) for each in value]
                given[p.name] = arrays if p.is_list else arrays[0]
        fixed = dict(given)
        for p in op.inputs:
            if p.name in given:
                fixed[p.name] = map_tensors(self._meta, [given[p.name]])[0]
        for attr in op.attrs:
            if attr.name in given:
                fixed[attr.name] = coerce(attr, given[attr.name])
        count = len(drawer.refused)
        outlines = drawer.draw(fixed, 2, 100)
        if not outlines and drawer.refused[count:]:
            raise ValueError(f"a sample is refused: {drawer.refused[count][1]}")
        return [self._filled(outline, given) for outline in outlines]

    def _meta(self, array: Array) -> TensorMeta:
        return meta_of(array.shape, array.dtype, self.device)

    def _retyped(self, case: Case, dtypes: Mapping[str, DType]) -> Case | None:
        """Like `case`, in other dtypes. Only what a sample gave keeps its values."""
        outline = retyped(self.op, Outline(case.metas, case.attrs), dtypes)
        given = dict(zip(self.op.arguments, case.inputs + case.attrs, strict=True))
        given = {name: given[name] for name in case.sampled}
        for name, dtype in dtypes.items():
            for array in flatten([given.get(name)]):
                if kind_of(array.dtype) != kind_of(dtype):
                    return None
        return self._filled(outline, given) if self.drawer.accepts(outline) else None

    def _peers(self, case: Case) -> list[str]:
        """The inputs whose dtypes change together."""
        return [
            p.name
            for p, value in zip(self.op.inputs, case.inputs, strict=True)
            if any(array.dtype == case.dtype for array in flatten([value]))
            and (p in self.own or is_inexact(case.dtype))
        ]

    def _in_every_dtype(
        self, starts: list[Case], floats_only: bool = False
    ) -> Iterator[Case]:
        op = self.op
        if not (starts and op.inputs):
            return
        for turn, dtype in enumerate(accepted(op, self.own[0])):
            if floats_only and kind_of(dtype) != "float":
                continue
            rotated = starts[turn % len(starts) :] + starts[: turn % len(starts)]
            tries = (
                self._retyped(start, dict.fromkeys(self._peers(start), dtype))
                for start in rotated[:4]
                if start.dtype != dtype
            )
            yield from itertools.islice(filter(None, tries), 1)
        if floats_only:
            return
        mixtures: list[Mapping[str, DType]] = [
            {p.name: dtype}
            for p in op.inputs
            if p not in self.own
            for dtype in accepted(op, p)[1:3]
        ]
        if len(self.own) > 1:  # promotion
            first, last = self.own[0].name, self.own[-1].name
            for pair in ("int32", "float32"), ("float64", "float32"), ("uint8", "int8"):
                mixtures.append(
                    dict(zip((first, last), map(np.dtype, pair), strict=True))
                )
        yield from filter(None, [self._retyped(starts[0], each) for each in mixtures])

    def _special(self, starts: list[Case]) -> Iterator[Case]:
        if not (starts and self.op.inputs):
            return
        # What a NaN or a large number becomes as an integer is up to the processor.
        starts = [case for case in starts if not _converts_to_integers(case)]
        if starts and is_scalar(starts[0]) and not spec.only_sampled(self.op):
            yield from self._at_landmarks(starts)
        narrow = [
            self._retyped(c, dict.fromkeys(self._peers(c), np.dtype("float32")))
            for c in starts[:1]
        ]
        for turn, kind in enumerate(values.SPECIALS):
            for start in filter(
                None, [*starts[turn % len(starts or [0]) :][:1], *narrow]
            ):
                if changed := self._made_special(start, kind):
                    yield changed

    def _made_special(self, case: Case, kind: str) -> Case | None:
        op = self.op
        chosen = [
            at
            for at, p in enumerate(op.inputs)
            if p.name not in spec.only_sampled(op)
            and any(
                kind_of(a.dtype) == "float" and not is_half(a.dtype)
                for a in flatten([case.inputs[at]])
            )
        ]
        if not chosen:
            return None
        if kind in ("nan", "inf", "-inf"):
            chosen = chosen[:1]
        # The others may be labels, weights or rates, which mean nothing out of bounds.
        chosen[1:] = [
            at
            for at in chosen[1:]
            if not self._bounds(op.inputs[at], case.metas, case.attrs)
        ]

        def change(array: Array) -> Array:
            changed = np.asarray(values.SPECIALS[kind](self.rng, array)) + 0.0
            return np.asarray(changed, array.dtype).reshape(array.shape)

        inputs = [
            map_tensors(change, [value])[0] if at in chosen else value
            for at, value in enumerate(case.inputs)
        ]
        return case.but(inputs=tuple(inputs), kind=kind)

    def _at_landmarks(self, starts: list[Case]) -> Iterator[Case]:
        """Each combination of awkward values, in each dtype."""
        op = self.op
        dtypes = accepted(op, self.own[0])
        settings = list({repr(case.attrs): case for case in starts}.values())
        plans = [(start, dtypes[0]) for start in settings[1:4]]
        for start, dtype in plans + [(settings[0], dtype) for dtype in dtypes]:
            if dtype.name in ("int16", "uint16", "uint32"):
                continue  # their neighbours stand for them
            peers = self._peers(start)
            columns = [
                values.landmarks(
                    dtype if p.name in peers else array.dtype,
                    self._bounds(p, start.metas, start.attrs),
                    p is op.inputs[0],
                )
                for p, value in zip(op.inputs, start.inputs, strict=True)
                for array in flatten([value])
            ]
            sizes = [len(column) for column in columns]
            if math.prod(sizes) <= _LANDMARK_COMBINATIONS:
                picks = np.indices(sizes).reshape(len(sizes), -1)
            else:
                picks = self.rng.integers(0, sizes, (100, len(sizes))).T
            arrays = [column[pick] for column, pick in zip(columns, picks, strict=True)]
            case = start.but(
                inputs=unflatten(start.inputs, arrays), kind="landmarks", strided=False
            )
            if self.drawer.accepts(Outline(case.metas, case.attrs)):
                yield case

    def _enlarged(self, starts: list[Case]) -> Iterator[Case]:
        """Calls with many results, made by lengthening a shape."""
        for case in starts:
            shapes = [meta.shape for meta in flatten(case.metas)]
            shapes += [
                a for a in case.attrs if isinstance(a, tuple) and a and min(a) > 0
            ]
            for shape in shapes[:1]:
                longer = (_ELEMENTS_OF_A_RANDOM_OP // math.prod(shape[1:]), *shape[1:])
                metas = map_tensors(
                    lambda m, old=shape, new=longer: (
                        m.replace(new) if m.shape == old else m
                    ),
                    case.metas,
                )
                attrs = tuple(longer if a is shape else a for a in case.attrs)
                if self.drawer.accepts(Outline(metas, attrs)):
                    yield self._filled(Outline(metas, attrs), {}).but(kind="enlarged")


def _richest(cases: list[Case]) -> list[Case]:
    """Those that run and that have several elements, or else those that run."""
    running = [c for c in cases if not (c.error or c.is_empty)]
    rich = [
        c
        for c in running
        if all(a.size > 1 for a in flatten(c.inputs or c.outputs)[:1])
    ]
    return rich or running


def _converts_to_integers(case: Case) -> bool:
    wants = [value for value in case.attrs if isinstance(value, np.dtype)]
    return any(kind_of(dtype) == "int" for dtype in wants) and not any(
        a.default is not None and a.default is not ... and a.type == "DataType"
        for a in case.op.attrs
    )


def _as_input(value: Any, dtypes: list[DType]) -> Array:
    """A sample's value, in its own dtype or else in the best that holds it."""
    array = np.asarray(value)
    if array.dtype in dtypes:
        return array
    alike = [dtype for dtype in dtypes if kind_of(dtype) == kind_of(array.dtype)]
    holding = alike or [d for d in dtypes if is_inexact(d) and array.dtype.kind != "c"]
    return array.astype(holding[0]) if holding else array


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
