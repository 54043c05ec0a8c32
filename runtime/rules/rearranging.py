"""The shapes that stacking, merging and diagonals give, and moves of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.indexing import END
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.roles import axis_of
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import Dim, agree, largest, require, smallest
from opwright.runtime.rules.gathering import positions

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


def common_shape(tensors: Sequence[Tensor | TensorMeta]) -> Shape:
    return broadcast([(f"input {at}", each.shape) for at, each in enumerate(tensors)])


def on_diagonal(x: Tensor, offset: int, wrap: bool) -> Tensor:
    """Where `fill_diagonal` writes."""
    rows = positions(x, 0)
    rows = rows % (x.shape[1] + 1) if wrap else rows
    mask = positions(x, x.ndim - 1) - rows == offset
    for axis in range(1, x.ndim - 1):
        mask = mask & (positions(x, axis) == rows)
    return mask


def rolled(x: Tensor, shifts: Shape, axes: Sequence[int]) -> Tensor:
    out = x if axes and x.ndim else std.reshape(x, [x.size])
    for shift, given in zip(shifts, axes or [0] * len(shifts), strict=True):
        axis = axis_of(given, out.shape)
        steps = std.iota([out.shape[axis]], INT64, x.device)
        out = std.index_select(out, (steps - shift) % largest(steps.size, 1), axis)
    return std.reshape(out, x.shape)


def regrouped(
    x: Tensor, data_format: str, source: str, target: str, known: str, factor: int
) -> Tensor:
    """Images with their axes split, reordered and merged.

    `source` and `target` have a word for each of N, C, H and W, with a letter for each
    factor of that size. The letters in `known` stand for `factor`.
    """
    require(x.ndim == 4, "x must have four axes")
    require(factor > 0, f"the factor {factor} must be positive")
    before, after = [
        [words.split()["NCHW".index(axis)] for axis in data_format]
        for words in (source, target)
    ]
    sizes: dict[str, Dim] = dict.fromkeys(known, factor)
    for name, word, size in zip(data_format, before, x.shape, strict=True):
        [free] = set(word) - set(known)
        divisor = factor ** (len(word) - 1)
        agree(size % divisor, 0, f"{name} is {size}, which {divisor} does not divide")
        sizes[free] = size // divisor
    letters = "".join(before)
    split = std.reshape(x, [sizes[letter] for letter in letters])
    moved = std.transpose(split, [letters.index(each) for each in "".join(after)])
    return std.reshape(moved, [math.prod(map(sizes.__getitem__, w)) for w in after])
