"""The gradient of resizing. Each element sums its own shares, so nothing is scattered."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType, real
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.rules.resampling import readings


def resizer_back(
    xp: ArrayModule, old: Shape, grad: TensorMeta, *request: Any
) -> Callable[[Array], Array]:
    """The transpose of `resize`, for an input of the shape `old`."""
    axes = list(readings(np, np.arange, old[2:], *request))
    # The last axis is the dearest, so it is done on the smaller array.
    if grad.size < math.prod(old):
        axes.reverse()
    shape, steps = grad.shape, []
    for axis, near, far, rest, whole in axes:
        weight = np.zeros(near.size) if rest is None else rest / whole
        sources, weights = _shares(old[axis], near, far, weight)
        steps.append(_blender(xp, shape, grad.dtype, axis, sources, weights))
        shape = (*shape[:axis], old[axis], *shape[axis + 1 :])
    return lambda array: reduce(lambda x, step: step(x), steps, array)


def _shares(size: int, near: Array, far: Array, weight: Array) -> tuple[Array, Array]:
    """A column for each old element: the new ones that read it, and their weights."""
    weights = np.stack([1 - weight, weight], 1).ravel()
    owners = np.stack([near, far], 1).ravel()
    [used] = weights.nonzero()
    used = used[owners[used].argsort(kind="stable")]
    owners = owners[used]
    rows = np.arange(used.size) - owners.searchsorted(owners)
    shape = rows.max() + 1, size
    tables = np.zeros(shape, "int64"), np.zeros(shape)
    tables[0][rows, owners], tables[1][rows, owners] = used // 2, weights[used]
    return tables


def _blender(
    xp: ArrayModule,
    shape: Shape,
    dtype: DType,
    axis: int,
    sources: Array,
    weights: Array,
) -> Callable[[Array], Array]:
    """A slice of weight zero is left out, so that it spreads no infinity or NaN."""
    weights = weights.astype(real(dtype))
    terms = math.prod(shape) // shape[axis] * sources.size
    if dtype.kind == "f" and native.repays(xp, terms):
        from opwright.runtime.kernels.native.blends import blending

        return blending(shape, axis, sources, weights)
    weights = weights.reshape(*weights.shape, *[1] * (len(shape) - axis - 1))
    sources, weights, counts = map(xp.asarray, (sources, weights, weights != 0))
    zero = xp.zeros((), dtype)
    return lambda x: xp.add.reduce(
        xp.where(counts, x.take(sources, axis), zero) * weights, axis
    )
