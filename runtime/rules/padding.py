"""The shapes that padding gives, and where the input lies in them."""

from __future__ import annotations

from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, require


def framed(shape: Shape, paddings: Shape) -> Shape:
    wanted = 2 * len(shape)
    require(len(paddings) == wanted, f"paddings must hold {wanted} amounts")
    for amount in paddings:
        require(amount >= 0, f"paddings holds the negative amount {amount}")
    return tuple(map(sum, zip(shape, paddings[::2], paddings[1::2], strict=True)))


def interior(shape: Shape, paddings: Shape) -> tuple[list[Dim], ...]:
    """The axes, starts, ends and strides of the input within the result."""
    starts = list(paddings[::2])
    ends = [start + size for start, size in zip(starts, shape, strict=True)]
    return list(range(len(shape))), starts, ends, [1] * len(shape)
