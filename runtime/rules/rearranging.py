"""The shapes that stacking, merging and diagonals give, and moves of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.indexing import END
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import Dim, agree, largest, require, smallest

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def same_shape(given: Shape, wanted: Shape) -> bool:
    """Refuse shapes that differ."""
    problem = f"the shape {list(given)} must be {list(wanted)}"
    require(len(given) == len(wanted), problem)
    for a, b in zip(given, wanted, strict=True):
        agree(a, b, problem)
    return True


def stacked(parts: list[TensorMeta], axis: int) -> Shape:
    shape = parts[0].shape
    for part in parts[1:]:
        same_shape(part.shape, shape)
    return (*shape[:axis], len(parts), *shape[axis:])


def merged(shape: Shape, start: int, stop: int) -> Shape:
    return (*shape[:start], math.prod(shape[start : stop + 1]), *shape[stop + 1 :])


def backwards(axes: Sequence[int]) -> tuple[list[int], ...]:
    """The starts, ends and strides of `::-1` on each axis."""
    return [END] * len(axes), [-END] * len(axes), [-1] * len(axes)


def diagonals(shape: Shape, device: str | None) -> Tensor:
    """Column minus row, for the matrices in the last two axes of `shape`."""
    rows, columns = shape[-2:]
    return std.iota([columns], INT64, device) - std.iota([rows, 1], INT64, device)


def diagonal_length(rows: Dim, columns: Dim, offset: int) -> Dim:
    return largest(smallest(rows - max(-offset, 0), columns - max(offset, 0)), 0)


def embedded(shape: Shape, side: Dim, *axes: int) -> Shape:
    sizes = list(shape)
    for axis in sorted(axes):
        sizes.insert(axis, side)
    return tuple(sizes)


def in_front(x: Tensor, axes: Sequence[int]) -> Tensor:
    """x with `axes` first."""
    return _permuted(x, [*axes, *[at for at in range(x.ndim) if at not in axes]])


def in_place_of(x: Tensor, count: int, axis: int) -> Tensor:
    """x with its first `count` axes moved to start at `axis`."""
    axes = list(range(x.ndim))
    return _permuted(
        x, axes[count : count + axis] + axes[:count] + axes[count + axis :]
    )


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else std.transpose(x, order)
