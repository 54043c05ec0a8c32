"""Matrix products and layers, as the operators that runtimes have fast kernels for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.bridges.onnx.indexing import full, sizes_of
from opwright.runtime.bridges.onnx.operators import element_type
from opwright.runtime.bridges.onnx.reductions import extreme, mean
from opwright.runtime.bridges.onnx.terms import Term, decline
from opwright.runtime.core.sizes import Dim, surely
from opwright.runtime.rules.normalization import channel_axis
from opwright.runtime.rules.pooling import pooling_of
from opwright.runtime.rules.windows import both_sides, image_shape, per_axis


def _has_no_elements(*terms: Term) -> bool:
    return any([surely(term.meta.size == 0) for term in terms])


def _swapped(x: Term, first: int) -> Any:
    perm = list(range(x.ndim))
    perm[first], perm[first + 1] = perm[first + 1], perm[first]
    return x.graph.Transpose(x, perm=perm)


def matmul(x: Term, y: Term, transpose_x: bool, transpose_y: bool, out: Term) -> Any:
    if _has_no_elements(x, y):
        return full(out, 0)
    # ONNX Runtime fuses a Transpose into a product wrongly if that has a vector.
    g, added = x.graph, [-2] * (x.ndim == 1) + [-1] * (y.ndim == 1)
    left = g.Unsqueeze(x, [0]) if x.ndim == 1 else _swapped(x, -2) if transpose_x else x
    right = (
        g.Unsqueeze(y, [1]) if y.ndim == 1 else _swapped(y, -2) if transpose_y else y
    )
    return g.Squeeze(left @ right, added) if added else left @ right


def pad(x: Term, paddings: Sequence[Dim], value: Any) -> Any:
    return x.graph.Pad(x, _pads(paddings), value) if x.ndim else x


def _pads(sides: Sequence[Dim]) -> list[Dim]:
    if any([surely(side < 0) for side in sides]):
        decline("ONNX has no negative padding")
    return [*sides[::2], *sides[1::2]]


def _geometry(x: Term, strides: Any, paddings: Any, dilations: Any) -> Any:
    rank = x.ndim - 2
    steps = per_axis("strides", strides, rank), per_axis("dilations", dilations, rank)
    return *steps, list(both_sides(paddings, rank))


def convolution(x: Term, filter: Term, *geometry: Any, groups: int, out: Term) -> Any:
    if _has_no_elements(x, filter):
        return full(out, 0)
    strides, dilations, sides = _geometry(x, *geometry)
    return x.graph.Conv(
        x, filter, strides=strides, dilations=dilations, pads=_pads(sides), group=groups
    )


def convolution_input(
    y: Term, filter: Term, *geometry: Any, groups: int, out: Term
) -> Any:
    if _has_no_elements(y, filter):
        return full(out, 0)
    strides, dilations, sides = _geometry(y, *geometry)
    extras = []
    for at, (stride, dilation) in enumerate(zip(strides, dilations, strict=True)):
        reach = (
            (y.shape[at + 2] - 1) * stride + (filter.shape[at + 2] - 1) * dilation + 1
        )
        surplus = reach - sides[2 * at] - out.shape[at + 2]
        if type(surplus) is not int or -surplus >= stride:
            decline("ConvTranspose cannot be given this size")
        sides[2 * at + 1] = max(surplus, 0)
        extras.append(max(-surplus, 0))
    return y.graph.ConvTranspose(
        y,
        filter,
        strides=strides,
        dilations=dilations,
        pads=_pads(sides),
        output_padding=extras,
        group=groups,
    )


def convolution_filter(x: Term, y: Term, *geometry: Any, groups: int, out: Term) -> Any:
    """A convolution in which the batch and the channels have changed places."""
    if groups != 1 or not all(
        [type(n) is int and n for n in (x.meta.size, y.meta.size)]
    ):
        decline(
            "Conv gives the gradient of a filter only for one group and fixed sizes"
        )
    g = x.graph
    strides, dilations, sides = _geometry(x, *geometry)
    sums = g.Conv(
        _swapped(x, 0),
        _swapped(y, 0),
        strides=dilations,
        dilations=strides,
        pads=_pads(sides),
    )
    window = g.Slice(sums, [0] * len(strides), out.shape[2:], list(range(2, x.ndim)))
    return g.Transpose(window, perm=[1, 0, *range(2, x.ndim)])


def _max_pool(x: Term, **window: Any) -> Any:
    """MaxPool skips NaN and may not give -inf, so those are pooled apart, as marks."""
    g = x.graph
    marks = g.IsNaN(x).to(x.dtype) - (x < np.finfo(x.dtype).min).to(x.dtype)
    corrections = g.term([-0.0, math.nan, -math.inf], x.dtype)  # for 0, 1 and -1
    found = g.MaxPool(marks, **window).to("int32")
    return g.MaxPool(x, **window) + g.Gather(corrections, found)


def pool(x: Term, data_format: str, pooling_type: str, *attrs: Any) -> Any:
    """`attrs` are those of `pooling_of`."""
    g, rank = x.graph, x.ndim
    pooling = pooling_of(image_shape(x.shape, data_format)[2:], *attrs)
    is_last = data_format[1] != "C"
    if all([s.is_inside and surely(s.taps == s.size) for s in pooling.sweeps]):
        axes = list(range(2 - is_last, rank - is_last))
        if pooling_type == "max":
            return extreme("ReduceMax", x, axes, True)
        return mean(x, axes, True)
    if pooling.adaptive:
        decline("ONNX has no windows of uneven sizes")
    window = {
        "kernel_shape": pooling.window,
        "strides": pooling.strides,
        "pads": _pads(both_sides(pooling.paddings, rank - 2)),
    }
    images = g.Transpose(x, perm=[0, rank - 1, *range(1, rank - 1)]) if is_last else x
    if pooling_type == "max":
        pooled = _max_pool(images, **window)
    elif pooling.counted is None or pooling.counted is pooling.sweeps:
        counts_all = pooling.counted is None
        pooled = g.AveragePool(images, count_include_pad=counts_all, **window)
    else:
        decline("AveragePool counts all of the padding or none")
    return g.Transpose(pooled, perm=[0, *range(2, rank), 1]) if is_last else pooled


def _weight(given: Term | None, default: float, x: Term, shape: Term) -> Any:
    g = x.graph
    if given is None:
        return g.Expand(g.term(default, x.dtype), shape)
    return given.to(x.dtype)


def batch_norm(
    x: Term,
    mean: Term,
    variance: Term,
    scale: Any,
    bias: Any,
    epsilon: float,
    form: str,
) -> Any:
    """With the statistics that it is given."""
    if x.dtype != "float32" or channel_axis(x.ndim, form) != 1 or mean.ndim != 1:
        decline("BatchNormalization takes float32, with the channels first")
    g, channels = x.graph, sizes_of(mean)
    weights = _weight(scale, 1, x, channels), _weight(bias, 0, x, channels)
    centre, spread = mean.to(x.dtype), variance.to(x.dtype)
    out = g.BatchNormalization(x, *weights, centre, spread, epsilon=epsilon)
    return out, mean, variance, centre, g.Reciprocal(g.Sqrt(spread + epsilon)), None


def layer_norm(x: Term, scale: Any, bias: Any, epsilon: float, axis: int) -> Any:
    if x.dtype != "float32" or not epsilon:
        decline("LayerNormalization computes in float32, and its squares may vanish")
    g, axes, shape = x.graph, list(range(axis, x.ndim)), sizes_of(x, axis)
    centre = mean(x, axes, True)
    weights = [_weight(scale, 1, x, shape), _weight(bias, 0, x, shape)]
    if any([w is not None and w.ndim != len(axes) for w in (scale, bias)]):
        weights = [g.Reshape(each, shape) for each in weights]
    out, _, factor = g.LayerNormalization(
        x,
        *weights,
        axis=axis,
        epsilon=epsilon,
        stash_type=element_type(x.dtype),
        outputs=3,
    )
    centred = x - centre
    return (
        out * (factor / factor),  # NaN where the squares overflowed and left zeros
        g.Squeeze(centre, axes),
        g.ReduceMean(centred * centred, axes, keepdims=0),
    )
