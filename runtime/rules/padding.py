"""The shapes that padding gives, and the borders that it can make."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.ranges import unchecked
from opwright.runtime.core.sizes import Dim, require

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Margins: TypeAlias = "dict[int, tuple[int, int]]"  # before and after, by axis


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


def volume_margins(paddings: Shape, data_format: str) -> Margins:
    pairs = zip("WHD", paddings[::2], paddings[1::2], strict=True)
    return {data_format.index(axis): (before, after) for axis, before, after in pairs}


def bordered(x: Tensor, margins: Margins, value: float) -> Tensor:
    """x with `value` in its margins. Negative ones crop."""
    amounts = [max(n, 0) for at in range(x.ndim) for n in margins.get(at, (0, 0))]
    out = std.pad(x, amounts, value)
    for axis, (before, after) in margins.items():
        if min(before, after) < 0:
            start, size = max(-before, 0), _grown(x.shape[axis], before, after)
            out = std.strided_slice(out, axis, start, start + size, 1)
    return out


def continued(x: Tensor, margins: Margins, mode: str) -> Tensor:
    """x with margins of its own elements: `reflect`, `replicate` or `circular`."""
    for axis, (before, after) in margins.items():
        if not (before or after):
            continue
        size = x.shape[axis]
        require(size > 0, f"axis {axis} is empty, so there is nothing to {mode}")
        at = std.iota([_grown(size, before, after)], INT64, x.device) - before
        if mode == "reflect":
            problem = f"axis {axis} of size {size} is too short to reflect that far"
            require(size > max(before, after), problem)
            at = std.subtract(size - 1, abs(abs(at) - (size - 1)))
        elif mode == "replicate":
            at = std.minimum(std.maximum(at, 0), size - 1)
        else:
            at = at % size
        x = unchecked(std.index_select, x, at, axis)
    return x


def _grown(size: Dim, before: int, after: int) -> Dim:
    require(size + before + after >= 0, f"cannot crop that much from a size of {size}")
    return size + before + after
