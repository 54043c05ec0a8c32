"""The windows of pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.ranges import unchecked
from opwright.runtime.core.sizes import Dim, require, smallest, surely
from opwright.runtime.rules.windows import (
    Sweep,
    Sweeps,
    both_sides,
    chosen_padding,
    per_axis,
    steps_of,
    sweeps_over,
    table_shape,
    tap_tables,
)

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Pooling(NamedTuple):
    """A pooling's attributes, reduced to those of `window_argmax`."""

    window: Shape
    strides: Shape
    paddings: Shape  # with what `ceil_mode` adds
    adaptive: bool
    sweeps: Sweeps
    # The same windows over what an average counts, or None if it counts every tap.
    counted: Sweeps | None


def pooling_sweeps(
    sizes: Shape,
    window: Sequence[Dim],
    strides: Sequence[Dim],
    paddings: Sequence[Dim],
    adaptive: bool,
) -> Sweeps:
    rank = len(sizes)
    sides, window = both_sides(paddings, rank), per_axis("kernel_size", window, rank)
    if adaptive:
        if any(sides):
            raise ArgumentError("paddings must be 0 in adaptive and global pooling")
        return tuple(map(_bins, per_axis("the spatial sizes", sizes, rank), window))
    for at, side in enumerate(sides):
        problem = "paddings must be from 0 to less than the window, or one is empty"
        require(side >= 0, problem)
        require(side < window[at // 2], problem)
    return sweeps_over(sizes, window, strides, sides)


def _bins(size: Dim, count: Dim) -> Sweep:
    if surely(size % count == 0):
        return Sweep(size, size // count, count, size // count)
    return Sweep(size, (size + 2 * count - 2) // count, count, None)


def pooling_of(
    sizes: Shape,
    kernel_size: Sequence[Dim],
    strides: Sequence[Dim],
    paddings: Sequence[Dim],
    ceil_mode: bool,
    exclusive: bool,
    global_pooling: bool,
    adaptive: bool,
    algorithm: str,
) -> Pooling:
    rank = len(sizes)
    window = per_axis("kernel_size", [1] if global_pooling else kernel_size, rank)
    if adaptive or global_pooling:
        sweeps = pooling_sweeps(sizes, window, strides, paddings, True)
        if any(sweep.stride is None for sweep in sweeps):
            return Pooling(window, (1,), (0,), True, sweeps, sweeps)
        window = tuple(sweep.taps for sweep in sweeps)
        return Pooling(window, window, (0,), False, sweeps, None)
    strides = per_axis("strides", strides, rank)
    given = chosen_padding(algorithm, paddings, sizes, window, strides)
    sides = list(given)
    if ceil_mode:
        # Room for one more window, unless that would start beyond the input.
        for at, taps in enumerate(window):
            require(sides[2 * at + 1] < taps, "paddings must be less than the window")
            sides[2 * at + 1] = smallest(sides[2 * at + 1] + strides[at] - 1, taps - 1)
    sweeps = pooling_sweeps(sizes, window, strides, sides, False)
    counted = sweeps
    if not exclusive:
        counted = tuple(
            sweep._replace(size=sweep.size + before + after, before=0)
            for sweep, before, after in zip(
                sweeps, given[::2], given[1::2], strict=True
            )
        )
    is_whole = all(sweep.is_inside for sweep in counted)
    return Pooling(
        window, strides, tuple(sides), False, sweeps, None if is_whole else counted
    )


def _planes(x: Tensor) -> Tensor:
    return std.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


def window_maxima(x: Tensor, pooling: Pooling) -> tuple[Tensor, Tensor]:
    """The maxima and their positions. Picking them out makes the gradient a scatter."""
    positions = std.window_argmax(x.detach(), *pooling[:4])
    values = unchecked(std.take_along_axis, _planes(x), _planes(positions), 2)
    return std.reshape(values, positions.shape), positions


def window_means(x: Tensor, pooling: Pooling) -> Tensor:
    sweeps, taps = pooling.sweeps, table_shape(pooling.sweeps)[0]
    if all(sweep.is_inside and surely(sweep.taps == sweep.size) for sweep in sweeps):
        return std.mean(x, list(range(2, x.ndim)), True)
    if pooling.adaptive:
        positions, inside = tap_tables(sweeps, x.device)
        parts = unchecked(std.index_select, _planes(x), positions, 2)
        totals = std.sum(std.where(inside, parts, 0), 2)
    else:
        images = std.reshape(x, (x.shape[0] * x.shape[1], 1, *x.shape[2:]))
        ones = std.full((1, 1, *pooling.window), 1, x.dtype, x.device)
        totals = std.convolution(images, ones, pooling.strides, pooling.paddings)
    totals = std.reshape(totals, (*x.shape[:2], *steps_of(sweeps)))
    if pooling.counted is None:
        return std.divide(totals, taps)
    counts = std.sum(tap_tables(pooling.counted, x.device)[1], 0, x.dtype)
    return totals / std.reshape(counts, steps_of(sweeps))
