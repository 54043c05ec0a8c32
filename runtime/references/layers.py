"""The layers by their definitions, one position at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Array = Any
Ints = Sequence[int]


def _each(values: Ints, rank: int) -> list[int]:
    return list(values) * rank if len(values) == 1 else list(values)


def _pairs(paddings: Ints, rank: int) -> list[tuple[int, int]]:
    if len(paddings) == 2 * rank:
        return [(paddings[2 * at], paddings[2 * at + 1]) for at in range(rank)]
    return [(each, each) for each in _each(paddings, rank)]


def _first(x: Array, data_format: str) -> Array:
    return x if data_format.startswith("NC") else np.moveaxis(x, -1, 1)


def _back(x: Array, data_format: str) -> Array:
    return x if data_format.startswith("NC") else np.moveaxis(x, 1, -1)


def _padding(
    algorithm: str, paddings: Ints, sizes: Ints, window: Ints, *spacing: Ints
) -> list[int]:
    if algorithm != "SAME":
        return [side for pair in _pairs(paddings, len(sizes)) for side in pair]
    sides = []
    strides, dilations = (_each(each, len(sizes)) for each in spacing)
    for n, k, s, d in zip(sizes, window, strides, dilations, strict=True):
        total = max((math.ceil(n / s) - 1) * s + d * (k - 1) + 1 - n, 0)
        sides += [math.floor(total / 2), math.ceil(total / 2)]
    return sides


def _incidence(
    sizes: Ints, window: Ints, strides: Ints, paddings: Ints, dilations: Ints
) -> tuple[list[int], list[tuple[int, int, int]]]:
    """The counts of windows, and each (tap, window, element) that meet, all flat."""
    rank = len(sizes)
    window = _each(window, rank)
    s, d = np.array(_each(strides, rank)), np.array(_each(dilations, rank))
    before, after = np.array(_pairs(paddings, rank)).T
    counts = (
        np.array(sizes) + before + after - d * (np.array(window) - 1) - 1
    ) // s + 1
    found = []
    for tap, offset in enumerate(np.ndindex(*window)):
        for step, corner in enumerate(np.ndindex(*counts)):
            at = s * corner + d * offset - before
            if all(0 <= i < n for i, n in zip(at, sizes, strict=True)):
                found.append((tap, step, int(np.ravel_multi_index(tuple(at), sizes))))
    return counts.tolist(), found


def _merged(x: Array, rank: int) -> Array:
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def windows(x: Array, window: Ints, *geometry: Ints) -> Array:
    rank = len(window)
    counts, found = _incidence(x.shape[-rank:], window, *geometry)
    out = np.zeros((*x.shape[:-rank], math.prod(window), math.prod(counts)), x.dtype)
    for tap, step, at in found:
        out[..., tap, step] = _merged(x, rank)[..., at]
    return out


def add_windows(x: Array, sizes: Ints, window: Ints, *geometry: Ints) -> Array:
    out = np.zeros((*x.shape[:-2], math.prod(sizes)), x.dtype)
    for tap, step, at in _incidence(sizes, window, *geometry)[1]:
        out[..., at] += x[..., tap, step]
    return out.reshape(*x.shape[:-2], *sizes)


def _links(filter: Ints, groups: int) -> Iterator[tuple[int, int, int]]:
    """Each output channel, column of the filter and input channel that meet."""
    for output, column in np.ndindex(filter[0], filter[1]):
        yield output, column, output // (filter[0] // groups) * filter[1] + column


def convolution(x: Array, filter: Array, geometry: list[Ints], groups: int) -> Array:
    rank = x.ndim - 2
    counts, found = _incidence(x.shape[2:], filter.shape[2:], *geometry)
    out = np.zeros((len(x), len(filter), math.prod(counts)), np.result_type(x, filter))
    flat, weights = _merged(x, rank), _merged(filter, rank)
    for output, column, channel in _links(filter.shape, groups):
        for tap, step, at in found:
            out[:, output, step] += flat[:, channel, at] * weights[output, column, tap]
    return out.reshape(len(x), len(filter), *counts)


def convolution_input(
    y: Array, filter: Array, sizes: Ints, geometry: list[Ints], groups: int
) -> Array:
    rank, channels = y.ndim - 2, filter.shape[1] * groups
    found = _incidence(sizes, filter.shape[2:], *geometry)[1]
    out = np.zeros((len(y), channels, math.prod(sizes)), np.result_type(y, filter))
    flat, weights = _merged(y, rank), _merged(filter, rank)
    for output, column, channel in _links(filter.shape, groups):
        for tap, step, at in found:
            out[:, channel, at] += flat[:, output, step] * weights[output, column, tap]
    return out.reshape(len(y), channels, *sizes)


def convolution_filter(
    x: Array, y: Array, window: Ints, geometry: list[Ints], groups: int
) -> Array:
    rank, links = x.ndim - 2, (y.shape[1], x.shape[1] // groups)
    found = _incidence(x.shape[2:], window, *geometry)[1]
    out = np.zeros((*links, math.prod(window)), np.result_type(x, y))
    x, y = _merged(x, rank), _merged(y, rank)
    for output, column, channel in _links(links, groups):
        for tap, step, at in found:
            out[output, column, tap] += np.sum(x[:, channel, at] * y[:, output, step])
    return out.reshape(*links, *window)


def conv(
    x: Array,
    filter: Array,
    geometry: list[Ints],
    algorithm: str,
    groups: int,
    data_format: str,
) -> Array:
    x, (strides, paddings, dilations) = _first(x, data_format), geometry
    window = filter.shape[2:]
    sides = _padding(algorithm, paddings, x.shape[2:], window, strides, dilations)
    out = convolution(x, filter, [strides, sides, dilations], groups)
    return _back(out, data_format)


def conv_transpose(
    x: Array,
    filter: Array,
    geometry: list[Ints],
    output_padding: Ints,
    output_size: Ints,
    algorithm: str,
    groups: int,
    data_format: str,
) -> Array:
    """Each input element stamps the filter on a canvas, which is then cut to size."""
    x, rank = _first(x, data_format), x.ndim - 2
    window, (strides, paddings, dilations) = filter.shape[2:], geometry
    sides = _padding(algorithm, paddings, x.shape[2:], window, strides, dilations)
    s, d = np.array(_each(strides, rank)), np.array(_each(dilations, rank))
    whole = s * (np.array(x.shape[2:]) - 1) + d * (np.array(window) - 1) + 1
    sizes = whole - sides[::2] - sides[1::2] + (output_padding or 0)
    sizes = _each(output_size, rank) or sizes
    shape = (*(whole + s + d), len(x), filter.shape[1] * groups)
    canvas = np.zeros(shape, np.result_type(x, filter))
    for channel, column, output in _links(filter.shape, groups):
        for at in np.ndindex(x.shape[2:]):
            for tap in np.ndindex(window):
                weight = filter[channel, column][tap]
                canvas[*(s * at + d * tap), :, output] += x[:, channel, *at] * weight
    cut = [slice(a, a + n) for a, n in zip(sides[::2], sizes, strict=True)]
    return _back(np.moveaxis(canvas[*cut], [-2, -1], [0, 1]), data_format)


def _pooled_ranges(
    n: int, k: int, s: int, sides: Ints, ceil_mode: bool, adaptive: bool
) -> list[range]:
    """Each window along an axis, with its padding but not what `ceil_mode` adds."""
    if adaptive:
        return [range(i * n // k, -(-(i + 1) * n // k)) for i in range(k)]
    count = (math.ceil if ceil_mode else math.floor)((n + sum(sides) - k) / s) + 1
    starts = [i * s - sides[0] for i in range(count)]
    return [range(at, min(at + k, n + sides[1])) for at in starts if at < n]


def pooled(
    x: Array,
    window: Ints,
    strides: Ints,
    paddings: Ints,
    kind: str,
    adaptive: bool,
    ceil_mode: bool = False,
    algorithm: str = "EXPLICIT",
) -> Array:
    """`kind` is max, argmax, exclusive or inclusive; the last two are averages."""
    rank, sizes = len(window), x.shape[-len(window) :]
    strides = [1] * rank if adaptive else _each(strides, rank)
    sides = _padding(algorithm, paddings, sizes, window, strides, [1])
    axes = [
        _pooled_ranges(n, k, s, sides[2 * at : 2 * at + 2], ceil_mode, adaptive)
        for at, (n, k, s) in enumerate(zip(sizes, window, strides, strict=True))
    ]
    counts = tuple(map(len, axes))
    out = np.zeros(x.shape[:-rank] + counts, int if kind == "argmax" else x.dtype)
    numbered = np.arange(math.prod(sizes)).reshape(sizes)
    for step in np.ndindex(counts):
        ranges = [axis[at] for axis, at in zip(axes, step, strict=True)]
        positions = numbered[*[slice(max(r.start, 0), r.stop) for r in ranges]].ravel()
        values = _merged(x, rank)[..., positions]
        if kind.endswith("max"):
            best = values.max(-1) if kind == "max" else positions[values.argmax(-1)]
            out[..., *step] = best
        else:
            count = (
                len(positions) if kind == "exclusive" else math.prod(map(len, ranges))
            )
            out[..., *step] = values.sum(-1) / count
    return out


def pool(
    x: Array,
    window: Ints,
    strides: Ints,
    paddings: Ints,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    algorithm: str,
) -> Array:
    average = "exclusive" if exclusive else "inclusive"
    kind = average if pooling_type == "avg" else pooling_type
    window = _each([1] if global_pooling else window, x.ndim - 2)
    adaptive = adaptive or global_pooling
    x = _first(x, data_format)
    out = pooled(x, window, strides, paddings, kind, adaptive, ceil_mode, algorithm)
    return _back(out, data_format)


def _affine(x: Array, scale: Array, bias: Array) -> Array:
    """With a weight for each place on the last axis."""
    return x * (1 if scale is None else scale.ravel()) + (
        0 if bias is None else bias.ravel()
    )


def _standardized(rows: Array, epsilon: float) -> tuple[Array, Array, Array]:
    count = np.float64(rows.shape[-1])
    mean = rows.sum(-1) / count
    variance = np.square(rows - mean[..., None]).sum(-1) / count
    deviation = np.sqrt(variance + epsilon)
    return (rows - mean[..., None]) / deviation[..., None], mean, variance


def layer_norm(
    x: Array, scale: Array, bias: Array, epsilon: float, axis: int
) -> tuple[Array, ...]:
    out, mean, variance = _standardized(_merged(x, x.ndim - axis), epsilon)
    return _affine(out, scale, bias).reshape(x.shape), mean, variance


def group_norm(
    x: Array, scale: Array, bias: Array, epsilon: float, groups: int, data_format: str
) -> tuple[Array, ...]:
    x = _first(x, data_format)
    rows = x.reshape(len(x), groups, math.prod(x.shape[1:]) // max(groups, 1))
    out, mean, variance = _standardized(rows, epsilon)
    out = _affine(np.moveaxis(out.reshape(x.shape), 1, -1), scale, bias)
    return _back(np.moveaxis(out, -1, 1), data_format), mean, variance


def instance_norm(
    x: Array, scale: Array, bias: Array, epsilon: float
) -> tuple[Array, ...]:
    out, mean, variance = group_norm(x, scale, bias, epsilon, x.shape[1], "NC")
    return out, mean.ravel(), (variance.ravel() + epsilon) ** -0.5


def batch_norm(
    x: Array,
    running: tuple[Array, Array],
    scale: Array,
    bias: Array,
    learns: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> tuple[Array, ...]:
    last = np.moveaxis(_first(x, data_format), 1, -1)
    mean, variance = running
    if learns and x.size:
        rows = last.reshape(-1, last.shape[-1])
        mean, variance = rows.mean(0), rows.var(0)
        running = (
            momentum * running[0] + (1 - momentum) * mean,
            momentum * running[1] + (1 - momentum) * variance,
        )
    out = _affine((last - mean) / np.sqrt(variance + epsilon), scale, bias)
    out = _back(np.moveaxis(out, -1, 1), data_format)
    return out, *running, mean, (variance + epsilon) ** -0.5, None


def rotary_embedding(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    out, half = x.astype(np.result_type(x, cos, sin)), cos.shape[-1]
    for pair in range(half):
        a, b = (2 * pair, 2 * pair + 1) if interleaved else (pair, pair + half)
        out[..., a] = x[..., a] * cos[..., pair] - x[..., b] * sin[..., pair]
        out[..., b] = x[..., a] * sin[..., pair] + x[..., b] * cos[..., pair]
    return out


def attention(
    query: Array, key: Array, value: Array, mask: Array, scale: Array, is_causal: bool
) -> Array:
    key, value = (
        (
            np.repeat(each, query.shape[-3] // each.shape[-3], -3)
            if min(query.ndim, each.ndim) > 3 and query.shape[-3] > each.shape[-3]
            else each
        )
        for each in (key, value)
    )
    scores = np.einsum("...qd,...kd->...qk", query, key)
    scores = scores * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = (
            np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        )
    weights = np.zeros_like(scores)
    for row in np.ndindex(scores.shape[:-1]):
        seen = scores[row][: row[-1] + 1 if is_causal else None]
        if mask is None or not np.all(seen == -np.inf):
            weights[row][: len(seen)] = np.exp(seen - np.logaddexp.reduce(seen))
    return np.einsum("...qk,...kd->...qd", weights, value)
