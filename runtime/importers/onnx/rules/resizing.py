"""`Resize`: one axis at a time, each new element is a weighted sum of old ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from opwright.runtime.core.dtypes import FLOAT64, INT64, is_inexact
from opwright.runtime.core.errors import ArgumentError, DTypeError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, largest, require, surely
from opwright.runtime.importers.onnx.rules.numbers import wide
from opwright.runtime.importers.onnx.rules.structure import positions


class Stretch(NamedTuple):
    axis: int
    old: Dim
    new: Dim
    # The scale, as a fraction, so that a position halfway is exactly there.
    numerator: Dim
    denominator: Dim
    region: tuple[float, float]


def stretches(
    shape: Shape,
    axes: Shape | None,
    scales: Sequence[float] | None,
    sizes: Shape | None = None,
    policy: str | None = None,
    roi: Sequence[float] | None = None,
) -> list[Stretch]:
    """The axes that change."""
    axes = positions(axes or range(len(shape)), len(shape))
    old, count = [shape[axis] for axis in axes], len(axes)
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != count:
        raise ArgumentError(f"it needs either {count} scales or {count} sizes")
    ratios: list[tuple[Dim, Dim]]
    if scales:
        require(min(scales) > 0, f"the scales {list(scales)} must be positive")
        ratios = [each.as_integer_ratio() for each in scales]
        new = [n * a // b for n, (a, b) in zip(old, ratios, strict=True)]
    else:
        new = list(sizes or ())
        ratios = list(zip(new, old, strict=True))
        if policy in ("not_larger", "not_smaller"):
            choose = min if policy == "not_larger" else max
            common = choose(Fraction(int(a), int(b)) for a, b in ratios)
            new = [math.floor(n * common + Fraction(1, 2)) for n in old]
            ratios = [common.as_integer_ratio()] * count
    roi = roi or [0.0] * count + [1.0] * count
    regions = zip(roi[:count], roi[count:], strict=True)
    return [
        Stretch(axis, before, after, a, b, region)
        for axis, before, after, (a, b), region in zip(
            axes, old, new, ratios, regions, strict=True
        )
        if not surely(a == b) or region != (0, 1)
    ]


def resampled(
    x: Any,
    changes: list[Stretch],
    alignment: str,
    method: str,
    cubic_a: float = 0,
    antialias: int | None = 0,
    exclude_outside: int = 0,
    outside_value: float = 0,
) -> Any:
    """`method` is `linear`, `cubic`, or a way to round to the nearest element."""
    blends = method in ("linear", "cubic")
    if blends and not is_inexact(x.dtype):
        raise DTypeError(f"mode={method!r} is not supported for {x.dtype}")
    x, outside = wide(x) if blends else x, []
    for each in changes:
        at = _sources(each, alignment)
        column = (each.new, *[1] * (x.ndim - 1 - each.axis))
        if blends:
            x = _blended(x, each, at, method, cubic_a, antialias, exclude_outside)
        else:
            x = _taken(x, each, _rounded(at, method, each))
        if alignment == "tf_crop_and_resize":
            outside.append(std.reshape((at < 0) | (at > each.old - 1), column))
    for mask in outside:
        x = std.where(mask, outside_value, x)
    return x


def _sources(each: Stretch, alignment: str) -> Any:
    """Where along the old axis each new element lies."""
    _, old, new, numerator, denominator, (low, high) = each
    steps, gaps = std.iota([new], FLOAT64), largest(new - 1, 1)
    if alignment == "align_corners":
        return steps * (old - 1) / gaps
    if alignment == "tf_crop_and_resize":
        if new == 1:
            return steps + (low + high) * (old - 1) / 2
        return steps * (high - low) * (old - 1) / gaps + low * (old - 1)
    if alignment == "asymmetric":
        return steps * denominator / numerator
    if alignment == "half_pixel_symmetric":
        return (steps + 0.5 - new / 2) * denominator / numerator + (old - 1) / 2
    middles = (steps + 0.5) * denominator / numerator
    if alignment == "pytorch_half_pixel":
        return std.where(std.full([], new, INT64) > 1, middles - 0.5, 0)
    return middles if alignment == "tf_half_pixel_for_nn" else middles - 0.5


def _rounded(at: Any, method: str, each: Stretch) -> Any:
    if method == "outward":
        method = "ceil" if each.numerator < each.denominator else "floor"
    if method.startswith("round"):
        return std.floor(at + 0.5) if method.endswith("ceil") else std.ceil(at - 0.5)
    return getattr(std, method)(at)


def _taken(x: Any, each: Stretch, places: Any) -> Any:
    index = std.minimum(std.maximum(std.cast(places, INT64), 0), each.old - 1)
    return std.index_select(x, index, each.axis)


def _blended(
    x: Any,
    each: Stretch,
    at: Any,
    method: str,
    a: float,
    antialias: int | None,
    exclude_outside: int,
) -> Any:
    narrowing = min(int(each.numerator) / int(each.denominator), 1) if antialias else 1
    radius = math.ceil((1 if method == "linear" else 2) / narrowing)
    places = std.floor(at) + (std.iota([2 * radius, 1], FLOAT64) + (1 - radius))
    gap = abs(places - at) * narrowing
    weights = std.maximum(1 - gap, 0)
    if method == "cubic":
        near = ((a + 2) * gap - (a + 3)) * gap * gap + 1
        far = (((gap - 5) * gap + 8) * gap - 4) * a
        weights = std.where(gap <= 1, near, std.where(gap < 2, far, 0))
    if exclude_outside:
        weights = std.where((places >= 0) & (places < each.old), weights, 0)
    weights = std.cast(weights / std.sum(weights, 0), x.dtype)
    shape = (2 * radius, each.new, *[1] * (x.ndim - 1 - each.axis))
    return std.sum(_taken(x, each, places) * std.reshape(weights, shape), each.axis)
