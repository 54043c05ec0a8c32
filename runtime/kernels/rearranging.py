"""Kernels for diagonals, triangles and rotations."""

from __future__ import annotations

from collections.abc import Callable

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.rules.rearranging import diagonal_length
from opwright.runtime.rules.shape import inverse


def lower_triangle(xp: ArrayModule, shape: Shape, diagonal: int) -> Array:
    """A mask whose rows overlap in memory, so that a plan can afford to keep it."""
    rows, columns = shape[-2:]
    line = xp.arange(1 - rows, columns + 1) <= diagonal
    return xp.lib.stride_tricks.as_strided(line, (rows, columns), (1, 1))[::-1]


def embedder(
    xp: ArrayModule, out: TensorMeta, offset: int, first: int, second: int
) -> Callable[[Array], Array]:
    """Makes zeros, with an array's last axis on a diagonal of two of their axes."""
    order = [
        *[at for at in range(out.ndim) if at not in (first, second)],
        first,
        second,
    ]
    *batch, rows, columns = [out.shape[at] for at in order]
    start, step = offset if offset >= 0 else -offset * columns, columns + 1
    key = ..., slice(start, start + diagonal_length(rows, columns, offset) * step, step)
    flat, planes, axes = (
        (*batch, rows * columns),
        (*batch, rows, columns),
        inverse(order),
    )

    def embed(array: Array) -> Array:
        result = xp.zeros(flat, out.dtype)
        result[key] = array
        return result.reshape(planes).transpose(axes)

    return embed


def roller(
    xp: ArrayModule, x: TensorMeta, shifts: Shape, axes: tuple[int, ...]
) -> Callable[[Array], Array]:
    if not (x.size and x.ndim and shifts):
        return lambda array: array.copy()
    shape = x.shape if axes else (x.size,)
    cuts = []
    for shift, axis in zip(shifts, axes or (0,), strict=True):
        cut, lead = -shift % shape[axis], (slice(None),) * (axis % len(shape))
        cuts.append(((*lead, slice(cut, None)), (*lead, slice(cut)), axis))

    def roll(array: Array) -> Array:
        array = array.reshape(shape)
        for tail, head, axis in cuts:
            array = xp.concatenate((array[tail], array[head]), axis)
        return array.reshape(x.shape)

    return roll
