"""The windows of convolution and pooling, from ONNX's attributes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from opwright.runtime.core.dtypes import FLOAT64, is_inexact
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import require, smallest, surely
from opwright.runtime.importers.onnx.rules.numbers import as_int32, centred, spread
from opwright.runtime.importers.onnx.rules.structure import limits
from opwright.runtime.rules.windows import (
    chosen_padding,
    steps_of,
    sweeps_over,
    tap_tables,
)


class Sliding(NamedTuple):
    """The attributes of `windows`, in its order."""

    window: Shape
    strides: Shape
    paddings: Shape  # before and after each axis in turn
    dilations: Shape

    @property
    def extents(self) -> Shape:
        pairs = zip(self.window, self.dilations, strict=True)
        return tuple((taps - 1) * dilation + 1 for taps, dilation in pairs)

    @property
    def sides(self) -> list[tuple[Any, Any]]:
        return list(zip(self.paddings[::2], self.paddings[1::2], strict=True))

    def with_sides(self, sides: Any) -> Sliding:
        return self._replace(paddings=tuple(n for pair in sides for n in pair))


def window_of(filter: Shape, declared: Shape | None) -> Shape:
    for size, stated in zip(filter[2:], declared or filter[2:], strict=True):
        require(size == stated, f"kernel_shape does not fit a filter of {list(filter)}")
    return filter[2:]


def sliding(
    shape: Shape, window: Shape, strides: Any, pads: Any, auto_pad: str, dilations: Any
) -> Sliding:
    rank = len(shape) - 2
    ones, pads = (1,) * rank, pads or (0,) * (2 * rank)
    given = Sliding(tuple(window), strides or ones, (), dilations or ones)
    lengths = {*map(len, (window, given.strides, given.dilations)), len(pads) / 2}
    require(lengths == {rank}, f"its attributes do not fit {rank} spatial axes")
    given = given.with_sides(zip(pads[:rank], pads[rank:], strict=True))
    algorithm = {"NOTSET": "EXPLICIT"}.get(auto_pad, auto_pad.partition("_")[0])
    paddings = chosen_padding(
        algorithm, given.paddings, shape[2:], window, given.strides, given.dilations
    )
    found = given._replace(paddings=paddings)
    is_lower = auto_pad == "SAME_LOWER"
    return found.with_sides(pair[::-1] for pair in found.sides) if is_lower else found


def rounded_up(given: Sliding, ceil_mode: Any) -> Sliding:
    """With room for one more window, unless that would start beyond the input."""
    if not ceil_mode:
        return given
    return given.with_sides(
        (before, smallest(after + stride - 1, extent - 1))
        for (before, after), stride, extent in zip(
            given.sides, given.strides, given.extents, strict=True
        )
    )


def covered(steps: Shape, given: Sliding) -> Shape:
    """The sizes that so many windows span, less the padding."""
    columns = zip(steps, given.strides, given.extents, given.sides, strict=True)
    return tuple((n - 1) * step + span - sum(sides) for n, step, span, sides in columns)


def plus_channels(x: Any, bias: Any) -> Any:
    if bias is None:
        return x
    return x + std.reshape(bias, [x.shape[1], *[1] * (x.ndim - 2)])


def integer_convolution(
    x: Any, w: Any, x_zero: Any, w_zero: Any, given: Sliding, groups: int
) -> Any:
    image = std.cast(centred(x, x_zero), FLOAT64)
    filter = std.cast(centred(w, spread(w_zero, w, 0, 0)), FLOAT64)
    return as_int32(std.convolution(image, filter, *given[1:], groups))


def transposed_convolution(
    x: Any,
    w: Any,
    given: Sliding,
    groups: int,
    auto_pad: str,
    extra: Shape | None,
    sizes: Shape | None,
) -> Any:
    steps, rank = x.shape[2:], x.ndim - 2
    extra = extra or (0,) * rank
    reach = covered(steps, given.with_sides([(0, 0)] * rank))
    if not sizes and auto_pad.startswith("SAME"):
        sizes = tuple(n * step for n, step in zip(steps, given.strides, strict=True))
    if sizes:
        sizes = sizes[-rank:]
        totals = [a + b - n for a, b, n in zip(reach, extra, sizes, strict=True)]
        halves = [n // 2 if auto_pad == "SAME_UPPER" else n - n // 2 for n in totals]
        starts = [max(half, 0) for half in halves]
    else:
        sizes = tuple(map(sum, zip(covered(steps, given), extra, strict=True)))
        starts = list(given.paddings[::2])
    # What no window reaches is negative padding.
    exact = given.with_sides(
        (start, span - start - size)
        for start, span, size in zip(starts, reach, sizes, strict=True)
    )
    return std.convolution_input(x, w, sizes, *exact[1:], groups)


def _is_plain(x: Any, given: Sliding) -> bool:
    """Whether `pool2d`, which has a quick kernel, takes these windows."""
    pairs = zip(given.sides, given.window, strict=True)
    fits = all(surely(side < taps) for sides, taps in pairs for side in sides)
    return fits and given.dilations == (1, 1) and is_inexact(x.dtype)


def pooled_maxima(x: Any, given: Sliding, with_places: bool) -> tuple[Any, Any]:
    """The maxima, and where in its plane the first of each lies."""
    if _is_plain(x, given) and not with_places:
        return std.pool2d(x, *given[:3]), None
    sweeps = sweeps_over(x.shape[2:], *given)
    positions, inside = tap_tables(sweeps, x.device)
    parts = std.where(inside, std.windows(x, *given), limits(x.dtype)[0])
    is_peak = (parts == std.max(parts, 2, True)) | (parts != parts)
    tap = std.argmax(is_peak & inside, 2, True)
    shape = (*x.shape[:2], *steps_of(sweeps))
    places = std.index_get(positions, [tap, std.iota([positions.shape[1]])])
    return std.take_along_axis(parts, tap, 2).reshape(shape), places.reshape(shape)


def flat_positions(places: Any, shape: Shape, column_major: int) -> Any:
    """Positions in planes as positions in the whole input."""
    sizes = shape[2:]
    if column_major:
        order = std.transpose(std.iota(sizes[::-1]), range(len(sizes))[::-1])
        places = std.index_get(std.reshape(order, [-1]), [places])
    return places + std.iota([*shape[:2], *[1] * len(sizes)]) * math.prod(sizes)


def pooled_sums(x: Any, given: Sliding) -> Any:
    steps = steps_of(sweeps_over(x.shape[2:], *given))
    return std.reshape(std.sum(std.windows(x, *given), 2), [*x.shape[:2], *steps])


def pooled_means(x: Any, given: Sliding, ceil_mode: Any, counts_padding: int) -> Any:
    whole = rounded_up(given, ceil_mode)
    if counts_padding and ceil_mode:
        problem = (
            "count_include_pad=1 is not supported where ceil_mode=1 adds a window, "
            "since ONNX and ONNX Runtime average that one differently"
        )
        counts = [steps_of(sweeps_over(x.shape[2:], *each)) for each in (given, whole)]
        for fewer, more in zip(*counts, strict=True):
            require(fewer == more, problem)
        whole = given
    if _is_plain(x, whole):
        return std.pool2d(x, *whole[:3], False, not counts_padding, pooling_type="avg")
    if counts_padding:
        return pooled_sums(x, whole) / math.prod(whole.window)
    ones = std.ones([1, 1, *x.shape[2:]], x.dtype)
    return pooled_sums(x, whole) / pooled_sums(ones, whole)
