"""Where Paddle's meaning takes more than an expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import DType, kind_of
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import require, surely
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.importers.ranges import counting
from opwright.runtime.rules.indexing import decreased, sliced


def scaled(x: Any, scale: Any, bias: Any, bias_after_scale: bool) -> Any:
    """`scale`, by ops that keep sizes known, and a factor's gradient."""
    if isinstance(scale, TensorBase):
        factor = _like(x, scale)
    elif surely(scale == 1) and bias == 0:  # old models end in this, whatever the dtype
        return x
    elif kind_of(x.dtype) == "int":
        factor = int(scale) if isinstance(scale, float) else scale
    else:
        return std.scale(x, scale, bias, bias_after_scale)
    shift = int(bias) if kind_of(x.dtype) == "int" else bias
    return x * factor + shift if bias_after_scale else (x + shift) * factor


def clipped(x: Any, low: Any, high: Any) -> Any:
    """`clip`, whose bounds get a gradient if they are computed."""
    if not isinstance(low, TensorBase) and not isinstance(high, TensorBase):
        return std.clip(x, low, high)
    return std.minimum(std.maximum(x, _like(x, low)), _like(x, high))


def _like(x: Any, number: Any) -> Any:
    if isinstance(number, int | float):
        return std.full([], number, x.dtype)
    return std.reshape(number, []).to(dtype=x.dtype)


def stepped(start: Any, end: Any, step: Any, dtype: DType) -> Any:
    """`arange`, whose bounds are first cast to its dtype."""
    bounds = [each.to(dtype=dtype) for each in (start, end, step)]
    return counting(*bounds).to(dtype=dtype)


def parsed(text: str, value: Any) -> Any:
    if not text:
        return value
    return int(text) if text.removeprefix("-").isdigit() else float(text)


def constant(values: Sequence[Any], shape: Shape, dtype: DType) -> Any:
    with np.errstate(over="ignore"):
        return asarray(np.array(values, dtype).reshape(shape))


def replaced(shape: Shape, axis: int, size: Any) -> list[Any]:
    sizes = list(shape)
    sizes[axis] = size
    return sizes


def overwritten(
    x: Any,
    value: Any,
    axes: Sequence[int],
    starts: Shape,
    ends: Shape,
    steps: Shape,
    dropped: Sequence[int],
    added: Sequence[int],
) -> Any:
    """`set_value`. The value broadcasts to the slice without its dropped axes."""
    require(not added or value.size == 1, "none_axes is supported only for one number")
    require(all(step > 0 for step in steps), "steps below 1 are not supported")
    part = sliced(x.shape, axes, starts, ends, steps)
    kept = decreased(part, dropped)
    shape = value.shape[max(value.ndim - len(kept), 0) :]
    spread = std.expand(std.reshape(value, shape), kept)
    whole = std.reshape(spread, part).to(dtype=x.dtype)
    return std.slice_scatter(x, whole, axes, starts, ends, steps)


def old_ends(shape: Shape, axes: Sequence[int], ends: Shape, strides: Shape) -> Shape:
    """Going back, Paddle 2 took an end of -1 to be before the first element."""
    result = []
    for axis, end, stride in zip(axes, ends, strides, strict=True):
        if stride < 0 and end < 0:
            is_open = end == -1
            require(is_open or -end <= shape[axis], f"the end {end} is not supported")
            end = -shape[axis] - 1 if is_open else end
        result.append(end)
    return tuple(result)


def dilated(dilations: Sequence[int], padding_algorithm: str) -> Sequence[int]:
    """Paddle does not dilate under `SAME`."""
    return [1] * len(dilations) if padding_algorithm == "SAME" else dilations


def pools_alike(
    shape: Shape,
    data_format: str,
    window: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    ceil_mode: bool,
    counts_padding: bool,
) -> bool:
    """Refuses the windows on which Paddle's pools and ours part."""
    uneven = "exclusive=False is not supported with uneven padding"
    if padding_algorithm == "SAME":
        require(not counts_padding, uneven)
        return True
    sizes = shape[1:-1] if data_format.endswith("C") else shape[2:]
    if padding_algorithm == "VALID":
        paddings = [0] * len(sizes)
    per_axis = len(paddings) // len(sizes)
    for at, (size, taps, stride) in enumerate(zip(sizes, window, strides, strict=True)):
        before, after = paddings[at * per_axis], paddings[(at + 1) * per_axis - 1]
        require(before == after or not counts_padding, uneven)
        if ceil_mode and stride + after > taps:
            last = (size + before + after - taps + stride - 1) // stride * stride
            problem = (
                "ceil_mode=True is not supported where a window holds only padding"
            )
            require(last < size + before, problem)
    return True
