"""The shapes that slices and indices select."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opwright.runtime.core.errors import ArgumentError, IndexingError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import Dim, agree, largest, require, smallest, surely

_BEYOND = 2**62  # no axis is this long


def key(axes: Sequence[int], *bounds: Sequence[int]) -> tuple[Any, ...]:
    """The index for slices with these starts, ends and strides."""
    slices = {axis: slice(*each) for axis, *each in zip(axes, *bounds, strict=True)}
    return (
        *[slices.get(at, slice(None)) for at in range(max(axes, default=-1) + 1)],
        ...,
    )


def sliced(
    shape: Shape,
    axes: Sequence[int],
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    strides: Sequence[Dim],
) -> Shape:
    if not len(axes) == len(starts) == len(ends) == len(strides):
        raise ArgumentError("each axis needs one start, one end and one stride")
    sizes = list(shape)
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        if stride == 0:
            raise ArgumentError("a stride cannot be zero")
        sizes[axis] = _length(shape[axis], start, end, stride)
        if type(sizes[axis]) is not int:
            # x[:1] must broadcast, so a named axis is taken to have that one element.
            if surely(_length(_BEYOND // 2, start, end, stride) == 1):
                sizes[axis] = agree(sizes[axis], 1, "")
    return tuple(sizes)


def _length(size: Dim, start: Dim, end: Dim, stride: Dim) -> Dim:
    back = int(bool(stride < 0))
    first, last = _clamped(start, size, back), _clamped(end, size, back)
    reach, step = (first - last, -stride) if back else (last - first, stride)
    return largest((reach + step - 1) // step, 0)


def _clamped(bound: Dim, size: Dim, back: int) -> Dim:
    """A bound as Python's slices understand it. Going back, they end at -1."""
    if surely(bound >= _BEYOND):
        return size - back
    if surely(bound <= -_BEYOND):
        return -back
    return largest(bound + size, -back) if bound < 0 else smallest(bound, size - back)


def decreased(shape: Shape, axes: Sequence[int]) -> Shape:
    for axis in axes:
        agree(
            shape[axis],
            1,
            f"axis {axis} has size {shape[axis]}, so it cannot be dropped",
        )
    return tuple(size for at, size in enumerate(shape) if at not in axes)


def position(shape: Shape, axis: int, index: Dim) -> Dim:
    """`index`, counted from the start."""
    if not shape:
        raise IndexingError("a 0-d tensor cannot be indexed")
    size = shape[axis]
    at = index + size if index < 0 else index
    if not (at >= 0 and at < size):
        raise IndexingError(
            f"index {index} is out of range for axis {axis} of size {size}"
        )
    return at


def selected(shape: Shape, axis: int, index: Dim) -> Shape:
    position(shape, axis, index)
    return shape[:axis] + shape[axis + 1 :]


def picked(shape: Shape, indices: list[TensorMeta]) -> Shape:
    if not 0 < len(indices) <= len(shape):
        raise IndexingError(
            f"{len(indices)} indices cannot pick from {len(shape)} axes"
        )
    labelled = [(f"indices[{at}]", index.shape) for at, index in enumerate(indices)]
    return broadcast(labelled) + shape[len(indices) :]


def scattered(shape: Shape, value: Shape, place: Shape) -> Shape:
    """`shape`, once it is clear that `value` broadcasts to the place it is stored in."""
    problem = f"a value of shape {list(value)} does not fit a place of {list(place)}"
    require(len(value) <= len(place), problem)
    for given, wanted in zip(value[::-1], place[::-1], strict=False):
        if not surely(given == 1):
            agree(given, wanted, problem)
    return shape
