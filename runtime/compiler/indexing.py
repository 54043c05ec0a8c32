"""Mappers for the primitives that slice and index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.compiler.builder import Builder
from opwright.runtime.compiler.calls import Call, Infallible, as_array
from opwright.runtime.compiler.layout import Access, Ints, load
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.scalars import Expr, Unfusable, node, rewrite
from opwright.runtime.core.errors import IndexingError


def _ranges(x: Lazy, axes: Ints, *bounds: Ints) -> dict[int, range]:
    slices = [slice(*each) for each in zip(*bounds, strict=True)]
    return {at: range(x.shape[at])[cut] for at, cut in zip(axes, slices, strict=True)}


def sliced(
    b: Builder, x: Lazy, axes: Ints, starts: Ints, ends: Ints, strides: Ints
) -> Lazy:
    for axis, picked in _ranges(x, axes, starts, ends, strides).items():
        x = b.slice(x, axis, picked.start, len(picked), picked.step)
    return x


def slice_scatter(
    b: Builder,
    x: Lazy,
    value: Lazy,
    axes: Ints,
    starts: Ints,
    ends: Ints,
    strides: Ints,
) -> Lazy:
    ranges = _ranges(x, axes, starts, ends, strides)
    if not all(ranges.values()):
        return x
    shape = [len(ranges.get(at, range(size))) for at, size in enumerate(x.shape)]
    value = b.broadcast(
        b.reshape(value, value.shape[-x.ndim :] if x.ndim else ()), shape
    )
    partial = {at: r for at, r in ranges.items() if r != range(x.shape[at])}
    if not partial:
        return value
    [(axis, picked), *others] = partial.items()
    if not others and (picked.step == 1 or len(picked) == 1):
        stop = picked.start + len(picked)
        before = [b.slice(x, axis, 0, picked.start)] if picked.start else []
        rest = x.shape[axis] - stop
        after = [b.slice(x, axis, stop, rest)] if rest else []
        return b.concat([*before, value, *after], axis)
    [expr], stores = b.whole(value).roots, b.stores
    first = len(stores.steps)
    target = whole = b.copied(x).whole()
    earlier = stores.steps[first:]
    for axis, picked in partial.items():
        target = target.sliced(axis, picked.start, len(picked), picked.step)
    for nest in stores.write(target, tuple(shape), expr):
        stores.after[nest] = earlier
    return b.lazy(x.shape, load(whole))


def _affine(index: Lazy, size: int) -> Access | None:
    """The index as an affine function of the position, if it is one and in range."""
    expr = index.roots[0]
    if index.axis is not None or expr.op != "index":
        return None
    access: Access = expr.value
    spans = [
        (n - 1) * step for n, step in zip(index.shape, access.strides, strict=True)
    ]
    low = access.offset + sum(min(span, 0) for span in spans)
    high = access.offset + sum(max(span, 0) for span in spans)
    return access if low >= 0 and high < size else None


def _check_of(b: Builder, index: Lazy, size: int) -> Any:
    return "checked", index.shape, b.whole(index).roots[0], size


def _checked(b: Builder, index: Lazy, axis: int, size: int) -> Lazy:
    """The index from zero. One out of range fails the call, and is harmless till then."""

    def check(low: Any, high: Any) -> list[Any]:
        for each in low.item(), high.item():
            if not -size <= each < size:
                raise IndexingError(
                    f"index {each} is out of bounds for axis {axis} with size {size}"
                )
        return []

    index = b.whole(index)
    if (key := _check_of(b, index, size)) not in b.stores.checks:
        b.stores.checks.add(key)
        every = range(index.ndim)
        ends = [as_array(end(index, every, True)) for end in (b.min, b.max)]
        b.stores.steps.append(Call(check, ends, [], is_kept=True, can_fail=True))
    index = b.cast(index, "int64")
    return b.minimum(b.maximum(b.where(index < 0, index + size, index), 0), size - 1)


def gather(b: Builder, x: Lazy, indices: Sequence[Lazy]) -> Lazy:
    count = len(indices)
    picked = np.broadcast_shapes(*[index.shape for index in indices])
    shape, padding = (*picked, *x.shape[count:]), (1,) * (x.ndim - count)
    places: list[Access | Expr] = []
    for axis, index in enumerate(indices):
        if not _affine(index, x.shape[axis]):
            index = _checked(b, index, axis, x.shape[axis])
        index = b.broadcast(b.reshape(index, index.shape + padding), shape)
        places.append(_affine(index, x.shape[axis]) or b.whole(index).roots[0])

    def change(expr: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if type(expr.value) is not Access:
            return None
        buffer, offset, old = expr.value
        strides = (0,) * len(picked) + old[count:]
        extra = list(args)
        for place, step in zip(places, old, strict=False):
            if isinstance(place, Access):
                offset += place.offset * step
                pairs = zip(strides, place.strides, strict=True)
                strides = tuple([own + added * step for own, added in pairs])
            elif step:
                extra.append(place * step)
        total = [sum(extra[1:], extra[0])] if extra else []
        access = Access(buffer, offset, strides)
        if expr.op == "index":
            return sum(total, node("index", "int64", (), access))
        return node("load", expr.dtype, tuple(total), access)

    return b.lazy(shape, rewrite(b.whole(x).roots[0], change))


def scatter(
    b: Builder, x: Lazy, indices: Sequence[Lazy], value: Lazy, accumulate: bool
) -> Lazy:
    """One store for each line along an axis is a comparison with the position."""
    shape = np.broadcast_shapes(*[index.shape for index in indices])
    is_full = len(indices) == len(shape) == x.ndim >= value.ndim
    free = [
        axis
        for axis, index in enumerate(indices if is_full else ())
        if shape[axis] != x.shape[axis]
        or b.broadcast(index, shape).roots
        != b.broadcast(positions(b, x, axis), shape).roots
    ]
    if len(free) != 1 or shape[free[0]] != 1:
        checks = {_check_of(b, *each) for each in zip(indices, x.shape, strict=False)}
        declined = Infallible if checks <= b.stores.checks else Unfusable
        raise declined("it may store to one position twice")
    [axis] = free
    is_hit = positions(b, x, axis) == _checked(b, indices[axis], axis, x.shape[axis])
    return b.where(is_hit, x + value if accumulate else value, x)


def positions(b: Builder, x: Lazy, axis: int) -> Lazy:
    """The index of each element of `x` along an axis, ready to broadcast."""
    return b.iota([x.shape[axis], *[1] * (x.ndim - 1 - axis)])
