"""The axes and shapes of reductions, and the parts that their formulas share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from opwright.runtime.core.dtypes import DType, widened
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.roles import Axes, axis_of, reduced_axes
from opwright.runtime.core.sizes import Dim, require, surely
from opwright.runtime.rules.shape import count, reduced

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def axes_or_all(shape: Shape, axes: Sequence[int], everything: bool) -> Axes:
    """The axes of an op that has a switch for all of them, and so can have no role."""
    return reduced_axes(() if everything else tuple(axes), shape)


def length(shape: Shape, axis: int) -> Dim:
    """The size of an axis. A 0-d tensor counts as having one of size one."""
    return (shape or (1,))[axis_of(axis, shape)]


def last(shape: Shape, axes: Sequence[int]) -> tuple[list[int], Shape]:
    """The permutation that puts `axes` last, and the shape with them merged there."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    return [*kept, *axes], (*reduced(shape, axes, False), count(shape, axes))


def searched(shape: Shape, axis: int, keepdim: bool, flatten: bool) -> Shape:
    """The shape left by choosing one element along an axis, or among all."""
    axes = axes_or_all(shape, [axis], flatten)
    require(count(shape, axes) > 0, "there is no element to choose")
    return reduced(shape, axes, keepdim)


def indexes(dtype: DType | None, size: Dim) -> bool:
    """Refuse a dtype that cannot hold every position below `size`."""
    if dtype is None or dtype.kind not in "iu":
        raise ArgumentError(f"dtype must be an integer type, not {dtype}")
    if dtype.itemsize < 8 and surely(size - 1 > np.iinfo(dtype).max):
        raise ArgumentError(f"dtype is {dtype}, which cannot count to {size - 1}")
    return True


def shared_by_ties(x: Tensor, out: Tensor, grad: Tensor, axes: Sequence[int]) -> Tensor:
    """`grad`, split equally among the elements of x that gave `out`."""
    kept = reduced(x.shape, axes, True)
    chosen = (x == std.reshape(out, kept)) | (x != x)
    ties = std.sum(chosen, list(axes), widened(grad.dtype), True)
    return std.where(chosen, std.reshape(grad, kept) / ties, 0)
