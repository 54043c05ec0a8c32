"""Resizing. Paddle finds sizes and positions in floating point, and our ops exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import Dim, largest, require, surely


def _axes(
    x: Any, resized: Any, scale: Sequence[float], data_format: str
) -> Iterator[tuple[int, Dim, Dim, float | None]]:
    """Each spatial axis, with its old size, its new one, and any factor."""
    rank, first = x.ndim - 2, 1 if data_format.endswith("C") else 2
    factors: list[Any] = [*scale] * (rank // len(scale)) if scale else [None] * rank
    for axis, factor in enumerate(factors, first):
        yield axis, x.shape[axis], resized.shape[axis], factor


def sized_alike(x: Any, resized: Any, scale: Sequence[float], data_format: str) -> Any:
    """For 1.15 of 100, Paddle 3 declares 115 elements and computes 114."""
    for _, old, new, factor in _axes(x, resized, scale, data_format):
        if factor and factor != float(np.float32(factor)):
            problem = f"a scale of {factor} is not supported where it is rounded down"
            require(old * factor >= new, problem)
    return resized


def nearest(
    x: Any, resized: Any, scale: Sequence[float], align_corners: bool, data_format: str
) -> Any:
    """`nearest_interp` with positions in float32. Ours, `resized`, gives the sizes."""
    sized_alike(x, resized, scale, data_format)
    axes = list(_axes(x, resized, scale, data_format))
    if not align_corners and all(_is_exact(*each[1:]) for each in axes):
        return resized
    # An image that keeps its size is copied, whatever the factors.
    change = sum(largest(new - old, old - new) for _, old, new, _ in axes)
    for axis, old, new, factor in axes:
        if align_corners:
            ratio = _single(old - 1) / _single(largest(new - 1, 1))
        elif factor:
            ratio = std.where(_single(change) > 0, _single(1 / factor), 1)
        else:
            ratio = _single(old) / _single(new)
        position = std.cast(std.iota([new], "float32") * ratio, "float64")
        index = std.cast(position + 0.5 if align_corners else position, "int64")
        x = std.index_select(x, std.minimum(index, old - 1), axis)
    return x


def _is_exact(old: Dim, new: Dim, factor: float | None) -> bool:
    """Whether the ratio is a power of two, as it mostly is."""
    if factor:
        return math.frexp(factor)[0] == 0.5
    return any(surely(new == old * n) or surely(old == new * n) for n in (1, 2, 4, 8))


def _single(number: Any) -> Any:
    return std.full([], number, "float32")
