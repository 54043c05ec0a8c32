"""Where sliding windows lie: the geometry that convolution and pooling share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, largest, require, surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Sweep(NamedTuple):
    """The windows along one axis. A tap is one place in a window."""

    size: Dim
    taps: Dim
    steps: Dim  # how many windows there are
    stride: Dim  # None for adaptive bins, which are unevenly spaced
    before: Dim = 0  # padding; if negative, that much is cut off
    dilation: int = 1

    @property
    def extent(self) -> Dim:
        return (self.taps - 1) * self.dilation + 1

    @property
    def reach(self) -> Dim:
        """The distance that all the windows cover."""
        return (self.steps - 1) * self.stride + self.extent

    @property
    def is_inside(self) -> bool:
        """Whether every tap is sure to fall on an element."""
        if self.stride is None:
            return False
        return surely(self.before == 0) and surely(self.reach <= self.size)


Sweeps: TypeAlias = "tuple[Sweep, ...]"


def per_axis(name: str, values: Sequence[Dim], rank: int) -> Shape:
    """A positive number for each axis, from that many or from one."""
    if len(values) not in (1, rank):
        raise ArgumentError(f"{name} must hold 1 or {rank} numbers, not {len(values)}")
    for value in values:
        require(value > 0, f"{name} must be positive, not {list(values)}")
    return tuple(values) * (rank // len(values))


def both_sides(paddings: Sequence[Dim], rank: int) -> Shape:
    """The padding before and after each axis in turn."""
    if len(paddings) == 2 * rank:
        return tuple(paddings)
    if len(paddings) not in (1, rank):
        raise ArgumentError(
            f"paddings must hold 1, {rank} or {2 * rank} numbers, not {len(paddings)}"
        )
    return tuple(each for each in paddings for _ in range(2 * rank // len(paddings)))


def chosen_padding(
    algorithm: str,
    paddings: Sequence[Dim],
    sizes: Shape,
    window: Shape,
    strides: Sequence[Dim],
    dilations: Sequence[int] = (1,),
) -> Shape:
    """`both_sides`, under a `padding_algorithm`."""
    rank = len(sizes)
    given = both_sides(paddings, rank)
    for each in given:
        require(each >= 0, f"paddings cannot be negative, but are {list(paddings)}")
    if algorithm != "EXPLICIT" and any(given):
        raise ArgumentError(f"paddings must be 0 where they are to be {algorithm}")
    if algorithm != "SAME":
        return given
    strides = per_axis("strides", strides, rank)
    dilations = per_axis("dilations", dilations, rank)
    totals = [
        largest((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0)
        for size, taps, stride, dilation in zip(
            sizes, window, strides, dilations, strict=True
        )
    ]
    return tuple(each for total in totals for each in (total // 2, total - total // 2))


def corner_padding(paddings: Sequence[Dim]) -> Shape:
    """`both_sides`, from the top, left, bottom and right that `unfold` takes."""
    if len(paddings) == 4:
        paddings = [paddings[at] for at in (0, 2, 1, 3)]
    return chosen_padding("EXPLICIT", paddings, (1, 1), (1, 1), (1,))


def last_sizes(shape: Shape, rank: int) -> Shape:
    require(0 < rank <= len(shape), f"windows of {rank} axes do not fit {list(shape)}")
    return shape[-rank:]


def sweeps_over(
    sizes: Shape,
    window: Sequence[Dim],
    strides: Sequence[Dim],
    paddings: Sequence[Dim],
    dilations: Sequence[int] = (1,),
) -> Sweeps:
    rank = len(sizes)
    require(rank, "a window needs at least one axis")
    sides = both_sides(paddings, rank)
    sweeps = []
    for size, taps, stride, before, after, dilation in zip(
        per_axis("the spatial sizes", sizes, rank),
        per_axis("the window's sizes", window, rank),
        per_axis("strides", strides, rank),
        sides[::2],
        sides[1::2],
        per_axis("dilations", dilations, rank),
        strict=True,
    ):
        padded, extent = size + before + after, (taps - 1) * dilation + 1
        require(
            padded >= extent,
            f"a window that spans {extent} does not fit a padded size of {padded}",
        )
        steps = (padded - extent) // stride + 1
        sweeps.append(Sweep(size, taps, steps, stride, before, dilation))
    return tuple(sweeps)


def steps_of(sweeps: Sweeps) -> Shape:
    return tuple([sweep.steps for sweep in sweeps])


def table_shape(sweeps: Sweeps) -> Shape:
    """How many taps a window has, and how many windows there are."""
    return math.prod([sweep.taps for sweep in sweeps]), math.prod(steps_of(sweeps))


def holds_windows(taps: Dim, count: Dim, sweeps: Sweeps) -> bool:
    """Refuses other numbers of taps and of windows than the sweeps have."""
    wanted = table_shape(sweeps)
    problem = f"x must hold {wanted[1]} windows of {wanted[0]}, not {count} of {taps}"
    require(taps == wanted[0], problem)
    require(count == wanted[1], problem)
    return True


def locate_taps(
    ops: Any, iota: Callable[[list[Dim]], Any], sweeps: Sweeps
) -> tuple[Any, Any]:
    """The flat position of each tap of each window, and whether it is really there.

    A tap in the padding gets the nearest position. `ops` makes tensors or arrays.
    """
    rank = len(sweeps)

    def along(axis: int, size: Dim) -> Any:
        return iota([size if at == axis else 1 for at in range(2 * rank)])

    flat, inside = None, None
    for axis, sweep in enumerate(sweeps):
        tap, step = along(axis, sweep.taps), along(rank + axis, sweep.steps)
        if sweep.stride is None:
            position = step * sweep.size // sweep.steps + tap
            nearest = ops.minimum(
                position, ((step + 1) * sweep.size - 1) // sweep.steps
            )
        else:
            position = step * sweep.stride - sweep.before + tap * sweep.dilation
            nearest = ops.minimum(ops.maximum(position, 0), sweep.size - 1)
        flat = nearest if flat is None else flat * sweep.size + nearest
        found = position == nearest
        inside = found if inside is None else inside & found
    assert flat is not None and inside is not None
    return flat.reshape(table_shape(sweeps)), inside.reshape(table_shape(sweeps))


def tap_tables(sweeps: Sweeps, device: str) -> tuple[Tensor, Tensor]:
    """`locate_taps`, for formulas."""
    return locate_taps(std, lambda shape: std.iota(shape, INT64, device), sweeps)


def channels_first(x: Any, data_format: str) -> Any:
    """A tensor or an array, with its channels on axis 1."""
    if data_format[1] == "C" or x.ndim < 3:
        return x
    return x.transpose((0, x.ndim - 1, *range(1, x.ndim - 1)))


def in_format(x: Any, data_format: str) -> Any:
    """Undoes `channels_first`."""
    if data_format[1] == "C" or x.ndim < 3:
        return x
    return x.transpose((0, *range(2, x.ndim), 1))


def image_shape(shape: Shape, data_format: str) -> Shape:
    """The batch, the channels, and then the spatial sizes."""
    require(
        len(shape) == len(data_format),
        f"{data_format} has {len(data_format)} axes, but the input has {len(shape)}",
    )
    return shape if data_format[1] == "C" else (shape[0], shape[-1], *shape[1:-1])


def formatted_shape(shape: Shape, data_format: str) -> Shape:
    """Undoes `image_shape`."""
    return shape if data_format[1] == "C" else (shape[0], *shape[2:], shape[1])
