"""The shapes and statistics of the normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.dtypes import FLOAT64, is_beyond
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import Dim, agree, require

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def weights_fit(sizes: Sequence[Dim], **weights: TensorMeta | None) -> bool:
    """Refuses a weight that has neither these sizes nor their product as its shape."""
    for name, weight in weights.items():
        if weight is not None:
            wanted = (math.prod(sizes),) if weight.ndim == 1 else sizes
            problem = f"{name} must have shape {list(sizes)}, not {list(weight.shape)}"
            require(weight.ndim == len(wanted), problem)
            for pair in zip(weight.shape, wanted, strict=True):
                agree(*pair, problem)
    return True


def channel_axis(ndim: int, data_format: str) -> int:
    return 1 if data_format[1] == "C" else ndim - 1


def along_axis(shape: Shape, axis: int) -> Shape:
    """The shape in which a vector broadcasts along one axis."""
    return shape[axis], *[1] * (len(shape) - axis - 1)


def in_groups(shape: Shape, axis: int, groups: Dim) -> tuple[Shape, tuple[int, ...]]:
    """The shape with the channels split into groups, and the axes of one group."""
    problem = f"{shape[axis]} channels do not divide into {groups} groups"
    require(shape[axis] % groups == 0, problem)
    split = (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
    return split, tuple(at for at in range(1, len(split)) if at != axis)


def standardized(
    x: Tensor, axes: Sequence[int], epsilon: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """x less its mean and over its deviation, that mean, the factor, and the variance.

    Two passes avoid cancellation.
    """
    mean = std.mean(x, axes, True)
    normal, factor, variance = std.unit_rms(x - mean, axes, epsilon)
    return normal, mean, factor, variance


def _holding(x: Tensor, epsilon: float) -> Tensor:
    return x.to(dtype=FLOAT64) if is_beyond(epsilon, x.dtype) else x


def inverse_root(variance: Tensor, epsilon: float) -> Tensor:
    root: Tensor = std.rsqrt(_holding(variance, epsilon) + epsilon)
    return root.to(dtype=variance.dtype)


def inverse_rms(
    x: Tensor, axes: Sequence[int], epsilon: float
) -> tuple[Tensor, Tensor]:
    """The factor and the mean square of `unit_rms`, for targets that may lack `float64`."""
    wide = _holding(x, epsilon)
    square = std.mean(wide * wide, axes, True)
    factor = std.rsqrt(marked(std, square, epsilon))
    return factor.to(dtype=x.dtype), square.to(dtype=x.dtype)


def marked(xp: Any, square: Any, epsilon: float) -> Any:
    """`square + epsilon`, or NaN if the squares have left the range of their dtype.

    One over the root of that would scale a row to zeros, or by a plausible wrong number.
    """
    total, least = square + epsilon, float(np.finfo(square.dtype).tiny)
    is_held = total < math.inf
    if epsilon < least:
        is_held = is_held & (total >= least)
    return xp.where(is_held, total, math.nan)


def rescaled(x: Any, scale: Any, bias: Any, shape: Shape) -> Any:
    """`x * scale + bias` for tensors or arrays, of which the last two may be None."""
    if scale is not None:
        x = x * (scale if scale.ndim == len(shape) == 1 else scale.reshape(shape))
    if bias is not None:
        x = x + (bias if bias.ndim == len(shape) == 1 else bias.reshape(shape))
    return x
