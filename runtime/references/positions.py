"""Indexing by hand: where each element comes from or goes to, in row-major order."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any
Sizes = Sequence[int]


def _position(shape: Sizes, index: Sizes) -> int:
    position = 0
    for size, at in zip(shape, index, strict=True):
        position = position * size + range(size)[at]
    return position


def sliced_positions(
    shape: Sizes, axes: Sizes, starts: Sizes, ends: Sizes, strides: Sizes | None = None
) -> Array:
    ranges = [range(size) for size in shape]
    steps = strides or [1] * len(axes)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        ranges[axis] = ranges[axis][start:end:step]
    positions = [_position(shape, index) for index in itertools.product(*ranges)]
    return np.array(positions, int).reshape([len(each) for each in ranges])


def indexed_positions(shape: Sizes, indices: list[Array]) -> Array:
    leading, rest = np.broadcast_arrays(*indices), shape[len(indices) :]
    positions = [
        _position(shape, (*first, *last))
        for first in zip(*[each.ravel().tolist() for each in leading], strict=True)
        for last in np.ndindex(*rest)
    ]
    return np.array(positions, int).reshape((*leading[0].shape, *rest))


def stored(x: Array, positions: Array, value: Array, adds: bool = False) -> Array:
    out = x.flatten()
    values = np.broadcast_to(value, positions.shape)
    for at, each in zip(positions.flat, values.flat, strict=True):
        out[at] = out[at] + each if adds else each
    return out.reshape(x.shape)


def end_to_end(parts: list[Array], axis: int) -> Array:
    rows = [row for part in parts for row in np.moveaxis(part, axis, 0)]
    others = np.delete(parts[0].shape, axis)
    return np.moveaxis(
        np.array(rows, parts[0].dtype).reshape(len(rows), *others), 0, axis
    )


def total(x: Array, axes: Sizes, keepdim: bool) -> Array:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    sums = np.einsum(x, range(x.ndim), kept)
    return np.expand_dims(sums, tuple(axes)) if keepdim else sums
