"""Resizing and its gradient, one axis at a time, from tables that a plan keeps."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import real
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.kernels.gathering import key_for_slices
from opwright.runtime.rules.resampling import readings

Step: TypeAlias = Callable[[Array], Array]


def resizer(
    xp: ArrayModule, x: TensorMeta, out: TensorMeta, is_back: bool, *request: Any
) -> Step:
    """`resize` from x to `out`, or with `is_back`, its transpose between them."""
    axes = list(readings(np, np.arange, (out if is_back else x).shape[2:], *request))
    # The last axis is the dearest, so it is done on the smaller array.
    if x.size < out.size:
        axes.reverse()
    steps = []
    for axis, near, far, rest, whole in axes:
        weight = np.zeros(near.size) if rest is None else rest / whole
        tables = np.stack([near, far]), np.stack([1 - weight, weight])
        if is_back:
            steps.append(_blender(xp, x, axis, *_transposed(out.shape[axis], *tables)))
        elif rest is None:
            steps.append(_picker(xp, x, axis, near))
        else:
            steps.append(_blender(xp, x, axis, *tables))
        x = x.replace(shape=(*x.shape[:axis], out.shape[axis], *x.shape[axis + 1 :]))
    return lambda array: reduce(lambda done, step: step(done), steps, array)


def _transposed(size: int, sources: Array, weights: Array) -> tuple[Array, Array]:
    """A column for each old slice: the new ones that read it, and their weights."""
    readers, _ = used = weights.T.nonzero()
    owners = sources.T[used]
    order = owners.argsort(kind="stable")
    owners = owners[order]
    rows = np.arange(owners.size) - owners.searchsorted(owners)
    shape = rows.max() + 1, size
    tables = np.zeros(shape, "int64"), np.zeros(shape)
    for table, entries in zip(tables, (readers, weights.T[used]), strict=True):
        table[rows, owners] = entries[order]
    return tables


def _picker(xp: ArrayModule, x: TensorMeta, axis: int, sources: Array) -> Step:
    index = xp.asarray(sources)
    if native.repays(xp, x.size // x.shape[axis] * index.size):
        key = key_for_slices(x.shape, index, axis)
        return lambda array: native.gathered(array, key)
    return lambda array: array.take(index, axis)


def _blender(
    xp: ArrayModule, x: TensorMeta, axis: int, sources: Array, weights: Array
) -> Step:
    """A slice of weight zero is left out, so that it spreads no infinity or NaN."""
    weights = weights.astype(real(x.dtype))
    terms = x.size // x.shape[axis] * sources.size
    if x.dtype.kind == "f" and native.repays(xp, terms):
        from opwright.runtime.kernels.native.blends import blending

        return blending(x.shape, axis, sources, weights)
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    sources, weights, counts = map(xp.asarray, (sources, weights, weights != 0))
    zero = xp.zeros((), x.dtype)
    return lambda array: xp.add.reduce(
        xp.where(counts, array.take(sources, axis), zero) * weights, axis
    )
