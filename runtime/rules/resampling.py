"""Where resizing and sampling read their input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.dtypes import INT64, real
from opwright.runtime.core.errors import ArgumentError, TraceError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.ranges import unchecked
from opwright.runtime.core.sizes import Dim, largest, require, unknown
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.rules.windows import per_axis

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def _factors(scale: Sequence[float], rank: int) -> list[Fraction]:
    """Scales as fractions, so that positions are exact and 0.3 of 10 is 3."""
    if len(scale) not in (1, rank) or not all(0 < each < 2**31 for each in scale):
        raise ArgumentError(f"scale must hold 1 or {rank} positive numbers: {scale}")
    factors = []
    for each in scale:
        simple = Fraction(each).limit_denominator(2**10)
        is_meant = math.isclose(simple, each, rel_tol=2**-23)
        factors.append(simple if is_meant else Fraction(each).limit_denominator(2**30))
    return factors * (rank // len(scale))


def resized_sizes(old: Shape, sizes: Sequence[Dim], scale: Sequence[float]) -> Shape:
    if any(isinstance(each, TensorBase) for each in (*sizes, *scale)):
        raise TraceError("sizes and scales in tensors have no value while tracing")
    if bool(sizes) == bool(scale):
        raise ArgumentError("give either the sizes of the result or a scale")
    per_axis("the spatial sizes", old, len(old))
    if scale:
        pairs = zip(old, _factors(scale, len(old)), strict=True)
        sizes = [size * each.numerator // each.denominator for size, each in pairs]
    return per_axis("the sizes of the result", sizes, len(old))


def resize_request(
    rank: int, tensors: Sequence[Any], fixed: Shape, scale: Sequence[float]
) -> tuple[Any, Any]:
    """The sizes and the scale that Paddle's five ways to give them come to."""
    out_size, size_tensor, scale_tensor = tensors
    if size_tensor or out_size is not None:
        return size_tensor or out_size, ()
    if scale_tensor is not None:
        return (), scale_tensor
    if any(each > 0 for each in fixed[:-rank]):
        raise ArgumentError(f"out_d is given, but there are only {rank} spatial axes")
    sizes = fixed[-rank:]
    return sizes if any(each > 0 for each in sizes) else (), scale


def interpolated(
    shape: Shape, tensors: Sequence[Any], fixed: Shape, scale: Sequence[float]
) -> Shape:
    if any(each is not None and each != [] for each in tensors):
        return *shape[:2], *[unknown() for _ in shape[2:]]
    request = resize_request(len(shape) - 2, tensors, fixed, scale)
    return *shape[:2], *resized_sizes(shape[2:], *request)


def readings(
    ops: Any,
    count: Callable[[Any], Any],
    old: Shape,
    sizes: Sequence[Dim],
    scale: Sequence[float],
    is_linear: bool,
    alignment: str,
) -> Iterator[tuple[int, Any, Any, Any, Dim]]:
    """For each axis: the two elements that each new one lies between, and a fraction of the way.

    `ops` is `std` or NumPy, and `count` its way to count from zero.
    """
    factors = _factors(scale, len(old)) if scale else None
    for at, (size, new) in enumerate(
        zip(old, resized_sizes(old, sizes, scale), strict=True)
    ):
        # Element i lies at `position[i] / unit`. Integers keep that exact.
        step, unit = size, new
        if alignment == "corners":
            step, unit = size - 1, largest(new - 1, 1)
        elif factors and size != new:
            step, unit = factors[at].denominator, factors[at].numerator
        position = count(new) * (2 * step)
        if alignment == "centers":
            position = ops.maximum(position + (step - unit), 0)
        if not is_linear and alignment != "origin":
            position = position + unit
        lower = position // (2 * unit)
        near = ops.minimum(lower, size - 1)
        if is_linear:
            far = ops.minimum(lower + 1, size - 1)
            yield at + 2, near, far, position - lower * (2 * unit), 2 * unit
        else:
            yield at + 2, near, near, None, 1


def _weighted(
    like: Tensor, old: Shape, *request: Any
) -> Iterator[tuple[int, Tensor, Tensor, Tensor | None]]:
    """`readings`, with the weight of the far element ready to broadcast."""
    count = partial(std.iota, dtype=INT64, place=like.device)
    for axis, near, far, rest, whole in readings(std, count, old, *request):
        if rest is None:
            yield axis, near, far, None
        else:
            weight = std.cast(rest, real(like.dtype)) / whole
            shape = (*rest.shape, *[1] * (like.ndim - axis - 1))
            yield axis, near, far, std.reshape(weight, shape)


def resized(x: Tensor, *request: Any) -> Tensor:
    """`resize`, one axis at a time."""
    for axis, near, far, weight in _weighted(x, x.shape[2:], *request):
        lower = unchecked(std.index_select, x, near, axis)
        if weight is not None:
            upper = unchecked(std.index_select, x, far, axis)
            # A neighbour of weight zero must not spread an infinity or a NaN.
            lower = lower * (1 - weight) + std.where(weight > 0, upper, 0) * weight
        x = lower
    return x


def resized_back(grad: Tensor, shape: Shape, *request: Any) -> Tensor:
    """The transpose of `resized`, for an input of that shape."""
    for axis, near, far, weight in _weighted(grad, shape[2:], *request):
        sizes = (*grad.shape[:axis], shape[axis], *grad.shape[axis + 1 :])
        total = std.zeros(sizes, grad.dtype, grad.device)
        if weight is not None:
            upper = std.where(weight > 0, grad, 0) * weight
            total = unchecked(std.index_add, total, far, upper, axis)
            grad = grad * (1 - weight)
        grad = unchecked(std.index_add, total, near, grad, axis)
    return grad


def unit_grid(sizes: Shape, align_corners: bool, like: Tensor) -> Tensor:
    """A row for each position: its coordinates from -1 to 1, last axis first, then 1."""
    columns = []
    for at, size in reversed(list(enumerate(sizes))):
        shape = (size, *[1] * (len(sizes) - at - 1))
        offsets = std.iota(shape, like.dtype, like.device) * 2 - (size - 1)
        span = largest(size - 1, 1) if align_corners else size
        columns.append(std.expand(offsets / span, sizes))
    columns.append(std.full(sizes, 1, like.dtype, like.device))
    return std.reshape(std.stack(columns, -1), (math.prod(sizes), len(columns)))


def _pixel(unit: Tensor, size: Dim, padding_mode: str, align_corners: bool) -> Tensor:
    """A coordinate from -1 to 1 as a position along an axis."""
    if padding_mode == "reflection":
        turned = unit + 1 - std.floor((unit + 1) / 4) * 4
        unit = std.where(turned > 2, 3 - turned, turned - 1)
    position: Tensor = (unit * (size - 1 if align_corners else size) + (size - 1)) / 2
    if padding_mode == "zeros":  # far outside is as good as just outside
        return std.where(position < -2, -2, std.minimum(position, size + 1))
    return std.where(
        position <= 0, 0, std.where(position >= size - 1, size - 1, position)
    )


def sampled(
    x: Tensor, grid: Tensor, is_linear: bool, padding_mode: str, align_corners: bool
) -> Tensor:
    """`grid_sample`: a weighted sum over the corners of each point's cell."""
    sizes = per_axis("the spatial sizes", x.shape[2:], x.ndim - 2)
    require(grid.shape[-1] == len(sizes), f"grid must hold {len(sizes)} coordinates")
    neighbours = []
    for at, size in enumerate(sizes):
        position = _pixel(
            grid[:, None, ..., -1 - at], size, padding_mode, align_corners
        )
        lower = std.floor(position) if is_linear else std.round(position)
        rest = position - lower if is_linear else lower * 0  # NaN stays NaN
        choices = []
        for offset, weight in enumerate([1 - rest, rest][: 1 + is_linear]):
            index = std.cast(std.where(lower == lower, lower, 0), INT64) + offset
            nearest = std.minimum(std.maximum(index, 0), size - 1)
            choices.append((nearest, weight, index == nearest))
        neighbours.append(choices)
    # Points are the inner axis, since an image may have too few channels for a vector.
    image = std.iota((x.shape[0], 1, *[1] * len(sizes)), INT64, x.device)
    channel = std.iota((x.shape[1], *[1] * len(sizes)), INT64, x.device)
    terms = []
    for corner in itertools.product(*neighbours):
        indices, weights, found = zip(*corner, strict=True)
        read = unchecked(std.index_get, x, [image, channel, *indices])
        values = std.where(math.prod(found[1:], start=found[0]), read, 0)
        terms.append(values * math.prod(weights[1:], start=weights[0]))
    total: Tensor = sum(terms[1:], terms[0])
    return total
