"""Normalisation, in place on one new array."""

from __future__ import annotations

import math
from collections.abc import Callable

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape, TensorMeta

Three = tuple[Array, Array, Array]


def standardizer(
    xp: ArrayModule,
    x: TensorMeta,
    split: Shape,
    axes: tuple[int, ...],
    weights: Shape,
    statistics: TensorMeta,
    inverts: bool = False,
) -> Callable[..., Three]:
    """Standardizes x over some axes of the shape `split`, then scales and shifts it.

    It also gives the mean, and the variance or, if it `inverts`, one over the deviation.
    """
    total = xp.add.reduce
    count = xp.asarray(math.prod(split[axis] for axis in axes), x.dtype)

    def run(data: Array, scale: Array, bias: Array, epsilon: float) -> Three:
        data = data.reshape(split)
        mean = total(data, axes, None, None, True)
        mean /= count
        out = data - mean
        variance = total(out * out, axes, None, None, True)
        variance /= count
        factor = xp.reciprocal(xp.sqrt(variance + epsilon))
        out *= factor
        out = out.reshape(x.shape)
        if scale is not None:
            out *= scale.reshape(weights)
        if bias is not None:
            out += bias.reshape(weights)
        spread = factor if inverts else variance
        return out, mean.reshape(statistics.shape), spread.reshape(statistics.shape)

    return run


def root_mean_scaled(
    xp: ArrayModule, x: Array, weight: Array, epsilon: float, count: Array
) -> Array:
    out = x * x
    square = xp.add.reduce(out, -1, None, None, True) / count
    xp.divide(x, xp.sqrt(square + epsilon), out)
    if weight is not None:
        out *= weight
    return out
