"""The parts that the formulas of sorting and counting share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import FLOAT64, INT64, DType, is_inexact
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.ranges import unchecked
from opwright.runtime.core.roles import axis_of
from opwright.runtime.core.sizes import Dim, require
from opwright.runtime.rules.rearranging import in_front
from opwright.runtime.rules.scans import delayed
from opwright.runtime.rules.shape import reduced

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def found_at(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """`take_along_axis`, for positions that were found along that axis."""
    return unchecked(std.take_along_axis, x, index, axis)


def chosen(x: Tensor, index: Tensor, axis: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """One element of x along an axis, and its position."""
    shape = reduced(x.shape, [axis], keepdim)
    values = found_at(x, index, axis)
    return std.reshape(values, shape), std.reshape(index, shape)


def merge_ranks(sequence: Tensor, values: Tensor, right: bool) -> Tensor:
    """How many elements of `sequence` precede each value when both are sorted as one."""
    size, count = sequence.shape[-1], values.shape[-1]
    # The sort is stable, so what is joined first wins a tie.
    order = std.sort_order(std.concat([sequence, values][:: 1 if right else -1], -1))
    passed = std.running_sum(order < size if right else order >= count)
    ranks = found_at(passed, std.sort_order(order), -1)
    start = size if right else 0
    return std.strided_slice(ranks, -1, start, start + count, 1)


def item_count(shape: Shape, axes: Sequence[int]) -> Dim:
    """How many things `unique` compares: elements, or the slices along one axis."""
    require(len(axes) <= min(len(shape), 1), "axis may name one axis of x, or none")
    return shape[axis_of(axes[0], shape)] if axes else math.prod(shape)


def items(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, int]:
    """Those things, as a vector or as the rows of a matrix, and their axis."""
    count = item_count(x.shape, axes)
    if not axes:
        return std.reshape(x, [count]), 0
    axis = axis_of(axes[0], x.shape)
    width = math.prod(reduced(x.shape, [axis], False))
    return std.reshape(in_front(x, [axis]), [count, width]), axis


def runs(
    things: Tensor, dtype: DType, numbered: bool, counted: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Where runs of equal things start; if asked, each one's run and each run's length."""
    count = things.shape[0]
    changes = things != delayed(things, 0, 0)
    changes = std.any(changes, 1) if things.ndim > 1 else changes
    starts = changes | (std.iota([count], INT64, things.device) == 0)
    first = std.select(std.nonzero(starts), 1, 0)
    numbers = (std.running_sum(starts) - 1).to(dtype=dtype) if numbered else None
    if not counted:
        return first, numbers, None
    ends = std.strided_slice(std.pad(first, [0, 1], count), 0, 1, first.size + 1, 1)
    return first, numbers, (ends - first).to(dtype=dtype)


def tallied(weights: DType | None) -> DType:
    """The dtype of a count with such weights."""
    return INT64 if weights is None else weights if is_inexact(weights) else FLOAT64


def extent(values: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    """The range of a histogram: the one given, or else that of the vector `values`."""
    if low < high:
        first, last = [std.full([], n, FLOAT64, values.device) for n in (low, high)]
        return first, last
    problem = "the range of the input is not finite; give min and max"
    values = std.checked(values, std.isfinite(values), problem)
    first = std.min(std.pad(values, [0, 1], math.inf))
    last = std.max(std.pad(values, [0, 1], -math.inf))
    return std.where(first == last, first - 1, first), std.where(
        first == last, last + 1, last
    )
