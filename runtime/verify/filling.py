"""From outlines and samples to cases, by drawing the values that they leave open."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, is_inexact, kind_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.inference import resolve
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Input, Op, Values
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify import spec, values
from opwright.runtime.verify.cases import Case, each_of
from opwright.runtime.verify.outlines import Drawer, Outline, accepted


class Filler:
    def __init__(self, op: Op, device: str, seed: int) -> None:
        seeds = seed, zlib.crc32(op.qualified_name.encode())
        self.op = op
        self.device = device
        self.rng = np.random.default_rng(seeds)
        self.drawer = Drawer(op, device, Random(str(seeds)))
        # The inputs that the op's own `dtypes` are about.
        self.own = [p for p in op.inputs if not p.dtypes] or list(op.inputs[:1])
        self._strided = itertools.cycle((False, True))

    def bounds(self, p: Input, metas: Values, attrs: Values) -> spec.Bounds | None:
        if not spec.part(self.op, "domain"):
            return None
        resolved = resolve(self.op, metas, attrs).attrs
        return spec.bounds(self.op, p.name, (*metas, *resolved))

    def filled(self, outline: Outline, given: Mapping[str, Any] = {}) -> Case:
        """A case with ordinary values in each input that is not `given`."""
        op = self.op
        attrs = tuple(map(coerce, op.attrs, outline.attrs))

        def fill(p: Input, metas: Any, limit: int) -> Any:
            if p.name in given:
                pairs = zip(flatten([given[p.name]]), flatten([metas]), strict=True)
                return arranged([a.astype(m.dtype) for a, m in pairs], (metas,))[0]
            bounds = self.bounds(p, outline.metas, attrs)
            if bounds is None and p.dtypes and kind_of(accepted(op, p)[0]) == "int":
                bounds = 0, limit - 1
            return each_of(metas, lambda m: values.ordinary(self.rng, m, bounds))

        # Integers of their own are probably indices. Smaller ones are tried in turn.
        sizes = [size for meta in flatten(outline.metas) for size in meta.shape] or [1]
        strided, sampled = next(self._strided), frozenset(given)
        for limit in dict.fromkeys((max(sizes), min(sizes), 1)):
            inputs = tuple(map(fill, op.inputs, outline.metas, itertools.repeat(limit)))
            case = Case(op, inputs, attrs, self.device, strided, sampled=sampled)
            if not isinstance(case.error, OpError):
                break
        return case

    def sampled(self, sample: Mapping[str, Any]) -> list[Case]:
        """The sample itself, and with other values for what it leaves out."""
        op, drawer = self.op, self.drawer
        given, fixed = dict(sample), dict(sample)
        for p in op.inputs:
            if given.get(p.name) is not None:
                parts = given[p.name] if p.is_list else [given[p.name]]
                arrays = [_as_input(each, accepted(op, p)) for each in parts]
                given[p.name] = arrays if p.is_list else arrays[0]
                fixed[p.name] = each_of(given[p.name], self._meta)
        fixed |= {a.name: coerce(a, given[a.name]) for a in op.attrs if a.name in given}
        count = len(drawer.refused)
        outlines = drawer.draw(fixed, least=2, tries=100)
        if not outlines and drawer.refused[count:]:
            raise ValueError(f"a sample is refused: {drawer.refused[count][1]}")
        return [self.filled(outline, given) for outline in outlines]

    def _meta(self, array: Array) -> TensorMeta:
        return meta_of(array.shape, array.dtype, self.device)

    def peers(self, case: Case) -> list[str]:
        """The inputs whose dtypes change together."""
        return [
            p.name
            for p, value in zip(self.op.inputs, case.inputs, strict=True)
            if any(array.dtype == case.dtype for array in flatten([value]))
            and (p in self.own or is_inexact(case.dtype))
        ]

    def in_dtype(self, case: Case, dtype: DType) -> Case | None:
        return self.retyped(case, dict.fromkeys(self.peers(case), dtype))

    def retyped(self, case: Case, dtypes: Mapping[str, DType]) -> Case | None:
        """Like `case`, in other dtypes. Only what a sample gave keeps its values."""
        arguments = dict(zip(self.op.arguments, case.inputs + case.attrs, strict=True))
        given = {name: arguments[name] for name in case.sampled}

        def retype(p: Input, metas: Any) -> Any:
            return each_of(metas, lambda meta: meta.replace(dtype=dtypes.get(p.name)))

        for name, dtype in dtypes.items():
            kinds = {kind_of(array.dtype) for array in flatten([given.get(name)])}
            if kinds - {kind_of(dtype)}:
                return None
        outline = Outline(tuple(map(retype, self.op.inputs, case.metas)), case.attrs)
        return self.filled(outline, given) if self.drawer.accepts(outline) else None


def _as_input(value: Any, dtypes: list[DType]) -> Array:
    """A sample's value, in its own dtype or else in the best that holds it."""
    array = np.asarray(value)
    if array.dtype in dtypes:
        return array
    alike = [dtype for dtype in dtypes if kind_of(dtype) == kind_of(array.dtype)]
    holding = alike or [d for d in dtypes if is_inexact(d) and array.dtype.kind != "c"]
    return array.astype(holding[0]) if holding else array
