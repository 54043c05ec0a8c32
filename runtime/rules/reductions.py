"""The axes and shapes of reductions, and the parts that their formulas share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from opwright.runtime.core.dtypes import DType, is_inexact, widened
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.roles import Axes, axis_of, expanded_shape, reduced_axes
from opwright.runtime.core.sizes import Dim, require, surely
from opwright.runtime.rules.numbers import direction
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


def indexes(dtype: DType | None, size: Dim, least: Dim = 0) -> bool:
    """Refuse a dtype that cannot hold every integer from `least` to below `size`."""
    if dtype is None or dtype.kind not in "iu":
        raise ArgumentError(f"dtype must be an integer type, not {dtype}")
    limits = np.iinfo(dtype)
    if surely(size - 1 > limits.max) or surely(least < limits.min):
        raise ArgumentError(
            f"dtype is {dtype}, which cannot hold {least} to {size - 1}"
        )
    return True


def peak(x: Tensor, axes: Sequence[int], least: float = -math.inf) -> Tensor:
    """`max` that keeps its axes, of values from `least` up, which it gives for none."""
    axes = reduced_axes(tuple(axes), x.shape)
    for axis in axes:
        if not surely(x.shape[axis] > 0):  # a named size may turn out to be zero
            filler = std.full(reduced(x.shape, [axis], True), least, x.dtype, x.device)
            x = std.concat([x, filler], axis)
    return std.max(x, axes, True)


def shared_by_ties(x: Tensor, out: Tensor, grad: Tensor, axes: Sequence[int]) -> Tensor:
    """`grad`, split equally among the elements of x that gave `out`."""
    kept = reduced(x.shape, axes, True)
    chosen = (x == std.reshape(out, kept)) | (x != x)
    ties = std.sum(chosen, list(axes), widened(grad.dtype), True)
    return std.where(chosen, std.reshape(grad, kept) / ties, 0)


def broadcast_axes(small: Shape, large: Shape) -> list[int]:
    """The axes of `large` along which `small` is repeated."""
    expanded_shape(large, small)
    padded = (1,) * (len(large) - len(small)) + small
    return [axis for axis, size in enumerate(padded) if surely(size == 1)]


def mirrored(x: Tensor) -> Tensor:
    """Values in the opposite order. Negation would overflow for some integers."""
    return -x if is_inexact(x.dtype) else ~x


def squared_magnitude(x: Tensor) -> Tensor:
    """`abs(x) ** 2`, which has no kink at zero."""
    return std.real(x * std.conj(x)) if x.dtype.kind == "c" else x * x


def _extreme(sizes: Tensor, order: float, axes: Axes) -> Tensor:
    """The magnitude that matters most to a norm."""
    return peak(sizes, axes, 0) if order > 0 else std.min(sizes, axes, True)


def _in_units(x: Tensor, order: float, axes: Axes) -> tuple[Tensor, Tensor, Tensor]:
    """That magnitude, a unit, and the sum of powers, which in that unit stays in range."""
    sizes = std.abs(x)
    most = _extreme(std.stop_gradient(sizes), order, axes)
    unit = std.where((most == 0) | (most == math.inf), 1, most)
    powers = squared_magnitude(x / unit) if order == 2 else _share(sizes, unit, order)
    return most, unit, std.sum(powers, axes, keepdim=True)


def norm(x: Tensor, order: float, axes: Axes, keepdim: bool) -> Tensor:
    if order == 0:
        return std.sum(std.sign(std.abs(x)), axes, keepdim=keepdim)
    if order == 1 or (order > 0 and surely(x.size == 0)):
        return std.sum(std.abs(x), axes, keepdim=keepdim)
    if math.isinf(order):
        result = _extreme(std.abs(x), order, axes)
    else:
        most, unit, total = _in_units(x, order, axes)
        result = _power(total, 1 / order) * unit
        if order < 0:
            result = std.where((most == 0) | (most == math.inf), most, result)
    return std.reshape(result, reduced(x.shape, axes, keepdim))


def norm_gradient(x: Tensor, grad: Tensor, order: float, axes: Axes) -> Tensor:
    """The unit cancels. Derived from `norm`, `grad` would be multiplied by it first."""
    if order == 0 or surely(x.size == 0):
        return std.zeros_like(x)
    grad = std.reshape(grad, reduced(x.shape, axes, True))
    if order == 1:
        return grad * direction(x)
    if math.isinf(order):
        sizes = std.abs(x)
        most = _extreme(sizes, order, axes)
        return shared_by_ties(sizes, most, grad, axes) * direction(x)
    most, unit, total = _in_units(x, order, axes)
    factor = grad * _power(total, 1 / order - 1)
    if order == 2:
        return x / unit * factor
    if order < 0:
        factor = std.where((most == 0) | (most == math.inf), 0, factor)
    return direction(x) * _share(std.abs(x), unit, order - 1) * factor


def _share(sizes: Tensor, unit: Tensor, exponent: float) -> Tensor:
    """`(sizes / unit) ** exponent`. A root may be in range where that quotient is not."""
    if abs(exponent) < 1:
        return _power(sizes, exponent) / unit**exponent
    return _power(sizes / unit, exponent)


def _power(base: Tensor, exponent: float) -> Tensor:
    """`base ** exponent`, but zero with a gradient of zero where the base is."""
    is_zero = base == 0
    safe = std.where(is_zero, 1, base)
    root = {0.5: std.sqrt, -0.5: std.rsqrt}.get(exponent)
    return std.where(is_zero, 0, root(safe) if root else safe**exponent)
