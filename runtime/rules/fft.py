"""The sizes and scaling of Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, require, surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def opposite_scaling(normalization: str) -> str:
    """What gives the transform in the other direction the same factor."""
    return _OPPOSITE[normalization]


def transformed(shape: Shape, axes: Sequence[int], last: Dim = None) -> Shape:
    """`shape`, with the size `last` on the last of the axes."""
    require(axes, "a transform needs at least one axis")
    sizes = [
        last if at == axes[-1] and last is not None else size
        for at, size in enumerate(shape)
    ]
    for axis in axes:
        for size in shape[axis], sizes[axis]:
            require(size > 0, f"axis {axis} needs at least one point, not {size}")
    return tuple(sizes)


def half_spectrum(shape: Shape, axes: Sequence[int], onesided: bool) -> Shape:
    last = shape[axes[-1]] // 2 + 1 if axes and onesided else None
    return transformed(shape, axes, last)


def whole_signal(shape: Shape, axes: Sequence[int], size: Dim) -> Shape:
    if axes and surely(size == 0):
        size = 2 * (shape[axes[-1]] - 1)
    return transformed(shape, axes, size)


def with_mirror_images(half: Tensor, axis: int, size: Dim, factor: float) -> Tensor:
    """Half a spectrum of `size` points, times `factor` where a frequency has an image."""
    shape = [half.shape[axis], *[1] * (half.ndim - axis - 1)]
    frequency = std.iota(shape, INT64, half.device)
    return half * std.where((frequency == 0) | (frequency * 2 == size), 1, factor)
