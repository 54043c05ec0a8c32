"""The sizes and scaling of Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, require, surely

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
