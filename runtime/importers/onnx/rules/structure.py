"""ONNX's ways to name shapes, axes and parts, in the terms of the standard ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opwright.runtime.core.dtypes import is_inexact, kind_of
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.roles import axes_of
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import Dim, largest, require, surely
from opwright.runtime.importers import ranges
from opwright.runtime.importers.building import builder
from opwright.runtime.importers.onnx.rules.numbers import quotient
from opwright.runtime.rules.padding import continued

_Margins: TypeAlias = "dict[int, tuple[Dim, Dim]]"  # before and after, by axis
_BORDERS = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def positions(axes: Sequence[Dim], rank: int) -> Shape:
    require(rank or not axes, "a scalar has no axes")
    return axes_of(tuple(map(int, axes)), (1,) * rank)


def filled(shape: Shape, value: Any) -> Any:
    return std.full(shape, builder().numbers(value)[0], value.dtype)


def counting(first: Any, last: Any, step: Any) -> Any:
    return ranges.counting(first, last, step)


def reshaped(old: Shape, new: Shape, allow_zero: int | None) -> Shape:
    if not any(surely(size == 0) for size in new):
        return new
    if allow_zero:
        require(math.prod(old) == 0, f"cannot arrange {list(old)} as {list(new)}")
        return new
    return tuple(old[at] if surely(n == 0) else n for at, n in enumerate(new))


def as_matrix(x: Any, axis: int) -> Any:
    return std.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


def squeezed(shape: Shape, axes: Shape | None) -> Shape:
    if not axes:  # `int` leaves named sizes to the call, since any of them may be 1
        return tuple(size for size in shape if int(size) != 1)
    chosen = positions(axes, len(shape))
    for axis in chosen:
        require(shape[axis] == 1, f"axis {axis} has size {shape[axis]}, not 1")
    return tuple(size for at, size in enumerate(shape) if at not in chosen)


def both_ways(old: Shape, new: Shape) -> Shape:
    for size in new:
        require(size >= 0, f"the shape {list(new)} has a negative size")
    return broadcast([("the input", old), ("the shape", new)])


def parts_of(x: Any, sizes: Shape | None, axis: int, count: int, uneven: bool) -> Any:
    if not sizes:
        size = x.shape[axis]
        each = (size + count - 1) // count if uneven else size // count
        sizes = (*[each] * (count - 1), size - each * (count - 1) if uneven else each)
    for size in sizes:
        require(size >= 0, f"it cannot have parts of sizes {list(sizes)}")
    return std.split(x, sizes, axis)


def slices(
    shape: Shape, starts: Shape, ends: Shape, axes: Shape | None, steps: Shape | None
) -> tuple[Shape, ...]:
    """As in Python, but going back, a start before the first element is that one."""
    axes = positions(axes or range(len(starts)), len(shape))
    steps = steps or (1,) * len(starts)
    starts = tuple(
        max(start, -int(shape[axis])) if step < 0 and start < -1 else start
        for axis, start, step in zip(axes, starts, steps, strict=True)
    )
    return axes, starts, ends, steps


def padded(x: Any, pads: Shape, axes: Shape | None, mode: str, value: Any) -> Any:
    """A negative amount cuts. What is cut off is not reflected or wrapped around."""
    axes = positions(axes or range(x.ndim), x.ndim)
    require(len(pads) == 2 * len(axes), f"pads must hold {2 * len(axes)} amounts")
    amounts = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    margins = {at: (largest(a, 0), largest(b, 0)) for at, (a, b) in amounts.items()}
    if mode == "constant":
        return _cut(_framed(x, margins, value), amounts)
    return _continued(_cut(x, amounts), margins, mode)


def _cut(x: Any, amounts: _Margins) -> Any:
    for axis, (before, after) in amounts.items():
        start, cut = largest(-before, 0), largest(-after, 0)
        if not surely(start + cut == 0):
            require(start + cut <= x.shape[axis], f"it cuts too much off axis {axis}")
            x = std.strided_slice(x, axis, start, x.shape[axis] - cut, 1)
    return x


def _framed(x: Any, margins: _Margins, value: Any) -> Any:
    amounts = [n for axis in range(x.ndim) for n in margins.get(axis, (0, 0))]
    if value is None or surely(value.size == 0):
        return std.pad(x, amounts)
    if builder().known(value).is_numeric:
        return std.pad(x, amounts, builder().numbers(value)[0])
    inside = std.pad(std.full(x.shape, True, "bool"), amounts, False)
    return std.where(inside, std.pad(x, amounts), std.reshape(value, []))


def _continued(x: Any, margins: _Margins, mode: str) -> Any:
    for axis, sides in margins.items():
        before, after = map(int, sides)
        size = x.shape[axis]
        if mode == "reflect" and type(size) is int and max(before, after) >= size > 0:
            places = std.iota([size + before + after]) - before  # it reflects again
            turned = places % max(2 * size - 2, 1)
            x = std.index_select(x, std.minimum(turned, 2 * size - 2 - turned), axis)
        else:
            x = continued(x, {axis: (before, after)}, _BORDERS[mode])
    return x


def reversed_in_time(x: Any, lengths: Any, axis: int) -> Any:
    """The first steps of each sequence backwards. The batch is the other of two axes."""
    steps = std.iota([x.shape[axis], *[1] * (1 - axis)])
    batch = std.iota([x.shape[1 - axis], *[1] * axis])
    ends = std.reshape(lengths, batch.shape)
    times = std.where(steps < ends, ends - 1 - steps, steps)
    return std.index_get(x, [batch, times] if axis else [times, batch])


def distinct(x: Any, axis: int | None, is_sorted: int) -> list[Any]:
    """The outputs of `unique`; unless sorted, in the order of first occurrence."""
    found: Any = std.unique(x, True, True, True, axis)
    if is_sorted:
        return list(found)
    values, first, inverse, counts = found
    order = std.sort_order(first)
    ranks = std.index_get(std.sort_order(order), [inverse])
    return [
        std.index_select(values, order, axis or 0),
        first[order],
        ranks,
        counts[order],
    ]


def reduction_named(name: str) -> str:
    return {"none": "assign", "max": "amax", "min": "amin"}.get(name, name)


def over(op: str, x: Any, axes: Any, keepdims: int, none_is_no_axis: int | None) -> Any:
    """A reduction. Integers stay exact, and the extreme of nothing is a limit."""
    if not x.ndim or (none_is_no_axis and not axes):
        return x
    axes = positions(axes or range(x.ndim), x.ndim)
    count = math.prod(x.shape[axis] for axis in axes)
    if op in ("max", "min") and surely(count == 0):
        shape = std.sum(x, axes, keepdim=bool(keepdims)).shape
        return std.full(shape, limits(x.dtype)[op == "min"], x.dtype)
    if op == "mean" and not is_inexact(x.dtype):
        total = std.sum(x, axes, keepdim=bool(keepdims))
        return quotient(total, std.full([], count, total.dtype))
    return getattr(std, op)(x, axes, keepdim=bool(keepdims))


def limits(dtype: Any) -> tuple[Any, Any]:
    if kind_of(dtype) == "int":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if is_inexact(dtype) else (False, True)


def hardest(x: Any, axis: int) -> Any:
    places = std.iota([x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim)])
    return places == std.argmax(x, axis, True)


def are_shaped(shape: Shape, *tensors: Any) -> bool:
    return all(each is None or str(each.shape) == str(shape) for each in tensors)
