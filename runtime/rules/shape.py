"""The shapes that reducing, rearranging and joining give."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import Dim, agree, require, surely


def reduced(shape: Shape, axes: Sequence[int], keepdim: bool) -> Shape:
    if keepdim:
        return tuple([1 if at in axes else size for at, size in enumerate(shape)])
    return tuple([size for at, size in enumerate(shape) if at not in axes])


def count(shape: Shape, axes: Sequence[int]) -> Dim:
    """How many elements a reduction combines into each result."""
    return math.prod([shape[axis] for axis in axes])


def squeezed(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(size for at, size in enumerate(shape) if at not in axes or size != 1)


def unsqueezed(shape: Shape, axes: Sequence[int]) -> Shape:
    sizes = list(shape)
    for axis in axes:
        sizes.insert(axis, 1)
    return tuple(sizes)


def inverse(permutation: Sequence[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)


def as_rows(shape: Shape) -> Shape:
    """A matrix with the same last axis."""
    return math.prod(shape[:-1]), shape[-1]


def tiling(shape: Shape, repeats: Shape) -> tuple[Shape, Shape, Shape]:
    """The shapes that tiling goes through: an axis before each, repeated, and joined."""
    pairs = list(zip(repeats, (1,) * (len(repeats) - len(shape)) + shape, strict=True))
    return (
        tuple([each for _, size in pairs for each in (1, size)]),
        tuple([each for pair in pairs for each in pair]),
        tuple([times * size for times, size in pairs]),
    )


def joined(parts: list[TensorMeta], axis: int) -> Shape:
    shape = list(parts[0].shape)
    require(shape, "0-d tensors have no axis to join along")
    for index, part in enumerate(parts[1:], 1):
        problem = (
            f"x[{index}] is {part}, which does not match {parts[0]} off axis {axis}"
        )
        require(part.ndim == len(shape), problem)
        for at, size in enumerate(part.shape):
            shape[at] = (
                shape[at] + size if at == axis else agree(shape[at], size, problem)
            )
    return tuple(shape)


def parts(shape: Shape, sections: Shape, axis: int) -> list[tuple[Dim, Dim]]:
    """Where each section starts and ends."""
    require(shape, "a 0-d tensor has no axis to split along")
    problem = f"the sections {list(sections)} do not add up to {shape[axis]}"
    rest = shape[axis] - sum(size for size in sections if not surely(size == -1))
    bounds, start = [], 0
    for size in sections:
        if surely(size == -1):
            size, rest = rest, -1  # a second -1 is refused below
        require(size >= 0, problem)
        bounds.append((start, start + size))
        start += size
    agree(start, shape[axis], problem)
    return bounds


def split_meta(x: TensorMeta, sections: Shape, axis: int) -> list[TensorMeta]:
    return [
        x.replace((*x.shape[:axis], end - start, *x.shape[axis + 1 :]))
        for start, end in parts(x.shape, sections, axis)
    ]


def multiplied(x: Shape, y: Shape, transpose_x: bool, transpose_y: bool) -> Shape:
    if not x or not y:
        raise ShapeError("a 0-d tensor has no matrix product; use multiply")
    *rows, left = x[-2:][::-1] if transpose_x else x[-2:]
    right, *columns = y[-2:][::-1] if transpose_y else y[-2:]
    agree(left, right, f"the inner sizes differ: {left} in x, {right} in y")
    batch = broadcast([("the batch of x", x[:-2]), ("the batch of y", y[:-2])])
    return (*batch, *rows, *columns)
