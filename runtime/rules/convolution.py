"""The shapes of convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, agree, require
from opwright.runtime.rules.windows import (
    chosen_padding,
    image_shape,
    per_axis,
    steps_of,
    sweeps_over,
)


def _per_group(channels: Dim, groups: int) -> Dim:
    require(groups > 0, f"groups must be positive, not {groups}")
    problem = f"{channels} channels do not divide into {groups} groups"
    require(channels % groups == 0, problem)
    return channels // groups


def convolved(
    x: Shape,
    filter: Shape,
    strides: Sequence[Dim],
    paddings: Sequence[Dim],
    dilations: Sequence[int],
    groups: int,
) -> Shape:
    require(
        len(x) == len(filter) > 2,
        f"the input and the filter need one rank, of 3 or more: {len(x)}, {len(filter)}",
    )
    _per_group(filter[0], groups)
    problem = (
        f"the input has {x[1]} channels, but the filter takes {filter[1]} in each of "
        f"{groups} groups"
    )
    agree(x[1], filter[1] * groups, problem)
    sweeps = sweeps_over(x[2:], filter[2:], strides, paddings, dilations)
    return x[0], filter[0], *steps_of(sweeps)


def _agree_shapes(given: Shape, expected: Shape) -> None:
    problem = f"the convolution gives {list(expected)}, not {list(given)}"
    require(len(given) == len(expected), problem)
    for pair in zip(given, expected, strict=True):
        agree(*pair, problem)


def convolved_input(
    y: Shape, filter: Shape, sizes: Shape, geometry: Sequence[Shape], groups: int
) -> Shape:
    """The shape of what gives `y` when it is convolved with `filter`."""
    require(len(y) > 2 < len(filter), "a convolution needs 3 or more axes")
    strides, paddings, dilations = geometry
    x = (y[0], filter[1] * groups, *sizes)
    _agree_shapes(y, convolved(x, filter, strides, paddings, dilations, groups))
    return x


def convolved_filter(
    x: Shape, y: Shape, window: Shape, geometry: Sequence[Shape], groups: int
) -> Shape:
    """The shape of the filter that takes `x` to `y`."""
    require(len(x) > 2 < len(y), "a convolution needs 3 or more axes")
    strides, paddings, dilations = geometry
    filter = (y[1], _per_group(x[1], groups), *window)
    _agree_shapes(y, convolved(x, filter, strides, paddings, dilations, groups))
    return filter


def convolution_padding(
    x: Shape,
    filter: Shape,
    strides: Sequence[Dim],
    paddings: Sequence[Dim],
    algorithm: str,
    dilations: Sequence[int],
    data_format: str,
) -> Shape:
    sizes = image_shape(x, data_format)[2:]
    require(len(filter) == len(x), f"the filter must have {len(x)} axes")
    return chosen_padding(algorithm, paddings, sizes, filter[2:], strides, dilations)


def transposed_geometry(
    sizes: Shape,
    window: Shape,
    strides: Sequence[Dim],
    sides: Shape,
    dilations: Sequence[int],
    output_padding: Sequence[int],
    output_size: Shape,
) -> tuple[Shape, Shape]:
    """The sizes that a transposed convolution gives, and the padding that undoes it."""
    rank = len(sizes)
    if output_size and any(output_padding):
        raise ArgumentError("give output_size or output_padding, not both")
    extras = tuple(output_padding) or (0,)
    if len(extras) not in (1, rank):
        raise ArgumentError(f"output_padding must hold 1 or {rank} numbers")
    wanted = output_size and per_axis("output_size", output_size, rank)
    strides = per_axis("strides", strides, rank)
    dilations = per_axis("dilations", dilations, rank)
    results, paddings = [], []
    for at, stride in enumerate(strides):
        before, after = sides[2 * at : 2 * at + 2]
        extent = (window[at] - 1) * dilations[at] + 1
        least = (sizes[at] - 1) * stride + extent - before - after
        extra = wanted[at] - least if wanted else extras[at % len(extras)]
        limit = max(stride, dilations[at])
        name, low = ("output_size", least) if wanted else ("output_padding", 0)
        problem = f"{name}[{at}] must be from {low} to {low + limit - 1}"
        require(extra >= 0, problem)
        require(extra < limit, problem)
        results.append(least + extra)
        paddings += [before, after - extra]
    return tuple(results), tuple(paddings)
