"""The parts that the formulas of scans share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.roles import axis_of

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def scanned(shape: Shape, axis: int, flatten: bool) -> Shape:
    shape = (math.prod(shape),) if flatten else shape
    axis_of(axis, shape)
    return shape


def scan_input(
    x: Tensor, axis: int, flatten: bool, exclusive: bool, reverse: bool, first: float
) -> tuple[Tensor, int]:
    """x arranged so that a plain scan serves, and the axis. `first` changes nothing."""
    line = std.reshape(x, [x.size]) if flatten else x
    axis = axis_of(axis, line.shape)
    line = std.flip(line, axis) if reverse else line
    return delayed(line, axis, first) if exclusive else line, axis


def delayed(x: Tensor, axis: int, first: float) -> Tensor:
    """x moved one place along an axis, with `first` in the gap."""
    if not x.ndim:
        return std.where(True, std.full_like(x, first), x)
    paddings = [0] * (2 * x.ndim)
    paddings[2 * axis] = 1
    return std.strided_slice(std.pad(x, paddings, first), axis, 0, -1, 1)


def carried_back(factor: Tensor, term: Tensor, axis: int) -> Tensor:
    """`out[i] = factor[i + 1] * out[i + 1] + term[i]`: `recurrence`, transposed."""
    factors = delayed(std.flip(factor, axis), axis, 1)
    return std.flip(std.recurrence(factors, std.flip(term, axis), axis), axis)
