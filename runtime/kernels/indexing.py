"""Kernels that read or store at indices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.kernels.gathering import check_range
from opwright.runtime.kernels.scattering import added, last_stored, scatters_natively
from opwright.runtime.rules.indexing import picked


def _checked(xp: ArrayModule, x: Array, indices: list[Array]) -> tuple[Array, ...]:
    """`indices` as a key. Only NumPy checks their range itself, and not always."""
    for index, size in zip(indices, x.shape, strict=False):
        if xp is not np or index.dtype.kind == "u":
            check_range(index, -size, size)
    return tuple(indices)


def getter(xp: ArrayModule, out: TensorMeta) -> Callable[[Array, list[Array]], Array]:
    if native.repays(xp, out.size):
        return native.gathered
    return lambda x, indices: x[_checked(xp, x, indices)]


def assigned(x: Array, key: Any, value: Array) -> Array:
    out = x.copy()
    out[key] = value
    return out


def setter(
    xp: ArrayModule,
    x: TensorMeta,
    indices: list[TensorMeta],
    value: TensorMeta,
    accumulate: bool,
) -> Callable[[Array, list[Array], Array], Array]:
    selected = value.replace(shape=picked(x.shape, indices))
    if scatters_natively(xp, x.shape, selected, accumulate):
        return partial(native.scattered, action="add" if accumulate else "store")
    if accumulate:
        return partial(added, xp)
    if xp is np and all([index.ndim <= 1 for index in indices]):
        return lambda array, at, new: assigned(array, _checked(xp, array, at), new)
    return partial(last_stored, xp)
