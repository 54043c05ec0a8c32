"""Normalisation, in place on one new array."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT64, DType
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.kernels.validity import is_all
from opwright.runtime.rules.normalization import marked

Three = tuple[Array, Array, Array]


def rms_divider(
    xp: ArrayModule, dtype: DType, shape: Shape, axes: tuple[int, ...], epsilon: float
) -> Callable[..., Three]:
    """`unit_rms` of arrays with this dtype and shape. It may be told where to store."""
    total, size = xp.add.reduce, math.prod(shape[axis] for axis in axes)
    limits = np.finfo(dtype)
    count, addend, least = (xp.asarray(n, dtype) for n in (size, epsilon, limits.tiny))
    may_vanish = epsilon < limits.tiny

    def in_double(x: Array) -> tuple[Array, Array]:
        square = total(xp.square(x, dtype=FLOAT64), axes, None, None, True) / size
        factor = xp.reciprocal(xp.sqrt(marked(xp, square, epsilon)))
        return factor.astype(dtype), square.astype(dtype)

    def in_own_dtype(x: Array) -> tuple[Array, Array]:
        square = total(x * x, axes, None, None, True) / count
        shifted = square + addend
        if (
            not is_all(xp.isfinite(shifted))
            or may_vanish
            and not is_all(shifted >= least)
        ):
            return in_double(x)
        return xp.reciprocal(xp.sqrt(shifted)), square

    # Asking another device whether the squares fit would mean a wait.
    statistics = in_own_dtype if xp is np else in_double

    def run(x: Array, *out: Array) -> Three:
        factor, square = statistics(x)
        return xp.multiply(x, factor, *out), factor, square

    return run


def standardizer(
    xp: ArrayModule,
    x: TensorMeta,
    split: Shape,
    axes: tuple[int, ...],
    weights: Shape,
    statistics: TensorMeta,
    epsilon: float,
    inverts: bool = False,
) -> Callable[..., Three]:
    """Standardizes x over some axes of the shape `split`, then scales and shifts it.

    It also gives the mean, and the variance or, if it `inverts`, one over the deviation.
    """
    total = xp.add.reduce
    count = xp.asarray(math.prod(split[axis] for axis in axes), x.dtype)
    divide = rms_divider(xp, x.dtype, split, axes, epsilon)

    def run(data: Array, scale: Array, bias: Array) -> Three:
        data = data.reshape(split)
        mean = total(data, axes, None, None, True)
        mean /= count
        out = data - mean
        _, factor, variance = divide(out, out)
        out = out.reshape(x.shape)
        if scale is not None:
            out *= scale.reshape(weights)
        if bias is not None:
            out += bias.reshape(weights)
        spread = factor if inverts else variance
        return out, mean.reshape(statistics.shape), spread.reshape(statistics.shape)

    return run


def weighted(out: Array, weight: Array | None) -> Array:
    if weight is not None:
        out *= weight
    return out
