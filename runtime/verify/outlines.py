"""Drawing shapes and attributes that an op accepts, and some that it refuses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.dtypes import NAMES, DType, as_dtype, expand_kinds
from opwright.runtime.core.formulas import infer
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import REQUIRED, Attr, Input, Op, Values
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify import spec

Sizes = tuple[int, ...]

_PREFERRED = ("float64", "float32", "complex128", "int64", "int32", "bool", *NAMES)
# Numbers that every floating dtype holds exactly.
_FLOATS = (0.5, 1.5, 2.0, 0.25, 0.75, 3.0, -0.75, -2.0)
_INTEGERS = (0, 1, 1, 2, 2, 3, -1, -2)
_DTYPES = ("float32", "float64", "float16", "complex64", "int32", "int64", "bool")
_LARGEST_INPUT, _LARGEST = 150, 20_000  # elements; a reference may be a slow loop


class Outline(NamedTuple):
    """A call without the values of its tensors."""

    metas: Values
    attrs: Values


def accepted(op: Op, p: Input) -> list[DType]:
    """The dtypes that an input may have, the most exact first."""
    names = expand_kinds(p.dtypes or op.dtype.accepts or NAMES)
    return [as_dtype(name) for name in dict.fromkeys(_PREFERRED) if name in names]


def is_setting(attr: Attr) -> bool:
    """Whether an attribute has so few values that each must be tried."""
    return bool(attr.choices) or attr.type == "bool"


class Drawer:
    """Proposes calls at random, and keeps those that add something new."""

    def __init__(self, op: Op, device: str, random: Random) -> None:
        self.op = op
        self.device = device
        self.random = random
        self.refused: list[tuple[Outline, Exception]] = []
        self._accepted = [accepted(op, p) for p in op.inputs]
        self._seen: set[Any] = set()

    def draw(self, given: Mapping[str, Any], least: int, tries: int) -> list[Outline]:
        """At least `least` outlines, if they can be found, with the arguments `given`."""
        found: list[Outline] = []
        empty: list[Outline] = []
        tried = set()
        for attempt in range(tries):
            # Ops that take any call are soon covered. Fussy ones need every try.
            if len(found) >= least and attempt > tries // 5:
                break
            outline = self._propose(given, attempt, found)
            traits = set(self._traits(outline))
            is_extra = len(found) >= least or (found and _is_trivial(outline))
            if (is_extra and traits <= self._seen) or repr(outline) in tried:
                continue
            if not given and any(
                m.size > _LARGEST_INPUT for m in flatten(outline.metas)
            ):
                continue
            tried.add(repr(outline))
            if (results := self._results(outline)) is None:
                continue
            if results and all(0 in meta.shape for meta in results):
                # Bounds drawn at random often select nothing. Once is enough.
                traits = {"empty" if "empty" in traits else "empty result"}
                if not traits <= self._seen or (given and not empty):
                    empty.append(outline)
            else:
                found.append(outline)
            self._seen |= traits
        return found + empty

    def accepts(self, outline: Outline) -> bool:
        return self._results(outline) is not None

    def _results(self, outline: Outline) -> list[TensorMeta] | None:
        try:
            attrs = tuple(map(coerce, self.op.attrs, outline.attrs))
            results = flatten(infer(self.op, outline.metas, attrs))
        except Exception as error:
            self.refused.append((outline, error))
            return None
        is_small = all(meta.symbolic or meta.size <= _LARGEST for meta in results)
        return results if is_small else None

    def _traits(self, outline: Outline) -> Iterator[Any]:
        shapes = [meta.shape for meta in flatten(outline.metas)]
        if any(0 in shape for shape in shapes):
            yield "empty"
            return
        yield "rank", min(len(shapes[0]), 3) if shapes else 0
        if _is_trivial(outline):
            return
        yield "long axis", any(size > 16 for shape in shapes for size in shape)
        yield "same shapes", len(set(shapes)) == 1
        for p, meta in zip(self.op.inputs, outline.metas, strict=True):
            yield p.name, len(flatten([meta]))
            yield p.name, "has a unit axis", any(1 in m.shape for m in flatten([meta]))
        for attr, value in zip(self.op.attrs, outline.attrs, strict=True):
            if is_setting(attr):
                yield attr.name, value
            elif isinstance(value, int | float):
                yield attr.name, value == attr.default, value < 0
            else:
                yield attr.name, str(value) == str(attr.default)

    def _propose(
        self, given: Mapping[str, Any], attempt: int, found: list[Outline]
    ) -> Outline:
        op, random = self.op, self.random
        # Changing one attribute of a good call finds what a fresh draw rarely would.
        if found and op.attrs and random.random() < 0.4:
            metas, attrs = random.choice(found)
            at = random.randrange(len(attrs))
            if op.attrs[at].name not in given:
                value = self._attr(op.attrs[at], metas, attrs, 0)
                return Outline(metas, (*attrs[:at], value, *attrs[at + 1 :]))
        metas = self._metas(given, attempt)
        keep = 1.0 if attempt == 0 else random.choice((0.2, 0.5, 0.8))
        values: list[Any] = [given.get(attr.name, attr.default) for attr in op.attrs]
        for at, attr in enumerate(op.attrs):
            if attr.name not in given:
                values[at] = self._attr(attr, metas, tuple(values), keep)
        return Outline(metas, tuple(values))

    def _metas(self, given: Mapping[str, Any], attempt: int) -> Values:
        op, random = self.op, self.random
        pools = [(2, 3), (2, 3, 4), (3,), (1, 2, 3), (2, 4), (4, 5), (2, 17), (0, 2, 3)]
        pool = random.choice(pools) if attempt else (2, 3, 4)
        rank = random.choice((0, 1, 1, 2, 2, 2, 3, 3, 4)) if attempt else 2
        base = tuple(random.choices(pool if rank < 4 else pool[:2], k=rank))
        if known := flatten(given[p.name] for p in op.inputs if p.name in given):
            base = known[0].shape
            pool = base or pool
        sizes: dict[str, Any] = {}
        for name, items in op.shape.pattern.items():
            for meta in flatten([given.get(name)]):
                pairs = zip(items[::-1], meta.shape[::-1], strict=False)
                sizes |= {str(item): n for item, n in pairs if str(item).isidentifier()}
        likeness = random.choice((1.0, 0.5, 0.0)) if attempt else 1.0

        def run() -> Sizes:
            """Axes that broadcast with `base`."""
            if random.random() < likeness:
                return base
            tail = base[random.randint(0, len(base)) :]
            return tuple(size if random.random() < 0.7 else 1 for size in tail)

        def shape(name: str) -> Sizes:
            if name not in op.shape.pattern:
                if name == op.inputs[0].name and not op.inputs[0].is_list:
                    return run() if len(op.inputs) > 1 and attempt % 4 == 3 else base
                unrelated = random.choices(base or pool, k=random.randint(0, 3))
                others = (run(), run(), base[:-1], base[1:2], tuple(unrelated))
                return run() if likeness == 1 else random.choice(others)
            items = op.shape.pattern[name]
            spare = max(1, 4 - len(items))
            axes: list[int] = []
            for item in items:
                if isinstance(item, int):
                    axes.append(item)
                elif item == "...":
                    axes += run()[-spare:]
                elif item[0] == "*":
                    axes += sizes.setdefault(item, base[-spare:])
                else:
                    axes.append(sizes.setdefault(item, random.choice(pool)))
            return tuple(axes)

        # An input may need a dtype that only a `check` tells of.
        choice = 0 if attempt < 40 else random.choice((0, 0, 0, 2, 3, 5))
        count = random.randint(1, 3) if attempt else 2

        def metas_for(p: Input, dtypes: list[DType]) -> Any:
            if p.name in given:
                return given[p.name]
            if p.optional and (random.random() < 0.4 if attempt else bool(given)):
                return None
            dtype = dtypes[0 if p.dtypes or self._seen else choice % len(dtypes)]
            if known and not p.dtypes and known[0].dtype in dtypes:
                dtype = _own_dtype(op, given, dtype)
            shapes = [shape(p.name) for _ in range(count if p.is_list else 1)]
            metas = [meta_of(each, dtype, self.device) for each in shapes]
            return metas if p.is_list else metas[0]

        return tuple(map(metas_for, op.inputs, self._accepted))

    def _attr(self, attr: Attr, metas: Values, attrs: Values, keep: float) -> Any:
        """A value for `attr`, which is its default with the chance `keep`."""
        op, random = self.op, self.random
        if attr.type == "Place":
            return attr.default if attr.default is None and metas else self.device
        if attr.name == op.align:
            return -1
        if attr.default is not REQUIRED and random.random() < keep:
            return attr.default
        if attr.choices:
            return random.choice(attr.choices)
        bounds = None
        with suppress(Exception):  # they read arguments that do not fit together
            bounds = spec.bounds(op, attr.name, (*metas, *attrs))
        if attr.role and not bounds:
            of = flatten([metas[op.arguments.index(attr.role[1])]])
            return _in_role(random, attr.role[0], of[0].shape if of else ())
        if attr.type == "DataType":
            return as_dtype(random.choice(_DTYPES))
        if attr.type.startswith("str"):
            return "" if attr.default is REQUIRED else attr.default
        element = attr.type.removesuffix("[]").replace("IntArray", "int")
        if element == attr.type:
            return _number(random, element, bounds)
        # Lists that go together have one length, which a default may tell.
        lengths = [len(value) for value in attrs if isinstance(value, tuple) and value]
        ranks = [meta.ndim for meta in flatten(metas)[:1]]
        length = random.choice([*lengths[:1] * 6, *ranks, 0, 1, 2, 2, 3])
        return tuple(_number(random, element, bounds) for _ in range(length))


def _own_dtype(op: Op, given: Mapping[str, Any], otherwise: DType) -> DType:
    own = flatten(given.get(p.name) for p in op.inputs if not p.dtypes)
    return own[0].dtype if own else otherwise


def _is_trivial(outline: Outline) -> bool:
    """Whether there are too few elements to tell most attributes' effects."""
    metas = flatten(outline.metas)
    return bool(metas) and (metas[0].size < 2 or any(m.size == 0 for m in metas))


def _number(random: Random, kind: str, bounds: spec.Bounds | None) -> Any:
    if kind == "bool":
        return random.random() < 0.5
    usual: Any = {"int": _INTEGERS, "float": _FLOATS}.get(kind, (*_FLOATS, 1, 2, 3, -1))
    if bounds is None:
        return random.choice(usual)
    low, high = bounds
    inside = [number for number in usual if low <= number <= high]
    if math.isfinite(high - low) and low <= high:
        if kind == "int":
            return random.randint(math.ceil(low), math.floor(high))
        inside += [low + (high - low) * part for part in (0.25, 0.5, 0.875)]
    return random.choice(inside or [low + 1 if math.isfinite(low) else high - 1])


def _in_role(random: Random, role: str, shape: Sizes) -> Any:
    rank = len(shape)

    def spelled(axes: list[int]) -> Sizes:
        return tuple(axis - rank * (random.random() < 0.3) for axis in axes)

    match role:
        case "axis_of":
            return random.randrange(-rank, rank) if rank else random.choice((0, -1))
        case "new_axis":
            return random.randint(-rank - 1, rank)
        case "new_axes":
            return tuple(
                random.choices(range(-rank - 1, rank + 1), k=random.randint(1, 2))
            )
        case "permutation":
            return spelled(random.sample(range(rank), rank))
        case "new_shape":
            sizes = random.sample(shape, rank)
            cut = random.randint(0, rank)
            return (*sizes[:cut], random.choice((-1, math.prod(sizes[cut:]))))
        case "expanded_shape":
            grown = [3 if size == 1 else random.choice((size, -1)) for size in shape]
            return (*[2] * random.randint(0, 1), *grown)
        case "repeats":
            return tuple(
                random.choices((1, 2, 2, 3), k=random.randint(0, min(rank + 1, 3)))
            )
    return spelled(random.sample(range(rank), random.randint(min(rank, 1), rank)))
